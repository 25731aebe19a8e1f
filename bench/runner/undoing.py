"""Putting journalled settings back, and the downtimes that then fall due. Moves and restores share this."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from bench.errors import BenchError
from bench.hosts import HostLost
from bench.knobs import Reading, Setting, knob_named
from bench.runner.journal import Journal
from bench.runner.patience import Patience
from bench.runner.settings import Place, is_pending, is_slow, read_settings, same, shown
from bench.runner.undo_script import Entry, undo_groups
from bench.runner.writing import wait_until_idle, write

MOST_WRITES = 3  # of one setting between downtimes: a neighbour's write may reset it, but not for ever


@dataclass
class Undoing:
    """One attempt, over several passes."""

    patience: Patience
    writes: Counter[Place] = field(default_factory=Counter)
    left: dict[Place, str] = field(default_factory=dict)  # what is not back, with why
    gone: set[Place] = field(default_factory=set)  # did not exist when last read
    not_ours: set[Place] = field(default_factory=set)  # never written by bench, and the kernel's own to decide

    def put_back(self, journal: Journal, entries: Sequence[Entry]) -> list[Setting]:
        """Write those that differ and read them back. Returns what was written."""
        readings = self._read(journal, entries)
        due = [
            entry
            for entry in entries
            if not self._is_back(journal, entry, readings)
            and self.writes[journal.host.name, entry.setting] < MOST_WRITES
        ]
        for entry in due:
            place = (journal.host.name, entry.setting)
            self.writes[place] += 1
            try:
                done = write(journal, entry.setting, entry.old)
                if not done.ok:
                    self.left[place] = done.reason
                    if not entry.written and knob_named(entry.setting.knob).excuse(entry.setting, done):
                        self.not_ours.add(place)
            except HostLost:
                if not entry.setting.drops_link:
                    raise
                wait_until_idle(journal, self.patience)
            except BenchError as error:  # its knob may be gone, with the package that brought it
                self.left[place] = str(error)
        readings = self._read(journal, entries) if due else readings
        settled = False
        for entry in entries:
            place = (journal.host.name, entry.setting)
            self.gone = self.gone - {place} if entry.setting in readings else self.gone | {place}
            if self._is_back(journal, entry, readings):
                self.left.pop(place, None)
                if entry.written and not is_slow(entry.setting):
                    entry.written, settled = False, True
            elif entry.setting in readings:
                self.left.setdefault(place, f"it reads {shown(readings[entry.setting].configured)}")
            else:
                self.left.setdefault(place, "it cannot be read")
        if settled:
            journal.forget_side_effects()
            # Noted at once: what is back may cease to exist when the next group is undone (a queue's IRQ).
            journal.try_to_save()
        return [entry.setting for entry in due]

    def _read(self, journal: Journal, entries: Sequence[Entry]) -> dict[Setting, Reading]:
        try:
            return read_settings(journal.host, (entry.setting for entry in entries))
        except HostLost:
            raise
        except BenchError as error:
            if len(entries) > 1:  # one that cannot be read must not hide the others
                return {key: value for entry in entries for key, value in self._read(journal, [entry]).items()}
            self.left[journal.host.name, entries[0].setting] = str(error)
            return {}

    def _is_back(self, journal: Journal, entry: Entry, readings: dict[Setting, Reading]) -> bool:
        reading = readings.get(entry.setting)
        if reading is None or (journal.host.name, entry.setting) in self.not_ours:
            return entry.setting.transient or not entry.written
        found = journal.as_found.get(entry.setting.key)
        if not entry.written and found is not None and same(entry.setting, found, reading.configured):
            return True  # it was back, and undoing an earlier write then took it the rest of the way
        tried = not entry.written or self.writes[journal.host.name, entry.setting] > 0
        return same(entry.setting, entry.old, reading.configured) or bool(reading.owner and tried)


def in_undo_order(journals: Iterable[Journal]) -> list[tuple[Journal, list[Entry]]]:
    groups = [(journal, group) for journal in journals for group in undo_groups(journal.entries.values())]
    return sorted(groups, key=lambda pair: -pair[1][0].group)


def pending_settings(journal: Journal) -> dict[Setting, Reading]:
    readings = read_settings(journal.host, filter(is_slow, journal.entries))
    return {setting: reading for setting, reading in readings.items() if is_pending(setting, reading)}


def describe_pending(pending: dict[Setting, Reading]) -> str:
    return ", ".join(sorted(f"{setting.key} = {shown(reading.configured)}" for setting, reading in pending.items()))
