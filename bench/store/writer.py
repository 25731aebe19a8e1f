"""A run's writes, made so that trouble with the database neither loses one nor holds up the run."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from bench.model.errors import BenchError
from bench.model.records import StateRecord, TrialRecord
from bench.store import failures, rows, spool, upgrade
from bench.store.store import Store

PATIENCE = 5.0  # seconds that the run waits for the database
SPARE_BYTES = 1 << 20  # a spool leaves these free while the database works, as the journal shares its disk


class _DeliveryThread(threading.Thread):
    """A delivery runs in a thread, because no time-out of a driver covers a frozen server or a hung mount."""

    def __init__(self, work: Callable[[], spool.Delivery]) -> None:
        super().__init__(name="bench-store", daemon=True)
        self._work = work
        self.outcome: spool.Delivery | str | None = None  # text says why it failed
        self.ended = threading.Event()

    def run(self) -> None:
        try:
            self.outcome = self._work()
        except Exception as error:
            self.outcome = str(error) or repr(error)
        self.ended.set()


class RunWriter:
    """Each write goes to the spool, and then the database gets all that it lacks.

    When a call returns, its write is on at least one of those disks. `number` changes if the database is replaced by
    one in which another run has it.
    """

    def __init__(self, store: Store, number: int) -> None:
        self.number = number
        self.spooled = ""  # a warning that says where writes wait and why; empty when the database has them all
        self._database = store.database
        whole = store.whole_run(number)
        self._uid, self._id = whole["uid"], uuid.uuid4().hex
        self._spool = spool.Spool(self._uid, self._id)
        self._lines = [spool.encode(self._database, 1, "whole", whole)]  # kept, since either disk may lose them
        self._delivery: _DeliveryThread | None = None
        self._stand_in = False
        self._lock = threading.RLock()

    def add_trial(self, trial: TrialRecord) -> None:
        self._write("trial", rows.trial_row(trial))

    def update_run(self, **changes: Any) -> None:
        self._write("run", rows.run_changes(changes))

    def update_state(self, state: StateRecord) -> None:
        self._write("state", rows.state_row(state))

    def close(self) -> None:
        """Makes sure once more that the database has everything. If it has not, `spooled` says so."""
        with self._lock:
            try:
                if self._delivery:
                    self._delivery.ended.wait(PATIENCE)
                try:
                    self._flush()
                except BenchError:  # with no spool, a new database is the last place for the run
                    self._flush(create=True)
                if not self.spooled and not self._stand_in:
                    self._spool.remove()
            finally:
                self._spool.close()

    def _write(self, kind: str, row: rows.Row) -> None:
        with self._lock:
            self._lines.append(spool.encode(self._database, len(self._lines) + 1, kind, row))
            self._flush()

    def _flush(self, *, create: bool = False) -> None:
        failure = f"The database {self._database.location.shown} is locked or does not answer."
        try:
            with suppress(OSError):
                self._spool.save(self._lines, SPARE_BYTES)
            if not self._delivery or self._delivery.ended.is_set():
                delivery = _DeliveryThread(partial(self._deliver, list(self._lines), create))
                delivery.start()
                self._delivery = delivery
                delivery.ended.wait(PATIENCE)
                if isinstance(done := delivery.outcome, spool.Delivery):
                    self.number, self._stand_in = done.run or self.number, done.stand_in
                    self.spooled = failure = ""
                elif done:
                    failure = done
        finally:  # on Ctrl-C too
            if failure:
                self._save_or_stop(failure)

    def _deliver(self, lines: list[bytes], create: bool) -> spool.Delivery:
        """A database that is gone or empty is left alone: it may be in the middle of a move or a restore."""
        try:
            upgrade.prepare(self._database, create=create)
        except failures.NoResults:
            raise failures.gone(self._database.location) from None
        return spool.deliver(self._database, self._uid, self._id, lines)

    def _save_or_stop(self, failure: str) -> None:
        try:
            self._spool.save(self._lines)
        except OSError as error:
            self.spooled = (
                f"{failure} Nor can the results wait in {self._spool.path.parent}: {error.strerror}. A trial that is "
                f"in neither when bench ends is lost. Put either right, then go on with `bench resume {self.number}`."
            )
            raise BenchError(self.spooled) from None
        self.spooled = (
            f"{failure} Nothing is lost: run {self.number} waits whole in {self._spool.path}. It goes into the "
            "database, or a new one in its place, when this user next opens that on this machine, as `bench list` does."
        )
