"""One run as the analysis sees it, and the choice of a workload, metric, point or state from it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from bench.analysis.comparison import Comparison
from bench.analysis.ladder import Ladder, Rung
from bench.analysis.naming import state_in
from bench.analysis.rows import Row, Value, state_values
from bench.analysis.run_data import OVERALL, Series
from bench.model.errors import BenchError, did_you_mean
from bench.results.analyses import Analyses
from bench.store import Store


class NothingToDraw(BenchError):
    """The run lacks what this chart shows. A report leaves the chart out."""


@dataclass(frozen=True)
class ChartChoices:
    """What a chart is of. Whatever is left out is the first there is, or the workload's headline metric."""

    workload: str | None = None
    metric: str | None = None
    direction: str | None = None
    point: str | None = None
    state: str | None = None
    base: str | None = None
    new: str | None = None
    host: str | None = None
    trial: int | None = None


def choose(noun: str, wanted: str | None, known: Iterable[str]) -> str:
    names = list(known)
    if not names:
        raise NothingToDraw(f"This chart has no {noun} to draw. `bench show` tells what the run has measured.")
    if wanted is not None and wanted not in names:
        raise NothingToDraw(f"This chart has no {noun} '{wanted}'. {did_you_mean(str(wanted), names)}")
    return names[0] if wanted is None else wanted


def _chosen_series(of_workload: Sequence[Series], choices: ChartChoices) -> list[Series]:
    """The series of one metric and host: one for each direction, unless that is chosen."""
    metric = choose("metric", choices.metric, (series.metric for series in of_workload))
    found = [series for series in of_workload if series.metric == metric]
    if choices.host and not any(series.host for series in found):
        raise NothingToDraw(f"{metric} is not measured per host. Leave out `host`, or choose the metric 'cpu'.")
    host = choose("host", choices.host, (series.host for series in found))
    choose("direction", choices.direction, (series.direction for series in found))
    return [series for series in found if series.host == host and choices.direction in (None, series.direction)]


def chosen_rows(comparison: Comparison, choices: ChartChoices) -> list[Row]:
    workload = choose("workload", choices.workload, (row.workload for row in comparison.rows))
    is_plain = (choices.metric, choices.direction, choices.host) == (None, None, None)
    rows = comparison.headline_rows if is_plain else comparison.rows
    chosen = _chosen_series([row.series for row in rows if row.workload == workload], choices)
    return [row for row in comparison.rows if row.series in chosen]


def row_at(comparison: Comparison | None, series: Series, point: str) -> Row | None:
    rows = comparison.rows if comparison else ()
    return next((row for row in rows if (row.series, row.point) == (series, point)), None)


class RunView:
    def __init__(self, store: Store, run: int | str | None, analyses: Analyses | None = None) -> None:
        self.store = store
        self.analyses = analyses or Analyses(store)
        self.run = self.analyses.run(run)
        self.record = self.run.record
        self._values: dict[str, dict[tuple[Series, str], Value]] = {}

    @cached_property
    def ladder(self) -> Ladder:
        return self.analyses.ladder(self.record.number)

    def rung(self, name: str) -> Rung:
        exact = state_in(self.record, name).state
        return next(rung for rung in self.ladder.rungs if rung.state.name == exact)

    def rungs(self, *kinds: str) -> list[Rung]:
        """The rungs of these kinds that have a state to be compared with."""
        return [rung for rung in self.ladder.rungs if rung.state.kind in kinds and rung.against_parent]

    def value(self, state: str, series: Series, point: str) -> Value | None:
        if state not in self._values:
            self._values[state] = {(each.series, each.point): each for each in state_values(self.run, state)}
        return self._values[state].get((series, point))

    @cached_property
    def all_series(self) -> list[Series]:
        return list(dict.fromkeys(series for state in self.run.states for series in self.run.series(state.name)))

    def directions(self, choices: ChartChoices) -> list[Series]:
        """The series of one workload and metric: one for each direction, unless that is chosen."""
        workload = choose("workload", choices.workload, self.run.workloads)
        own = [series for series in self.all_series if series.workload == workload]
        if not choices.metric:
            leading = [series for series in self.run.headlines if series.workload == workload]
            own = [series for series in leading if choices.direction in (None, series.direction)] or own
            own = own if choices.host is None else [series for series in self.all_series if series[:2] == own[0][:2]]
        return _chosen_series(own, choices)

    def headline_choices(self, workload: str) -> list[dict[str, str]]:
        """The choices that draw each headline metric of a workload. Only the sections of a job file differ in it."""
        metrics = dict.fromkeys(series.metric for series in self.run.headlines if series.workload == workload)
        return [{"workload": workload}, *({"workload": workload, "metric": name} for name in list(metrics)[1:])]

    def headline_series(self, workload: str) -> list[Series]:
        """One host stands for all where a metric has several."""
        leading = [series for series in self.run.headlines if series.workload == workload]
        return [series for series in leading if series.host == leading[0].host]

    def points(self, series: Series) -> list[str]:
        measured = {point for state in self.run.states for point in self.run.by_point(state.name, series)}
        return [point for point in self.run.points(series.workload) if point in measured]

    def place(self, choices: ChartChoices, *, overall: bool = False) -> tuple[Series, str]:
        """One series and one of its points. With `overall`, that is the default where there are several."""
        candidates = self.directions(choices)
        series = next((each for each in candidates if choices.point in self.points(each)), candidates[0])
        points = self.points(series)
        several = overall and self.run.has_overall(series.workload)
        return series, choose("point", choices.point, [OVERALL] * several + points)

    def measured_state(self, name: str) -> str:
        exact = state_in(self.record, name).state
        if exact not in (state.name for state in self.run.states):
            raise BenchError(f"{exact} has no counted trial. `bench show {self.record.number}` tells why.")
        return exact

    def direction_of(self, series: Series) -> str:
        """The series' direction, or nothing if its metric was measured in one direction only."""
        same = [each for each in self.all_series if each[:2] == series[:2] and each.host == series.host]
        return series.direction if len(same) > 1 or "/" in series.direction else ""

    @property
    def tuning(self) -> str:
        """The subject of the main finding. The last step's name would claim the gain of them all."""
        return "Tuning" if len(self.rungs("step")) > 1 else self.run.tuned or ""

    def ends(self) -> Sequence[str]:
        """The baseline and the tuned state, or the one state that is both."""
        return list(dict.fromkeys(name for name in (self.run.baseline, self.run.tuned) if name))
