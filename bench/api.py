"""The Python API: running a scenario, and stored runs as DataFrames and charts. docs/python.md describes it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from bench.analysis.requirements import Check
from bench.analysis.rows import TOLERANCE, Value
from bench.analysis.tabulate import COST_COLUMNS, cluster_rows, cost_rows, distinct_settings
from bench.analysis.wording import count_of
from bench.model.errors import BenchError, ExitCode, explained_os_error
from bench.model.goal import Goal, parse_goal
from bench.model.records import SettingRecord
from bench.results import frames
from bench.results.analyses import Analyses
from bench.results.fleets import FleetAnalyses, compare_named, find_fleet
from bench.results.frame_display import ShownFrame, with_units
from bench.store import RunName, Store, open_store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RUNS_SHOWN = 10


def run(
    scenario: str | os.PathLike[str],
    *,
    vars: Mapping[str, object] | None = None,
    allow: str | Iterable[str] = (),
    db: str | os.PathLike[str] | None = None,
    rounds: int | str | None = None,
    warmup: float | str | None = None,
    measure: float | str | None = None,
    quick: bool = False,
    budget: float | str | None = None,
    precision: str | None = None,
    max_rounds: int | None = None,
    leave_one_out: bool = False,
    skip: str | Iterable[str] = (),
    label: str | None = None,
    tag: str | Iterable[str] = (),
    minimize: str | None = None,
    maximize: str | None = None,
    require: str | Iterable[str] = (),
) -> int:
    """Run a scenario as `bench run --yes` does, put the hosts back, and return the run's number.

    Any outcome but success raises BenchError, with `.run` and `.exit_code`. It never reboots this machine.
    """
    from bench.runner import running
    from bench.runner.request import parse_request
    from bench.runner.user import User
    from bench.scenario.document import read_document
    from bench.scenario.given import GivenVars

    request = parse_request(
        allow=_one_or_more(allow),
        skip=_one_or_more(skip),
        quick=quick,
        leave_one_out=leave_one_out,
        rounds=rounds,
        warmup=warmup,
        measure=measure,
        budget=budget,
        precision=precision,
        max_rounds=max_rounds,
        label=label,
        tag=_one_or_more(tag),
        minimize=minimize,
        maximize=maximize,
        require=_one_or_more(require),
    )
    given, location = GivenVars(values=vars or {}), None if db is None else os.fspath(db)
    try:
        outcome = running.run(read_document(Path(scenario)), given, request, location, User(), yes=True)
    except OSError as cause:
        raise explained_os_error(cause) from None
    if outcome.code == ExitCode.DONE and outcome.run:
        return outcome.run
    ended = f"Run {outcome.run} is {outcome.code.name.lower()}. `bench status` says how to go on."
    error = BenchError("\n".join(outcome.problems) or ended)
    error.run, error.exit_code = outcome.run, outcome.code
    raise error


def open_results(db: str | os.PathLike[str] | None = None) -> Results:
    """Open a results database by path or URL. The default is `$BENCH_DB`, else `results/bench.db`."""
    return Results(open_store(db))


def _one_or_more(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


class Results:
    """A results database. `run` is a number or a label, and the newest by default. Each call reads afresh."""

    def __init__(self, store: Store, _flags: Goal | None = None) -> None:
        self.store = store
        self._flags = _flags

    def runs(self) -> pd.DataFrame:
        """One row per run, oldest first."""
        return self.store.runs()

    def trials(self, run: RunName = None) -> pd.DataFrame:
        """One row per trial and metric, in the order measured. Only those whose `status` is `ok` count."""
        return with_units(self.store.trials(run))

    def samples(self, run: RunName = None, trial: int | None = None) -> pd.DataFrame:
        """One row per interval, with a column per metric. Those of the warm-up are marked."""
        return with_units(self.store.samples(self._run_of(run, trial), trial))

    def telemetry(self, run: RunName = None, trial: int | None = None) -> pd.DataFrame:
        """One row per counter: over a trial's window or, with `at`, over one second."""
        return with_units(self.store.telemetry(self._run_of(run, trial), trial))

    def raw_output(self, trial: int) -> str:
        """What the tool printed. `trial` is from the column of that name."""
        return self.store.trial(trial).measurement.raw_output

    def settings(self, run: RunName = None) -> pd.DataFrame:
        """Each setting that a step sets, with its old and new value."""
        return frames.records_frame(distinct_settings(self.store.run(run)), SettingRecord)

    def values(self, run: RunName = None) -> pd.DataFrame:
        """Each state's level at each point, with its interval, spread and worst trial."""
        return frames.records_frame(self._analyses().values(run), Value)

    def compare(
        self,
        base: str,
        new: str,
        *,
        run: RunName = None,
        metric: str | Sequence[str] = (),
        tolerance: float = TOLERANCE,
    ) -> pd.DataFrame:
        """The rows of `bench compare --json`. With `run`, both states are of that run or fleet."""
        fleet = None if run is None else find_fleet(self.store, run)
        prefix = "" if run is None else f"{fleet.uid if fleet else self.store.run(run).number}:"
        words = f"{prefix}{base}", f"{prefix}{new}"
        return frames.comparison_frame(compare_named(self._analyses(tolerance), *words, _one_or_more(metric)))

    def ladder(
        self, run: RunName = None, *, metric: str | Sequence[str] = (), tolerance: float = TOLERANCE
    ) -> pd.DataFrame:
        """Each state against the one before it, and against the baseline. Of a fleet, the pooled rows."""
        analyses, metrics = self._analyses(tolerance), _one_or_more(metric)
        if fleet := find_fleet(self.store, run):
            return frames.fleet_ladder_frame(FleetAnalyses(analyses, fleet, metrics).ladder)
        return frames.ladder_frame(analyses, run, metrics)

    def requirements(self, run: RunName = None) -> pd.DataFrame:
        """Each requirement in each state and at each point: `met`, `missed` or `unsure`."""
        return frames.records_frame(self._analyses().ladder(run).requirements, Check)

    def cost(self, run: RunName = None) -> pd.DataFrame:
        """Each state's work, CPU and work per core, against the baseline."""
        return frames.frame_of(cost_rows(self._analyses().ladder(run)), COST_COLUMNS)

    def clusters(self, run: RunName = None) -> pd.DataFrame:
        """One row per cluster, for the states whose trials fall into groups."""
        found = self._analyses().clusters(run)
        columns = ("state", "workload", "point", "direction", "metric", "unit", "centre", "n", "trials", "causes")
        return frames.frame_of(cluster_rows(found), columns, summary=[each.sentence for each in found])

    def warnings(self, run: RunName = None) -> list[str]:
        """The warnings that `bench show` prints."""
        if fleet := find_fleet(self.store, run):
            return FleetAnalyses(self._analyses(), fleet).ladder.warnings
        return self._analyses().warnings(run)

    def chart(self, name: str, run: RunName = None, **choices: Any) -> Figure:
        """`summary`, a step's name, or another chart of the report. A fleet has `forest`."""
        from bench.report.charts.kinds import draw, draw_forest
        from bench.report.view import RunView

        if name == "forest" and (fleet := find_fleet(self.store, run)):
            return draw_forest(FleetAnalyses(self._analyses(), fleet), **choices)
        return draw(RunView(self.store, run, self._analyses()), name, **choices)

    def redacted(self, *runs: RunName) -> Results:
        """The same results as `bench report --redact` shows them. Stand-ins are numbered as in these runs' report."""
        from bench.report.redact import redacted, redactor_for

        redactor = redactor_for(self.store, runs)
        return Results(redacted(self.store, redactor), redactor.clean(self._flags))

    def with_goal(
        self, *, minimize: str | None = None, maximize: str | None = None, require: str | Iterable[str] = ()
    ) -> Results:
        """The same results, judged as with the flags of these names."""
        return Results(self.store, parse_goal(minimize, maximize, _one_or_more(require)))

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"{count_of(len(self.store.summaries()), 'run')} in {self.store.location}"

    def _repr_html_(self) -> str:
        newest = self.runs().tail(_RUNS_SHOWN)[["run", "label", "name", "status", "quick", "trials", "states"]]
        shown = ShownFrame(newest.set_index("run").rename_axis(index=None, columns="run"))
        shown.attrs["title"] = repr(self)
        return shown._repr_html_()

    def _analyses(self, tolerance: float = TOLERANCE) -> Analyses:
        return Analyses(self.store, tolerance, self._flags)

    def _run_of(self, run: RunName, trial: int | None) -> RunName:
        if run is not None or trial is None:
            return run
        self.store.trial(trial)  # refuses an unknown one
        numbers = (each.number for each in reversed(self.store.summaries()))
        return next(number for number in numbers if trial in self.store.trial_ids(number))
