"""Putting every host back. What fails is noted, and everything else is still done."""

from __future__ import annotations

import contextlib
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from bench.changes.context import RunContext
from bench.changes.decide import Aim
from bench.changes.downtime import Downtimes, OwnRebootDue, RestartFailed, describe_pending, pending_settings
from bench.changes.entries import Entry, Status
from bench.changes.hold import HoldLost
from bench.changes.journal import Journal
from bench.changes.settings import shown
from bench.changes.signals import Interrupted
from bench.changes.taking import acquire, take_over
from bench.changes.undo import Undo
from bench.changes.unjournalled import compare
from bench.hosts import HostLost
from bench.knobs import Setting
from bench.model.errors import BenchError

_MOST_DOWNTIMES = 20
_MOST_RECONNECTS = 3


def reboot_question(host: str) -> str:
    return f"Putting {host} back takes a reboot. Reboot it now?"


@dataclass(frozen=True)
class RestoreOptions:
    """What the user has decided."""

    may_reboot: Callable[[str], bool]
    force: bool = False  # write the stored old values where the journal is gone
    accept: bool = False  # release a host that answers, even if something is not back


@dataclass
class _Progress:
    """How far the restore has come on one host."""

    taken: bool = False
    away: str = ""  # why it cannot be reached
    stuck: str = ""  # why it is not this run's to write, or why a downtime failed or was declined
    down: dict[str, str] = field(default_factory=dict)  # what did not restart, and why
    unjournalled: bool = False
    left: dict[Setting, tuple[Entry, str, str]] = field(default_factory=dict)  # with its target, and why


class Restore:
    def __init__(
        self,
        journals: Sequence[Journal],
        downtimes: Downtimes,
        context: RunContext,
        choices: RestoreOptions,
        recorded: Mapping[str, Sequence[Entry]] | None = None,
    ) -> None:
        """`recorded` is what the database knows of each host, for one whose journal is gone."""
        self._downtimes, self._context, self._choices, self._recorded = downtimes, context, choices, recorded or {}
        self._hosts = {journal: _Progress() for journal in journals}
        self._undo = Undo(context)
        self._restarted: set[tuple[Journal, str]] = set()
        self.read_back: list[str] = []  # the hosts that were put back by their journals, and released
        self.compared: list[str] = []  # those that had no journal, and hold none of the run's values
        self.released: list[str] = []
        downtimes.undoing = True

    def run(self) -> list[str]:
        """Returns what is left, host by host, with the commands. Raises OwnRebootDue."""
        for attempt in range(_MOST_RECONNECTS + 1):
            # Hosts that answer go first: one of them may have to start the guest that does not.
            self._settle()
            for journal, progress in self._hosts.items():
                if progress.taken and not progress.away and journal.host.name not in self.released:
                    with self._noting(journal, writes_go_on=True):
                        self._release(journal, progress)
            if attempt == _MOST_RECONNECTS or not self._reconnect():
                break
        return [line for it in self._hosts if it.host.name not in self.released for line in self._give_up(it)]

    def _settle(self) -> None:
        for journal, progress in self._hosts.items():
            if not (progress.taken or progress.away or progress.stuck):
                with self._noting(journal):
                    self._take(journal, progress)
        for _ in range(_MOST_DOWNTIMES):
            self._put_back()
            if not any(self._activate(each) for each in self._present() if not self._hosts[each].stuck):
                return
            self._undo = Undo(self._context)
        self._put_back()
        for journal in self._present():
            self._hosts[journal].stuck = "its restarts and reboots do not come to an end"

    def _take(self, journal: Journal, progress: _Progress) -> None:
        remembered, ran_here = list(journal.entries.values()), journal.held
        held = take_over(journal, self._context)
        if not held or not (ran_here or journal.entries):
            outcome = compare(journal.host, remembered or self._recorded.get(journal.host.name, ()))
            for remark in outcome.remarks:
                self._context.listener.warn(remark)
            if outcome.changed and self._choices.force:
                if not held:
                    acquire(journal, (), self._context)
                journal.hold.claim(outcome.changed)
                journal.entries = {setting: entry for setting, (entry, _) in outcome.changed.items()}
            else:
                progress.unjournalled, journal.entries = True, {}
                progress.left = {it: (entry, entry.original, why) for it, (entry, why) in outcome.changed.items()}
        progress.taken = True
        self._undo.readings.clear()

    def _put_back(self) -> None:
        while True:
            for journal in self._present():
                with self._noting(journal):
                    self._undo.read(journal)
            journals = self._present()
            if not (batch := self._undo.next_writes(journals, Aim())):
                break
            journal = next(each for each in journals if each.host.name == batch[0].host)
            with self._noting(journal):
                self._undo.write(journals, journal, batch)
        due = self._undo.due(journals, Aim())
        for journal in (each for each in journals if not self._hosts[each].unjournalled):
            self._hosts[journal].left = {
                setting: (journal.entries[setting], value, self._undo.why_not_back(journal, (name, setting)))
                for (name, setting), value in due.items()
                if name == journal.host.name
            }

    def _activate(self, journal: Journal) -> bool:
        progress = self._hosts[journal]
        with self._noting(journal, writes_go_on=True):
            # A value that would not go back is no reason for a downtime.
            pending = {
                it: each
                for it, each in pending_settings(journal, self._undo).items()
                if it not in progress.left and it.restart not in progress.down
            }
            if rebooting := {setting: reading for setting, reading in pending.items() if setting.reboot}:
                if self._choices.may_reboot(journal.host.name):
                    self._downtimes.reboot(self._present(), journal, describe_pending(rebooting))
                    return True
                progress.stuck = (
                    f"only a reboot is missing for {describe_pending(rebooting)}. Run `bench restore --allow reboots`, "
                    "or reboot it when it suits you and then run `bench restore`"
                )
                pending = {setting: reading for setting, reading in pending.items() if not setting.reboot}
            if journal.reboot.start_guests is not None:
                self._downtimes.start_guests(journal)
                return True
            if not pending:
                return False
            if (journal, purpose := describe_pending(pending)) in self._restarted:
                raise BenchError(f"after a restart, this is still not in force: {purpose}")
            try:
                self._downtimes.restart(self._present(), journal, first := next(iter(pending)))
            except RestartFailed as failure:  # the host's other services are still owed theirs
                progress.down[first.restart] = str(failure)
            self._restarted.add((journal, purpose))
        return True  # also after a failure: it may have moved settings before it failed

    def _reconnect(self) -> bool:
        """Wait for the hosts that are away. Returns whether any has come back."""
        waiting = [
            it for it, progress in self._hosts.items() if progress.away and it.host.name not in self._context.given_up
        ]
        for journal in waiting:
            self._hosts[journal] = _Progress()
            with self._noting(journal):
                self._context.wait_for(journal.host)
        return any(not self._hosts[journal].away for journal in waiting)

    def _present(self) -> list[Journal]:
        return [it for it, progress in self._hosts.items() if progress.taken and it.held and not progress.away]

    @contextlib.contextmanager
    def _noting(self, journal: Journal, *, writes_go_on: bool = False) -> Iterator[None]:
        progress = self._hosts[journal]
        self._context.signals.forget()  # a signal ends the wait that it comes in, not one that begins later
        try:
            yield
        except OwnRebootDue:
            raise
        except (HostLost, HoldLost) as error:
            # A downtime asks every host, so it may be another that was lost.
            culprit = next((it for it in self._hosts if str(error).startswith(f"{it.host.name}:")), journal)
            self._hosts[culprit].away = str(error)
        except Interrupted:
            self._context.given_up.add(journal.host.name)
            progress.away = "the wait for it was interrupted."
        except Exception as error:
            progress.stuck = str(error) if isinstance(error, BenchError | OSError) else repr(error)
            progress.taken = progress.taken and writes_go_on

    def _release(self, journal: Journal, progress: _Progress) -> None:
        name, left = journal.host.name, list(self._leftovers(journal, progress))
        if left and not self._choices.accept:
            return
        if journal.held:
            journal.release()
        else:
            journal.hold.release_remains()
        self.released.append(name)
        if left:
            self._context.listener.warn("\n  ".join([f"{name} is released as it is:", *left]))
        else:
            (self.compared if progress.unjournalled else self.read_back).append(name)

    def _give_up(self, journal: Journal) -> Iterator[str]:
        progress = self._hosts[journal]
        if progress.away or not progress.taken:  # its lease may yet do what bench could not
            journal.lease.stop()
        else:
            journal.leave()
        yield f"{journal.host.name} is not restored:"
        yield from (textwrap.indent(text, "  ") for text in self._leftovers(journal, progress))
        yield f"  {self._remedy(journal, progress)}"

    def _leftovers(self, journal: Journal, progress: _Progress) -> Iterator[str]:
        yield from filter(None, (progress.away, progress.stuck, *progress.down.values()))
        left = progress.left
        if progress.away or not progress.taken:
            left = {
                it: (entry, entry.original, "")
                for it, entry in journal.entries.items()
                if entry.status == Status.WRITTEN
            }
        for setting, (entry, value, why) in left.items():
            command = ""
            with contextlib.suppress(BenchError):
                command = f" To set it:\n{textwrap.indent(entry.command(value).strip(), '    ')}"
            yield f"{setting.key} should be {shown(value)}{f' ({why})' if why else ''}.{command}"

    def _remedy(self, journal: Journal, progress: _Progress) -> str:
        accept = "`bench restore --accept` takes the host as it is."
        if progress.unjournalled:
            force = "`bench restore --force` sets these values."
            return f"Its journal in {journal.hold.folder.path} is gone. {force} {accept}"
        again = f"`bench restore` tries again. On the host itself, `sh {journal.hold.journal_path}` does the same."
        if progress.away and journal.held and self._context.lease_seconds is not None:
            return f"It puts itself back when its lease runs out. {again}"
        return f"{again} {accept}" if progress.left or progress.down else again
