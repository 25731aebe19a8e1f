"""A state's settings on one host, sorted by what makes each of them last."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from bench.knobs import Setting, all_knobs, knob_named
from bench.knobs.module import without_reload
from bench.model.records import SettingRecord
from bench.persist.choice import Choice
from bench.persist.found import Place, place_of, starting_values


@dataclass(frozen=True)
class PersistentSetting:
    step: str
    setting: Setting
    old: str | None
    new: str
    certain: bool  # that `old` is the value before the run. Otherwise it is the value before its step.
    follows: bool  # another write was seen to move it

    @property
    def lasts(self) -> bool:
        return self.setting.reboot or knob_named(self.setting.knob).lasts

    @property
    def differs(self) -> bool:
        return self.old is None or not knob_named(self.setting.knob).same(self.setting, self.new, self.old)

    def command(self, value: str) -> str:
        value = without_reload(value) if self.setting.knob == "module" else value
        return knob_named(self.setting.knob).write_command(self.setting, value)


@dataclass
class HostTuning:
    at_boot: list[PersistentSetting] = field(default_factory=list)
    once: list[PersistentSetting] = field(default_factory=list)  # a write that outlasts a reboot
    at_vm_start: dict[str, list[PersistentSetting]] = field(default_factory=dict)  # by Proxmox id
    others: list[PersistentSetting] = field(
        default_factory=list
    )  # of the run's other steps: the writes above may move them

    @property
    def everything(self) -> list[PersistentSetting]:
        return [*self.once, *self.at_boot, *(each for own in self.at_vm_start.values() for each in own)]


def tuning_by_host(choice: Choice) -> dict[str, HostTuning]:
    hosts: dict[str, HostTuning] = {}
    found, chosen = starting_values(choice.run), _last_records(choice)
    every = [record for state in (choice.state, *choice.run.states) for record in state.settings]
    first = {place_of(record): record for record in reversed(every)}

    def kept(record: SettingRecord) -> PersistentSetting:
        place = place_of(record)
        old = first[place].old
        return PersistentSetting(
            record.step,
            _setting(record),
            found.get(place, old),
            record.new,
            place in found,
            found.get(place, old) != old,
        )

    for record in sorted(chosen.values(), key=_is_reset_by_a_driver):
        host, each, where = record.host, kept(record), record.where
        if each.lasts:
            if each.differs:
                hosts.setdefault(host, HostTuning()).once.append(each)
        elif "thread" in where and "vm" in where:
            hosts.setdefault(host, HostTuning()).at_vm_start.setdefault(where["vm"], []).append(each)
        else:
            hosts.setdefault(host, HostTuning()).at_boot.append(each)
    for place in dict.fromkeys(map(place_of, every)):
        record = first[place]
        if record.host in hosts and place not in chosen and _may_be_moved(record, kept(record), choice, chosen):
            hosts[record.host].others.append(kept(record))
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
    """What the files cannot hold."""
    records = [record for record in choice.state.settings if record.step not in choice.dropped]
    if refused := [record for record in records if record.status == "refused"]:
        yield f"Not included, since the host refused them: {', '.join(record.key for record in refused)}."
    if any("thread" in record.where and "vm" not in record.where for record in records):
        yield "A QEMU outside Proxmox has no hook script: run apply.sh again each time that it has started."
    if steps := dict.fromkeys(record.step for record in records if record.knob == "ntuple"):
        yield (
            f"The flow rules of {', '.join(steps)} hold the TCP ports that were measured. A connection that is made "
            "anew, as NVMe/TCP's are at each boot, gets other ports: those rules then steer nothing."
        )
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
    if record.knob not in all_knobs() or record.status == "refused" or record.transient or "thread" in record.where:
        return False
    if each.lasts or record.restart or ("restarts" in record.consents and record.knob != "command"):
        return each.follows
    if "ending" in record.where:  # an ordinary file, which its owner may edit meanwhile
        for state in choice.run.states:
            places = list(map(place_of, state.settings))
            if place_of(record) in places:
                position = places.index(place_of(record))
                if set(chosen) <= set(places[:position]) and each.certain and state.settings[position].old == each.old:
                    return False
    return True


def _setting(record: SettingRecord) -> Setting:
    # Under another owner, a later run neither takes these boot files for its own nor removes them.
    where = {**record.where, "owner": "kept"} if record.knob == "kernel_cmdline" else record.where
    return Setting(record.knob, record.key, where, restart=record.restart, reboot=record.reboot)


def _is_reset_by_a_driver(record: SettingRecord) -> bool:
    """These go last: a change of MTU, rings or channels would undo them."""
    return record.knob == "irq_affinity" or record.key.endswith(("rps_cpus", "xps_cpus", "rps_flow_cnt"))
