"""Moving to a state: making every setting match it, whatever an earlier state, a restart or a reboot left."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from bench.changes import decide
from bench.changes.apply import Apply, may_follow
from bench.changes.context import RunContext
from bench.changes.decide import Aim
from bench.changes.downtime import Downtimes, RestartFailed, describe_pending, pending_settings
from bench.changes.entries import Entry, Status, on_a_layer
from bench.changes.journal import Journal, by_machine, entries_of, put_entries
from bench.changes.settings import (
    Place,
    described,
    fault_of,
    find_changes,
    is_layer,
    needs_downtime,
    read_settings,
    same,
    setting_records,
    shown,
)
from bench.changes.taking import refresh_found
from bench.changes.undo import Undo
from bench.hosts import Host, HostLost
from bench.knobs import Change, Item, Reading, ReadResult, Setting, Unreadable
from bench.model.errors import BenchError, ServiceDown
from bench.model.findings import Consent
from bench.model.records import SettingRecord

_MOST_PASSES = 20


class Reconciler:
    def __init__(
        self,
        journals: Mapping[str, Journal],
        downtimes: Downtimes,
        context: RunContext,
        allowed: Collection[Consent],
        found: Mapping[Place, str],
    ) -> None:
        """`found` has every setting that any state touches, as the plan read it."""
        self._by_name, self._journals = journals, list(journals.values())
        self._hosts = {name: journal.host for name, journal in journals.items()}
        self._downtimes, self._context, self._allowed = downtimes, context, allowed
        self._apply = Apply(journals, allowed)
        self._changes: dict[Item, list[Change]] = {}
        self._failures: dict[Item, BenchError] = {}
        self._readings: Mapping[Place, ReadResult] = {}
        self._has_layers = any(is_layer(setting) for _, setting in found)
        for name, journal in journals.items():
            # On a host that is changed already, what the plan read may be the run's own work.
            values = (
                journal.found_by_key if journal.entries else {it.key: v for (on, it), v in found.items() if on == name}
            )
            for on, setting in found:
                if on == name and setting.key in values:
                    journal.entries.setdefault(setting, Entry.as_found(setting, values[setting.key]))

    @property
    def _aim(self) -> Aim:
        return Aim.of(self._changes, self._apply.refused)

    def move_to(self, items: Sequence[Item]) -> None:
        self._reach(self._layers_first(items) if self._has_layers else items)

    def fall_back_to(self, items: Sequence[Item]) -> None:
        """After a failed move. Hosts that answer go first: one of them may have to start the guest that does not."""
        present = {name: journal for name, journal in self._by_name.items() if _answers(journal.host)}
        if len(present) < len(self._by_name):
            partial = Reconciler(present, self._downtimes, self._context, self._allowed, {})
            partial._has_layers, partial._changes = self._has_layers, self._changes
            partial.move_to([item for item in items if item.host in present])
        self.move_to(items)

    def _layers_first(self, items: Sequence[Item]) -> list[Item]:
        """What a layer disturbs is set after it. If a layer is to change, that is taken off first."""
        before = set(self._changes)
        self._find(items)
        changes = self._changes
        layers = {item for item, own in changes.items() if any(is_layer(each.setting) for each in own)}
        covered = Aim.of({item: changes[item] for item in layers}, {}).disturbed
        above = {it for it in changes.keys() - layers if covered & Aim.of({it: changes[it]}, {}).wanted.keys()}
        below = [item for item in items if item not in above]
        if above & before and layers & before != layers & set(items):
            self._reach([item for item in below if item in before])
        return below + [item for item in items if item in above]

    def _reach(self, items: Sequence[Item]) -> None:
        """Pass over the items until one pass finds nothing to write and no downtime due."""
        for machine in by_machine(self._journals):
            for journal in machine:
                refresh_found(journal, all_of_them=not any(each.is_needed for each in machine))
        undo, restarted = Undo(self._context), set[tuple[str, str]]()
        self._apply.tries.clear()
        for _ in range(_MOST_PASSES):
            self._changes = {item: [] for item in items}
            self._find(items)
            undone = self._put_back_unwanted(undo)
            written, failure = self._write_wanted(items, undo, undone)
            if self._activate(undo, restarted):
                undo = Undo(self._context)
                self._apply.tries.clear()
            elif failure:
                raise failure
            elif not written:
                self._arrive(undo)
                return
        raise BenchError("The settings keep changing one another, and never all hold at once. Check the step's knobs.")

    def drift(self) -> list[str]:
        """The state's own settings that no longer read as it set them."""
        moved, wanted = [], self._aim.wanted
        for name, host in self._hosts.items():
            for place, result in read_settings(host, (setting for on, setting in wanted if on == name)).items():
                setting, value = place[1], wanted[place][1]
                if not isinstance(result, Reading):
                    moved.append(f"{setting.key} on {name} can no longer be read ({described(result)})")
                elif fault := fault_of(result):
                    moved.append(f"{setting.key} on {name} is no longer in force: {fault}")
                elif not same(setting, value, found := _in_force(setting, result)):
                    by = f" ({result.owner} is active)" if result.owner else ""
                    moved.append(f"{setting.key} on {name} moved from {shown(value)} to {shown(found)}{by}")
        return moved

    def records(self) -> Iterator[SettingRecord]:
        """What the state sets, as it turned out."""
        entries = entries_of(self._journals)
        found = {place: entry.found for place, entry in entries.items() if entry.found is not None}
        olds = {place: each.configured for place, each in self._readings.items() if isinstance(each, Reading)}
        olds |= {place: entry.old for place, entry in entries.items() if entry.status == Status.WRITTEN}
        for name, journal in self._by_name.items():
            olds |= {(name, setting): value for setting, value in on_a_layer(journal.entries.values()).items()}
        for record in setting_records(self._changes, found, olds, self._apply.refused):
            reading = self._readings.get((record.host, Setting(record.knob, record.key)))
            yield replace(record, note=reading.remark) if isinstance(reading, Reading) and reading.remark else record

    def _find(self, items: Sequence[Item]) -> None:
        self._context.signals.check()
        for item, answer in find_changes(self._hosts, items).items():
            self._failures.pop(item, None)
            if isinstance(answer, BenchError):
                self._failures[item] = answer
            else:
                self._changes[item] = answer

    def _put_back_unwanted(self, undo: Undo) -> list[Setting]:
        written: list[Setting] = []
        while True:
            self._context.signals.check()
            for journal in self._journals:
                undo.read(journal)
            if not (batch := undo.next_writes(self._journals, self._aim)):
                return written
            undo.write(self._journals, self._by_name[batch[0].host], batch)
            written += [each.setting for each in batch]

    def _write_wanted(
        self, items: Sequence[Item], undo: Undo, written: list[Setting]
    ) -> tuple[list[Setting], BenchError | None]:
        """All that this pass wrote, and a failure that a downtime may yet cure (an IOThread that is still to come)."""
        while items:
            first = items[0]
            together = [first, *takewhile(lambda item: may_follow(first, item, self._changes), items[1:])]  # noqa: B023
            if written:  # any write may change what a later item means: its queues, its IRQs, what its glob matches
                self._find(together)
            waiting = any(map(needs_downtime, written))  # what a downtime would drop, or make stale, waits for it
            if first in self._failures:
                if not waiting:
                    return written, BenchError(f"{first.step} ({first.knob}): {self._failures[first]}")
                items = items[1:]
                continue
            changes = {item: self._changes[item] for item in takewhile(lambda it: it not in self._failures, together)}
            settings = (each.setting for own in changes.values() for each in own)
            unread = [each for each in settings if (first.host, each) not in undo.readings]
            undo.readings |= self._by_name[first.host].read(unread)
            new, done = self._apply.items(changes, self._aim, undo.readings, slow_only=waiting)
            if new:
                undo.forget(self._journals, self._by_name[first.host])
            written, items = [*written, *new], items[done:]
        return written, None

    def _activate(self, undo: Undo, restarted: set[tuple[str, str]]) -> bool:
        """Carry out one downtime that is due. A reboot goes first, since it restarts everything."""
        for name, journal in self._by_name.items():
            if not (pending := pending_settings(journal, undo)):
                continue
            if rebooting := {setting: reading for setting, reading in pending.items() if setting.reboot}:
                self._downtimes.reboot(self._journals, journal, describe_pending(rebooting))
            elif (name, describe_pending(pending)) in restarted:
                raise BenchError(f"{name}: after a restart, this is still not in force: {describe_pending(pending)}.")
            else:
                restarted.add((name, describe_pending(pending)))
                self._restart(journal, pending)
            self._downtimes.wait_for_all()
            return True
        return False

    def _restart(self, journal: Journal, pending: Mapping[Setting, Reading]) -> None:
        first = next(iter(pending))
        try:
            self._downtimes.restart(self._journals, journal, first)
        except RestartFailed as failure:
            values = describe_pending({it: each for it, each in pending.items() if it.restart == first.restart})
            raise ServiceDown(
                f"{str(failure).rstrip('.')}.\nIt did not start with {values}.",
                "The restore puts the old values back and starts it with those. Correct the value, or --skip the step.",
            ) from None

    def _arrive(self, undo: Undo) -> None:
        aim, self._readings = self._aim, undo.readings
        for machine in by_machine(self._journals):
            due, entries = undo.due(machine, aim), entries_of(machine)
            for (name, setting), value in due.items():
                # It may have gone with a write that stays. The restore still has to read it.
                away = isinstance(undo.readings[name, setting], Unreadable) and decide.in_use(entries, aim)
                if not away or entries[name, setting].status == Status.WRITTEN:
                    why = undo.why_not_back(self._by_name[name], (name, setting))
                    raise BenchError(f"{setting.key} on {name} does not go back to {shown(value)}: {why}")
            put_entries(machine, decide.on_arrival(entries, aim, undo.readings))
        for journal in self._journals:
            journal.reboot.boot = journal.reboot.purpose = ""
            journal.save()


def _answers(host: Host) -> bool:
    try:
        return host.run("true", timeout=30, check=False).ok
    except HostLost:
        return False


def _in_force(setting: Setting, reading: Reading) -> str:
    return reading.effective if needs_downtime(setting) and reading.effective is not None else reading.configured
