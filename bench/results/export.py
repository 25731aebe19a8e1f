"""Runs as tidy CSV, and their samples, telemetry and raw output for other programs."""

from __future__ import annotations

import csv
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

from bench.formats.sheets import guard
from bench.formats.tidy_cells import OPTIONAL, REQUIRED
from bench.model.errors import BenchError
from bench.model.records import RunRecord, StateRecord
from bench.store import queries, schema
from bench.store.store import Store


def write_tidy(store: Store, runs: Sequence[RunRecord], out: TextIO) -> None:
    """`run` holds the label where that names the run, since an import makes it the label again."""
    newest = {run.label: run.number for run in sorted(runs, key=lambda run: run.number)}
    columns = (*REQUIRED, *OPTIONAL)
    rows = (
        {**row, "run": run.label if run.label and newest[run.label] == run.number else run.number}
        for run in runs
        for row in _tidy_rows(store, run)
    )
    _write(out, columns, ([row.get(name) for name in columns] for row in rows))


def _tidy_rows(store: Store, run: RunRecord) -> Iterator[dict[str, Any]]:
    with store.database.reading() as connection:
        _, found = queries.results(connection, schema.trials.c.run == run.number)
    measured = {row.state for row in found}
    states = {state.name: state for state in run.states}
    places = {name: place for place, name in enumerate(states)}
    about = {name: _about(state, states, measured) for name, state in states.items()}
    tries: Counter[tuple[Any, ...]] = Counter()
    attempts: dict[int, int] = {}
    for row in sorted(found, key=lambda row: (places.get(row.state, len(places)), row.round)):
        if row.trial not in attempts:
            key = (row.state, row.round, row.workload, row.point)
            tries[key] += 1
            attempts[row.trial] = tries[key]
        own = {"attempt": attempts[row.trial], "extended": run.extended, "precision": run.precision}
        yield {**row._asdict(), **about.get(row.state, {}), **own}


def _about(state: StateRecord, states: Mapping[str, StateRecord], measured: set[str]) -> dict[str, Any]:
    parent = state.parent
    for _ in states:  # a state without trials has no rows: name the one below it
        if parent and parent in states and parent not in measured:
            parent = states[parent].parent
    swept = json.dumps(state.swept) if state.swept else ""
    return {"parent": parent, "boot_side": state.boot_side, "leaves_out": state.leaves_out, "swept": swept}


def write_series(store: Store, run: RunRecord, kind: str, out: TextIO) -> None:
    frame = store.samples(run.number) if kind == "samples" else store.telemetry(run.number)
    _write(out, list(frame.columns), frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None))


def _write(out: TextIO, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return guard(re.sub("\r\n?", "\n", value) if "\r" in value else value)  # csv would not quote a bare CR
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds").replace("+00:00", "Z")
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_raw(store: Store, run: RunRecord, folder: Path) -> int:
    """Each trial's output as the tool gave it, in a file of its own. Gives the number of files."""
    if folder.exists() and any(folder.iterdir()):
        raise BenchError(f"{folder} is not empty. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    written = 0
    for trial_id in store.trial_ids(run.number):
        trial = store.trial(trial_id)
        if output := trial.measurement.raw_output:
            words = f"{trial_id} {trial.state} round{trial.round} {trial.workload} {trial.point}"
            name = re.sub(r"[^A-Za-z0-9=_]+", "-", words).strip("-")[:120]
            ending = ".json" if output.lstrip().startswith("{") else ".txt"
            (folder / (name + ending)).write_bytes(output.encode(errors="replace"))
            written += 1
    return written
