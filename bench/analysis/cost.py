"""What a gain costs: the CPU used, and the work done per core."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench.analysis.headlines import WORK_METRICS
from bench.analysis.rows import Row
from bench.analysis.run_data import OVERALL, ByPoint, Series
from bench.analysis.wording import format_ratio, format_value, metric_label

_PER_CORE = "per_core"


@dataclass(frozen=True)
class Cost:
    """The cost at one point, or `overall`. The work is that of all directions, and the CPU that of all hosts."""

    work: Row
    cpu: Row
    per_core: Row
    where: str = ""  # the point, if it has to stand for a sweep

    @property
    def work_ratio(self) -> float:
        return self.work.new / self.work.base

    @property
    def cpu_ratio(self) -> float:
        return self.cpu.new / self.cpu.base

    @property
    def sentence(self) -> str:
        before, after = (format_value(value, self.work.unit) for value in (self.per_core.base, self.per_core.new))
        return (
            f"{format_ratio(self.work_ratio)} the {metric_label(self.work.metric)} for "
            f"{format_ratio(self.cpu_ratio)} the CPU{f' at {self.where}' * bool(self.where)}; "
            f"per core, {before} before and {after} after."
        )

    def as_json(self) -> dict[str, Any]:
        figures = {
            f"{name}_{part}": getattr(row, part)
            for name, row in (("work", self.work), ("cpu", self.cpu), (_PER_CORE, self.per_core))
            for part in ("base", "new", "change", "low", "high", "verdict")
        }
        place = {name: getattr(self.work, name) for name in ("workload", "point", "metric", "unit")}
        return place | figures | {"summary": self.sentence}


def summary_costs(costs: Sequence[Cost]) -> list[Cost]:
    """Each workload's cost at `overall`, or else at its last point."""
    last = {cost.work.workload: cost for cost in costs}
    swept = {cost.work.workload for cost in costs if cost is not last[cost.work.workload]}
    return [
        replace(cost, where=cost.work.point) if name in swept and cost.work.point != OVERALL else cost
        for name, cost in last.items()
    ]


def cost_series(figures: Mapping[Series, ByPoint], goal_metric: str) -> dict[Series, ByPoint]:
    """From one state's series, three for each workload that has CPU figures: work, CPU and their quotient."""
    # Where a step changes the block size, IOPS and bandwidth part ways, and the goal says which is the work.
    order = sorted(WORK_METRICS, key=lambda metric: metric != goal_metric)
    found: dict[Series, ByPoint] = {}
    for workload in dict.fromkeys(series.workload for series in figures if series.metric == "cpu"):
        own = [series for series in figures if series.workload == workload]
        lead = next((series for metric in order for series in own if series.metric == metric), None)
        if lead is None:
            continue
        work = _combined([figures[series] for series in own if series.metric == lead.metric], sum)
        # Both ends of a stream add up. A disk test has one end: a second host is its hypervisor, which includes it.
        over_hosts: Callable[[Iterable[float]], float] = max if lead.metric in ("iops", "bandwidth") else sum
        cpu = _combined([figures[series] for series in own if series.metric == "cpu"], over_hosts)
        usable = {
            point: [number for number, value in values.items() if value > 0 and cpu.get(point, {}).get(number, 0) > 0]
            for point, values in work.items()
        }
        usable = {point: rounds for point, rounds in usable.items() if rounds}
        found[Series(workload, lead.metric, unit=lead.unit)] = {
            point: {number: work[point][number] for number in rounds} for point, rounds in usable.items()
        }
        found[Series(workload, "cpu", unit="cores")] = {
            point: {number: cpu[point][number] for number in rounds} for point, rounds in usable.items()
        }
        found[Series(workload, _PER_CORE, unit=lead.unit)] = {
            point: {number: work[point][number] / cpu[point][number] for number in rounds}
            for point, rounds in usable.items()
        }
    return found


def costs_from(rows: Sequence[Row]) -> list[Cost]:
    """Groups the rows that come from comparing two states' `cost_series`."""
    by_place: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        by_place.setdefault((row.workload, row.point), []).append(row)
    return [Cost(three[0], three[1], three[2]) for three in by_place.values() if len(three) == 3]


def _combined(parts: Sequence[ByPoint], combine: Callable[[Iterable[float]], float]) -> ByPoint:
    """A round that lacks one of a point's parts is dropped, not counted as smaller."""
    found = {}
    for point in dict.fromkeys(point for part in parts for point in part):
        present = [part[point] for part in parts if point in part]
        rounds = [number for number in present[0] if all(number in values for values in present)]
        found[point] = {number: combine(values[number] for values in present) for number in rounds}
    return found
