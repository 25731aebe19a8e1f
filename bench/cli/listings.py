"""Lists of runs and histories, as text and as JSON. Plain columns: there may be thousands of rows."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.history import Line
    from bench.store import RunSummary


def one_line(text: str, most: int = 200) -> str:
    """Users' text, without anything that would steer the terminal."""
    shown = "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text[: most + 1])
    return shown if len(shown) <= most else f"{shown[: most - 3]}..."


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]], numbers: Collection[str]) -> str:
    """A column with nothing in it is left out."""
    columns = []
    for name, *values in zip(header, *rows, strict=True):
        if any(value != "" for value in values):
            cells = [name, *(one_line(str(value)) for value in values)]
            widest = max(map(_width, cells))
            padded = [(cell, " " * (widest - _width(cell))) for cell in cells]
            columns.append([pad + cell if name in numbers else cell + pad for cell, pad in padded])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _local(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}" if time else ""


def as_json(rows: list[dict[str, Any]]) -> str:
    return json.dumps(rows, indent=2, default=datetime.isoformat)


def runs_json(runs: Sequence[RunSummary]) -> str:
    rows = [{"run": run.number, **vars(run), "states": [state.name for state in run.states]} for run in runs]
    return as_json([{name: value for name, value in row.items() if name != "number"} for row in rows])


def runs_table(runs: Sequence[RunSummary]) -> str:
    header = ("run", "started", "scenario", "label", "status", "states", "rounds", "trials", "tags", "notes")
    return _table(header, map(_run_cells, runs), numbers=("run", "states", "rounds", "trials"))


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
        one_line(run.notes.replace("\n", " / "), 40),
    )


def history_table(line: Line) -> str:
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
    return f"{one_line(line.title)}\n{_table(header, rows, numbers=('run', *header[5:10]))}"
