"""Moving to a state: making every setting match it, whatever an earlier state, a restart or a reboot left."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from bench.errors import BenchError
from bench.findings import Consent
from bench.hosts import HostLost
from bench.knobs import Change, Reading, Setting, knob_named
from bench.records import SettingRecord
from bench.runner.journal import Journal
from bench.runner.patience import Patience
from bench.runner.power import Power
from bench.runner.settings import (
    Place,
    consents_of,
    find_changes,
    is_slow,
    read_settings,
    same,
    setting_records,
    shown,
)
from bench.runner.undo_script import Entry
from bench.runner.undoing import MOST_WRITES, Undoing, describe_pending, in_undo_order, pending_settings
from bench.runner.writing import write, write_with_timed_undo
from bench.scenario.model import Item

_MOST_PASSES = 20


class Mover:
    def __init__(
        self,
        journals: Mapping[str, Journal],
        power: Power,
        patience: Patience,
        allowed: Collection[Consent],
        known: Collection[Place],
    ) -> None:
        self._journals = journals
        self._power = power
        self._patience = patience
        self._allowed = frozenset(allowed)
        self._known = dict.fromkeys(known)  # every setting that any state touches
        self._changes: dict[Item, list[Change]] = {}
        self._untouched: dict[Place, str] = {}  # values that were right already
        self._resets: dict[Place, str] = {}  # what another write had made of a setting, before bench wrote it too
        self.refused: dict[Place, str] = {}

    def move_to(self, items: Sequence[Item]) -> None:
        """Pass over the items until one pass finds nothing to write and no downtime due."""
        undoing = Undoing(self._patience)
        restarted: set[tuple[str, str]] = set()
        for _ in range(_MOST_PASSES):
            self._patience.signals.check()
            written, failure = self._pass(items, undoing)
            if self._activate(restarted):
                undoing = Undoing(self._patience)
            elif failure:
                raise failure
            elif not written:
                self._arrive(undoing)
                return
        raise BenchError("The settings keep changing one another, and never all hold at once. Check the step's knobs.")

    def drift(self) -> list[str]:
        """The state's own settings that no longer read as it set them."""
        moved = []
        wanted = self._wanted()
        for name, journal in self._journals.items():
            values = {setting: value for (host, setting), (_, value) in wanted.items() if host == name}
            readings = read_settings(journal.host, values)
            for setting, value in values.items():
                reading = readings.get(setting)
                if reading is None:
                    moved.append(f"{setting.key} on {name} can no longer be read")
                elif not same(setting, value, found := _in_force(setting, reading)):
                    by = f" ({reading.owner} is active)" if reading.owner else ""
                    moved.append(f"{setting.key} on {name} moved from {shown(value)} to {shown(found)}{by}")
        return moved

    def records(self) -> Iterator[SettingRecord]:
        """What the state sets, as it turned out."""
        olds = {(name, key): entry.old for name, each in self._journals.items() for key, entry in each.entries.items()}
        return setting_records(self._changes, self._untouched | olds, self.refused)

    def _pass(self, items: Sequence[Item], undoing: Undoing) -> tuple[list[Setting], BenchError | None]:
        """What was written, and a failure that a downtime may yet cure (an IOThread that is still to come)."""
        self._changes = {item: [] for item in items}
        failures = {item: self._find(item) for item in items}
        written = self._put_back_unwanted(undoing)
        for item in items:
            self._patience.signals.check()
            # Any write may change what a later item means: its queues, its IRQs, the files that its glob matches.
            failure = self._find(item) if written else failures[item]
            # What a downtime would drop, or make stale, waits for it.
            waiting = any(map(is_slow, written))
            if failure is None:
                written += self._apply(item, undoing, slow_only=waiting)
            elif not waiting:
                return written, BenchError(f"{item.step} ({item.knob}): {failure}")
        return written, None

    def _put_back_unwanted(self, undoing: Undoing) -> list[Setting]:
        wanted, disturbed = self._wanted(), self._disturbed()

        def is_unwanted(place: Place, entry: Entry) -> bool:
            return place not in wanted and (entry.written or place not in disturbed)

        def goal(place: Place, entry: Entry) -> Entry:
            """While the write that reset it stays, a state has that value: the XPS masks of fewer channels."""
            return replace(entry, old=self._resets[place]) if place in disturbed and place in self._resets else entry

        for name, journal in self._journals.items():
            if not any((name, setting) in wanted or (name, setting) in disturbed for setting in journal.entries):
                journal.recall_moved()
        written: list[Setting] = []
        for journal, group in in_undo_order(self._journals.values()):
            if unwanted := [entry for entry in group if is_unwanted((journal.host.name, entry.setting), entry)]:
                goals = [goal((journal.host.name, entry.setting), entry) for entry in unwanted]
                written += undoing.put_back(journal, goals)
                for entry, reached in zip(unwanted, goals, strict=True):
                    entry.written = reached.written
        return written

    def _find(self, item: Item) -> BenchError | None:
        try:
            self._changes[item] = find_changes(self._journals[item.host].host, item)
        except HostLost:
            raise
        except BenchError as error:
            return error
        self._known.update(dict.fromkeys((item.host, change.setting) for change in self._changes[item]))
        return None

    def _wanted(self) -> dict[Place, tuple[Item, str]]:
        """Each setting's value, and the item that has the last word on it."""
        return {
            (item.host, change.setting): (item, change.value)
            for item, changes in self._changes.items()
            for change in changes
            if change.value is not None and (item.host, change.setting) not in self.refused
        }

    def _disturbed(self) -> set[Place]:
        return {(item.host, each.setting) for item, own in self._changes.items() for each in own if each.value is None}

    def _apply(self, item: Item, undoing: Undoing, *, slow_only: bool) -> list[Setting]:
        journal, changes, wanted = self._journals[item.host], self._changes[item], self._wanted()
        readings = read_settings(journal.host, (change.setting for change in changes))
        due: list[tuple[Change, str]] = []
        for change in changes:
            setting, place = change.setting, (item.host, change.setting)
            if setting in readings and setting not in journal.entries:
                self._untouched[place] = readings[setting].configured
            if (
                change.value is None
                or wanted.get(place) != (item, change.value)
                or (slow_only and not is_slow(setting))
            ):
                continue
            if setting not in readings:
                raise BenchError(f"{item.step}: {setting.key} cannot be read on {item.host}, so it is left alone.")
            if not same(setting, change.value, readings[setting].configured):
                self._check_may_write(item, change, readings[setting], undoing.writes[place])
                due.append((change, change.value))
                if setting not in journal.entries or not journal.entries[setting].written:
                    self._resets[place] = readings[setting].configured
        if not due:
            return []
        writing = [change.setting for change, _ in due]
        beside = [change.setting for change in changes if change.value is None and change.setting in readings]
        saved = {each.setting: readings[each.setting] for each in changes if each.setting in (*writing, *beside)}
        self._journal(journal, saved, writing)
        for change, value in due:
            undoing.writes[item.host, change.setting] += 1
            before = {setting: saved[setting].configured for setting in (change.setting, *beside)}
            self._write(item, change.setting, value, before)
        return writing

    def _check_may_write(self, item: Item, change: Change, reading: Reading, earlier_writes: int) -> None:
        about = f"{item.step}: {change.setting.key} on {item.host}"
        if lacking := sorted(consents_of(change) - self._allowed):
            raise BenchError(f"{about} needs {' '.join(f'--allow {each}' for each in lacking)}. Resume with that.")
        if earlier_writes >= MOST_WRITES:
            cause = f"Stop {reading.owner} first" if reading.owner else "Give a value that it takes as it is"
            raise BenchError(
                f"{about} was set to {shown(change.value)}, but reads {shown(reading.configured)}. {cause}."
            )

    def _journal(self, journal: Journal, readings: Mapping[Setting, Reading], writing: Collection[Setting]) -> None:
        groups = (entry.group for each in self._journals.values() for entry in each.entries.values())
        group = max(groups, default=0) + 1
        if not journal.entries:
            found = {**self._read_unsaved(journal), **readings}
            journal.as_found = {each.key: reading.configured for each, reading in found.items() if not is_slow(each)}
        for setting, reading in readings.items():
            entry = journal.entries.setdefault(setting, Entry(setting, reading.configured, group, written=False))
            entry.written = entry.written or setting in writing
        journal.save()

    def _write(self, item: Item, setting: Setting, value: str, before: Mapping[Setting, str]) -> None:
        journal = self._journals[item.host]
        if setting.drops_link and not journal.host.is_local:
            done = write_with_timed_undo(journal, setting, value, before, self._patience)
        else:
            done = write(journal, setting, value)
        if done.ok:
            return
        excuse = knob_named(setting.knob).excuse(setting, done)
        if excuse is None:
            raise BenchError(
                f"{item.step}: {item.host} refused {setting.key} = {shown(value)}: {done.reason.rstrip('.')}. "
                "Correct the value, or --skip the step."
            )
        self.refused[item.host, setting] = excuse
        journal.entries[setting].written = False

    def _activate(self, restarted: set[tuple[str, str]]) -> bool:
        """Carry out one downtime that is due. A reboot goes first, since it restarts everything."""
        for name, journal in self._journals.items():
            if not (pending := pending_settings(journal)):
                continue
            self._save_what_a_downtime_drops()
            if rebooting := {setting: reading for setting, reading in pending.items() if setting.reboot}:
                self._power.reboot(journal, describe_pending(rebooting))
            elif (name, describe_pending(pending)) in restarted:
                raise BenchError(f"{name}: after a restart, this is still not in force: {describe_pending(pending)}.")
            else:
                restarted.add((name, describe_pending(pending)))
                self._power.restart(journal, next(iter(pending)))
            self._power.wait_for_all()
            return True
        return False

    def _save_what_a_downtime_drops(self) -> None:
        """A value that the owner had set by hand is lost in a reboot too, and other states count on it."""
        for journal in self._journals.values():
            if readings := self._read_unsaved(journal):
                self._journal(journal, readings, ())

    def _read_unsaved(self, journal: Journal) -> dict[Setting, Reading]:
        unsaved = [each for host, each in self._known if host == journal.host.name and each not in journal.entries]
        try:
            return read_settings(journal.host, (each for each in unsaved if not is_slow(each)))
        except BenchError:  # it may be the very guest that is down
            return {}

    def _arrive(self, undoing: Undoing) -> None:
        for (name, setting), why in undoing.left.items():
            old = self._journals[name].entries[setting].old
            raise BenchError(f"{setting.key} on {name} does not go back to {shown(old)}: {why}")
        needed = self._wanted().keys() | self._disturbed()
        for name, journal in self._journals.items():
            # What a change has taken away (a queue and its masks) comes back when that is undone, but not as it was.
            away = undoing.gone if any((name, setting) in needed for setting in journal.entries) else set()
            kept = {
                key: entry for key, entry in journal.entries.items() if (name, key) in needed or (name, key) in away
            }
            stale = len(kept) < len(journal.entries) or bool(journal.reboot)
            journal.entries, journal.reboot = kept, {}
            moved = self._moved_in_passing(journal)
            journal.moved = [*journal.moved, *moved] if kept else []
            if stale or moved:
                journal.forget_side_effects()
                journal.save()

    def _moved_in_passing(self, journal: Journal) -> list[Setting]:
        """Settings of other states that this state's writes have newly moved, though no knob said that they would."""
        readings = self._read_unsaved(journal) if journal.entries else {}
        return [
            setting
            for setting, reading in readings.items()
            if setting.key in journal.as_found
            and not (setting.transient or reading.owner or setting in journal.moved)
            and not same(setting, journal.as_found[setting.key], reading.configured)
        ]


def _in_force(setting: Setting, reading: Reading) -> str:
    return reading.effective if is_slow(setting) and reading.effective is not None else reading.configured
