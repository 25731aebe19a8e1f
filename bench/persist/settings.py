"""A state's settings on one host, sorted by what makes each of them last."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from bench.knobs import Knob, Persistence, Setting, all_knobs, knob_named
from bench.model.records import RunRecord, SettingRecord
from bench.persist.choice import Choice

Place = tuple[str, str]  # host and key


@dataclass(frozen=True)
class PersistentSetting:
    step: str
    setting: Setting
    old: str | None
    new: str
    certain: bool  # whether `old` is the value before the run; otherwise it is the value before its step.
    follows: bool  # another write was seen to move it

    @property
    def knob(self) -> Knob[Any]:
        return knob_named(self.setting.knob)

    @property
    def persistence(self) -> Persistence:
        return self.knob.persistence(self.setting, self.old, self.new)

    @property
    def lasts(self) -> bool:
        return self.setting.reboot or self.knob.lasts

    @property
    def differs(self) -> bool:
        return self.old is None or not self.knob.same(self.setting, self.new, self.old)

    def command(self, value: str) -> str:
        undo = self.knob.undo_command(self.setting, value) if value == self.old else ""
        return undo or self.knob.permanent_command(self.setting, value)

    def check(self, value: str) -> str:
        """Shell text that tells whether the setting has the value. It is empty where only bench can tell."""
        exact = self.persistence.reads_back or self.knob.keeps_edits(self.setting)
        # Before its restart, such a setting may read as it was.
        lags = self.setting.restart and self.knob.shows(self.setting) == "either"
        return self.knob.check_command(self.setting, value) if exact and not lags else ""


@dataclass
class HostTuning:
    at_boot: list[PersistentSetting] = field(default_factory=list)
    once: list[PersistentSetting] = field(default_factory=list)  # a write that outlasts a reboot
    at_vm_start: dict[str, list[PersistentSetting]] = field(default_factory=dict)  # by the VM's id
    # The settings of the run's other steps, which the writes above may move.
    others: list[PersistentSetting] = field(default_factory=list)

    @property
    def everything(self) -> list[PersistentSetting]:
        return [*self.once, *self.at_boot, *(each for own in self.at_vm_start.values() for each in own)]

    def add(self, each: PersistentSetting) -> None:
        if each.lasts:
            self.once.append(each)
        elif vm := each.persistence.vm:
            self.at_vm_start.setdefault(vm, []).append(each)
        else:
            self.at_boot.append(each)


def tuning_by_host(choice: Choice) -> dict[str, HostTuning]:
    hosts: dict[str, HostTuning] = {}
    found, chosen = starting_values(choice.run), _last_records(choice)
    every = [record for state in (choice.state, *choice.run.states) for record in state.settings]
    first = {place_of(record): record for record in reversed(every)}

    def persistent(record: SettingRecord) -> PersistentSetting:
        place = place_of(record)
        before_step = first[place].old
        old = found.get(place, before_step)
        return PersistentSetting(record.step, _setting(record), old, record.new, place in found, old != before_step)

    for record in sorted(chosen.values(), key=lambda record: persistent(record).persistence.last):
        each = persistent(record)
        if each.differs or not each.lasts:
            hosts.setdefault(record.host, HostTuning()).add(each)
    for place in dict.fromkeys(map(place_of, every)):
        record, each = first[place], persistent(first[place])
        if record.host in hosts and place not in chosen and _may_be_moved(record, each, choice, chosen):
            hosts[record.host].others.append(each)
    return hosts


def in_undo_order(settings: Iterable[PersistentSetting]) -> list[PersistentSetting]:
    """As a run undoes them: the last knob first, but each knob's settings in their own order."""
    groups = [list(group) for _, group in groupby(settings, lambda each: (each.step, each.setting.knob))]
    return [each for group in reversed(groups) for each in group]


def not_known(tuning: HostTuning) -> Iterator[str]:
    """Where undo.sh cannot promise the value that the run found."""
    for settings, consequence in (
        ([each for each in tuning.everything if each.old is not None], "sets what it read before its step"),
        ([each for each in tuning.everything if each.old is None], "leaves it alone"),
        (tuning.others, "leaves it alone, though the tuning may move it"),
    ):
        if keys := [each.setting.key for each in settings if not each.certain]:
            yield f"The value before the run is not known, so undo.sh {consequence}: {', '.join(keys)}."


def left_to_the_user(choice: Choice) -> Iterator[str]:
    """Sentences about the parts of the state that the files cannot hold."""
    records = [record for record in choice.state.settings if record.step not in choice.dropped]
    if refused := [record for record in records if record.status == "refused"]:
        yield f"Not included, since the host refused them: {', '.join(record.key for record in refused)}."
    caveats: dict[str, list[str]] = {}
    for record in (record for record in records if record not in refused):
        if caveat := knob_named(record.knob).persistence(_setting(record), record.old, record.new).caveat:
            caveats.setdefault(caveat, []).append(record.step)
    yield from (text.replace("{steps}", ", ".join(dict.fromkeys(steps))) for text, steps in caveats.items())
    states = {state.name: state for state in choice.run.states}
    start = next((state for state in states.values() if state.kind == "baseline"), choice.state)
    # The options of the state would include those of a dropped step.
    undone = {
        (workload, option)
        for step in choice.dropped
        if step in states and (parent := states.get(states[step].parent or ""))
        for workload, options in states[step].options.items()
        for option in options
        if options[option] != parent.options.get(workload, {}).get(option)
    }
    for workload, options in choice.state.options.items():
        before = start.options.get(workload, {})
        changed = [
            f"{it}={value}" for it, value in options.items() if value != before.get(it) and (workload, it) not in undone
        ]
        if changed:
            yield f"Workload {workload} ran with {' '.join(changed)}. Do the same in your application."


def _last_records(choice: Choice) -> dict[Place, SettingRecord]:
    last: dict[Place, SettingRecord] = {}
    for record in choice.state.settings:
        if record.step not in choice.dropped and record.status != "refused":
            last.pop(place_of(record), None)
            last[place_of(record)] = record
    return last


def _may_be_moved(record: SettingRecord, each: PersistentSetting, choice: Choice, chosen: Collection[Place]) -> bool:
    """Whether the undo should see to a setting that the tuning does not set. Some are not worth a needless write."""
    if record.knob not in all_knobs() or record.status == "refused" or record.transient or each.persistence.optional:
        return False
    if each.lasts or record.restart or ("restarts" in record.consents and not each.persistence.reads_back):
        return each.follows
    if each.knob.keeps_edits(each.setting):  # its owner may edit it meanwhile, so it stays if the tuning left it alone
        for state in choice.run.states:
            places = list(map(place_of, state.settings))
            if place_of(record) in places:
                position = places.index(place_of(record))
                if set(chosen) <= set(places[:position]) and each.certain and state.settings[position].old == each.old:
                    return False
    return True


def _setting(record: SettingRecord) -> Setting:
    return Setting(record.knob, record.key, record.where, restart=record.restart, reboot=record.reboot)


def place_of(record: SettingRecord) -> Place:
    return record.host, record.key


def starting_values(run: RunRecord) -> dict[Place, str]:
    """The values before the run, where they are certain. A record's `old` may show the effect of an earlier write.

    Release 0.1.0 stored no `found`, and its packs have no `control` either.
    """
    values: dict[Place, str] = {}
    for state in run.states:
        changed = {place_of(record) for record in state.settings if record.status == "changed"}
        for place, record in {place_of(record): record for record in reversed(state.settings)}.items():
            if record.old is not None and changed <= {place}:  # nothing else was written
                values.setdefault(place, record.old)
    starting = run.checkpoint.found if run.checkpoint else {}
    values |= {(host, key): value for host, own in starting.items() for key, value in own.items()}
    records = (record for state in run.states for record in state.settings)
    return values | {place_of(record): record.found for record in records if record.found is not None}
