"""Putting every host back. What fails is noted, and everything else is still done."""

from __future__ import annotations

import contextlib
import textwrap
from collections.abc import Callable, Iterator, Sequence

from bench.errors import BenchError
from bench.hosts import HostLost
from bench.runner.journal import Journal
from bench.runner.patience import Patience
from bench.runner.power import Power
from bench.runner.settings import shown
from bench.runner.signals import Interrupted
from bench.runner.undoing import Undoing, describe_pending, in_undo_order, pending_settings
from bench.runner.writing import disarm, wait_until_idle

_MOST_PASSES = 20
_MOST_RECONNECTS = 3


class Restore:
    def __init__(
        self, journals: Sequence[Journal], power: Power, patience: Patience, may_reboot: Callable[[str], bool]
    ) -> None:
        self._journals = journals
        self._power = power
        self._patience = patience
        self._may_reboot = may_reboot
        self._undoing = Undoing(patience)
        self._away: dict[Journal, str] = {}
        self._stuck: dict[Journal, str] = {}  # a downtime failed or was declined
        self._restarted: set[tuple[Journal, str]] = set()
        self._ready: set[Journal] = set()
        self.read_back: set[str] = set()  # the hosts that the run still held

    def run(self) -> list[str]:
        """Returns what is left, host by host, with the commands. Raises OwnRebootDue."""
        for attempt in range(_MOST_RECONNECTS + 1):
            # Hosts that answer go first: one of them may have to start the guest that does not.
            self._settle()
            if attempt == _MOST_RECONNECTS or not self._reconnect():
                break
        for journal in self._journals:
            if not list(self._leftovers(journal)):
                with self._noting(journal):
                    journal.release()
            elif journal not in self._away:
                journal.leave()
        return [line for journal in self._journals for line in self._report(journal)]

    def _settle(self) -> None:
        for journal in self._present():
            if journal not in self._ready:
                with self._noting(journal):
                    self._take_over(journal)
        for _ in range(_MOST_PASSES):
            written = False
            for journal, group in in_undo_order(self._present()):
                if journal not in self._away:
                    with self._noting(journal):
                        written |= bool(self._undoing.put_back(journal, group))
            if any(self._activate(journal) for journal in self._present() if journal not in self._stuck):
                self._undoing.writes.clear()
            elif not written:
                return

    def _take_over(self, journal: Journal) -> None:
        try:
            journal.adopt()
        except BenchError as error:
            # Where only the lock could not be rewritten, go on: a full disk must not stop a restore.
            if isinstance(error, HostLost) or not journal.held:
                raise
        if journal.held:
            self.read_back.add(journal.host.name)
            journal.recall_moved()
            journal.host.run("true")
            wait_until_idle(journal, self._patience)
            disarm(journal)
        self._ready.add(journal)

    def _activate(self, journal: Journal) -> bool:
        with self._noting(journal):
            pending = pending_settings(journal)
            # A value that would not go back is no reason for a downtime.
            pending = {key: each for key, each in pending.items() if (journal.host.name, key) not in self._undoing.left}
            purpose = describe_pending(pending)
            if rebooting := {setting: reading for setting, reading in pending.items() if setting.reboot}:
                if self._may_reboot(journal.host.name):
                    self._power.reboot(journal, describe_pending(rebooting))
                    return True
                self._stuck[journal] = (
                    f"only a reboot is missing for {describe_pending(rebooting)}. Run `bench restore --allow reboots`, "
                    "or reboot it when it suits you and then run `bench restore`"
                )
                pending = {setting: reading for setting, reading in pending.items() if not setting.reboot}
            if journal.vms_stopped:
                self._power.start_guests(journal)
                return True
            if pending and (journal, purpose) in self._restarted:
                raise BenchError(f"after a restart, this is still not in force: {purpose}")
            if pending:
                self._restarted.add((journal, purpose))
                self._power.restart(journal, next(iter(pending)))
                return True
        return False

    def _reconnect(self) -> bool:
        """Wait for the hosts that are away. Returns whether any has come back."""
        waiting = [journal for journal in self._away if journal.host.name not in self._patience.given_up]
        for journal in waiting:
            del self._away[journal]
            self._ready.discard(journal)
            with self._noting(journal):
                self._patience.wait_for(journal.host)
        return any(journal not in self._away for journal in waiting)

    def _present(self) -> list[Journal]:
        return [journal for journal in self._journals if journal not in self._away]

    @contextlib.contextmanager
    def _noting(self, journal: Journal) -> Iterator[None]:
        self._patience.signals.forget()  # a signal ends the wait that it comes in, not one that begins later
        try:
            yield
        except HostLost as error:
            self._away[journal] = str(error)
        except Interrupted:
            self._patience.given_up.add(journal.host.name)
            self._away[journal] = "the wait for it was interrupted."
        except (BenchError, OSError) as error:
            self._stuck[journal] = str(error)

    def _leftovers(self, journal: Journal) -> Iterator[str]:
        if journal in self._away:
            yield self._away[journal]
        if journal in self._stuck:
            yield self._stuck[journal]
        for setting, entry in journal.entries.items():
            why = self._undoing.left.get((journal.host.name, setting))
            if why or (entry.written and journal in self._away):
                command = ""
                with contextlib.suppress(BenchError):
                    command = f"\n{textwrap.indent(entry.command.strip(), '    ')}"
                yield f"{setting.key} should be {shown(entry.old)}{f' ({why})' if why else ''}. To set it:{command}"

    def _report(self, journal: Journal) -> Iterator[str]:
        if leftovers := list(self._leftovers(journal)):
            yield f"{journal.host.name} is not restored:"
            yield from (textwrap.indent(text, "  ") for text in leftovers)
            yield f"  `bench restore` tries again. On the host itself, `sh {journal.path}` does the same."
