"""An import from start to end: all of it, or nothing."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bench.model.errors import BenchError
from bench.model.labels import as_label, check_label
from bench.results.importing.arranging import arrange
from bench.results.importing.batch import Batch, ImportedRun, read_batch
from bench.results.importing.files import STDIN, find_files
from bench.store import open_store

_MOST_LISTED = 20


@dataclass(frozen=True)
class Imported:
    summaries: list[str]  # one for each run
    warnings: list[str]


def import_paths(
    paths: Sequence[str], database: str | None, *, label: str | None, skip_bad: bool, again: bool
) -> Imported:
    batch = read_batch(find_files(paths), label if label is None else check_label(label))
    _require_usable(batch, skip_bad)  # before a database is made for nothing
    with contextlib.closing(open_store(database, create=True)) as store:
        earlier = {} if again else store.imported(source.digest for source in batch.sources)
        for source in batch.sources:
            if source.digest in earlier:
                where = f"as run {earlier[source.digest]}"
                batch.refusals.append(f"{source.name}: it was already imported, {where} (--again takes it once more).")
        batch.sources = [source for source in batch.sources if source.digest not in earlier]
        _require_usable(batch, skip_bad)
        runs = _runs(batch, label, _default_label(paths))
        numbers = store.add_runs(runs)
    warnings = [*batch.notes, *(f"left out: {text}" for text in batch.refusals)]
    warnings += [text for run, _ in runs for text in run.warnings]
    return Imported([_summary(number, run) for number, run in zip(numbers, runs, strict=True)], warnings)


def _require_usable(batch: Batch, skip_bad: bool) -> None:
    if batch.sources and (skip_bad or not batch.refusals):
        return
    if not batch.refusals:
        raise BenchError(" ".join(["There are no results to import in those paths.", *batch.notes]))
    lines = batch.refusals[:_MOST_LISTED]
    lines += [f"... and {len(batch.refusals) - _MOST_LISTED} more."] if len(batch.refusals) > _MOST_LISTED else []
    lines += ["Nothing was imported." + (" Add --skip-bad to import the other files." if batch.sources else "")]
    raise BenchError("\n".join(lines))


def _runs(batch: Batch, label: str | None, default_label: str) -> list[ImportedRun]:
    runs = [
        (replace(run, sources={source.digest: source.name}), trials)
        for source in batch.sources
        for run, trials in source.runs
    ]
    if outputs := [source for source in batch.sources if source.executions]:
        runs.append(arrange(outputs, label or default_label))
    if label and len(runs) > 1:
        raise BenchError(f"These files make {len(runs)} runs, and --label names one. Import them one by one.")
    return runs


def _default_label(paths: Sequence[str]) -> str:
    """The file's name, or that of the folder that the files share."""
    if STDIN in paths:
        return "imported"
    shared = os.path.commonpath([os.path.abspath(path) for path in paths])
    name = os.path.basename(shared)
    return as_label(name if os.path.isdir(shared) else os.path.splitext(name.removesuffix(".gz"))[0]) or "imported"


def _summary(number: int, run: ImportedRun) -> str:
    record, trials = run
    counts = {
        "state": len(record.states),
        "point": len({(trial.workload, trial.point) for trial in trials}),
        "round": max((trial.round for trial in trials), default=0),
        "trial": len(trials),
    }
    told = ", ".join(f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
    return f"Imported run {number}{f' ({record.label})' if record.label else ''}: {told}."
