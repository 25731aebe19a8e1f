"""One metric across runs: a line for each load, with a level for each run."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean
from typing import Any

from bench.analysis.naming import TUNED, tuned_of
from bench.analysis.wording import metric_label, place_label
from bench.model.errors import BenchError, did_you_mean
from bench.model.loads import fullest
from bench.store import RunSummary, Store
from bench.store.queries import CountedValue

CAVEAT = "Runs differ by drift as well as by what was changed. For a verdict: bench compare RUN:STATE RUN:STATE"


@dataclass(frozen=True)
class Level:
    """One run's level on a line."""

    run: RunSummary
    first: CountedValue  # the run's first trial on this line, which names the state, the load and the unit
    value: float  # the geometric mean of its trials, as in `bench show`
    lowest: float
    highest: float
    trials: int
    change: float | None  # from the run before, as a fraction

    def as_json(self) -> dict[str, Any]:
        run = {name: getattr(self.run, name) for name in ("label", "name", "started_at", "quick", "member")}
        figures = {name: getattr(self, name) for name in ("value", "lowest", "highest", "trials", "change")}
        return {"run": self.run.number} | run | self.first._asdict() | figures


@dataclass(frozen=True)
class HistoryLine:
    title: str
    levels: Sequence[Level]  # oldest first


def history_lines(
    store: Store, runs: Sequence[RunSummary], metric: str, state: str = TUNED, **only: str | None
) -> list[HistoryLine]:
    """`only` narrows by `workload`, `point`, `direction` or `member`."""
    member = only.pop("member", None)
    if not (runs := [run for run in runs if member in (None, run.member)]):
        raise BenchError("No run passes those filters. `bench list` shows the runs.")
    chosen = {run.number: _state_of(run, state) for run in runs}
    if not any(chosen.values()):
        known = (each.name for run in runs for each in run.states)
        raise BenchError(f"None of those runs has a state '{state}'. {did_you_mean(state, known)}")
    rows = [row for row in store.counted(metric) if chosen.get(row.run) == row.state and math.isfinite(row.value)]
    if not rows:
        others = [name for name in store.metric_names() if name != metric]
        raise BenchError(f"Those runs have no '{metric}' in the state '{state}'. {did_you_mean(metric, others)}")
    for column, wanted in only.items():
        present = [getattr(row, column) for row in rows]
        rows = [row for row in rows if wanted is None or _fits(row, column, wanted)]
        if not rows:
            raise BenchError(
                f"No trial has the {column} '{wanted}'. {did_you_mean(str(wanted), filter(None, present))}"
            )
    by_number = {run.number: run for run in runs}
    by_member = defaultdict(list)  # a fleet's members are other machines, and no steps in time
    for row in rows:
        by_member[by_number[row.run].member].append(row)
    return [_line(trials, by_number) for own in by_member.values() for trials in _by_load(own)]


def _state_of(run: RunSummary, word: str) -> str | None:
    names = [state.name for state in run.states if not state.skipped]
    if word != TUNED:
        return word if word in names else None
    return tuned_of(run.states) or next(iter(names), None)


def _fits(row: CountedValue, column: str, wanted: str) -> bool:
    if column == "point":
        return set(wanted.split()) <= {*row.point.split(), *row.load.split()}
    return bool(getattr(row, column) == wanted)


def _by_load(rows: Sequence[CountedValue]) -> list[list[CountedValue]]:
    """Rows of one load form one line. Workload and point part them only if the load is unknown, or a run repeats it."""
    loads = {row.load for row in rows}
    fuller = {load: fullest(load, loads) for load in loads}
    rows = [row._replace(load=fuller[row.load]) for row in rows]
    places = defaultdict(set)
    for row in rows:
        places[row.run, row.load].add((row.workload, row.point))
    shared = {load for (_, load), found in places.items() if len(found) > 1}
    lines = defaultdict(list)
    for row in rows:
        by_name = not row.load or "?" in row.load or row.load in shared
        lines[row.load, (row.workload, row.point) if by_name else None, row.direction, row.host, row.unit].append(row)
    return list(lines.values())


def _line(rows: Sequence[CountedValue], runs: dict[int, RunSummary]) -> HistoryLine:
    by_run = defaultdict(list)
    for row in rows:
        by_run[row.run].append(row)
    levels: list[Level] = []
    for number in sorted(by_run):
        values = [row.value for row in by_run[number]]
        value = geometric_mean(values) if min(values) > 0 else fmean(values)
        change = value / levels[-1].value - 1 if levels and levels[-1].value > 0 else None
        levels.append(Level(runs[number], by_run[number][0], value, min(values), max(values), len(values), change))
    last = levels[-1].first
    place = place_label(last.workload, last.point) + (f" ({last.load})" if last.load else "")
    place += f", on {member}" if (member := levels[-1].run.member) else ""
    return HistoryLine(", ".join(filter(None, (metric_label(last.metric, last.direction, last.host), place))), levels)
