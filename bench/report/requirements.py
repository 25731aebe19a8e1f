"""The table of a goal's requirements, for the terminal and the report alike."""

from __future__ import annotations

from collections.abc import Sequence

from bench.analysis.requirements import Check
from bench.report.document import Cell, Table

_COLOURED_LIKE = {"met": "better", "missed": "worse", "unsure": "inconclusive"}


def status_cell(status: str) -> Cell:
    return Cell(status, verdict=_COLOURED_LIKE.get(status, ""))


def requirement_tables(checks: Sequence[Check], *, stacked: bool = False) -> list[Table]:
    """There is none if the goal requires nothing. With `stacked`, the status stays in sight on a phone."""

    def cells(first: str, second: str) -> list[Cell]:
        return [Cell(first, second), Cell("")] if stacked else [Cell(first), Cell(second)]

    rows: list[list[Cell | str]] = [
        [
            check.state,
            *cells(check.require, check.place_among(checks)),
            *cells(check.level, check.interval),
            status_cell(check.status),
        ]
        for check in checks
    ]
    head = ("state", "requirement", "where", "value", "95% interval", "status")
    caption = "requirements" + "; each value with its 95% interval" * (
        stacked and any(each.interval for each in checks)
    )
    return [Table(head, rows, "lllrrl", caption).without_empty_columns()] if rows else []
