"""Warnings about the data behind a result. Each names its cause and a remedy."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from bench.analysis.causes import saturated_cores
from bench.analysis.clusters import Clustering
from bench.analysis.comparison import Comparison
from bench.analysis.intervals import MIN_ROUNDS, Array, ByRound, critical_t
from bench.analysis.run_data import OVERALL, RunData, Series, as_array
from bench.analysis.slow_effects import slow_effect_warnings
from bench.analysis.steadiness import trend
from bench.analysis.wording import (
    UNFINISHED,
    count_of,
    format_change,
    format_percent,
    format_value,
    listing,
    metric_label,
    place_label,
    series_label,
)
from bench.model.errors import did_you_mean
from bench.model.goal import Goal

_NOTABLE = 0.05
_OUTLIER_DEVIATIONS = 6
_WHOLE_SCATTER = 1.5  # times the scatter that is left when each point's furthest trial is taken out
_NOTABLY_WIDER = 1.25  # among many rounds, even a far outlier hardly widens the interval
_FEWEST_SAMPLES = 5
_MOST_WINDOWS = 25  # of a point, spread over its rounds: enough to tell what half of them do
_DRIFT_BLOCKS = 6
_BLOCKS = 9  # neighbouring samples are not independent, so a window is judged by the means of its parts


def about_run(run: RunData) -> Iterator[str]:
    record = run.record
    if record.quick:
        yield f"Run {record.number} is a --quick rehearsal: its trials are too short to act on. Run it without --quick."
    if record.status == "running":
        yield f"Run {record.number} {UNFINISHED[record.status]}, so its figures will change."
    elif record.status in UNFINISHED:
        yield f"Run {record.number} {UNFINISHED[record.status]}. `bench resume {record.number}` goes on."
    if record.extended:
        yield (
            f"Run {record.number} was extended after its results could be seen. Adding rounds until a verdict "
            "appears makes a false one likelier: confirm a narrow result with a new run."
        )
    yield from record.warnings
    yield from goal_faults(run, run.goal)
    for series in run.named(run.goal.metric)[:1]:
        if series.better and series._replace(better="").is_sure:
            yield f"The goal is to have {series.metric} {series.better}, which is usually worse. Is that meant?"


def goal_faults(run: RunData, goal: Goal) -> Iterator[str]:
    """The names and units of the goal that do not fit what the run has measured."""
    known = [series.metric for state in run.states for series in run.figures(state.name)]
    for name in goal.names:
        if known and not run.named(name):
            yield f"The goal names '{name}', which run {run.record.number} did not measure. {did_you_mean(name, known)}"
    for each in goal.requirements:
        try:
            for series in run.named(each.name):
                each.limit_in(series.unit)
        except ValueError as error:
            yield f"The goal cannot be judged: {error}"


def about_states(run: RunData, states: Sequence[str], clusterings: Sequence[Clustering]) -> Iterator[str]:
    yield from _lost_trials(run, states)
    yield from _reboots(run, states)
    yield from _unsteady_windows(run, states)
    yield from slow_effect_warnings(run, states)
    yield from _drift(run, states)
    yield from (each.sentence for each in clusterings)
    yield from _outliers(run, states, clusterings)


def about_rows(comparison: Comparison) -> Iterator[str]:
    yield from about_signs(comparison)
    rows = comparison.headline_rows
    points = [row for row in rows if row.point != OVERALL]
    few = [row for row in points if min(row.n_base, row.n_new) < MIN_ROUNDS]
    if few:
        where = "" if len(few) == len(points) else f" at {listing(place_label(r.workload, r.point) for r in few)}"
        aside = ", and `overall` leaves those points out" if where and len(points) < len(rows) else ""
        yield (
            f"With fewer than {MIN_ROUNDS} rounds{where} there is no interval and no verdict{aside}. "
            f"Measure each state at least {MIN_ROUNDS} times."
        )
    if any(row.spread_base == row.spread_new == 0 and row not in few for row in points):
        yield (
            "Every round gave the very same value, so the interval cannot show the noise. "
            "Check that the values are not rounded, capped or copied."
        )
    if unknown := [row.metric for row in rows if row.series.lower_is_better is None]:
        yield (
            f"bench does not know whether more {listing(unknown)} is better, so it cannot be `better` or `worse`. "
            f"Declare it under `metrics:`, or add --minimize {unknown[0]} or --maximize {unknown[0]}."
        )
    for metric, lower in {row.metric: row.series.lower_is_better for row in rows if row.series.is_guessed}.items():
        way, flag = ("lower", "--minimize") if lower else ("higher", "--maximize")
        yield (
            f"That {way} {metric} is better is a guess from its name or unit, so it picks no winner. "
            f"Declare it under `metrics:`, or add {flag} {metric}."
        )


def about_signs(comparison: Comparison) -> Iterator[str]:
    """`overall` is a mean, which says little of points that move in opposite ways."""
    for overall in (row for row in comparison.headline_rows if row.point == OVERALL):
        points = [row for row in comparison.headline_rows if row.series == overall.series and row is not overall]
        better, worse = (
            listing((f"{row.point} ({format_change(row.change)})" for row in points if row.verdict == verdict), 3)
            for verdict in ("better", "worse")
        )
        if better and worse:
            yield (
                f"The points of {overall.workload} disagree about {comparison.subject}: "
                f"{series_label(overall)} is better at {better}, but worse at "
                f"{worse}, so the overall {format_change(overall.change)} does not speak for each. "
                "Decide point by point."
            )


def about_limits(run: RunData) -> Iterator[str]:
    """Saturated cores, for streams and transactions: there one core is often what was measured."""
    for workload in (name for name in run.workloads if run.headline(name) in ("throughput", "transactions")):
        states_by_cause = defaultdict(list)
        for state in run.states:
            trials = [attempt.trial for attempt in run.counted(state=state.name, workload=workload)]
            for cause in saturated_cores(run, trials):
                states_by_cause[cause].append(state.name)
        for cause, states in states_by_cause.items():
            yield (
                f"{workload}: {cause} in {listing(states)}, so the limit may be that CPU. "
                "More processes, on cores of their own, would tell."
            )


def _lost_trials(run: RunData, states: Sequence[str]) -> Iterator[str]:
    attempts = [attempt for attempt in run.attempts if attempt.state in states]
    for status, remedy in (("failed", "Put that right"), ("invalid", "Stop whatever changes the setting")):
        if lost := [attempt for attempt in attempts if attempt.status == status]:
            reasons = Counter(attempt.reason.rstrip(".") for attempt in lost if attempt.reason).most_common(1)
            yield (
                f"{count_of(len(lost), f'{status} trial')} of {listing(attempt.state for attempt in lost)} "
                f"{'is' if len(lost) == 1 else 'are'} not counted{f': {reasons[0][0]}' if reasons else ''}. "
                f"{remedy} before the next run."
            )
    if run.record.status == "running" or run.record.auto_rounds or len(states) < 2:  # a state may have ended early
        return
    counted = {(a.state, a.workload, a.point, a.round) for a in attempts if a.status == "ok"}
    rounds, places = {each[3] for each in counted}, {each[:3] for each in counted}
    missing = sorted((number, place[0]) for place in places for number in rounds if (*place, number) not in counted)
    if missing:
        yield (
            f"{count_of(len(missing), 'trial')} of {listing(state for _, state in missing)} "
            f"{'is' if len(missing) == 1 else 'are'} missing (round {listing(str(n) for n, _ in missing)}), and a "
            "round counts only where both states have it. More rounds make up for that."
        )


def _reboots(run: RunData, states: Sequence[str]) -> Iterator[str]:
    """Only for older runs: they lack `sides`, so their intervals cannot allow for reboots."""
    sides = defaultdict(list)
    for state in () if any(state.sides for state in run.record.states) else states:
        sides[run.state(state).boot_side].append(state)
    if len(sides) > 1:
        first, *others = sides.values()
        yield (
            f"A reboot parts {listing(first, 2)} from {listing((s for side in others for s in side), 2)}: their "
            "order is not random and rounds share boots, so the interval may be too narrow. "
            "Confirm a small difference between them with a second run."
        )


def _unsteady_windows(run: RunData, states: Sequence[str]) -> Iterator[str]:
    """Warns where half of a point's trials move the same way during their window. One such trial is only noise."""
    moving: dict[tuple[bool, str, str], list[tuple[str, float]]] = defaultdict(list)
    for state in states:
        for series in run.headline_series(state):
            by_point = defaultdict(list)
            for attempt in run.counted(state=state, workload=series.workload):
                by_point[attempt.point].append(attempt.trial)
            for trials in by_point.values():
                chosen = trials[:: math.ceil(len(trials) / _MOST_WINDOWS)]
                movements = [_movement(run.samples(trial, series)) for trial in chosen]
                for sign in (1, -1):
                    same = [each for each in movements if each[1] * sign > 0]
                    if 2 * len(same) >= len(movements) and len(same) >= min(2, len(movements)):
                        early = 2 * sum(at_start for at_start, _ in same) >= len(same)
                        key = early, series.workload, metric_label(series.metric)
                        moving[key].append((state, median(size for _, size in same)))
    for (early, workload, label), found in moving.items():
        size = format_percent(max((size for _, size in found), key=abs), signed=True)
        where = f"{listing(state for state, _ in found)} ({workload})"
        if early:
            yield (
                f"Still warming up in {where}: {label} moves by {size} early in the window, then settles. "
                "Lengthen `warmup`, or set it to `auto`."
            )
        else:
            yield (
                f"A trend inside the window in {where}: {label} moves by {size} from start to end. Lengthen the "
                "warm-up (`warmup`), and look for heat, a cache that fills, or a background job."
            )


def _movement(samples: Array) -> tuple[bool, float]:
    """Whether it moves only at the start, and by what fraction; 0 for a steady window."""
    if len(samples) < _FEWEST_SAMPLES or samples.min() < 0:
        return False, 0.0
    blocks = [float(part.mean()) for part in np.array_split(samples, min(_BLOCKS, len(samples)))]
    later = blocks[len(blocks) // 3 :]
    if not sum(later):
        return False, 0.0
    whole, late = trend(blocks), trend(later)
    if abs(whole.change) > max(_NOTABLE, 4 * whole.error) and late.change / whole.change > 0.4:
        return False, whole.change
    settled = float(np.mean(later))
    if abs(settled - blocks[0]) > max(_NOTABLE * settled, 5 * float(np.std(later, ddof=1))):
        return True, settled / blocks[0] - 1 if blocks[0] else 1.0
    return False, 0.0


def _drift(run: RunData, states: Sequence[str]) -> Iterator[str]:
    by_series: dict[Series, list[ByRound]] = defaultdict(list)
    for state in states:
        for series in run.headline_series(state):
            by_series[series] += run.by_point(state, series).values()
    for series, points in by_series.items():
        most = max(map(len, points))
        whole = [values for values in points if len(values) >= most - 1 and min(values.values()) > 0]
        rounds = sorted(set.intersection(*map(set, whole))) if whole else []
        if len(rounds) < MIN_ROUNDS:
            continue
        logs = np.log(as_array(whole, rounds))
        levels = 1 + (logs - logs.mean(axis=1, keepdims=True)).mean(axis=0)
        # Short rounds that follow each other are not independent, so those are judged by the means of their parts.
        parts = np.array_split(levels, min(_DRIFT_BLOCKS if run.record.auto_rounds else len(rounds), len(rounds)))
        change, error = trend([float(part.mean()) for part in parts])
        if abs(change) > max(_NOTABLE, float(critical_t(len(parts) - 2, 0.02)) * error):
            yield (
                f"Drift across the rounds of run {run.record.number} ({series.workload}): "
                f"{metric_label(series.metric, series.direction)} moves by "
                f"{format_percent(math.expm1(min(change, 50)), signed=True)} from round {rounds[0]} to {rounds[-1]}. "
                "Pairing by round takes out most of it; look for heat, other load, or a device that is filling."
            )


class _Extreme(NamedTuple):
    """The trial of a point that is furthest from the median. Distances are in logs."""

    round: int
    value: float
    usual: float
    distance: float
    scatter: float  # of the other trials
    whole_scatter: float

    @classmethod
    def of(cls, values: ByRound) -> _Extreme:
        usual = median(values.values())
        distance, number = max((abs(math.log(value) - math.log(usual)), at) for at, value in values.items())
        rest = np.log([value for at, value in values.items() if at != number])
        whole = np.log(list(values.values()))
        return cls(number, values[number], usual, distance, float(rest.std(ddof=1)), float(whole.std(ddof=1)))


def _outliers(run: RunData, states: Sequence[str], clusterings: Sequence[Clustering]) -> Iterator[str]:
    clustered = {
        (each.state, each.series, each.point, number)
        for each in clusterings
        for cluster in each.clusters
        for number in cluster.rounds
    }
    extremes = {
        (state, series, point): _Extreme.of(values)
        for state in states
        for series in run.headline_series(state)
        for point, values in run.by_point(state, series).items()
        if len(values) >= MIN_ROUNDS and min(values.values()) > 0
    }
    found = []
    for (state, series, point), each in extremes.items():
        # A few trials can agree by luck, so the scatter of the other points and states counts too.
        typical = median(other.scatter for (_, own, _), other in extremes.items() if own == series)
        limit = max(3 * _NOTABLE, _OUTLIER_DEVIATIONS * max(each.scatter, _WHOLE_SCATTER * typical))
        widens = each.whole_scatter > _NOTABLY_WIDER * each.scatter
        if each.distance > limit and widens and (state, series, point, each.round) not in clustered:
            value, usual = (format_value(figure, series.unit) for figure in (each.value, each.usual))
            place = place_label(series.workload, point)
            found.append(
                (each.distance, f"round {each.round} of {state} ({place}) gave {value}, against a usual {usual}")
            )
    if found:
        more = f" There are {len(found)} such trials." if len(found) > 1 else ""
        yield (
            f"An outlier trial: {max(found)[1]}. It is counted, and widens the interval.{more} "
            "Look for other load at that time (`bench doctor`), or add rounds."
        )
