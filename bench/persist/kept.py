"""A state's settings on one host, sorted by what makes each of them last."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from bench.knobs import Setting, knob_named
from bench.knobs.module import without_reload
from bench.persist.choice import Choice
from bench.records import SettingRecord


@dataclass(frozen=True)
class Kept:
    step: str
    setting: Setting
    old: str | None  # as the run found it
    new: str

    @property
    def differs(self) -> bool:
        return self.old is None or not knob_named(self.setting.knob).same(self.setting, self.new, self.old)

    def command(self, value: str) -> str:
        value = without_reload(value) if self.setting.knob == "module" else value
        return knob_named(self.setting.knob).write_command(self.setting, value)


@dataclass
class HostTuning:
    at_boot: list[Kept] = field(default_factory=list)
    once: list[Kept] = field(default_factory=list)  # a write that outlasts a reboot
    at_vm_start: dict[str, list[Kept]] = field(default_factory=dict)  # by Proxmox id

    @property
    def everything(self) -> list[Kept]:
        return [*self.once, *self.at_boot, *(each for own in self.at_vm_start.values() for each in own)]


def tuning_by_host(choice: Choice) -> dict[str, HostTuning]:
    hosts: dict[str, HostTuning] = {}
    for host, each in sorted(_last_values(choice), key=lambda pair: _is_reset_by_a_driver(pair[1].setting)):
        setting, where = each.setting, each.setting.where
        if setting.reboot or knob_named(setting.knob).lasts:
            if each.differs:
                hosts.setdefault(host, HostTuning()).once.append(each)
        elif "thread" in where and "vm" in where:
            hosts.setdefault(host, HostTuning()).at_vm_start.setdefault(where["vm"], []).append(each)
        else:
            hosts.setdefault(host, HostTuning()).at_boot.append(each)
    return hosts


def in_undo_order(settings: Iterable[Kept]) -> list[Kept]:
    """As a run undoes them: the last knob first, but each knob's settings in their own order."""
    groups = [list(group) for _, group in groupby(settings, lambda each: (each.step, each.setting.knob))]
    return [each for group in reversed(groups) for each in group]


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


def _last_values(choice: Choice) -> list[tuple[str, Kept]]:
    as_found: dict[tuple[str, str], str | None] = {}
    last: dict[tuple[str, str], tuple[str, Kept]] = {}
    for record in choice.state.settings:
        place = (record.host, record.key)
        old = as_found.setdefault(place, record.old)
        if record.step not in choice.dropped and record.status != "refused":
            last.pop(place, None)
            last[place] = (record.host, Kept(record.step, _setting(record), old, record.new))
    return list(last.values())


def _setting(record: SettingRecord) -> Setting:
    # Under another owner, a later run neither takes these boot files for its own nor removes them.
    where = {**record.where, "owner": "kept"} if record.knob == "kernel_cmdline" else record.where
    return Setting(record.knob, record.key, where, restart=record.restart, reboot=record.reboot)


def _is_reset_by_a_driver(setting: Setting) -> bool:
    """These go last: a change of MTU, rings or channels would undo them."""
    return setting.knob == "irq_affinity" or setting.key.endswith(("rps_cpus", "xps_cpus", "rps_flow_cnt"))
