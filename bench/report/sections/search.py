"""What a search tried."""

from __future__ import annotations

from collections.abc import Iterator

from bench.analysis.winner import search_summary
from bench.report.document import Block, Heading, Paragraph
from bench.report.gallery import Gallery
from bench.report.rankings import ruled_out_tables
from bench.report.view import RunView


def what_was_tried(view: RunView, gallery: Gallery) -> Iterator[Block]:
    if not view.record.search:
        return
    yield Heading("What was tried")
    yield Paragraph(search_summary(view.run))
    yield from gallery.picture("search")
    for name in dict.fromkeys(each.name for each in view.run.goal.requirements):
        yield from gallery.picture("candidates", metric=name)
    yield from ruled_out_tables(view.run)
