"""A run's hold on its hosts and on its record: from the first lock to the end of the restore."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from bench.errors import BenchError, ExitCode
from bench.hosts import Host, Process
from bench.liveness import this_process
from bench.records import RunStatus
from bench.runner import own_reboot
from bench.runner.journal import Journal
from bench.runner.lock import Holder, HostLock
from bench.runner.patience import Patience
from bench.runner.power import REBOOT_COMMAND, OwnRebootDue, Power
from bench.runner.request import Notes
from bench.runner.restore import Restore
from bench.runner.signals import STOP
from bench.store import RunWriter, Store

_FOREVER = 10 * 365 * 86400
_EXIT_CODES = {"done": ExitCode.DONE, "interrupted": ExitCode.INTERRUPTED}


@dataclass(frozen=True)
class Outcome:
    code: ExitCode
    problems: Sequence[str] = ()


def holder_of(token: str, store: Store, number: int | None) -> Holder:
    path = store.database.location.path
    return Holder(token, number, str(path or store.location), this_process())


def journals_of(notes: Notes, hosts: Mapping[str, Host], holder: Holder) -> dict[str, Journal]:
    return {name: Journal(HostLock(hosts[name], folder), holder) for name, folder in notes.journals.items()}


class Custody:
    def __init__(
        self,
        store: Store,
        number: int,
        notes: Notes,
        hosts: Mapping[str, Host],
        journals: Mapping[str, Journal],
        patience: Patience,
    ) -> None:
        self.store = store
        self.number = number
        self.notes = notes
        self.hosts = hosts
        self.journals = journals
        self.patience = patience
        self.listener = patience.listener
        self.writer = RunWriter(store, number)
        self.power = Power(hosts, patience)
        self.power.reboots = notes.reboots
        self._keepers: dict[str, Process] = {}

    def note(self, **changes: Any) -> None:
        self.notes.reboots = self.power.reboots
        self.writer.update_run(control=self.notes.as_control(), **changes)

    def clean_up_later(self, host: str, command: str) -> None:
        if [host, command] not in self.notes.clean_ups:
            self.notes.clean_ups.append([host, command])
            self.note(**({} if self.hosts[host].is_local else {"restored": False}))
        if self.hosts[host].is_local and command not in self._keepers:
            # It sleeps until bench ends, however that happens, and then cleans up.
            waiter = f"trap {shlex.quote(f'{command}{os.linesep}exit')} TERM; while :; do sleep 86400 & wait; done"
            self._keepers[command] = self.hosts[host].start(waiter, limit=_FOREVER)

    def end(self, status: RunStatus, problems: Sequence[str] = (), *, reboots_allowed: bool = True) -> Outcome:
        """Put the hosts back and close the record."""
        self.listener.phase("restoring")

        def may_reboot(host: str) -> bool:
            if reboots_allowed and self.patience.signals.received in (None, STOP):
                return True
            asked = self.patience.signals.received != signal.SIGTERM
            return asked and bool(self.listener.agrees(f"Putting {host} back takes a reboot. Reboot it now?"))

        self.patience.signals.forget()
        self._clean_up()
        restore = Restore(list(self.journals.values()), self.power, self.patience, may_reboot)
        try:
            left = restore.run()
        except OwnRebootDue as due:
            self.notes.ending = status
            return self.pause(due.journal, problems)
        left += self._clean_up()
        if not left:
            self._say_restored(restore.read_back)
        self.notes.ending, self.notes.progress = "", {}
        problems = [*problems, *self._close(status=status, finished_at=datetime.now(UTC), restored=not left, owner={})]
        code = ExitCode.NOT_RESTORED if left else _EXIT_CODES.get(status, ExitCode.FAILED)
        return Outcome(code, [*problems, *(["\n".join(left)] if left else [])])

    def pause(self, journal: Journal, problems: Sequence[str] = ()) -> Outcome:
        """Leave the hosts as they are for this machine's reboot, and come back after it if that can be arranged."""
        location = self.store.database.location
        words = ["restore"] if self.notes.ending else ["resume", str(self.number), "--yes"]
        words += ["--db", str(location.path or location.shown)]
        has_password = bool(location.url and (location.url.password or "password" in location.url.query))
        by_itself = own_reboot.can_come_back(journal) and not has_password and "PGPASSWORD" not in os.environ
        self._clean_up()
        for each in self.journals.values():
            if each.host.spec.hypervisor != journal.host.name:  # a guest is down by now
                each.leave()
        problems = [*problems, *self._close(status="paused", owner={})]
        command = shlex.join(["bench", *words])
        if by_itself:
            try:
                own_reboot.arrange_return(journal, words)
                self.listener.say(f"Rebooting this machine. Run {self.number} goes on by itself: see `bench status`.")
                journal.host.run(REBOOT_COMMAND, check=False)
                return Outcome(ExitCode.PAUSED, problems)
            except BenchError as error:
                problems.append(str(error))
        self.listener.say(f"Run {self.number} is paused. Reboot this machine, then type: {command}")
        return Outcome(ExitCode.PAUSED, problems)

    def _say_restored(self, read_back: Collection[str]) -> None:
        if read_back:
            self.listener.say(f"Restored and read back: {', '.join(sorted(read_back))}.")
        for name, journal in self.journals.items():
            if name not in read_back:
                self.listener.say(
                    f"{name} has no journal of this run in {journal.lock.folder}, so nothing was written or read back. "
                    "It was put back earlier, unless that folder was emptied."
                )

    def _close(self, **changes: Any) -> list[str]:
        try:
            self.note(**changes)
            self.writer.close()
        except BenchError as error:
            return [str(error)]
        if self.writer.spooled:
            self.listener.warn(self.writer.spooled)
        return []

    def _clean_up(self) -> list[str]:
        left = []
        for host, command in reversed(list(self.notes.clean_ups)):
            reason = "it does not answer"
            if host not in self.patience.given_up:
                with contextlib.suppress(BenchError):
                    done = self.hosts[host].run(command, check=False)
                    reason = "" if done.ok else done.reason
            if reason:
                left.append(f"{host} still has a file of this run ({reason}). `bench restore` tries again: {command}")
            else:
                self.notes.clean_ups.remove([host, command])
        while self._keepers:
            self._keepers.popitem()[1].stop()
        return left
