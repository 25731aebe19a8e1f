"""Runs as tidy CSV, one row per trial and metric."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TextIO

from bench.formats.sheets import write_csv
from bench.formats.tidy_cells import OPTIONAL, REQUIRED
from bench.model.labels import as_label
from bench.model.records import RunRecord, StateRecord
from bench.model.search import candidate_named, changes_of, is_candidate

_COLUMNS = (*REQUIRED, *OPTIONAL)
_ResultRows = Sequence[Mapping[str, Any]]  # one run's rows of the `results` view


def dump_tidy(out: TextIO, runs: Sequence[RunRecord], results_of: Callable[[RunRecord], _ResultRows]) -> None:
    """The column `run` holds the label of the newest run that has it, because an import makes that the label again."""
    newest = {_label(run): run.number for run in sorted(runs, key=lambda run: run.number)}
    names = {number: label for label, number in newest.items() if label}
    rows = (
        {**row, "run": names.get(run.number, run.number)} for run in runs for row in _tidy_rows(run, results_of(run))
    )
    write_csv(out, _COLUMNS, (map(row.get, _COLUMNS) for row in rows))


def _label(run: RunRecord) -> str | None:
    """The members of a fleet share its label."""
    return as_label(f"{run.label}/{run.member}") if run.label and run.member else run.label


def _tidy_rows(run: RunRecord, results: _ResultRows) -> Iterator[dict[str, Any]]:
    measured = {row["state"] for row in results}
    states = {state.name: state for state in run.states}
    places = {name: place for place, name in enumerate(states)}
    state_cells = {name: _state_cells(state, states, measured) for name, state in states.items()}
    if search := run.search:
        for name in filter(is_candidate, measured):
            state_cells[name] = {
                "parent": search.base,
                "swept": json.dumps(changes_of(search.values, candidate_named(search.values, name))),
            }
    tries: Counter[tuple[Any, ...]] = Counter()
    attempts: dict[int, int] = {}
    for row in sorted(results, key=lambda row: (places.get(row["state"], len(places)), row["round"])):
        if row["trial"] not in attempts:
            key = (row["state"], row["round"], row["workload"], row["point"])
            tries[key] += 1
            attempts[row["trial"]] = tries[key]
        own = {"attempt": attempts[row["trial"]], "extended": run.extended, "precision": run.precision}
        own["auto_rounds"] = run.auto_rounds
        yield {**row, **state_cells.get(row["state"], {}), **own}


def _state_cells(state: StateRecord, states: Mapping[str, StateRecord], measured: set[str]) -> dict[str, Any]:
    parent = state.parent
    for _ in states:  # a state without trials has no rows: name the one below it
        if parent and parent in states and parent not in measured:
            parent = states[parent].parent
    mappings = {name: json.dumps(each) if (each := getattr(state, name)) else "" for name in ("swept", "sides")}
    return {"parent": parent, "boot_side": state.boot_side, "leaves_out": state.leaves_out, **mappings}
