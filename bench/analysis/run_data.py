"""One run's counted trials, arranged for analysis."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.analysis.intervals import MIN_ROUNDS, Array, typical_noise
from bench.analysis.naming import baseline_of, tuned_of
from bench.model.loads import load_options
from bench.model.metrics import METRICS
from bench.model.records import RunRecord, StateRecord

OVERALL = "overall"
WORK_METRICS = ("throughput", "transactions", "iops", "bandwidth")
_TIME_UNITS = ("ns", "us", "µs", "ms", "s")

ByRound = Mapping[int, float]
ByPoint = Mapping[str, ByRound]
Columns = Mapping[str, Any]  # a table in the order of its trials; not a DataFrame, since pandas is slow to import


def as_array(points: Sequence[ByRound], rounds: Sequence[int] | None = None) -> Array:
    """The values in the shape (point, round), with NaN for a missing trial."""
    numbers = sorted({number for values in points for number in values}) if rounds is None else rounds
    return np.array([[values.get(number, np.nan) for number in numbers] for values in points], dtype=float)


def _arrays(read: Callable[[], Columns] | None) -> dict[str, NDArray[Any]]:
    columns = read() if read else {}
    return {name: np.asarray(columns[name]) for name in columns}


class Series(NamedTuple):
    """One figure of a workload, which has a value per state, point and round."""

    workload: str
    metric: str
    direction: str = ""
    host: str = ""
    unit: str = ""

    @property
    def lower_is_better(self) -> bool | None:
        """None for a metric of the user's own whose name and unit do not tell."""
        if self.metric in METRICS:
            return METRICS[self.metric].lower_is_better
        if self.metric.startswith("latency") or self.unit in _TIME_UNITS:
            return True
        return False if "/s" in self.unit else None


@dataclass(frozen=True)
class StoredTrial:
    trial: int
    state: str
    round: int
    workload: str
    point: str
    status: str
    reason: str


class RunData:
    """`samples` and `telemetry` fetch those tables, which are large, only when a question needs them."""

    def __init__(
        self,
        record: RunRecord,
        trials: Columns,
        samples: Callable[[], Columns] | None = None,
        telemetry: Callable[[], Columns] | None = None,
    ) -> None:
        self.record = record
        self._samples = samples
        self._telemetry = telemetry
        self.loads: dict[tuple[str, str, str], str] = {}  # by state, workload and point
        self.windows: dict[tuple[str, str], float] = {}  # seconds, or 0 if unknown, by state and workload
        self._values: dict[str, dict[Series, dict[str, dict[int, float]]]] = {}
        self._noise: dict[tuple[Series, tuple[str, ...]], float] = {}
        attempts: dict[int, StoredTrial] = {}
        names = "trial state round workload point status reason load measure metric direction host unit value"
        for trial, state, number, workload, point, status, reason, load, measure, *figure, value in zip(
            *(trials[name] for name in names.split()), strict=True
        ):
            if trial not in attempts:
                attempts[trial] = StoredTrial(trial, state, number, workload, point, status, reason)
            if status == "ok" and value is not None and math.isfinite(value):
                self.loads[state, workload, point] = load
                self.windows[state, workload] = measure if measure and measure > 0 else 0
                series = Series(workload, *figure)
                self._values.setdefault(state, {}).setdefault(series, {}).setdefault(point, {})[number] = value
        self.attempts = list(attempts.values())
        # Round 1 takes the points as the scenario lists them; later rounds are shuffled.
        in_order = sorted(self.attempts, key=lambda attempt: attempt.round)
        self._points = list(dict.fromkeys((attempt.workload, attempt.point) for attempt in in_order))

    @cached_property
    def states(self) -> list[StateRecord]:
        """The states that have a counted trial, in ladder order."""
        return [state for state in self.record.states if state.name in self._values]

    @cached_property
    def baseline(self) -> str | None:
        """Where the ladder starts."""
        return baseline_of(self.states)

    @cached_property
    def tuned(self) -> str | None:
        """What `tuned` names, as far as the run has got; in a run without steps, its baseline."""
        return tuned_of(self.states) or self.baseline

    @cached_property
    def workloads(self) -> list[str]:
        counted = {workload for _, workload, _ in self.loads}
        return [name for name in dict.fromkeys(workload for workload, _ in self._points) if name in counted]

    @cached_property
    def telemetry(self) -> Mapping[str, NDArray[Any]]:
        """The counters that cover a trial's whole window, by column. It is empty where there is no telemetry."""
        columns = _arrays(self._telemetry)
        whole = np.isnan(columns["at"]) & ~np.isnan(columns["value"]) if columns else None
        return {name: column[whole] for name, column in columns.items()}

    def samples(self, trial: int, series: Series) -> Array:
        """A trial's samples after its warm-up."""
        columns = self._sample_columns
        if series.metric not in columns:
            return np.empty(0)
        own = slice(*np.searchsorted(columns["trial"], [trial, trial + 1]))
        values = columns[series.metric][own]
        counted = (columns["direction"][own] == series.direction) & ~columns["warmup"][own] & np.isfinite(values)
        return np.asarray(values[counted])

    @cached_property
    def _sample_columns(self) -> Mapping[str, NDArray[Any]]:
        return _arrays(self._samples)

    def counted(self, **same: str) -> list[StoredTrial]:
        """The trials that count. `same` keeps only those of one state, workload or point."""
        return [each for each in self.attempts if each.status == "ok" and same.items() <= vars(each).items()]

    def state(self, name: str) -> StateRecord:
        return next(state for state in self.record.states if state.name == name)

    def parent(self, name: str) -> str | None:
        """The nearest measured state below. Where the record names none, as in tidy CSV, the order tells."""
        state = self.state(name)
        if name == self.baseline or state.kind == "as-found":
            return None
        if state.parent in self._values:
            return state.parent
        names = [each.name for each in self.record.states]
        below = self.record.states[: names.index(state.parent if state.parent in names else name)]
        rungs = [each.name for each in below if each.kind in ("baseline", "step") and each.name in self._values]
        return rungs[-1] if rungs else self.baseline

    def points(self, workload: str) -> list[str]:
        return [point for name, point in self._points if name == workload]

    def series(self, state: str) -> list[Series]:
        """The state's series by workload, with each workload's headline metric first."""
        known = list(METRICS)

        def place(series: Series) -> tuple[int, bool, int, str, str, str]:
            rank = known.index(series.metric) if series.metric in known else len(known)
            later = series.metric != self.headline(series.workload)
            return self.workloads.index(series.workload), later, rank, series.metric, series.direction, series.host

        return sorted(self._values.get(state, {}), key=place)

    def by_point(self, state: str, series: Series) -> ByPoint:
        found = self._values.get(state, {}).get(series, {})
        return {point: found[point] for point in self.points(series.workload) if point in found}

    def noise(self, series: Series, points: tuple[str, ...]) -> float:
        """`typical_noise` of the states that have these points, over the rounds that they share; 0 if too few do."""
        if (series, points) not in self._noise:
            states = [self.by_point(state.name, series) for state in self.states]
            whole = [[state.get(point, {}) for point in points] for state in states]
            whole = [state for state in whole if min(map(len, state)) >= MIN_ROUNDS]
            rounds = sorted(set.intersection(*(set(values) for state in whole for values in state))) if whole else []
            values = np.array([as_array(state, rounds) for state in whole])
            usable = len(whole) > 2 and len(rounds) >= MIN_ROUNDS and values.min() > 0
            self._noise[series, points] = float(typical_noise(np.log(values))) if usable else 0.0
        return self._noise[series, points]

    def headline(self, workload: str) -> str:
        """The metric that a workload is judged by: latency where one I/O waits for another, else the work done."""
        return self._headlines[workload]

    def headline_series(self, state: str) -> list[Series]:
        return [series for series in self.series(state) if series.metric == self.headline(series.workload)]

    def headline_among(self, workload: str, metrics: Iterable[str]) -> str:
        order: Sequence[str] = ("throughput", "transactions", "latency_mean", "iops", "bandwidth", *METRICS)
        if self._is_queued(workload) or self._changes_its_rate_limit(workload):
            order = (*WORK_METRICS, *order)
        present = sorted(metrics)
        if "sync_mean" in present and self._always_flushes(workload) and not self._changes_its_rate_limit(workload):
            return "sync_mean"
        return min(present, key=lambda name: (name == "cpu", order.index(name) if name in order else len(order)))

    @cached_property
    def _headlines(self) -> dict[str, str]:
        every = {series for by_series in self._values.values() for series in by_series}
        return {
            workload: self.headline_among(workload, (series.metric for series in every if series.workload == workload))
            for workload in self.workloads
        }

    def _always_flushes(self, workload: str) -> bool:
        """In every state and at every point: the flush time cannot judge those that have none."""
        flushes = Series(workload, "sync_mean", unit="us")
        places = ((state, point) for state, name, point in self.loads if name == workload)
        return all(point in self._values.get(state, {}).get(flushes, {}) for state, point in places)

    def _is_queued(self, workload: str) -> bool:
        loads = [load_options(load or point) for (_, name, point), load in self.loads.items() if name == workload]
        return any(load.get(name, "1") not in ("1", "?") for load in loads for name in ("iodepth", "numjobs"))

    def _changes_its_rate_limit(self, workload: str) -> bool:
        """Whether the states ran at different rate limits. Tidy CSV keeps no options, so the values must tell."""
        levels: dict[tuple[str, str], list[float]] = {}
        paced = False
        for (state, name, point), load in self.loads.items():
            if name != workload or not load:
                continue
            own = {series: points[point] for series, points in self._values[state].items() if point in points}
            rates = {series: values for series, values in own.items() if series[:2] == (workload, "iops")}
            for series, iops in rates.items():
                levels.setdefault((series.direction, point), []).append(fmean(iops.values()))
            times = [own.get(series._replace(metric="latency_mean", unit="us")) for series in rates]
            if rates and all(times):
                paced |= _is_paced(list(rates.values()), [each for each in times if each])
        return paced and any(max(each) > 1.05 * min(each) for each in levels.values())


def _is_paced(iops: Sequence[ByRound], latencies: Sequence[ByRound]) -> bool:
    """At depth 1 and full speed an I/O is nearly always in flight, and IOPS move as much as latency does."""

    def swing(values: ByRound) -> float:
        return (max(values.values()) - min(values.values())) / (abs(fmean(values.values())) or 1)

    in_flight = sum(fmean(a.values()) * fmean(b.values()) for a, b in zip(iops, latencies, strict=True)) / 1e6
    return in_flight < 0.5 or (len(iops[0]) >= MIN_ROUNDS and swing(latencies[0]) > 0.1 + 10 * swing(iops[0]))
