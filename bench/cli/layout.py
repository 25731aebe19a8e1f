"""Prints tables, sentences and warnings. Users' names stay text, on a terminal and in Markdown."""

from __future__ import annotations

from collections.abc import Iterable

import click

from bench.model.characters import printable
from bench.report.document import Table
from bench.report.writers.markdown import for_pasting
from bench.report.writers.terminal import text_of

WIDTH = 100  # of the tables of results


def echo_blocks(blocks: Iterable[Table | list[str]], *, markdown: bool = False, width: int | None = None) -> None:
    """Prints tables and groups of sentences, with an empty line between them. Empty columns are left out."""
    texts = []
    for block in blocks:
        if isinstance(block, list):
            texts.append("\n\n".join(map(for_pasting, block)) if markdown else "\n".join(map(printable, block)))
        elif block.rows:
            table = block.without_empty_columns()
            texts.append(for_pasting(table) if markdown else text_of(table, width))
    click.echo("\n\n".join(filter(None, texts)))


def echo_warnings(warnings: Iterable[str]) -> None:
    for text in warnings:
        click.echo(f"{click.style('warning:', fg='yellow')} {printable(text)}", err=True)
