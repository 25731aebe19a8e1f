"""What a report or a command says, apart from any format. All text is plain: each writer escapes it in its own way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2
    verdict: str = ""
    anchor: str = ""  # what a link to it names


@dataclass(frozen=True)
class Contents:
    """A list of links to the headings that follow."""

    headings: Sequence[Heading]


@dataclass(frozen=True)
class Paragraph:
    text: str
    role: Literal["body", "finding", "notice", "aside"] = "body"
    lead: str = ""  # a few words in bold before it


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""  # a second, smaller line
    verdict: str = ""  # colours it


def verdict_cell(verdict: str) -> Cell:
    return Cell(verdict, verdict=verdict)


@dataclass(frozen=True)
class Table:
    head: Sequence[str]  # empty for a list of labels and values
    rows: Sequence[Sequence[Cell | str]]
    align: str = ""  # a letter per column: l (left, the default), r (a figure), i (one with its interval) or c (code)
    caption: str = ""

    def cells(self) -> list[list[tuple[Cell, str]]]:
        return [
            [(Cell(cell) if isinstance(cell, str) else cell, self.align_of(column)) for column, cell in enumerate(row)]
            for row in self.rows
        ]

    def align_of(self, column: int) -> str:
        return self.align[column : column + 1] or "l"

    def without_empty_columns(self) -> Table:
        columns = enumerate(zip(*self.cells(), strict=True))
        kept = [column for column, cells in columns if any(cell.text for cell, _ in cells)]
        rows = [[row[column] for column in kept] for row in self.rows]
        return Table([self.head[column] for column in kept], rows, "".join(map(self.align_of, kept)), self.caption)


@dataclass(frozen=True)
class Highlights:
    """The few figures that a reader should leave with, each under its label."""

    items: Sequence[tuple[str, Cell]]


@dataclass(frozen=True)
class Picture:
    name: str  # of its files, without the ending
    title: str
    svg: bytes
    png: bytes
    call: str  # the Python that draws it
    title_height: float = 0  # as a share of its width


@dataclass(frozen=True)
class Code:
    text: str
    language: str = ""


@dataclass(frozen=True)
class Folded:
    """Detail that most readers skip."""

    summary: str
    blocks: Sequence[Block]


Block = Heading | Contents | Paragraph | Bullets | Table | Highlights | Picture | Code | Folded


@dataclass(frozen=True)
class Report:
    title: str
    byline: str
    blocks: Sequence[Block]

    def unfolded(self) -> list[Block]:
        flat: list[Block] = []
        for block in self.blocks:
            flat += [Paragraph("", lead=block.summary), *block.blocks] if isinstance(block, Folded) else [block]
        return flat

    def pictures(self) -> list[Picture]:
        return [block for block in self.unfolded() if isinstance(block, Picture)]
