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


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def _local(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}" if time else ""


def as_json(rows: list[dict[str, Any]]) -> str:
    return json.dumps(rows, indent=2, default=datetime.isoformat)


def runs_json(runs: Sequence[RunSummary]) -> str:
    rows = [{"run": run.number, **vars(run), "states": [state.name for state in run.states]} for run in runs]
    return as_json([{name: value for name, value in row.items() if name != "number"} for row in rows])


def runs_table(runs: Sequence[RunSummary], title: str) -> Table:
    header = ("run", "started", "scenario", "label", "status", "states", "rounds", "trials", "tags", "notes")
    return Table(header, [list(map(str, _run_cells(run))) for run in runs], "rllllrrrll", title)


def _run_cells(run: RunSummary) -> tuple[object, ...]:
    left_changed = not run.restored and run.status != "running"
    marks = {"quick": run.quick, "extended": run.extended, "NOT RESTORED": left_changed}
    short = run.status not in ("done", "imported") and run.trials < run.planned_trials
    return (
        run.number,
        _local(run.started_at),
        run.name,
        run.label or "",
        ", ".join([run.status, *(mark for mark, applies in marks.items() if applies)]),
        sum(not state.skipped for state in run.states),
        run.rounds,
        f"{run.trials}/{run.planned_trials}" if short else run.trials,
        ",".join(run.tags),
        _shortened(run.notes.replace("\n", " / "), 40),
    )


def history_table(line: HistoryLine) -> Table:
    from bench.analysis.wording import format_change, format_value

    header = ("run", "started", "scenario", "label", "state", "mean", "lowest", "highest", "trials", "change", "")
    rows = (
        (
            *(level.run, _local(level.started_at), level.name, level.label or "", level.state),
            *(format_value(value, level.unit) for value in (level.value, level.lowest, level.highest)),
            level.trials,
            "" if level.change is None else format_change(level.change),
            "quick" if level.quick else "",
        )
        for level in line.levels
    )
    return Table(header, [list(map(str, row)) for row in rows], "rllllrrrrrl", line.title)
