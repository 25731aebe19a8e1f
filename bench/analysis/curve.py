"""Latency against throughput over a sweep of load: the knee, and the highest load that meets the requirements.

The knee is the load with the most throughput for its latency (Kleinrock's power): up to it more load adds more
throughput than latency, and beyond it more latency than throughput. A load is ruled out if it has less power than
the best one by the interval of their paired rounds, or if it lies beyond such a load and measured less still.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from bench.analysis import intervals
from bench.analysis.intervals import MIN_ROUNDS, ByRound
from bench.analysis.requirements import Check, checks_of, shown_status
from bench.analysis.rows import Value, series_values
from bench.analysis.run_data import RunData, Series, as_array
from bench.model.loads import load_level, load_options
from bench.model.metrics import split_direction
from bench.model.units import factor

_USUAL_LATENCIES = ("latency_mean", "clat_mean")
_USUAL_RATES = ("iops", "transactions", "throughput", "bandwidth")
_NO_LATENCIES = ("duration", "jitter")
_PER_SECOND = re.compile(r"(/s|/sec|/second|ps)$", re.IGNORECASE)
_AMOUNT = re.compile(r",*([0-9]{1,18}(?:\.[0-9]{1,9})?)([kmgt]?)", re.IGNORECASE)


@dataclass(frozen=True)
class Load:
    """One point of a curve."""

    point: str
    level: str  # `iodepth=8`
    throughput: Value  # of all directions together
    latency: Value  # of the slower direction
    checks: Sequence[Check]  # of the whole point: a load that a neighbouring section cannot bear is too much

    @property
    def status(self) -> str:
        return shown_status(self.checks)

    @property
    def is_lightest_possible(self) -> bool:
        """Nothing is lighter than one request at a time, so no knee can lie before that."""
        return self.level.endswith("=1") and "rate" not in self.level


@dataclass(frozen=True)
class Knee:
    status: Literal["found", "unsure", "not reached", "passed"]
    best: Load  # it measured the most power
    candidates: Sequence[Load]  # from the lightest to the heaviest load that is not ruled out

    @property
    def load(self) -> Load | None:
        """None where the knee may lie anywhere outside the sweep."""
        return self.best if self.status in ("found", "unsure") else None


@dataclass(frozen=True)
class Curve:
    state: str
    workload: str
    option: str  # the one that sets the load
    others: str  # the other swept options: `bs=4k`
    section: str
    directions: Sequence[str]  # of the latency
    loads: Sequence[Load]  # lightest first
    knee: Knee | None  # None for a section that only runs beside the one whose load is swept

    @property
    def family(self) -> tuple[str, str, str]:
        """What the curves of several states share, if they belong in one chart."""
        return self.workload, self.others, self.section

    @property
    def highest_met(self) -> Load | None:
        return next((load for load in reversed(self.loads) if load.status == "met"), None)

    @property
    def has_requirements(self) -> bool:
        return any(load.checks for load in self.loads)


def curves_of(run: RunData, metric: str | None = None) -> list[Curve]:
    """Every state's curves, with those of a family together. `metric` is the latency, in place of the usual one."""
    sweeps = {workload: found for workload in run.workloads if (found := _sweeps(run, workload))}
    if not sweeps:
        return []
    checks = {state.name: checks_of(run, state.name) for state in run.states}
    wanted = [*map(run.named, run.goal.names), run.headlines]
    curves = []
    for workload, by_others in sweeps.items():
        for section, own in _sections(run, workload).items():
            rates, latencies = _rates(own, wanted), _latencies(own, [run.named(metric)] if metric else wanted)
            if metric and not set(latencies) <= set(run.named(metric)):
                continue
            for state in checks:
                values = {
                    (series, value.point): value
                    for series in (*rates, *latencies)
                    if run.by_point(state, series)
                    for value in series_values(run, state, series)
                }
                for others, levels in by_others.items():
                    loads = list(_loads(levels, rates, latencies, values, checks[state]))
                    if len(loads) > 1:
                        curves.append(_curve(run, others, section, loads, rates, latencies))
    families = list(dict.fromkeys(curve.family for curve in curves))
    return sorted(curves, key=lambda curve: families.index(curve.family))


def _knee(loads: Sequence[Load], power: Sequence[ByRound]) -> Knee:
    """`power` has the log of each load's throughput over its latency, by round."""
    best = max(range(len(loads)), key=lambda at: fmean(power[at].values()))
    lighter, heavier = _reach(power[best::-1]), _reach(power[best:])
    candidates = loads[best - lighter : best + heavier + 1]
    if len(candidates) > 1:
        return Knee("unsure", loads[best], candidates)
    if best == len(loads) - 1:
        return Knee("not reached", loads[best], candidates)
    return Knee("passed" if best == 0 and not loads[0].is_lightest_possible else "found", loads[best], candidates)


def _reach(outwards: Sequence[ByRound]) -> int:
    """How far from the best load, which comes first, the last one lies that is not ruled out."""
    reach, ruled_out = 0, -math.inf
    for at, power in enumerate(outwards[1:], 1):
        mean = fmean(power.values())
        if _is_below(power, outwards[0]):
            ruled_out = max(ruled_out, mean)
        elif mean > ruled_out:  # an overloaded queue is too noisy to be ruled out alone, but its neighbour tells
            reach = at
    return reach


def _is_below(power: ByRound, best: ByRound) -> bool:
    rounds = sorted(power.keys() & best.keys())
    if len(rounds) < MIN_ROUNDS:
        return False
    gap = intervals.paired(as_array([power], rounds), as_array([best], rounds)).overall
    return bool(gap.centre - gap.half_width > 1e-9)


def _sweeps(run: RunData, workload: str) -> dict[str, dict[str, str]]:
    """By the other swept options, each point's level, lightest first. Of two loads, the more finely swept is taken."""
    described = _described(run, workload)
    levels = {point: load_options(load_level(text)) for point, text in described.items()}
    options = dict.fromkeys(name for level in levels.values() for name in level)
    if not options:
        return {}
    option = max(options, key=lambda name: len({level.get(name) for level in levels.values()}))
    swept = {point: level[option] for point, level in levels.items() if level.get(option, "?") != "?"}
    sweeps: dict[str, dict[str, str]] = {}
    for point in sorted(swept, key=lambda point: _amount(swept[point])):
        level = f"{option}={swept[point]}"
        others = " ".join(word for word in described[point].split() if word != level)
        sweeps.setdefault(others, {})[point] = level
    return {others: points for others, points in sweeps.items() if len(set(points.values())) == len(points) > 1}


def _described(run: RunData, workload: str) -> dict[str, str]:
    """Each point's swept options. Tidy CSV may call a point `deep`, and tell them only in its load."""
    points = run.points(workload)
    if any(map(load_level, points)):
        return {point: point for point in points}
    loads = {point: load.split() for (_, name, point), load in run.loads.items() if name == workload}
    shared = set.intersection(*map(set, loads.values()))
    return {point: " ".join(word for word in load if word not in shared) for point, load in loads.items()}


def _amount(text: str) -> float:
    """Good enough to sort by. A rate of 0, or of a word such as `max`, has no limit."""
    match = _AMOUNT.match(text)
    return (match and float(match[1]) * 1000 ** " kmgt".index(match[2].lower() or " ")) or math.inf


def _sections(run: RunData, workload: str) -> dict[str, list[Series]]:
    sections: dict[str, list[Series]] = {}
    for series in dict.fromkeys(series for state in run.states for series in run.series(state.name)):
        if series.workload == workload and not series.host:
            sections.setdefault(split_direction(series.direction)[0], []).append(series)
    return sections


def _latencies(own: Sequence[Series], wanted: Sequence[Sequence[Series]]) -> list[Series]:
    """The directions that the goal names, or else all directions, of one metric."""
    times = [
        s for s in own if factor(s.unit, "us") and s.metric not in _NO_LATENCIES and s.lower_is_better is not False
    ]
    means = [series for series in times if re.search("mean|avg|average", series.metric, re.IGNORECASE)]
    usual = [series for series in times if series.metric in _USUAL_LATENCIES]
    for group in (*wanted, usual, means, times):
        if found := [series for series in times if series in group]:
            return [series for series in found if series.metric == found[0].metric]
    return []


def _rates(own: Sequence[Series], wanted: Sequence[Sequence[Series]]) -> list[Series]:
    """All directions of one metric."""
    rates = [series for series in own if _PER_SECOND.search(series.unit) and not series.lower_is_better]
    named = [series.metric for group in wanted for series in group if series in rates]
    order = [*named, *_USUAL_RATES, *(series.metric for series in rates)]
    first = min((series.metric for series in rates), key=order.index, default="")
    return [series for series in rates if series.metric == first]


def _loads(
    levels: Mapping[str, str],
    rates: Sequence[Series],
    latencies: Sequence[Series],
    values: Mapping[tuple[Series, str], Value],
    checks: Sequence[Check],
) -> Iterator[Load]:
    for point, level in levels.items():
        done, waits = (
            [value for series in each if (value := values.get((series, point))) and value.value > 0]
            for each in (rates, latencies)
        )
        if done and waits:
            # A requirement that nothing measured has no place, and leaves every load unsure.
            own = [check for check in checks if (check.workload, check.point) in ((done[0].workload, point), ("", ""))]
            yield Load(point, level, _total(done), max(waits, key=lambda value: value.value), own)


def _total(parts: Sequence[Value]) -> Value:
    """Reads and writes share one queue and move together, so the ends of their intervals add up too."""
    if len(parts) == 1:
        return parts[0]
    ends = [(part.low, part.high) for part in parts if part.low is not None and part.high is not None]
    low, high = map(sum, zip(*ends, strict=True)) if len(ends) == len(parts) else (None, None)
    return replace(parts[0], direction="", value=sum(part.value for part in parts), low=low, high=high)


def _curve(
    run: RunData, others: str, section: str, loads: Sequence[Load], rates: Sequence[Series], latencies: Sequence[Series]
) -> Curve:
    state, workload, option = loads[0].latency.state, loads[0].latency.workload, loads[0].level.partition("=")[0]
    swept_section = option.rpartition(".")[0].lower()
    beside = bool(section and swept_section) and swept_section != section.lower()
    power = [_power(run, load, rates) for load in loads]
    knee = None if beside or not all(power) else _knee(loads, power)
    measured = [series for series in latencies if any(load.point in run.by_point(state, series) for load in loads)]
    directions = [split_direction(series.direction)[1] for series in measured]
    return Curve(state, workload, option, others, section, directions, loads, knee)


def _power(run: RunData, load: Load, rates: Sequence[Series]) -> ByRound:
    state = load.latency.state
    parts = [run.by_point(state, series).get(load.point, {}) for series in rates]
    waits = run.by_point(state, load.latency.series)[load.point]
    done = {number: sum(part.get(number, 0) for part in parts) for number in waits}
    return {n: math.log(done[n]) - math.log(waits[n]) for n in waits if min(done[n], waits[n]) > 0}
