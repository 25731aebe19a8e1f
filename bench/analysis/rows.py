"""One series' values, turned into a state's levels or into the changes between two states."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from bench.analysis import intervals
from bench.analysis.intervals import MIN_ROUNDS, Array, Intervals
from bench.analysis.measured import OVERALL, ByPoint, ByRound, Measured, Series

Verdict = Literal["better", "worse", "no change", "inconclusive"]
TOLERANCE = 0.02
_LARGEST_LOG = 300.0  # keeps an absurdly wide interval finite


@dataclass(frozen=True)
class Value:
    """A state's level at one point: the geometric mean of its rounds, or the plain mean where one of them is zero."""

    state: str
    workload: str
    point: str
    direction: str
    host: str
    metric: str
    unit: str
    value: float
    low: float | None
    high: float | None
    n: int
    spread: float | None  # the standard deviation of its trials, as a fraction of the value
    worst: float


@dataclass(frozen=True)
class Row:
    """`change`, `low` and `high` are fractions of `base`; None where unknown."""

    workload: str
    point: str
    direction: str
    host: str
    metric: str
    unit: str
    base: float
    new: float
    change: float | None
    low: float | None
    high: float | None
    n_base: int
    n_new: int
    verdict: Verdict
    difference: float
    spread_base: float | None
    spread_new: float | None
    worst_base: float
    worst_new: float
    rounds_needed: int | None  # in all, to settle an inconclusive row
    reason: str  # why it is inconclusive

    @property
    def series(self) -> Series:
        return Series(self.workload, self.metric, self.direction, self.host, self.unit)

    @property
    def gain(self) -> float:
        """The log of the ratio, signed so that more is better."""
        ratio = math.log(max(1 + (self.change or 0), 1e-9))
        return -ratio if self.series.lower_is_better else ratio

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def summary_rows(rows: Sequence[Row]) -> list[Row]:
    """Of each series, `overall` or its only point."""
    return list({row.series: row for row in rows}.values())


def as_array(points: Sequence[ByRound], rounds: Sequence[int] | None = None) -> Array:
    numbers = sorted({number for values in points for number in values}) if rounds is None else rounds
    return np.array([[values.get(number, np.nan) for number in numbers] for values in points], dtype=float)


def state_values(run: Measured, state: str) -> list[Value]:
    found = []
    for series in run.series(state):
        by_point = run.by_point(state, series)
        values = as_array(list(by_point.values()))
        scale = _Scale(values)
        groups = _groups(list(by_point), _counts(values), len(run.points(series.workload)) > 1)
        widths = _half_widths(groups, scale, intervals.level, values)
        for group, width in zip(groups, widths, strict=True):
            side = _Side.of(values[group.members], series, scale)
            low, high = (None, None) if width is None else scale.around(side.value, width)
            names = state, series.workload, group.point, series.direction, series.host, series.metric, series.unit
            found.append(Value(*names, side.value, low, high, side.rounds, side.spread, side.worst))
    return found


def compare_series(
    series: Series,
    base: ByPoint,
    new: ByPoint,
    *,
    paired: bool,
    with_overall: bool,
    tolerance: float = TOLERANCE,
    run_noise: float = 0.0,
) -> list[Row]:
    """A row for each point, then `overall`. Both sides have the same points and, if paired, a round in common."""
    rounds = sorted({number for side in (base, new) for values in side.values() for number in values})
    a, b = (as_array([side[point] for point in new], rounds) for side in (base, new))
    if paired:
        lone = np.isnan(a + b)
        a[lone] = b[lone] = np.nan
    scale = _Scale(np.concatenate([a, b], axis=1))

    def estimate(x: Array, y: Array) -> Intervals:
        return intervals.paired(x, y, run_noise if scale.logs else 0) if paired else intervals.unpaired(x, y)

    groups = _groups(list(new), np.minimum(_counts(a), _counts(b)), with_overall)
    rows = []
    for group, width in zip(groups, _half_widths(groups, scale, estimate, a, b), strict=True):
        before, after = (_Side.of(side[group.members], series, scale) for side in (a, b))
        rows.append(_row(series, group.point, before, after, width, scale.logs, tolerance))
    return rows


def verdict_of(low: float, high: float, lower_is_better: bool | None, tolerance: float) -> Verdict:
    if -tolerance <= low and high <= tolerance:
        return "no change"
    if lower_is_better is None or low <= 0 <= high:
        return "inconclusive"
    return "better" if (high < 0) == lower_is_better else "worse"


class _Scale:
    """Logs, where every value has one. Counts such as retransmits can be zero, and are taken as they are."""

    def __init__(self, values: Array) -> None:
        self.logs = bool(np.nanmin(values) > 0)
        self.signed = bool(np.nanmin(values) < 0)
        sizes = np.nanmean(np.abs(values), axis=1)
        self.sizes = np.where(sizes > 0, sizes, 1.0)

    def mean(self, values: Array) -> float:
        if np.nanmin(values) == np.nanmax(values):
            return float(np.nanmin(values))  # exactly, which the way through logs would not give
        means = np.nanmean(np.log(values) if self.logs else values, axis=1)
        return float(np.exp(means.mean()) if self.logs else means.mean())

    def around(self, value: float, width: float) -> tuple[float, float]:
        if self.logs:
            factor = math.exp(min(width, _LARGEST_LOG))
            return value / factor, value * factor
        return value - width if self.signed else max(value - width, 0), value + width


@dataclass(frozen=True)
class _Side:
    value: float
    rounds: int
    spread: float | None
    worst: float

    @classmethod
    def of(cls, values: Array, series: Series, scale: _Scale) -> _Side:
        """Of several points, `spread` is their mean spread, and `worst` the mean of each one's worst trial."""
        rounds = int(_counts(values).min())
        spread = None
        if rounds > 1:
            sizes = np.abs(np.nanmean(values, axis=1, keepdims=True))
            spread = float(np.nanstd(values / np.where(sizes > 0, sizes, 1), axis=1, ddof=1).mean())
        worst = (np.nanmax if series.lower_is_better else np.nanmin)(values, axis=1, keepdims=True)
        return cls(scale.mean(values), rounds, spread, scale.mean(worst))


@dataclass(frozen=True)
class _Group:
    """The points behind one row."""

    point: str
    members: list[int]
    has_interval: bool
    overall: bool = False


def _counts(values: Array) -> Array:
    return np.asarray((~np.isnan(values)).sum(axis=1))


def _groups(points: Sequence[str], counts: Array, with_overall: bool) -> list[_Group]:
    groups = [_Group(point, [index], counts[index] >= MIN_ROUNDS) for index, point in enumerate(points)]
    if with_overall:
        enough = [index for index, group in enumerate(groups) if group.has_interval]
        groups.append(_Group(OVERALL, enough or list(range(len(points))), bool(enough), overall=True))
    return groups


def _half_widths(
    groups: Sequence[_Group], scale: _Scale, estimate: Callable[..., Intervals], *sides: Array
) -> list[float | None]:
    enough = [group.members[0] for group in groups if group.has_interval and not group.overall]
    if not enough:
        return [None] * len(groups)
    if scale.logs:
        found = estimate(*(np.log(side[enough]) for side in sides))
        each, overall = found.points.half_width, found.overall.half_width
    else:
        sizes = scale.sizes[enough]  # points can share their noise only on a common scale
        each = estimate(*(side[enough] / sizes[:, None] for side in sides)).points.half_width * sizes
        overall = estimate(*(side[enough] / sizes.max() for side in sides)).overall.half_width * sizes.max()
    widths = dict(zip(enough, each.tolist(), strict=True))
    return [float(overall) if group.overall else widths.get(group.members[0]) for group in groups]


def _row(series: Series, point: str, base: _Side, new: _Side, width: float | None, logs: bool, tolerance: float) -> Row:
    difference = new.value - base.value
    change = difference / abs(base.value) if base.value else None if difference else 0.0
    rounds = min(base.rounds, new.rounds)
    low = high = needed = None
    verdict: Verdict = "inconclusive"
    if width is None:
        needed, reason = MIN_ROUNDS, f"an interval needs {MIN_ROUNDS} rounds, and there {_ARE[rounds]}"
    else:
        if logs:
            centre, band = math.log(new.value) - math.log(base.value), math.log1p(tolerance)
            low, high = (round(math.expm1(min(end, _LARGEST_LOG)), 12) for end in (centre - width, centre + width))
        else:
            centre, band = difference, tolerance * abs(base.value)
            if base.value or not (difference or width > 1e-30):
                low, high = (round((centre + side * width) / (abs(base.value) or 1), 12) for side in (-1, 1))
                low = max(low, -1.0) if min(base.value, new.value) >= 0 else low
        if change is None or low is None or high is None:
            verdict = verdict_of(centre - width, centre + width, series.lower_is_better, 0)
        else:
            low, high = min(low, change), max(high, change)
            verdict = verdict_of(low, high, series.lower_is_better, tolerance)
        reason = ""
        if verdict == "inconclusive" and abs(centre) > width:
            reason = "it changed, but bench does not know which way is good for this metric"
        elif verdict == "inconclusive":
            needed = intervals.rounds_to_reach(max(abs(centre), band - abs(centre)), width, rounds)
            reason = _rounds_that_settle(needed)
    return Row(
        *(series.workload, point, series.direction, series.host, series.metric, series.unit),
        *(base.value, new.value, change, low, high, base.rounds, new.rounds, verdict, difference),
        *(base.spread, new.spread, base.worst, new.worst, needed, reason),
    )


_ARE = {1: "is only 1", 2: "are only 2"}


def _rounds_that_settle(needed: int) -> str:
    if needed > intervals.MOST_ROUNDS_WORTH_NAMING:
        return f"the noise is too large for {intervals.MOST_ROUNDS_WORTH_NAMING} rounds to settle it"
    return f"about {needed} rounds in all would settle it"
