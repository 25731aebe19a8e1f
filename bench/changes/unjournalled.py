"""A host that has no journal of the run any more. All that can be done is to compare it with what the run remembers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from bench.changes.entries import Entry, Status
from bench.changes.settings import described, fault_of, is_pending, read_settings, same, shown
from bench.hosts import Host
from bench.knobs import Reading, Setting, Unreadable
from bench.model.findings import Consent
from bench.model.records import SettingRecord


@dataclass
class Leftovers:
    changed: dict[Setting, tuple[Entry, str]] = field(default_factory=dict)  # still the run's, or unreadable; with why
    remarks: list[str] = field(default_factory=list)


def recorded_entries(records: Iterable[SettingRecord], starting_values: dict[str, str]) -> list[Entry]:
    """From the stored settings of one host, in the order applied."""
    entries: dict[str, Entry] = {}
    for each in records:
        found = starting_values.get(each.key) if each.found is None else each.found
        old = each.old if found is None else found
        if old is not None and each.status == "changed":
            drops_link = Consent.RESTARTS in each.consents and not each.restart
            setting = Setting(each.knob, each.key, each.where, each.restart, each.reboot, drops_link, each.transient)
            entry = entries.get(each.key) or Entry(setting, Status.WRITTEN, found, old, len(entries) + 1)
            entries[each.key] = replace(entry, left=(*entry.left, each.new))
    return list(entries.values())


def compare(host: Host, entries: Iterable[Entry]) -> Leftovers:
    written = {entry.setting: entry for entry in entries if entry.status == Status.WRITTEN}
    outcome = Leftovers()
    for (_, setting), result in read_settings(host, written).items():
        entry = written[setting]
        if not isinstance(result, Reading):
            if isinstance(result, Unreadable) and entry.found is not None:
                outcome.changed[setting] = (entry, result.why)
            else:
                outcome.remarks.append(f"{setting.key} on {host.name} was not checked: {described(result)}.")
        elif same(setting, entry.original, result.configured):
            if fault := fault_of(result):
                outcome.changed[setting] = (entry, fault)
            elif is_pending(setting, result):
                outcome.changed[setting] = (entry, f"{shown(result.effective)} is still in force")
        elif any(same(setting, value, result.configured) for value in entry.left):
            outcome.changed[setting] = (entry, f"{described(result)}, as the run set it")
        else:
            outcome.remarks.append(
                f"{setting.key} on {host.name} was {shown(entry.original)} before the run, and "
                f"{described(result)}. The run never set that value, so it is left alone."
            )
    return outcome
