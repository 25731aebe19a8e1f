"""One series' values, turned into a state's levels or into the changes between two states."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean, geometric_mean
from typing import Literal, TypeVar

import numpy as np

from bench.analysis import intervals
from bench.analysis.intervals import MIN_ROUNDS, Array, Intervals, Sharing
from bench.analysis.run_data import OVERALL, ByPoint, RunData, Series, as_array
from bench.analysis.visits import Units, Visits, units_of

Verdict = Literal["better", "worse", "no change", "inconclusive"]
TOLERANCE = 0.02
_SHORT_ROUNDS = Sharing(inflation=1.15)  # one burst of noise can last for several of them
_FEWEST_HOSTS = 3
_NO_WIDTH = 1e-30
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
    better: str = ""  # as in `Series`

    @property
    def series(self) -> Series:
        return Series(self.workload, self.metric, self.direction, self.host, self.unit, self.better)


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
    better: str = ""  # as in `Series`
    visits: int | None = None  # where a restart parts the states: of the one that has fewer

    @property
    def series(self) -> Series:
        return Series(self.workload, self.metric, self.direction, self.host, self.unit, self.better)

    @property
    def gain(self) -> float:
        """The log of the ratio, signed so that more is better."""
        return log_ratio(self.change) * (-1 if self.series.lower_is_better else 1)

    @property
    def is_judged(self) -> bool:
        """Whether it had rounds enough for an interval. A rise from zero has a verdict, but no `low` or `high`."""
        return self.low is not None or self.verdict != "inconclusive"

    @property
    def has_ratio(self) -> bool:
        """Whether its change and its interval can be taken in logs."""
        return self.low is not None and min(self.base, self.new) > 0


def log_ratio(change: float | None) -> float:
    return math.log(max(1 + (change or 0), 1e-9))


Figure = TypeVar("Figure", Row, Value)


def summary_rows(rows: Sequence[Figure]) -> list[Figure]:
    """Each series' row at `overall`, or its points' rows where it has none."""
    summed = {row.series for row in rows if row.point == OVERALL}
    return [row for row in rows if row.point == OVERALL or row.series not in summed]


def telling_point(row: Row, summaries: Sequence[Row]) -> str:
    """The row's point, if its series has several among these."""
    return row.point * (sum(each.series == row.series for each in summaries) > 1)


def state_values(run: RunData, state: str) -> list[Value]:
    return [value for series in run.series(state) for value in series_values(run, state, series)]


def series_values(run: RunData, state: str, series: Series) -> list[Value]:
    by_point = run.by_point(state, series)
    rounds = sorted({number for own in by_point.values() for number in own})
    values = as_array(list(by_point.values()), rounds)
    scale = _Scale(values)
    evidence = _Evidence.of(values, scale, _units(rounds, run.batches(state)))
    groups = _groups(list(by_point), evidence.counts, run.has_overall(series.workload))
    widths = _half_widths(groups, scale, partial(intervals.level, sharing=evidence.sharing), evidence.means)
    found = []
    for group, width in zip(groups, widths, strict=True):
        side = _Level.of(values[group.members], series, scale)
        low, high = (None, None) if width is None else scale.around(side.value, width)
        names = state, series.workload, group.point, series.direction, series.host, series.metric, series.unit
        found.append(Value(*names, side.value, low, high, side.rounds, side.spread, side.worst, series.better))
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
    visits: tuple[Visits | None, Visits | None] = (None, None),
    short_rounds: bool = False,
) -> list[Row]:
    """A row for each point, then `overall`. Both sides have the same points and, if paired, a round in common."""
    rounds = sorted({number for side in (base, new) for values in side.values() for number in values})
    a, b = (as_array([side[point] for point in new], rounds) for side in (base, new))
    if paired:
        lone = np.isnan(a + b)
        a[lone] = b[lone] = np.nan
    scale = _Scale(np.concatenate([a, b], axis=1))
    units = [_units(rounds, *visits)] * 2 if paired else [_units(rounds, own) for own in visits]
    old, now = (_Evidence.of(side, scale, own) for side, own in zip((a, b), units, strict=True))

    def estimate(x: Array, y: Array) -> Intervals:
        if not paired:
            return intervals.unpaired(x, y, (old.sharing, now.sharing))
        sharing = _SHORT_ROUNDS if short_rounds and not units[0] else old.sharing
        return intervals.paired(x, y, run_noise if scale.logs and not units[0] else 0, sharing)

    counts = np.minimum(old.counts, now.counts)
    groups = _groups(list(new), counts, with_overall)
    rows = []
    for group, width in zip(groups, _half_widths(groups, scale, estimate, old.means, now.means), strict=True):
        before, after = (_Level.of(side[group.members], series, scale) for side in (a, b))
        row = replace(_row(series, group.point, before, after), visits=units[0].visits if paired and units[0] else None)
        rows.append(row if width is None else _judged(row, width, int(counts[group.members].min()), scale, tolerance))
    return rows


def mean_over_hosts(rows: Sequence[Row], noise: float | None, error_rate: float, tolerance: float) -> Row:
    """The mean of one row's log ratios on several hosts, with Student's interval from their scatter.

    Hosts can agree by luck, so the variance is at least `noise`, that of one host's log ratio. None gives no interval.
    """
    a, b = np.array([(row.base, row.new) for row in rows]).T[:, None]
    series, scale, hosts = rows[0].series, _Scale(np.concatenate([a, b], axis=1)), len(rows)
    row = _row(series, rows[0].point, _Level.of(a, series, scale), _Level.of(b, series, scale))
    if noise is None or hosts < _FEWEST_HOSTS:
        too_few = f"a pooled interval needs {_FEWEST_HOSTS} hosts that have an interval of their own"
        return replace(row, rounds_needed=None, reason=too_few)
    variance = max(np.var(np.log(b / a), ddof=1), noise) if scale.logs else np.var(b - a, ddof=1)
    width = float(intervals.critical_t(hosts - 1, error_rate)) * math.sqrt(variance / hosts)
    row = _judged(row, width, hosts, scale, tolerance)
    reason = "the hosts are too few or too unlike, or their rounds too few" if row.rounds_needed else row.reason
    return replace(row, rounds_needed=None, reason=reason)


def _units(rounds: Sequence[int], *states: Visits | None) -> Units | None:
    known = [each for each in states if each is not None]
    return units_of(rounds, *known) if known else None


class _Scale:
    """Logs, where every value has one. Counts such as retransmits can be zero, and are taken as they are."""

    def __init__(self, values: Array) -> None:
        self.logs = bool(np.nanmin(values) > 0)
        self.signed = bool(np.nanmin(values) < 0)
        sizes = np.nanmean(np.abs(values), axis=1)
        self.sizes = np.where(sizes > 0, sizes, 1.0)

    def mean(self, values: Sequence[float]) -> float:
        if min(values) == max(values):
            return values[0]  # going through logs would add a rounding error
        return geometric_mean(values) if self.logs else fmean(values)

    def around(self, value: float, width: float) -> tuple[float, float]:
        if self.logs:
            factor = math.exp(min(width, _LARGEST_LOG))
            return value / factor, value * factor
        return value - width if self.signed else max(value - width, 0), value + width


@dataclass(frozen=True)
class _Evidence:
    """One state's means over the rounds that count as one."""

    means: Array  # (point, unit)
    counts: Array  # of each point's means; 0 where they can give no interval
    sharing: Sharing

    @classmethod
    def of(cls, trials: Array, scale: _Scale, units: Units | None) -> _Evidence:
        if units is None:
            return cls(trials, _counts(trials), Sharing())
        means = np.exp(units.means(np.log(trials))) if scale.logs else units.means(trials)
        return cls(means, _counts(means) * units.give_an_interval, units.sharing)


@dataclass(frozen=True)
class _Level:
    value: float
    rounds: int
    spread: float | None
    worst: float

    @classmethod
    def of(cls, values: Array, series: Series, scale: _Scale) -> _Level:
        """Of several points, `spread` is their mean spread, and `worst` the mean of each one's worst trial."""
        points = [[value for value in point if not math.isnan(value)] for point in values.tolist()]
        rounds = min(map(len, points))
        worst = max if series.lower_is_better else min
        return cls(
            scale.mean([scale.mean(point) for point in points]),
            rounds,
            fmean([_spread(point) for point in points]) if rounds > 1 else None,
            scale.mean([worst(point) for point in points]),
        )


def _spread(values: Sequence[float]) -> float:
    if min(values) == max(values):
        return 0.0
    mean = fmean(values)
    return math.hypot(*(value - mean for value in values)) / math.sqrt(len(values) - 1) / (abs(mean) or 1)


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


def _row(series: Series, point: str, base: _Level, new: _Level) -> Row:
    """As yet without an interval."""
    difference = new.value - base.value
    rounds = min(base.rounds, new.rounds)
    too_few = f"an interval needs {MIN_ROUNDS} rounds, and there {'is' if rounds == 1 else 'are'} only {rounds}"
    return Row(
        **series._asdict(),
        point=point,
        base=base.value,
        new=new.value,
        change=difference / abs(base.value) if base.value else None if difference else 0.0,
        low=None,
        high=None,
        n_base=base.rounds,
        n_new=new.rounds,
        verdict="inconclusive",
        difference=difference,
        spread_base=base.spread,
        spread_new=new.spread,
        worst_base=base.worst,
        worst_new=new.worst,
        rounds_needed=MIN_ROUNDS if rounds < MIN_ROUNDS else 2 * rounds,
        reason=too_few if rounds < MIN_ROUNDS else "an interval across a restart needs two visits to each side",
    )


def _judged(row: Row, width: float, units: int, scale: _Scale, tolerance: float) -> Row:
    """Adds the interval and the verdict to a row. `width` is in logs, or else in the metric's unit."""
    logs, rounds = scale.logs, min(row.n_base, row.n_new)
    centre = math.log(row.new) - math.log(row.base) if logs else row.difference
    ends = [centre - width, centre + width]
    if row.change is not None and (row.base or width < _NO_WIDTH):
        low, high = (math.expm1(min(end, _LARGEST_LOG)) if logs else end / (abs(row.base) or 1) for end in ends)
        low = max(low, -1.0) if min(row.base, row.new) >= 0 else low
        ends = [min(round(low, 12), row.change), max(round(high, 12), row.change)]
        row = replace(row, low=ends[0], high=ends[1])
    else:
        tolerance = 0  # any percentage of zero is zero
    verdict = _verdict(ends[0], ends[1], row.series.lower_is_better, tolerance)
    needed, reason = None, ""
    if verdict == "inconclusive" and abs(centre) > width:
        reason = "it changed, but bench does not know which way is good for this metric"
    elif verdict == "inconclusive":
        band = math.log1p(tolerance) if logs else tolerance * abs(row.base)
        enough = intervals.rounds_to_reach(max(abs(centre), band - abs(centre)), width, units)
        needed, most = math.ceil(enough * rounds / units), intervals.most_worth_naming(rounds)
        reason = f"about {needed} rounds in all would settle it"
        if needed > most:
            reason = f"it would take more than {most} rounds to settle it"
    return replace(row, verdict=verdict, rounds_needed=needed, reason=reason)


def _verdict(low: float, high: float, lower_is_better: bool | None, tolerance: float) -> Verdict:
    if -tolerance <= low and high <= tolerance:
        return "no change"
    if lower_is_better is None or low <= 0 <= high:
        return "inconclusive"
    return "better" if (high < 0) == lower_is_better else "worse"
