"""Reading settings through their knobs, and describing what a state does to them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from bench.findings import Consent
from bench.hosts import Host
from bench.knobs import Change, Reading, Setting, knob_named
from bench.records import SettingRecord
from bench.scenario.model import Item

Place = tuple[str, Setting]  # a setting on a named host


def find_changes(host: Host, item: Item) -> list[Change]:
    return list(knob_named(item.knob).find(host, item.arguments))


def read_settings(host: Host, settings: Iterable[Setting]) -> dict[Setting, Reading]:
    by_knob: dict[str, list[Setting]] = {}
    for setting in dict.fromkeys(settings):
        by_knob.setdefault(setting.knob, []).append(setting)
    readings: dict[Setting, Reading] = {}
    for knob, own in by_knob.items():
        readings.update(knob_named(knob).read(host, own))
    return readings


def same(setting: Setting, wanted: str, found: str) -> bool:
    return knob_named(setting.knob).same(setting, wanted, found)


def is_slow(setting: Setting) -> bool:
    return bool(setting.restart or setting.reboot)


def is_pending(setting: Setting, reading: Reading) -> bool:
    """Whether it waits for its restart or reboot."""
    return (
        is_slow(setting) and reading.effective is not None and not same(setting, reading.configured, reading.effective)
    )


def consents_of(change: Change) -> frozenset[Consent]:
    setting = change.setting
    implied = {Consent.RESTARTS: setting.restart or setting.drops_link, Consent.REBOOTS: setting.reboot}
    return change.consents | {consent for consent, needed in implied.items() if needed}


def shown(value: str | None) -> str:
    """A value on one line."""
    return "(not there yet)" if value is None else " ".join(value.split()) or "(empty)"


def setting_records(
    changes: Mapping[Item, Sequence[Change]], originals: Mapping[Place, str], refused: Mapping[Place, str]
) -> Iterator[SettingRecord]:
    """Every value that the items set, in order, each with the one that it replaces."""
    values = dict(originals)
    for item, own in changes.items():
        for change in own:
            if change.value is None:
                continue
            setting, place = change.setting, (item.host, change.setting)
            old = values.get(place)
            unchanged = old is not None and same(setting, change.value, old)
            if not unchanged and place not in refused:
                values[place] = change.value
            yield SettingRecord(
                item.step,
                item.host,
                setting.knob,
                setting.key,
                old,
                change.value,
                "unchanged" if unchanged else "refused" if place in refused else "changed",
                note=refused.get(place, ""),
                where=dict(setting.where),
                restart=setting.restart,
                reboot=setting.reboot,
                consents=sorted(map(str, consents_of(change))),
            )
