"""GitHub's Markdown: report.md, and what `--format markdown` prints."""

from __future__ import annotations

import html
import re
from collections.abc import Callable
from dataclasses import replace

from bench.model.characters import printable, printable_in_document
from bench.report.document import (
    Block,
    Bullets,
    Cell,
    Code,
    Contents,
    Heading,
    Highlights,
    Paragraph,
    Picture,
    Report,
    Table,
)
from bench.report.writers import MARK

Escape = Callable[[str], str]
_MARKUP = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")
_NEEDLESS_ESCAPE = re.compile(r"(?<!^)(?:&gt;|\\#|\\:(?=//))")  # inside a line, these show as typed without it


def escape(text: str) -> str:
    line = _MARKUP.sub(r"\\\g<0>", html.escape(" ".join(printable_in_document(text).split()), quote=False))
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+=]+(?: |$)))", r"\1\\", line)  # would begin a list or a rule


def for_pasting(block: Table | str) -> str:
    """A table or a sentence of `--format markdown`. People also read it as it is, so an arrow stays `->`."""

    def lightly(text: str) -> str:
        return _NEEDLESS_ESCAPE.sub(lambda match: html.unescape(match[0]).lstrip("\\"), escape(printable(text)))

    if isinstance(block, str):
        return lightly(block)
    return f"**{lightly(block.caption)}**\n\n{_table(replace(block, caption=''), lightly)}"


def write_markdown(document: Report) -> str:
    parts = [f"# {escape(document.title)}", escape(document.byline), *map(markdown_of, document.unfolded())]
    return "\n\n".join([*parts, f"<!-- {MARK} -->"]) + "\n"


def markdown_of(block: Block, escape: Escape = escape) -> str:
    match block:
        case Heading(text, level, verdict, anchor):
            target = f'<a id="{anchor}"></a>\n\n' if anchor else ""
            return f"{target}{'#' * level} {escape(text)}" + (f" ({verdict})" if verdict else "")
        case Contents(headings):
            return "\n".join(
                f"- [{escape(each.text)}](#{each.anchor})" + f" ({each.verdict})" * bool(each.verdict)
                for each in headings
            )
        case Paragraph(text, role, lead):
            body = f"**{escape(text)}**" if role == "finding" else escape(text)
            line = f"**{escape(lead)}** {body}".strip() if lead else body
            return f"> {line}" if role == "notice" else line
        case Bullets(items):
            return "\n".join(f"- {escape(item)}" for item in items)
        case Highlights(items):
            return "\n".join(f"- {escape(label)}: {_cell(cell, escape)}" for label, cell in items)
        case Table():
            return _table(block, escape)
        case Picture():
            return f"![{escape(block.title)}]({block.name}.png)"
        case Code(text, language):
            fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
            return f"{fence}{language}\n{printable_in_document(text).rstrip()}\n{fence}"
    raise TypeError(f"{type(block).__name__} has no Markdown form")


def _cell(cell: Cell, escape: Escape) -> str:
    return escape(cell.text) + (f" ({escape(cell.detail)})" if cell.detail else "")


def _table(table: Table, escape: Escape) -> str:
    head = [escape(name) for name in table.head] or [""] * len(table.rows[0])
    rule = ["---:" if table.align_of(column) in "ri" else "---" for column in range(len(head))]
    rows = [[_cell(cell, escape) for cell, _ in row] for row in table.cells()]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))
    return f"*{escape(table.caption)}*\n\n{lines}" if table.caption else lines
