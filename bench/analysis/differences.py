"""What else differed between two runs, besides the states that are compared."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from bench.analysis.comparison import Side
from bench.analysis.matching import match_points
from bench.analysis.wording import listing
from bench.model.loads import load_options
from bench.model.quantities import format_duration

_LONGEST_SHOWN_WHOLE = 60
_LOAD_OPTIONS = ("rw", "bs", "iodepth", "numjobs")


def differences(base: Side, new: Side) -> list[str]:
    """Lines such as `pve kernel: 6.5.0 -> 6.8.4`. What only one run recorded is no known difference."""
    return list(dict.fromkeys([*_of_hosts(base, new), *_of_workloads(base, new), *_of_inputs(base, new)]))


def across_runs_warnings(base: Side, new: Side, found: list[str]) -> Iterator[str]:
    yield (
        f"Runs {base.ref.run} and {new.ref.run} were measured apart, so their rounds are not paired, and drift "
        "between the runs is not in the interval. To rule it out, measure both states in one run."
    )
    if found:
        yield f"The runs also differ in other ways, which may be the cause: {'; '.join(found)}."


def _of_hosts(base: Side, new: Side) -> Iterator[str]:
    before, after = base.run.record.environment, new.run.record.environment
    pairs = [(host, host) for host in after if host in before]
    if not pairs and len(before) == len(after) == 1:
        pairs = list(zip(before, after, strict=True))
    elif before and after and before.keys() != after.keys():
        yield f"hosts: {listing(before)} -> {listing(after)}"
    for first, second in pairs:
        old, now = before[first], after[second]
        for a, b in (old.get("facts", {}), now.get("facts", {})), (old.get("tools", {}), now.get("tools", {})):
            yield from _changed(second, a, {name: text for name, text in b.items() if name in a})


def _of_workloads(base: Side, new: Side) -> Iterator[str]:
    records = (base.run.record, new.run.record)
    imported = [each.status == "imported" and not each.scenario_text for each in records]  # a pack has its scenario
    for b, a in match_points(base.loads, new.loads).items():
        options = []
        for side, place in ((base, a), (new, b)):
            own = {**side.run.state(side.state).options.get(place.workload, {})}
            swept = {name for name, value in own.items() if isinstance(value, list | tuple)}
            own |= {name: value for name, value in load_options(place.point).items() if name in swept}
            options.append({name: value for name, value in own.items() if name not in _LOAD_OPTIONS})
        if all(imported):  # an option that an output does not give may still have been set
            yield from _changed(b.workload, options[0], {k: v for k, v in options[1].items() if k in options[0]})
        elif all(options) and not any(imported):
            unset = dict.fromkeys([*options[0], *options[1]], "not set")
            yield from _changed(b.workload, unset | options[0], unset | options[1])
        windows = base.run.windows[base.state, a.workload], new.run.windows[new.state, b.workload]
        if min(windows) > 0 and abs(windows[0] - windows[1]) > 0.1 * max(windows):
            yield f"{b.workload} window: {format_duration(windows[0])} -> {format_duration(windows[1])}"


def _of_inputs(base: Side, new: Side) -> Iterator[str]:
    before, after = base.run.record.inputs, new.run.record.inputs
    for old, now in (before.files, after.files), (before.scripts, after.scripts):
        yield from (f"{name} has changed" for name, text in now.items() if old.get(name, text) != text)
    if before.commit and after.commit and before.commit != after.commit:
        yield f"git commit: {before.short_commit} -> {after.short_commit}"


def _changed(subject: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    for name in after:
        old, new = str(before[name]), str(after[name])
        if old == new:
            continue
        if max(len(old), len(new)) > _LONGEST_SHOWN_WHOLE:
            gone, added = (
                " ".join(word for word in a.split() if word not in b.split()) for a, b in ((old, new), (new, old))
            )
            if gone or added:
                parts = (gone and f"without {gone}", added and f"with {added}")
                yield f"{subject} {name}: {', '.join(filter(None, parts))}"
                continue
        yield f"{subject} {name}: {old} -> {new}"
