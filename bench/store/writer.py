"""A run's writes, made so that trouble with the database neither loses one nor holds up the run."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable
from typing import Any

from bench.errors import BenchError
from bench.records import StateRecord, TrialRecord
from bench.store import rows, spool
from bench.store.store import Store

PATIENCE = 5.0  # seconds that the run waits for the database


class _Attempt(threading.Thread):
    """In a thread, because no time-out of a driver covers a frozen server or a hung mount."""

    def __init__(self, work: Callable[[], object], count: int) -> None:
        super().__init__(name="bench-store", daemon=True)
        self._work = work
        self.count = count
        self.failure = ""
        self.ended = threading.Event()

    def run(self) -> None:
        try:
            self._work()
        except Exception as error:
            self.failure = str(error) or repr(error)
        self.ended.set()


class RunWriter:
    """When a call returns, its write is on a disk: in the database, or else in the spool."""

    def __init__(self, store: Store, number: int) -> None:
        self.number = number
        self._database = store.database
        self._uid, self._id = store.uid(number), uuid.uuid4().hex
        self._spool = spool.Spool(self._uid, self._id)
        self._sequence = 0
        self._waiting: list[bytes] = []  # not known to be in the database
        self._in_spool = 0  # how many of them, from the first
        self._attempt: _Attempt | None = None
        self._failure = ""
        self._lock = threading.RLock()

    @property
    def spooled(self) -> str:
        """Where writes wait and why, as a warning for the user. Empty when the database has them all."""
        if not self._in_spool:
            return ""
        return (
            f"{self._failure} Nothing is lost: the results of run {self.number} wait in {self._spool.path}, and go "
            "into the database when it is back, or is next opened on this machine."
        )

    def add_trial(self, trial: TrialRecord) -> None:
        self._write("trial", rows.trial_row(trial))

    def update_run(self, **changes: Any) -> None:
        self._write("run", rows.run_changes(changes))

    def update_state(self, state: StateRecord) -> None:
        self._write("state", rows.state_row(state))

    def close(self) -> None:
        """Tries once more. `spooled` then says whether anything is left."""
        with self._lock:
            try:
                if self._attempt:
                    self._attempt.ended.wait(PATIENCE)
                self._flush()
            finally:
                self._spool.close()

    def _write(self, kind: str, row: rows.Row) -> None:
        with self._lock:
            self._sequence += 1
            self._waiting.append(spool.encode(self._database, self._sequence, kind, row))
            self._flush()

    def _flush(self) -> None:
        try:
            self._collect()
            if self._waiting and not self._attempt:
                lines = list(self._waiting)
                attempt = _Attempt(lambda: spool.deliver(self._database, self._uid, self._id, lines), len(lines))
                self._failure = f"The database {self._database.location.shown} is locked or does not answer."
                attempt.start()
                self._attempt = attempt
                attempt.ended.wait(PATIENCE)
                self._collect()
        finally:  # on Ctrl-C too
            self._keep_waiting()

    def _collect(self) -> None:
        attempt = self._attempt
        if attempt is None or not attempt.ended.is_set():
            return
        self._attempt = None
        if attempt.failure:
            self._failure = attempt.failure
            return
        del self._waiting[: attempt.count]
        self._in_spool = max(0, self._in_spool - attempt.count)
        if not self._waiting:
            self._spool.remove()

    def _keep_waiting(self) -> None:
        try:
            for line in self._waiting[self._in_spool :]:
                self._spool.append(line)
                self._in_spool += 1
        except OSError as error:
            raise BenchError(
                f"{self._failure} Nor can the results wait in {self._spool.path.parent}: {error.strerror}. "
                f"Put either right, then go on with `bench resume {self.number}`."
            ) from None
