"""Choosing among states: which are beaten on both work and CPU, and the smallest of a sweep that will do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from bench.analysis.comparison import Compare
from bench.analysis.cost import Cost, summary_costs
from bench.analysis.requirements import checks_of, status_of
from bench.analysis.run_data import RunData
from bench.analysis.wording import format_percent, listing, metric_label
from bench.model.records import StateRecord


@dataclass(frozen=True)
class StateCost:
    """A state against the baseline, on one workload."""

    state: str
    cost: Cost
    beaten_by: Sequence[str]  # states that measured more work for less CPU
    surely_beaten_by: Sequence[str]  # of a variant: those of them that are `better` on both
    beaten_sentence: str  # empty without any of those


@dataclass(frozen=True)
class Smallest:
    workload: str
    var: str
    state: str
    best: str
    established: bool  # the interval, too, stays within the tolerance of the best
    sentence: str


def state_costs(run: RunData, compare: Compare) -> list[StateCost]:
    costs = [
        (state, cost)
        for state in run.states
        if (comparison := compare(run.baseline, state.name))
        for cost in summary_costs(comparison.costs)
    ]
    found = []
    for state, cost in costs:
        workload = cost.work.workload
        rivals = [(s.name, c.work_ratio, c.cpu_ratio) for s, c in costs if c.work.workload == workload and _competes(s)]
        rivals.append((run.baseline or "", 1.0, 1.0))
        winners = [name for name, work, cpu in rivals if work > cost.work_ratio and cpu < cost.cpu_ratio]
        winners = winners if _competes(state) else []
        sure = [it for it in winners if state.kind == "variant" and _surely_beats(compare, it, state.name, workload)]
        sentence = (
            f"{_prefix(run, workload)}{state.name} is beaten by {listing(sure)}, with more "
            f"{metric_label(cost.work.metric)} for less CPU."
        )
        found.append(StateCost(state.name, cost, winners, sure, sentence * bool(sure)))
    return found


def smallest_variants(run: RunData, compare: Compare, tolerance: float) -> list[Smallest]:
    sweeps: dict[str, list[tuple[float, str]]] = {}
    for state in run.states:
        if len(state.swept) == 1 and status_of(checks_of(run, state.name)) == "met":
            ((var, text),) = state.swept.items()
            if text.replace(".", "", 1).isdecimal():
                sweeps.setdefault(var, []).append((float(text), state.name))
    found = []
    for var, sizes in sweeps.items():
        names = [name for _, name in sorted(sizes)]
        for workload in run.workloads:
            ratios = {name: _ratios(compare, names[0], name, workload) for name in names}
            levels = {name: ratio[0] for name, ratio in ratios.items() if ratio}
            if len(levels) < 2:
                continue
            best = max(levels, key=levels.__getitem__)
            chosen = next(name for name in levels if levels[name] >= levels[best] * (1 - tolerance))
            behind, at_worst = _ratios(compare, best, chosen, workload) or (1.0, None)
            established = chosen == best or (at_worst is not None and at_worst >= 1 - tolerance)
            within = f"{100 * tolerance:g}%"
            text = f"{chosen} measured best, and no smaller variant is within {within} of it."
            if chosen != best:
                doubt = "" if established else ", though more rounds are needed to be sure"
                text = (
                    f"{chosen} is the smallest variant within {within} of the best, {best}: "
                    f"it is {format_percent(abs(1 - behind))} behind{doubt}."
                )
            found.append(Smallest(workload, var, chosen, best, established, _prefix(run, workload) + text))
    return found


def _competes(state: StateRecord) -> bool:
    return state.kind in ("step", "variant") and not state.leaves_out


def _prefix(run: RunData, workload: str) -> str:
    return f"{workload}: " if len(run.workloads) > 1 else ""


def _surely_beats(compare: Compare, winner: str, loser: str, workload: str) -> bool:
    comparison = compare(loser, winner)
    costs = [cost for cost in summary_costs(comparison.costs if comparison else ()) if cost.work.workload == workload]
    return any(cost.work.verdict == cost.cpu.verdict == "better" for cost in costs)


def _ratios(compare: Compare, base: str, new: str, workload: str) -> tuple[float, float | None] | None:
    """How good `new` is where `base` is 1, and the least that its intervals allow."""
    if base == new:
        return 1.0, 1.0
    comparison = compare(base, new)
    rows = [row for row in (comparison.headlines if comparison else ()) if row.workload == workload]
    if not rows or not all(row.series.is_sure for row in rows):
        return None
    ends = [
        1 / (1 + row.high) if row.series.lower_is_better else 1 + row.low
        for row in rows
        if row.low is not None and row.high is not None and row.high > -1
    ]
    return math.exp(sum(row.gain for row in rows) / len(rows)), min(ends) if len(ends) == len(rows) else None
