"""What `rounds: auto` learns from a trial: what it and its change of state cost, and how long its windows must be."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from statistics import median

from bench.model.goal import Goal, is_named
from bench.model.metrics import share_beyond, split_direction
from bench.model.pace import Mean, Pace, PointPace
from bench.model.records import Measurement, Sample, TrialRecord
from bench.planning.plan import LOOKS_A_MOVE, State, Trial, downtimes_between
from bench.scenario.points import Point
from bench.workloads import all_tools

PILOT_CANDIDATES = 3  # the first of a search
_WARMING_METRICS = ("latency_mean", "throughput", "iops", "transactions")
_FEWEST_SAMPLES = 8
_UNSETTLED, _DEVIATIONS = 0.05, 3  # a sample that lies further than both from the later ones is still warming up
_FEWEST_OPERATIONS = 100  # one more or less then moves a rate by 1%
_FEWEST_BEYOND = 12  # operations past a percentile: ten, and a margin for a slower trial


def pace_key(point: Point) -> str:
    return f"{point.workload} {point.label}"


def after_change(pace: Pace, before: State, after: State, seconds: float) -> Pace:
    due = downtimes_between(before, after)
    shares = {str(each): each.seconds / sum(it.seconds for it in due) for each in due} or {"": 1}
    means = {name: pace.changes.get(name, Mean()).plus(seconds * share) for name, share in shares.items()}
    return replace(pace, changes={**pace.changes, **means})


def after_trial(pace: Pace, trial: Trial, record: TrialRecord, seconds: float, goal: Goal) -> Pace:
    """`seconds` is all that it took but its change of state."""
    if trial.is_probe:
        waiting = [each for each in pace.to_probe if tuple(each) != (trial.state.name, trial.point.workload)]
        return replace(pace, probing=pace.probing + max(seconds, trial.seconds), to_probe=waiting)
    if record.reason:
        return pace
    measured = record.measurement
    job, known = trial.point.job, pace.points.get(pace_key(trial.point), PointPace())
    windows = job.warmup + job.measure
    if not trial.point.fills_windows or not known.own_windows:
        known = known._replace(seconds=known.seconds.plus(seconds), dead=known.dead.plus(max(seconds - windows, 0)))
    if all_tools()[trial.point.tool].may_keep_own_time and not windows <= seconds <= 2 * windows + 0.5:
        known = known._replace(own_windows=known.own_windows or (job.warmup, job.measure))
    if trial.round <= (PILOT_CANDIDATES if trial.is_of_a_search else 1):
        needed = max(known.needed, *_seconds_needed(measured, trial.point.workload, goal), 0)
        known = known._replace(needed=needed, settling=(*known.settling, *_settling(measured.samples)))
    return replace(pace, points={**pace.points, pace_key(trial.point): known})


def downtime_seconds(pace: Pace, before: State | None, after: State | None) -> float:
    due = downtimes_between(before, after)
    return sum(pace.changes.get(str(each), Mean(each.seconds)).value for each in due)


def seconds_a_change(pace: Pace, states: Sequence[State]) -> float:
    """Of a change of state that takes no restart."""
    return pace.changes.get("", Mean(LOOKS_A_MOVE * max(state.look_seconds for state in states))).value


def warming_values(samples: Sequence[Sample]) -> list[tuple[float, float]]:
    """The samples' most telling figure, each with its time."""
    first = samples[0]
    name = next((name for name in (*_WARMING_METRICS, *first.values) if name in first.values), "")
    return [
        (each.at, each.values[name]) for each in samples if each.direction == first.direction and name in each.values
    ]


def _settling(samples: Sequence[Sample]) -> Iterator[float]:
    """Until the first sample that is like the later half. A stall after that one is noise."""
    if samples and len(values := warming_values(samples)) >= _FEWEST_SAMPLES:
        later = [value for _, value in values[len(values) // 2 :]]
        level = median(later)
        limit = max(_UNSETTLED * abs(level), _DEVIATIONS * 1.48 * median(abs(value - level) for value in later))
        yield max((at for at, _ in takewhile(lambda each: abs(each[1] - level) > limit, values)), default=0)


def _seconds_needed(measured: Measurement, workload: str, goal: Goal) -> Iterator[float]:
    rates: dict[str, list[float]] = {}  # by section
    for each in measured.metrics:
        if each.name in ("iops", "transactions", "sync_mean") and each.value > 0:
            rate = 1e6 / each.value if each.name == "sync_mean" else each.value
            rates.setdefault(split_direction(each.direction)[0], []).append(rate)
    yield from (_FEWEST_OPERATIONS / max(own) for own in rates.values())
    for each in (each for each in measured.metrics if share_beyond(each.name)):
        if any(is_named(name, each.name, workload, each.direction, each.host) for name in goal.names):
            own = rates.get(split_direction(each.direction)[0], ())
            yield from (_FEWEST_BEYOND / share_beyond(each.name) / rate for rate in own)
