"""Asking knobs about settings. Whatever a knob raises concerns its own settings alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from bench.hosts import Completed, Host, HostLost
from bench.hosts.gathering import gather
from bench.knobs import (
    Absent,
    Change,
    Item,
    Knob,
    Reading,
    ReadResult,
    Setting,
    Shows,
    Unreadable,
    all_knobs,
    knob_named,
)
from bench.model.errors import BenchError
from bench.model.findings import Consent
from bench.model.records import SettingRecord

T = TypeVar("T")
BRIEF_SECONDS = 300  # the limit of one ordinary write

Place = tuple[str, Setting]  # a setting on a named host


def attempt(call: Callable[[], T]) -> T | BenchError:
    """A knob's answer, or what it raised. Only a lost connection gets through."""
    try:
        return call()
    except HostLost:
        raise
    except BenchError as error:
        return error
    except (Exception, SystemExit) as error:
        return BenchError(f"its knob failed with {type(error).__name__}: {error}")


def for_each_item(
    hosts: Mapping[str, Host], items: Iterable[Item], ask: Callable[[Knob[Any], Host, Item], T]
) -> dict[Item, T | BenchError]:
    """Each item's answer or error, in their order. Knobs that allow it share their round trips."""
    calls = {item: partial(attempt, partial(ask, knob_named(item.knob), hosts[item.host], item)) for item in items}
    answers: dict[Item, T | BenchError] = {}
    for name, host in hosts.items():
        together = [item for item in calls if item.host == name and knob_named(item.knob).gathers]
        answers.update(zip(together, gather(host, [calls[item] for item in together]), strict=True))
    return {item: answers[item] if item in answers else call() for item, call in calls.items()}


def find_changes(hosts: Mapping[str, Host], items: Iterable[Item]) -> dict[Item, list[Change] | BenchError]:
    return for_each_item(hosts, items, lambda knob, host, item: list(knob.find(host, item.arguments)))


def read_settings(host: Host, settings: Iterable[Setting]) -> dict[Place, ReadResult]:
    """Every setting gets a result."""
    by_knob: dict[str, list[Setting]] = {}
    for setting in dict.fromkeys(settings):
        by_knob.setdefault(setting.knob, []).append(setting)
    return {(host.name, each): result for own in by_knob.values() for each, result in _read(host, own).items()}


def _read(host: Host, settings: Sequence[Setting]) -> dict[Setting, ReadResult]:
    results = attempt(lambda: dict(knob_named(settings[0].knob).read(host, settings)))
    if not isinstance(results, BenchError):
        return {each: _checked(each, results.get(each)) for each in settings}
    if len(settings) == 1:
        return {settings[0]: Unreadable(str(results))}
    # One that cannot be read must not hide the others.
    return {each: _read(host, [each])[each] for each in settings}


def _checked(setting: Setting, result: object) -> ReadResult:
    if isinstance(result, Absent | Unreadable) or (isinstance(result, Reading) and isinstance(result.configured, str)):
        return result
    return Absent() if result is None and setting.transient else Unreadable("it cannot be read")


def same(setting: Setting, wanted: str, found: str) -> bool:
    answer = attempt(lambda: knob_named(setting.knob).same(setting, wanted, found))
    return wanted == found if isinstance(answer, BenchError) else answer


def has_value(setting: Setting, value: str, reading: Reading) -> bool:
    return not reading.problem and same(setting, value, reading.configured)


def fault_of(reading: Reading) -> str:
    """Why the setting is not in force, whatever its value."""
    return reading.problem or reading.inactive


def check_command(setting: Setting, value: str) -> str:
    """Empty where the knob has none, and where it would miss a write that waits for its restart."""
    if shows(setting) == "either":
        return ""
    answer = attempt(lambda: knob_named(setting.knob).check_command(setting, value))
    return answer if isinstance(answer, str) else ""


def excuse(setting: Setting, failure: Completed) -> str | None:
    answer = attempt(lambda: knob_named(setting.knob).excuse(setting, failure))
    return answer if isinstance(answer, str) else None


def keeps_edits(setting: Setting) -> bool:
    return setting.knob in all_knobs() and knob_named(setting.knob).keeps_edits(setting)


def is_layer(setting: Setting) -> bool:
    return setting.knob in all_knobs() and knob_named(setting.knob).is_layer(setting)


def shows(setting: Setting) -> Shows:
    return knob_named(setting.knob).shows(setting) if setting.restart and setting.knob in all_knobs() else "both"


def needs_downtime(setting: Setting) -> bool:
    return bool(setting.restart or setting.reboot)


def is_quick(setting: Setting) -> bool:
    """Whether its write may share a round trip with others."""
    return not (needs_downtime(setting) or setting.drops_link)


def time_limit(batch: Sequence[Setting]) -> float | None:
    """For one round trip of writes. One that restarts something ends by itself, and is never killed."""
    slow = sum(not getattr(all_knobs().get(each.knob), "writes_at_once", False) for each in batch)
    return BRIEF_SECONDS * max(slow, 1) if is_quick(batch[0]) else None


def is_pending(setting: Setting, result: ReadResult) -> bool:
    """Whether it waits for its restart or reboot."""
    if not needs_downtime(setting) or not isinstance(result, Reading):
        return False
    differs = result.effective is not None and not same(setting, result.configured, result.effective)
    return differs or bool(fault_of(result))


def consents_of(change: Change) -> frozenset[Consent]:
    setting = change.setting
    implied = {Consent.RESTARTS: setting.restart or setting.drops_link, Consent.REBOOTS: setting.reboot}
    return change.consents | {consent for consent, needed in implied.items() if needed}


def shown(value: str | None) -> str:
    """A value on one line."""
    return "(not there yet)" if value is None else " ".join(value.split()) or "(empty)"


def described(result: ReadResult) -> str:
    if isinstance(result, Reading):
        return f"it reads {shown(result.configured)}" + (f", but {result.problem}" if result.problem else "")
    return result.why if isinstance(result, Unreadable) else "it does not exist"


def setting_records(
    changes: Mapping[Item, Sequence[Change]],
    found: Mapping[Place, str],
    before_first_write: Mapping[Place, str],
    refused: Mapping[Place, str],
) -> Iterator[SettingRecord]:
    """Every value that the items set, in order, each with the one that it replaces."""
    values = {**found, **before_first_write}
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
                found=found.get(place),
                transient=setting.transient,
            )
