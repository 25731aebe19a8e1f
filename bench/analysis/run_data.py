"""One run's counted trials, arranged for analysis."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.analysis.headlines import usual_headline
from bench.analysis.intervals import MIN_ROUNDS, Array, ByRound, typical_noise
from bench.analysis.naming import baseline_of, tuned_of
from bench.analysis.tried import Tried
from bench.analysis.visits import Visits, in_batches
from bench.model.goal import Goal, is_named
from bench.model.loads import load_level
from bench.model.metrics import METRICS, split_direction
from bench.model.records import Metric, RunRecord, SearchRecord, StateRecord
from bench.model.search import SearchTrial, is_candidate

OVERALL = "overall"
_TIME_UNITS = ("ns", "us", "µs", "ms", "s")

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
    better: str = ""  # `lower` or `higher`, where a declaration or the goal says what `METRICS` does not

    @property
    def is_sure(self) -> bool:
        """Whether its good direction is known or declared."""
        return bool(self.better) or (self.metric in METRICS and self.unit == METRICS[self.metric].unit)

    @property
    def is_guessed(self) -> bool:
        return not self.is_sure and self.lower_is_better is not None

    @property
    def lower_is_better(self) -> bool | None:
        """Of an undeclared metric it is a guess from the name and the unit, or None if they do not tell."""
        if self.is_sure:
            return self.better == "lower" if self.better else METRICS[self.metric].lower_is_better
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


class Probe(NamedTuple):
    seconds: float
    values: dict[tuple[str, ...], float]  # by workload, metric, direction and host


class RunData:
    """`samples` and `telemetry` fetch those tables, which are large, only when a question needs them."""

    def __init__(
        self,
        record: RunRecord,
        trials: Columns,
        samples: Callable[[], Columns] | None = None,
        telemetry: Callable[[], Columns] | None = None,
        flags: Goal | None = None,
    ) -> None:
        self.record = record
        self.goal = (record.goal or Goal()).overridden(flags or Goal())
        self._samples = samples
        self._telemetry = telemetry
        self.loads: dict[tuple[str, str, str], str] = {}  # by state, workload and point
        self.windows: dict[tuple[str, str], float] = {}  # seconds, or 0 if unknown, by state and workload
        self._values: dict[str, dict[Series, dict[str, dict[int, float]]]] = {}
        self._usual: dict[tuple[str, str, frozenset[str]], str] = {}
        self._noise: dict[tuple[Series, tuple[str, ...]], float] = {}
        self._visits: dict[str, dict[str, Visits]] = {}
        self.probes: dict[int, Probe] = {}  # by trial
        attempts: dict[int, StoredTrial] = {}
        searched: dict[int, tuple[SearchTrial, list[Metric]]] = {}
        names = "trial state round workload point status reason load warmup measure metric direction host unit value"
        for trial, state, number, workload, point, status, reason, load, warmup, measure, *figure, value in zip(
            *(trials[name] for name in names.split()), strict=True
        ):
            if record.search and is_candidate(state):
                own = searched.setdefault(trial, (SearchTrial(state, number, workload, point, reason, ()), []))[1]
                own += [Metric(figure[0], value, *figure[1:])] if value is not None else []
                continue
            if trial not in attempts:
                attempts[trial] = StoredTrial(trial, state, number, workload, point, status, reason)
            if status == "ok" and value is not None and math.isfinite(value):
                self.loads[state, workload, point] = load
                self.windows[state, workload] = measure if measure and measure > 0 else 0
                series = Series(workload, *figure)
                self._values.setdefault(state, {}).setdefault(series, {}).setdefault(point, {})[number] = value
            elif status == "probe" and value is not None and math.isfinite(value):
                probe = self.probes.setdefault(trial, Probe((warmup or 0) + (measure or 0), {}))
                probe.values[workload, *figure[:3]] = value
        self._all_series = list(dict.fromkeys(series for figures in self._values.values() for series in figures))
        directed = {series: self._with_direction(series) for series in self._all_series}
        self._all_series = list(directed.values())
        for state, figures in self._values.items():
            self._values[state] = {directed[series]: points for series, points in figures.items()}
        self.attempts = list(attempts.values())
        self.search_trials = [replace(trial, metrics=metrics) for trial, metrics in searched.values()]
        # Round 1 takes the points as the scenario lists them; later rounds are shuffled.
        in_order = sorted(self.attempts, key=lambda attempt: attempt.round)
        self._points = list(dict.fromkeys((attempt.workload, attempt.point) for attempt in in_order))

    @cached_property
    def states(self) -> list[StateRecord]:
        """The states that have a counted trial, in ladder order."""
        return [state for state in self.record.states if state.name in self._values]

    @cached_property
    def tried(self) -> Tried:
        """What its search measured. Nothing else here knows of those trials."""
        return Tried(self.record.search or SearchRecord({}, ""), self.search_trials)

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
            later = series not in self.headlines
            return self.workloads.index(series.workload), later, rank, series.metric, series.direction, series.host

        return sorted(self._values.get(state, {}), key=place)

    def figures(self, state: str) -> Mapping[Series, ByPoint]:
        return self._values.get(state, {})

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

    def visits(self, base: str, new: str) -> tuple[Visits | None, Visits | None]:
        """Each state's, between the restarts that part the two; None where none does."""
        found = self._fewest_visits([self.state(base), self.state(new)])
        return found.get(base), found.get(new)

    def batches(self, state: str) -> Visits | None:
        """The rounds that count as one for the state's own level; None where each counts by itself."""
        visits = self._fewest_visits(self.states).get(state)
        if not self.record.auto_rounds:
            return visits
        return in_batches(visits or {each.round: each.round for each in self.attempts if each.state == state})

    def _fewest_visits(self, states: Sequence[StateRecord]) -> Mapping[str, Visits]:
        """By state. Of several restarts that part these states, the rarest counts."""
        names = dict.fromkeys(name for state in states for name in state.sides)
        parting = [name for name in names if len({state.sides.get(name) for state in states}) > 1]
        for name in (name for name in parting if name not in self._visits):
            sides = {state.name: state.sides.get(name) for state in self.record.states}
            by_state: dict[str, dict[int, int]] = {}
            for visit, (_, trials) in enumerate(groupby(self.attempts, lambda each: sides.get(each.state))):  # noqa: B023
                for each in trials:
                    by_state.setdefault(each.state, {})[each.round] = visit
            self._visits[name] = dict(by_state)
        found = (self._visits[name] for name in parting)
        return min(found, key=lambda each: max(max(own.values()) for own in each.values()), default={})

    def has_overall(self, workload: str) -> bool:
        """Whether its points are averaged. A sweep of load is not: latency at depth 1 and 64 has no useful mean.

        Runs that were stored before there were goals keep the `overall` that they had.
        """
        places = {point: load for (_, name, point), load in self.loads.items() if name == workload}
        levels = {(load_level(point), load_level(load)) for point, load in places.items()}
        return len(self.points(workload)) > 1 and (self.record.goal is None or len(levels) < 2)

    def named(self, name: str) -> list[Series]:
        """The series that a name in the goal means: those of the goal's workload, if it has any."""
        found = [s for s in self._all_series if is_named(name, s.metric, s.workload, s.direction, s.host)]
        return [series for series in found if series.workload == self.goal.workload] or found

    @cached_property
    def headlines(self) -> list[Series]:
        return self.headlines_among(self._all_series)

    def headlines_among(self, shared: Sequence[Series]) -> list[Series]:
        """What each workload, or each section of a job file, is shown by. The goal's series come first."""
        found = [series for series in self.named(self.goal.metric) if series in shared]
        parts: dict[tuple[str, str], list[Series]] = {}
        for series in shared:
            parts.setdefault((series.workload, split_direction(series.direction)[0]), []).append(series)
        aimed_at, sectioned = {series.workload for series in found}, {name for name, section in parts if section}
        for (workload, section), own in parts.items():
            if workload not in aimed_at and (section or workload not in sectioned):
                key = workload, section, frozenset(series.metric for series in own)
                if key not in self._usual:
                    self._usual[key] = self._usual_headline(*key)
                found += [series for series in own if series.metric == self._usual[key]]
        return found

    def headline(self, workload: str) -> str:
        """The metric of a workload's first headline."""
        return next(series.metric for series in self.headlines if series.workload == workload)

    def headline_series(self, state: str) -> list[Series]:
        return [series for series in self.series(state) if series in self.headlines]

    def _usual_headline(self, workload: str, section: str, metrics: frozenset[str]) -> str:
        figures: dict[tuple[str, str], dict[str, dict[str, ByRound]]] = {}
        for state, own in self._values.items():
            for series in (s for s in own if s.workload == workload and split_direction(s.direction)[0] == section):
                for point, rounds in own[series].items():
                    figures.setdefault((state, point), {}).setdefault(series.metric, {})[series.direction] = rounds
        loads = {(state, point): self.loads[state, workload, point] for state, point in figures}
        return usual_headline(metrics, figures, loads, self.record.metrics.get(workload, ()), is_section=bool(section))

    def _with_direction(self, series: Series) -> Series:
        declared = self.record.metrics.get(series.workload, {}).get(series.metric)
        better = self.goal.better if series in self.named(self.goal.metric) else declared.better if declared else ""
        is_known = series.is_sure and series.lower_is_better == (better == "lower")
        return series if is_known else series._replace(better=better)
