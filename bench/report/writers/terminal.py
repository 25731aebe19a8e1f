"""A table as aligned text, for a terminal."""

from __future__ import annotations

import click

from bench.model.characters import printable
from bench.report.document import Cell, Table

_COLOURS = {"better": "green", "worse": "red", "inconclusive": "yellow"}


def text_of(table: Table) -> str:
    rows = [[*map(Cell, table.head)], *([cell for cell, _ in row] for row in table.cells())]
    widths = [max(len(cell.text) for cell in column) for column in zip(*rows, strict=True)]
    lines = ["  ".join(_padded(cell, widths[at], table.align_of(at)) for at, cell in enumerate(row)) for row in rows]
    return "\n".join([click.style(printable(table.caption), bold=True), *(f"  {line.rstrip()}" for line in lines)])


def _padded(cell: Cell, width: int, align: str) -> str:
    text, padding = printable(cell.text), " " * (width - len(cell.text))
    if cell.verdict in _COLOURS:
        text = click.style(text, fg=_COLOURS[cell.verdict])
    return padding + text if align in "ri" else text + padding
