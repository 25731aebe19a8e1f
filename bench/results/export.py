"""Runs as tidy CSV, and their samples, telemetry and raw output for other programs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from bench.formats.sheets import write_csv
from bench.formats.tidy_writing import dump_tidy
from bench.model.errors import BenchError
from bench.model.records import RunRecord
from bench.store import queries
from bench.store.store import Store


def write_tidy(store: Store, runs: Sequence[RunRecord], out: TextIO) -> None:
    def results_of(run: RunRecord) -> list[dict[str, Any]]:
        with store.database.reading() as connection:
            return [row._asdict() for row in queries.results(connection, run.number)]

    dump_tidy(out, runs, results_of)


def write_series(store: Store, run: RunRecord, kind: str, out: TextIO) -> None:
    frame = store.samples(run.number) if kind == "samples" else store.telemetry(run.number)
    write_csv(
        out, list(frame.columns), frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    )


def write_raw(store: Store, run: RunRecord, folder: Path) -> int:
    """Each trial's output as the tool gave it, in a file of its own. Gives the number of files."""
    if folder.exists() and any(folder.iterdir()):
        raise BenchError(f"{folder} is not empty. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    written = 0
    ids = store.trial_ids(run.number)
    for trial_id, trial in zip(ids, store.trial_records(ids), strict=True):
        if output := trial.measurement.raw_output:
            words = f"{trial_id} {trial.state} round{trial.round} {trial.workload} {trial.point}"
            name = re.sub(r"[^A-Za-z0-9=_]+", "-", words).strip("-")[:120]
            ending = ".json" if output.lstrip().startswith("{") else ".txt"
            (folder / (name + ending)).write_bytes(output.encode(errors="replace"))
            written += 1
    return written
