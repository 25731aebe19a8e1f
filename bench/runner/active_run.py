"""A run's hold on its hosts and on its record: from the first lock to the end of the restore."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from bench.changes.context import RunContext
from bench.changes.downtime import REBOOT_COMMAND, Downtimes, OwnRebootDue
from bench.changes.entries import Entry
from bench.changes.folder import Holder
from bench.changes.journal import Journal
from bench.changes.presence import Presence
from bench.changes.restore import Restore, RestoreOptions, reboot_question
from bench.changes.signals import STOP
from bench.changes.taking import check_identity
from bench.changes.unjournalled import recorded_entries
from bench.hosts import Process
from bench.model.checkpoint import Checkpoint, CleanUp
from bench.model.errors import BenchError, ExitCode
from bench.model.owner import this_process
from bench.model.records import RunRecord, RunStatus
from bench.runner import open_runs, own_reboot
from bench.store import RunWriter, Store

_FOREVER = 10 * 365 * 86400
_EXIT_CODES = {"done": ExitCode.DONE, "interrupted": ExitCode.INTERRUPTED}


@dataclass(frozen=True)
class Outcome:
    code: ExitCode
    problems: Sequence[str] = ()
    run: int | None = None


def holder_of(token: str, store: Store, number: int | None) -> Holder:
    path = store.database.location.path
    return Holder(token, number, str(path or store.location), this_process())


class ActiveRun:
    def __init__(
        self,
        store: Store,
        number: int,
        checkpoint: Checkpoint,
        presence: Presence,
        context: RunContext,
        record: RunRecord,
    ) -> None:
        self.store = store
        self.checkpoint = checkpoint
        self.presence, self.hosts, self.journals = presence, presence.hosts, presence.journals
        self.context, self.listener = context, context.listener
        self.writer = RunWriter(store, number)
        self.downtimes = Downtimes(self.hosts, context, checkpoint.reboots, record.environment)
        self._settings = [each for own in filter(None, (*record.states, record.search)) for each in own.settings]
        self._began_here = False  # whether this process has run trials, and so has checked its hosts
        self._keepers: dict[str, Process] = {}

    @property
    def number(self) -> int:
        """The number can change: the database may be replaced by one in which another run has it."""
        return self.writer.number

    def close(self) -> None:
        """A host that is still held is left to put itself back when its lease runs out."""
        for journal in self.journals.values():
            journal.lease.stop()
        self.presence.end_visits()
        for host in self.hosts.values():
            host.close()

    def note(self, **changes: Any) -> None:
        self.checkpoint.reboots = self.downtimes.reboots
        self.writer.update_run(checkpoint=self.checkpoint, **changes)

    def begin(self) -> None:
        self._began_here = True
        if self.journals:
            holder = holder_of(self.checkpoint.token, self.store, self.number)
            specs = tuple(self.hosts[name].spec for name in self.journals)
            open_runs.remember(open_runs.OpenRun(holder, self.checkpoint.folder, specs))

    def refuse_another_machine(self) -> None:
        """`local` means whichever machine types the command."""
        for name, host in self.hosts.items():
            if host.is_local and (journal := self.journals.get(name)):
                token = getattr(journal.hold.folder.contents().holder, "token", None)
                check_identity(journal, self.context, has_journal=token == self.checkpoint.token)

    def clean_up_later(self, host: str, command: str) -> None:
        if (host, command) not in self.checkpoint.clean_ups:
            self.checkpoint.clean_ups.append(CleanUp(host, command))
            self.note(**({} if self.hosts[host].is_local else {"restored": False}))
        self.presence.save_clean_ups(host, [each for on, each in reversed(self.checkpoint.clean_ups) if on == host])
        if self.hosts[host].is_local and command not in self._keepers:
            # It sleeps until bench ends, however that happens, and then cleans up.
            waiter = f"trap {shlex.quote(f'{command}{os.linesep}exit')} TERM; while :; do sleep 86400 & wait; done"
            self._keepers[command] = self.hosts[host].start(waiter, limit=_FOREVER)

    def may_reboot(self, host: str, allowed: bool = True) -> bool:
        if allowed and self.context.signals.received in (None, STOP):
            return True
        asked = self.context.signals.received != signal.SIGTERM
        return asked and self.listener.agrees(reboot_question(host))

    def end(self, status: RunStatus, problems: Sequence[str] = (), choices: RestoreOptions | None = None) -> Outcome:
        """Put the hosts back and close the record."""
        self.listener.phase("restoring")
        self.context.signals.forget()
        self._clean_up()
        journals = [journal for name, journal in self.journals.items() if name not in self.checkpoint.released]
        recorded = {name: self._recorded_entries(name) for name in self.journals}
        restore = Restore(journals, self.downtimes, self.context, choices or RestoreOptions(self.may_reboot), recorded)
        try:
            left = restore.run()
        except OwnRebootDue as due:
            self.checkpoint.ending = status
            return self.pause(due.journal, problems)
        self.checkpoint.released += restore.released
        left += self._clean_up()
        self.presence.end_visits()
        if not left:
            open_runs.forget(self.checkpoint.token)
            self._say_restored(restore)
        self.checkpoint.ending, self.checkpoint.progress = "", None
        problems = [
            *problems,
            *self._close(problems, status=status, finished_at=datetime.now(UTC), restored=not left, owner=None),
        ]
        code = ExitCode.NOT_RESTORED if left else _EXIT_CODES.get(status, ExitCode.FAILED)
        return Outcome(code, [*problems, *(["\n".join(left)] if left else [])])

    def pause(self, journal: Journal, problems: Sequence[str] = ()) -> Outcome:
        """Leave the hosts as they are for this machine's reboot, and come back after it if that can be arranged."""
        location = self.store.database.location
        words = ["restore"] if self.checkpoint.ending else ["resume", str(self.number), "--yes"]
        words += ["--db", str(location.path or location.shown)]
        has_password = bool(location.url and (location.url.password or "password" in location.url.query))
        may_reboot = self.listener.owns_the_process and not has_password and "PGPASSWORD" not in os.environ
        secrets = [] if self.checkpoint.ending else list(self.checkpoint.secrets.values())  # no unit may hold them
        by_itself = may_reboot and not secrets and own_reboot.can_come_back(journal)
        problems = list(problems)
        self._clean_up()
        try:
            if by_itself:
                own_reboot.arrange_return(journal, words)
        except BenchError as error:
            problems, by_itself = [*problems, str(error)], False
        for each in self.journals.values():
            if each.host.spec.hypervisor == journal.host.name:  # a guest is down by now
                each.lease.stop()
            else:
                # Another host cannot see this machine's boot, so it waits for as long as bench would wait for it.
                each.leave(
                    until_boot=True, or_seconds=self.context.seconds if by_itself and each is not journal else None
                )
        self.context.given_up |= {name for name, it in self.hosts.items() if it.spec.hypervisor == journal.host.name}
        self.presence.end_visits()
        problems += self._close(problems, status="paused", owner=None)
        if by_itself:
            self.listener.say(f"Rebooting this machine. Run {self.number} goes on by itself: see `bench status`.")
            journal.host.run(REBOOT_COMMAND, check=False)
        else:
            command = shlex.join(["bench", *words])
            first = f"set {', '.join(secrets)} again and " if secrets else ""
            self.listener.say(f"Run {self.number} is paused. Reboot this machine, then {first}type: {command}")
        return Outcome(ExitCode.PAUSED, problems)

    def _recorded_entries(self, host: str) -> list[Entry]:
        records = (each for each in self._settings if each.host == host)
        return recorded_entries(records, self.checkpoint.found.get(host, {}))

    def _say_restored(self, restore: Restore) -> None:
        if restore.read_back:
            self.listener.say(f"Restored and read back: {', '.join(sorted(restore.read_back))}.")
        for name in restore.compared:
            self.listener.say(
                f"{name} has no journal of this run, so nothing was written. None of the settings that the run stored "
                "still has the run's value. What its writes may have moved beside them was not checked."
            )

    def _close(self, said: Sequence[str], **changes: Any) -> list[str]:
        try:
            with contextlib.suppress(BenchError):  # closing tries again, and says what is left
                self.note(**changes)
            self.writer.close()
        except BenchError as error:
            return [] if any(str(error) in each for each in said) else [str(error)]
        if self.writer.spooled:
            self.listener.warn(self.writer.spooled)
        return []

    def _clean_up(self) -> list[str]:
        left = []
        for host, command in reversed(list(self.checkpoint.clean_ups)):
            reason = "it does not answer"
            if host not in self.context.given_up:
                with contextlib.suppress(BenchError):
                    if not self._began_here and self.presence.is_another_host(host):
                        reason = "its name leads to another host now"
                    else:
                        done = self.hosts[host].run(command, check=False)
                        reason = "" if done.ok else done.reason
            if reason:
                left.append(f"{host} still has a file of this run ({reason}). `bench restore` tries again: {command}")
            else:
                self.checkpoint.clean_ups.remove(CleanUp(host, command))
        while self._keepers:
            self._keepers.popitem()[1].stop()
        return left
