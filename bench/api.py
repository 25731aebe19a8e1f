"""The Python API: stored runs as DataFrames and charts. docs/python.md describes it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from html import escape
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from bench.analysis.rows import TOLERANCE, Row, Value
from bench.analysis.tabulate import COST_COLUMNS, LADDER_COLUMNS, cluster_rows, cost_rows, ladder_rows, setting_rows
from bench.analysis.wording import count_of
from bench.model.records import SettingRecord
from bench.results.analyses import Analyses, RunName

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bench.store import Store

_RUNS_SHOWN = 10
_MAYBE_UNKNOWN = ("change", "low", "high", "spread", "spread_base", "spread_new", "rounds_needed")


class Results:
    """A results database. `run` is a number or a label, and the newest by default. Each call reads afresh."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def runs(self) -> pd.DataFrame:
        """One row per run, oldest first."""
        return self.store.runs()

    def trials(self, run: RunName = None) -> pd.DataFrame:
        """One row per trial and metric, in the order measured. Only those whose `status` is `ok` count."""
        return self.store.trials(run)

    def samples(self, run: RunName = None, trial: int | None = None) -> pd.DataFrame:
        """One row per interval, with a column per metric. Those of the warm-up are marked."""
        return self.store.samples(self._run_of(run, trial), trial)

    def telemetry(self, run: RunName = None, trial: int | None = None) -> pd.DataFrame:
        """One row per counter: over a trial's window or, with `at`, over one second."""
        return self.store.telemetry(self._run_of(run, trial), trial)

    def raw_output(self, trial: int) -> str:
        """What the tool printed. `trial` is from the column of that name."""
        return self.store.trial(trial).measurement.raw_output

    def settings(self, run: RunName = None) -> pd.DataFrame:
        """Each setting that a step sets, with its old and new value."""
        return _frame(setting_rows(self.store.run(run)), _names(SettingRecord))

    def values(self, run: RunName = None) -> pd.DataFrame:
        """Each state's level at each point, with its interval, spread and worst trial."""
        return _frame(map(asdict, Analyses(self.store).values(run)), _names(Value))

    def compare(
        self,
        base: str,
        new: str,
        *,
        run: RunName = None,
        metric: str | Sequence[str] = (),
        tolerance: float = TOLERANCE,
    ) -> pd.DataFrame:
        """The rows of `bench compare --json`. With `run`, both states are of that run."""
        review = Analyses(self.store, tolerance)
        prefix = "" if run is None else f"{self.store.run(run).number}:"
        comparison = review.compare(*review.resolve(f"{prefix}{base}", f"{prefix}{new}"))
        found = comparison.only([metric] if isinstance(metric, str) else metric).as_json()
        rows = found.pop("rows")
        return _frame(rows, [*_names(Row), "headline"], **found, title=comparison.title)

    def ladder(
        self, run: RunName = None, *, metric: str | Sequence[str] = (), tolerance: float = TOLERANCE
    ) -> pd.DataFrame:
        """Each state against the one before it, and against the baseline."""
        return ladder_frame(Analyses(self.store, tolerance), run, [metric] if isinstance(metric, str) else metric)

    def cost(self, run: RunName = None) -> pd.DataFrame:
        """Each state's work, CPU and work per core, against the baseline."""
        return _frame(cost_rows(Analyses(self.store).ladder(run)), COST_COLUMNS)

    def clusters(self, run: RunName = None) -> pd.DataFrame:
        """One row per cluster, for the states whose trials fall into groups."""
        found = Analyses(self.store).clusters(run)
        columns = ("state", "workload", "point", "direction", "metric", "unit", "centre", "n", "trials", "causes")
        return _frame(cluster_rows(found), columns, summary=[each.sentence for each in found])

    def warnings(self, run: RunName = None) -> list[str]:
        """Those of `bench show`."""
        return Analyses(self.store).warnings(run)

    def chart(self, name: str, run: RunName = None, **choices: Any) -> Figure:
        """`summary`, a step's name, or another chart of the report."""
        from bench.report import chart

        return chart(self, name, run, **choices)

    def redacted(self, *runs: RunName) -> Results:
        """The same results without the host names, addresses and serial numbers of these runs."""
        from bench.report.redact import redacted

        return redacted(self, runs)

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
        return _paragraphs([repr(self)]) + _as_text(newest.to_html(index=False, na_rep=""))

    def _run_of(self, run: RunName, trial: int | None) -> RunName:
        if run is not None or trial is None:
            return run
        self.store.trial(trial)  # refuses an unknown one
        numbers = (each.number for each in reversed(self.store.summaries()))
        return next(number for number in numbers if trial in self.store.trial_ids(number))


def ladder_frame(review: Analyses, run: RunName, metrics: Sequence[str] = ()) -> pd.DataFrame:
    ladder = review.ladder(run)
    rows = ladder_rows(ladder, review.values(run), review.run(run), metrics)
    return _frame(rows, LADDER_COLUMNS, summary=ladder.sentences, warnings=review.warnings(run))


class _Findings(pd.DataFrame):
    """A frame that shows its sentences and warnings with it in a notebook. Whatever is derived from it is plain."""

    def _repr_html_(self) -> str:
        table = pd.DataFrame(self)._repr_html_() or ""  # type: ignore[operator]
        warnings = [f"Warning: {text}" for text in self.attrs.get("warnings", ())]
        title = [self.attrs["title"]] if "title" in self.attrs else []
        return _paragraphs(title) + _as_text(table) + _paragraphs([*self.attrs["summary"], *warnings])


def _names(record: type[Any]) -> list[str]:
    return [field.name for field in fields(record)]


def _frame(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], **attrs: Any) -> pd.DataFrame:
    frame = pd.DataFrame(list(rows), columns=list(columns))
    numeric = [name for name in columns if name.endswith(_MAYBE_UNKNOWN) or name.startswith(_MAYBE_UNKNOWN)]
    frame = frame.astype(dict.fromkeys(numeric, "float64"))
    frame = _Findings(frame) if attrs else frame
    frame.attrs.update(attrs)
    return frame


def _paragraphs(texts: Iterable[str]) -> str:
    return _as_text("".join(f"<p>{escape(text)}</p>" for text in texts))


def _as_text(html: str) -> str:
    """Keeps Jupyter from reading `$...$` in a user's names as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
