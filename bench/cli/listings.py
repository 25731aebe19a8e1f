"""Lists of runs and histories, as text and as JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from bench.report.document import Table

if TYPE_CHECKING:
    from bench.results.history import HistoryLine
    from bench.store import RunSummary

_LONGEST_NOTES = 40


def _local(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}" if time else ""


def as_json(rows: list[dict[str, Any]]) -> str:
    return json.dumps(rows, indent=2, default=datetime.isoformat)


def runs_json(runs: Sequence[RunSummary]) -> str:
    rows = [{"run": run.number, **vars(run), "states": [state.name for state in run.states]} for run in runs]
    return as_json([{name: value for name, value in row.items() if name != "number"} for row in rows])


def runs_table(runs: Sequence[RunSummary], title: str) -> Table:
    header = ("run", "started", "scenario", "label", "host", "status", "states", "rounds", "trials", "tags", "notes")
    return Table(header, [list(map(str, _run_cells(run))) for run in runs], "rlllllrrrll", title)


def _run_cells(run: RunSummary) -> tuple[object, ...]:
    left_changed = not run.restored and run.status != "running"
    marks = {"quick": run.quick, "extended": run.extended, "NOT RESTORED": left_changed}
    short = run.status not in ("done", "imported") and run.trials < run.planned_trials
    notes = run.notes.replace("\n", " / ")
    return (
        run.number,
        _local(run.started_at),
        run.name,
        run.label or "",
        run.member or "",
        ", ".join([run.status, *(mark for mark, applies in marks.items() if applies)]),
        sum(not state.skipped for state in run.states),
        run.rounds,
        f"{run.trials}/{run.planned_trials}" if short else run.trials,
        ",".join(run.tags),
        notes if len(notes) <= _LONGEST_NOTES else f"{notes[: _LONGEST_NOTES - 3]}...",
    )


def history_table(line: HistoryLine) -> Table:
    from bench.analysis.wording import format_change, format_value

    header = ("run", "started", "scenario", "label", "state", "mean", "lowest", "highest", "trials", "change", "")
    rows = (
        (
            *(level.run.number, _local(level.run.started_at), level.run.name, level.run.label or "", level.first.state),
            *(format_value(value, level.first.unit) for value in (level.value, level.lowest, level.highest)),
            level.trials,
            "" if level.change is None else format_change(level.change),
            "quick" if level.run.quick else "",
        )
        for level in line.levels
    )
    return Table(header, [list(map(str, row)) for row in rows], "rllllrrrrrl", line.title)
