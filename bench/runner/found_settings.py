"""What a scenario's items mean on the live hosts. Nothing is changed."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from bench.changes.settings import (
    Place,
    attempt,
    described,
    fault_of,
    for_each_item,
    is_pending,
    read_settings,
    same,
    setting_records,
    shown,
)
from bench.hosts import Host, HostLost
from bench.knobs import Absent, Change, Item, Knob, NotYet, Reading, ReadResult, Setting, knob_named
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.planning.plan import REBOOT, Downtime, State

REBOOT_SECONDS = 300


@dataclass
class FoundSettings:
    changes: dict[Item, list[Change]] = field(default_factory=dict)
    later: dict[Item, str] = field(default_factory=dict)  # items whose settings exist only after an earlier step
    values: dict[Place, str] = field(default_factory=dict)  # as found
    steady: set[Place] = field(default_factory=set)  # those that steps set, and that nothing moves by itself
    findings: list[Finding] = field(default_factory=list)
    seconds: dict[Item, float] = field(default_factory=dict)  # how long it took to find and read

    def settings_on(self, host: str) -> list[Setting]:
        return [change.setting for item, own in self.changes.items() if item.host == host for change in own]

    def annotate(self, state: State) -> State:
        """The state with its settings as old -> new, and the downtimes that they call for."""
        changes = {item: self.changes.get(item, []) for item in state.items}
        wanted = {(item.host, each.setting): each.value for item, own in changes.items() for each in own}
        slow: dict[Downtime, dict[str, str]] = {}
        for (host, setting), value in wanted.items():
            found = self.values.get((host, setting))
            if value is None or found is None or same(setting, value, found):
                continue
            if setting.reboot:
                slow.setdefault(Downtime(host, REBOOT, REBOOT_SECONDS), {})[setting.key] = value
            elif setting.restart:
                downtime = Downtime(host, setting.restart, knob_named(setting.knob).restart_seconds)
                slow.setdefault(downtime, {})[setting.key] = value
        for item in (item for item in state.items if item in self.later):
            if what := (knob := knob_named(item.knob)).restart_named(item.arguments):
                slow.setdefault(Downtime(item.host, what, knob.restart_seconds), {})[repr(item.arguments)] = ""
        look = sum(self.seconds.get(item, 0) for item in state.items)
        settings = tuple(setting_records(changes, self.values, {}, {}))
        return replace(state, record=replace(state.record, settings=settings), downtime_values=slow, look_seconds=look)


def find_settings(states: Iterable[State], hosts: Mapping[str, Host], held: Mapping[Place, str]) -> FoundSettings:
    """`hosts` are those that answer. `held` has the old values of settings that this run has changed already."""
    result = FoundSettings()
    heights: dict[Item, int] = {}
    for state in states:
        for height, item in enumerate(state.items):
            heights.setdefault(item, height)
    answers: dict[Item, list[Change] | BenchError] = {}
    readings: dict[Place, ReadResult] = {}
    for name, host in hosts.items():
        own, began = [item for item in heights if item.host == name], time.monotonic()
        try:
            answers |= for_each_item(hosts, own, _find)
            changes = (each for item in own if isinstance(found := answers[item], list) for each in found)
            readings |= read_settings(host, (change.setting for change in changes))
        except HostLost as error:
            answers |= dict.fromkeys(own, error)
        result.seconds |= dict.fromkeys(own, (time.monotonic() - began) / max(len(own), 1))
    for item in (item for item in heights if item in answers):
        answer = answers[item]
        if isinstance(answer, list):
            answer = attempt(partial(_note, result, item, hosts[item.host], answer, readings, held))
        if isinstance(answer, NotYet) and (heights[item] or held):
            result.later[item] = str(answer)
        elif isinstance(answer, BenchError):
            result.findings.append(Finding(_about(item, str(answer)), blocks=True))
    result.findings += _shared_names([*result.changes, *result.later])
    result.findings += _disagreements(result.changes)
    result.values.update(held)
    return result


def knob_findings(
    items: Iterable[Item], hosts: Mapping[str, Host], run_seconds: float
) -> Iterator[tuple[Item, Finding]]:
    answers = for_each_item(hosts, items, lambda knob, host, item: list(knob.check(host, item.arguments, run_seconds)))
    for item, answer in answers.items():
        if isinstance(answer, list):
            yield from ((item, finding) for finding in answer)
        elif not isinstance(answer, NotYet):
            yield item, Finding(_about(item, str(answer)), blocks=True)


def _find(knob: Knob[Any], host: Host, item: Item) -> list[Change]:
    if knob.needs_root and not host.is_root:
        remedy = "Run bench as root" if host.is_local else "Log in as root"
        raise BenchError(f"{item.knob} needs root on {host.name}. {remedy}, or give that host `sudo: true`.")
    return list(knob.find(host, item.arguments))


def _note(
    result: FoundSettings,
    item: Item,
    host: Host,
    changes: list[Change],
    readings: Mapping[Place, ReadResult],
    held: Collection[Place],
) -> list[Change]:
    for change in changes:
        setting, reading = change.setting, readings[item.host, change.setting]
        if not isinstance(reading, Reading):
            if change.value is not None and not (setting.transient and isinstance(reading, Absent)):
                why = described(reading).rstrip(".")
                raise BenchError(
                    f"{setting.key} cannot be read on {host.name} ({why}), so it could not be put back. Check it."
                )
            continue
        if is_pending(setting, reading) and (item.host, setting) not in held and not _knob_refuses(host, item):
            why = fault_of(reading) or f"{shown(reading.effective)} is in force"
            raise BenchError(
                f"{setting.key} on {host.name} is set to {shown(reading.configured)}, but {why}. "
                "Apply or revert that pending change first."
            )
        result.values[item.host, setting] = reading.configured
        if change.value is not None and not setting.transient and not reading.owner:
            result.steady.add((item.host, setting))
    result.changes[item] = changes
    return changes


def _shared_names(items: Iterable[Item]) -> Iterator[Finding]:
    """The journal keeps one old value for a name, so the second of two settings would stay changed."""
    meanings: dict[tuple[str, str], str] = {}
    for item in items:
        for name, meaning in knob_named(item.knob).given_names(item.arguments).items():
            if (first := meanings.setdefault((item.host, name), meaning)) != meaning:
                text = f"`{first}` and `{meaning}` are both named '{name}'. Give each its own `name`."
                yield Finding(_about(item, text), blocks=True)


def _disagreements(changes: Mapping[Item, list[Change]]) -> Iterator[Finding]:
    """The journal keeps one way back for a setting, whichever step wrote it."""
    ways: dict[Place, tuple[Item, object]] = {}
    for item, own in changes.items():
        for setting in (each.setting for each in own if each.value is not None):
            way = (setting.restart, setting.where.get("undo"))
            first, first_way = ways.setdefault((item.host, setting), (item, way))
            if way != first_way:
                text = f"{first.step} sets {setting.key} too, with another `restart` or `undo`. Give both the same."
                yield Finding(_about(item, text), blocks=True)


def _knob_refuses(host: Host, item: Item) -> bool:
    """A knob's own refusal is the better message: a VM that is down has no pending change."""
    return any(finding.blocks for finding in knob_named(item.knob).check(host, item.arguments, 0))


def _about(item: Item, text: str) -> str:
    return f"{item.step} ({item.knob}{'' if item.host == 'local' else f' on {item.host}'}): {text}"
