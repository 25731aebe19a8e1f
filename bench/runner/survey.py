"""What a scenario's items mean on the live hosts. Nothing is changed."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from bench.errors import BenchError
from bench.findings import Finding
from bench.hosts import Host
from bench.knobs import Change, NotYet, knob_named
from bench.knobs.command import CommandArguments
from bench.runner.plan import REBOOT, Downtime, State
from bench.runner.settings import Place, find_changes, is_pending, read_settings, same, setting_records, shown
from bench.scenario.model import Item

REBOOT_SECONDS = 300


@dataclass
class Survey:
    changes: dict[Item, list[Change]] = field(default_factory=dict)
    later: dict[Item, str] = field(default_factory=dict)  # items whose settings exist only after an earlier step
    values: dict[Place, str] = field(default_factory=dict)  # as found
    steady: set[Place] = field(default_factory=set)  # those that steps set, and that nothing moves by itself
    findings: list[Finding] = field(default_factory=list)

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
        settings = tuple(setting_records(changes, self.values, {}))
        return replace(state, record=replace(state.record, settings=settings), slow_values=slow)


def survey(states: Iterable[State], hosts: Mapping[str, Host], held: Mapping[Place, str]) -> Survey:
    """`hosts` are those that answer. `held` has the old values of settings that this run has changed already."""
    result = Survey()
    seen: set[Item] = set()
    for state in states:
        for height, item in enumerate(state.items):
            if item in seen or item.host not in hosts:
                continue
            seen.add(item)
            try:
                _look(result, item, hosts[item.host], held)
            except BenchError as error:
                if isinstance(error, NotYet) and (height or held):
                    result.later[item] = str(error)
                else:
                    result.findings.append(Finding(_about(item, str(error)), blocks=True))
    result.findings += _shared_names([*result.changes, *result.later])
    result.values.update(held)
    return result


def knob_findings(items: Iterable[Item], hosts: Mapping[str, Host], run_seconds: float) -> list[Finding]:
    findings: list[Finding] = []
    for item in items:
        try:
            findings += knob_named(item.knob).check(hosts[item.host], item.arguments, run_seconds)
        except NotYet:
            continue
        except BenchError as error:
            findings.append(Finding(_about(item, str(error)), blocks=True))
    return findings


def _look(result: Survey, item: Item, host: Host, held: Collection[Place]) -> None:
    if knob_named(item.knob).needs_root and not host.is_root:
        remedy = "Run bench as root" if host.is_local else "Log in as root"
        raise BenchError(f"{item.knob} needs root on {host.name}. {remedy}, or give that host `sudo: true`.")
    changes = find_changes(host, item)
    readings = read_settings(host, (change.setting for change in changes))
    for change in changes:
        setting, reading = change.setting, readings.get(change.setting)
        if reading is None:
            if change.value is not None and not setting.transient:
                raise BenchError(f"{setting.key} cannot be read on {host.name}, so it could not be put back. Check it.")
            continue
        if is_pending(setting, reading) and (item.host, setting) not in held and not _knob_refuses(host, item):
            raise BenchError(
                f"{setting.key} on {host.name} is set to {shown(reading.configured)}, but {shown(reading.effective)} "
                "is in force. Apply or revert that pending change first."
            )
        result.values[item.host, setting] = reading.configured
        if change.value is not None and not setting.transient and not reading.owner:
            result.steady.add((item.host, setting))
    result.changes[item] = changes


def _shared_names(items: Iterable[Item]) -> Iterator[Finding]:
    """The journal keeps one old value for a name, so the second of two settings would stay changed."""
    gets: dict[tuple[str, str], str] = {}
    for item in items:
        if isinstance(own := item.arguments, CommandArguments):
            first = gets.setdefault((item.host, own.key), own.get.strip())
            if first != own.get.strip():
                text = f"`{first}` and `{own.get.strip()}` are both named '{own.key}'. Give each its own `name`."
                yield Finding(_about(item, text), blocks=True)


def _knob_refuses(host: Host, item: Item) -> bool:
    """It then says better what is wrong: a VM that is down is no pending change."""
    return any(finding.blocks for finding in knob_named(item.knob).check(host, item.arguments, 0))


def _about(item: Item, text: str) -> str:
    return f"{item.step} ({item.knob}{'' if item.host == 'local' else f' on {item.host}'}): {text}"
