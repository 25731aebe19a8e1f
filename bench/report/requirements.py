"""The table of a goal's requirements, for the terminal and the report alike."""

from __future__ import annotations

from collections.abc import Sequence

from bench.analysis.requirements import Check
from bench.report.document import Cell, Table

_COLOURED_LIKE = {"met": "better", "missed": "worse", "unsure": "inconclusive"}


def status_cell(status: str) -> Cell:
    return Cell(status, verdict=_COLOURED_LIKE.get(status, ""))


def requirement_tables(checks: Sequence[Check]) -> list[Table]:
    """There is none if the goal requires nothing."""
    rows: list[list[Cell | str]] = [
        [check.state, check.require, check.place_among(checks), check.level, check.interval, status_cell(check.status)]
        for check in checks
    ]
    head = ("state", "requirement", "where", "value", "95% interval", "status")
    return [Table(head, rows, "lllrrl", "requirements").without_empty_columns()] if rows else []
