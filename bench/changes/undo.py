"""Putting journalled settings back. Moves and restores share this."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bench.changes import decide
from bench.changes.context import RunContext
from bench.changes.decide import Aim, Write
from bench.changes.entries import Status
from bench.changes.hold import WriteCommand, WriteInDoubt
from bench.changes.journal import Journal, by_machine, entries_of, expose
from bench.changes.settings import Place, attempt, described, excuse, time_limit
from bench.hosts import HostLost
from bench.knobs import ReadResult, Unreadable
from bench.model.errors import BenchError


class Undo:
    """One attempt to put settings back, over several round trips. A downtime begins a new one."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self.readings: dict[Place, ReadResult] = {}
        self.tries: Counter[tuple[Place, str]] = Counter()
        self._failures: dict[Place, str] = {}
        self._singly = False  # after a write has hung, lest it hold up the others again

    def read(self, journal: Journal) -> None:
        """Read each setting that may have to go back, unless that was done since the last write on its machine."""
        due = (each for each, entry in journal.entries.items() if entry.status != Status.FOUND)
        self.readings |= journal.read(it for it in due if (journal.host.name, it) not in self.readings)

    def forget(self, journals: Sequence[Journal], written: Journal) -> None:
        names = {each.host.name for each in journals if each.machine == written.machine}
        self.readings = {place: result for place, result in self.readings.items() if place[0] not in names}

    def due(self, journals: Sequence[Journal], aim: Aim) -> dict[Place, str]:
        """What is not back, with its target. What is back is noted, which may move the targets of the rest."""
        due: dict[Place, str] = {}
        for machine in by_machine(journals):
            while True:
                entries = entries_of(machine)
                targets = decide.targets(entries, aim)
                left = decide.not_back(entries, targets, self.readings, self.tries)
                for journal in machine:
                    for setting, entry in journal.entries.items():
                        if (place := (journal.host.name, setting)) in targets and place not in left:
                            journal.entries[setting] = decide.read_back(entry, self.readings[place])
                if entries_of(machine) == entries:
                    break
            due |= left
        return due

    def next_writes(self, journals: Sequence[Journal], aim: Aim) -> list[Write]:
        due = self.due(journals, aim)
        return decide.next_undo(entries_of(journals), due, self.readings, self.tries)[: 1 if self._singly else None]

    def write(self, journals: Sequence[Journal], journal: Journal, batch: Sequence[Write]) -> None:
        commands: dict[Write, WriteCommand] = {}
        for each in batch:
            self.tries[each.place, each.value] += 1
            command = attempt(partial(journal.entries[each.setting].command, each.value))
            if isinstance(command, BenchError):
                self._failures[each.place] = str(command)
            else:
                commands[each] = WriteCommand(command)
                journal.note_write(each.setting)
        expose(journals, journal)
        self.forget(journals, journal)
        try:
            timeout = time_limit([each.setting for each in batch])
            results = journal.write(list(commands.values()), undoing=True, timeout=timeout)
        except (HostLost, WriteInDoubt) as error:
            if isinstance(error, HostLost) and not batch[0].setting.drops_link:
                raise
            if len(batch) > 1:
                self._singly = True
                self.tries.subtract((each.place, each.value) for each in batch)
            self._failures |= {each.place: str(error) for each in batch[: len(batch) == 1]}
            journal.hold.wait_until_idle(self._context)
            return
        for each, done in zip(commands, results, strict=True):
            entry = journal.entries[each.setting]
            if done.ok:
                self._failures.pop(each.place, None)
                journal.note_write(each.setting, each.value)
            elif entry.status != Status.WRITTEN and excuse(each.setting, done):
                journal.entries[each.setting] = replace(entry, status=Status.REFUSED)
            else:
                self._failures[each.place] = done.reason

    def why_not_back(self, journal: Journal, place: Place) -> str:
        if journal.entries[place[1]].status == Status.EDITED:
            return "someone has edited it, so it is left as it is"
        result = self.readings[place]
        return result.why if isinstance(result, Unreadable) else self._failures.get(place) or described(result)
