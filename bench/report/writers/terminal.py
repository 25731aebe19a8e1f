"""A table as aligned text, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import click

from bench.model.characters import printable
from bench.report.document import Cell, Table

_GAP = "  "
_COLOURS = {"better": "green", "worse": "red", "inconclusive": "yellow"}


def text_of(table: Table, width: int | None = None) -> str:
    """To keep within `width`, a long name ends its line, and its row goes on below. No text is cut."""
    rows = [[*map(Cell, table.head)], *([cell for cell, _ in row] for row in table.cells())]
    widths = [max(len(cell.text) for cell in column) for column in zip(*rows, strict=True)]
    names = [at for at in range(table.align.rfind("r")) if table.align_of(at) == "l"]
    while width and sum(len(_GAP) + each for each in widths) > width:
        if not (narrowable := [at for at in names if widths[at] > len(table.head[at])]):
            break
        widest = max(narrowable, key=widths.__getitem__)
        widths[widest] = max(len(row[widest].text) for row in rows if len(row[widest].text) < widths[widest])
    lines = (line.rstrip() for row in rows for line in _lines(row, widths, table))
    return "\n".join([click.style(printable(table.caption), bold=True), *filter(None, lines)])


def _lines(row: Sequence[Cell], widths: Sequence[int], table: Table) -> Iterator[str]:
    line = ""
    for at, cell in enumerate(row):
        line += _GAP + _padded(cell, widths[at], table.align_of(at))
        if len(cell.text) > widths[at]:
            yield line
            line = " " * sum(len(_GAP) + each for each in widths[: at + 1])
    yield line


def _padded(cell: Cell, width: int, align: str) -> str:
    text, padding = printable(cell.text), " " * (width - len(cell.text))
    if cell.verdict in _COLOURS:
        text = click.style(text, fg=_COLOURS[cell.verdict])
    return padding + text if align in "ri" else text + padding
