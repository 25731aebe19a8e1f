"""Tables and sentences for a terminal or for Markdown. Users' names stay text in both."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import click

from bench.model.characters import printable

_COLOURS = {"better": "green", "worse": "red", "inconclusive": "yellow"}


@dataclass(frozen=True)
class Table:
    """A heading that starts with `>` is of a column of numbers. A column without content is left out."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


def echo_blocks(blocks: Iterable[Table | Sequence[str]], *, markdown: bool = False) -> None:
    """Tables and groups of sentences, with an empty line between them."""
    texts = []
    for block in blocks:
        if isinstance(block, Table):
            texts.append((_markdown_table if markdown else _text_table)(block) if block.rows else "")
        else:
            texts.append("\n\n".join(map(_escaped, block)) if markdown else "\n".join(map(printable, block)))
    click.echo("\n\n".join(filter(None, texts)))


def echo_warnings(warnings: Iterable[str]) -> None:
    for text in warnings:
        click.echo(f"{click.style('warning:', fg='yellow')} {printable(text)}", err=True)


def _columns(table: Table) -> list[tuple[bool, list[str]]]:
    """Whether each is of numbers, and its heading and cells."""
    columns = zip(table.headings, zip(*table.rows, strict=True), strict=True)
    return [(name.startswith(">"), [name.lstrip(">"), *map(printable, cells)]) for name, cells in columns if any(cells)]


def _text_table(table: Table) -> str:
    padded = []
    for numbers, cells in _columns(table):
        width = max(map(len, cells))
        padded.append([cell.rjust(width) if numbers else cell.ljust(width) for cell in cells])
    lines = ["  ".join(_coloured(cell) for cell in cells).rstrip() for cells in zip(*padded, strict=True)]
    return "\n".join([click.style(printable(table.title), bold=True), *(f"  {line}" for line in lines)])


def _coloured(cell: str) -> str:
    word = cell.strip()
    return cell.replace(word, click.style(word, fg=_COLOURS[word])) if word in _COLOURS else cell


def _markdown_table(table: Table) -> str:
    columns = [
        [_escaped(head), "---:" if numbers else "---", *map(_escaped, cells)]
        for numbers, (head, *cells) in _columns(table)
    ]
    lines = [f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True)]
    return "\n".join([f"**{_escaped(table.title)}**", "", *lines])


def _escaped(text: str) -> str:
    marked = re.sub(r"[\\`*\[\]|$~]|(?<!\w)_|_(?!\w)|^[#>]|^[-+](?= )", r"\\\g<0>", printable(text))
    return marked.replace("&", "&amp;").replace("<", "&lt;")
