"""Latency against throughput, for the workloads that are swept over load."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from bench.analysis.curve_wording import curve_name
from bench.report.curve_table import curve_table, sentences_of
from bench.report.document import Block, Bullets, Folded, Heading, Paragraph
from bench.report.gallery import Gallery
from bench.report.view import RunView

_MOST_CHARTS = 12
_METHOD = (
    "The knee is the load with the most throughput for its latency: beyond it, more load adds more latency than "
    "throughput. Where the rounds cannot tell several loads apart, the knee is unsure among them."
)


def curves(view: RunView, gallery: Gallery) -> Iterator[Block]:
    run = view.run
    families = [list(same) for _, same in groupby(view.analyses.curves(view.record.number), lambda each: each.family)]
    if not families:
        return
    yield Heading("The curve")
    yield Paragraph(_METHOD, "aside")
    if len(families) > _MOST_CHARTS:
        yield Paragraph(f"The first {_MOST_CHARTS} of {len(families)} curves have charts.", "aside")
    for at, family in enumerate(families):
        first = family[0]
        if len(families) > 1:
            yield Heading(curve_name(first), 3)
        if at < _MOST_CHARTS:
            place = {"workload": first.workload, "point": first.others, "direction": first.section}
            yield from gallery.picture("curve", **{name: text for name, text in place.items() if text})
        tables = [curve_table(run, curve, stacked=True) for curve in family]
        if len(run.states) == 1:  # the report opens with its sentences
            yield from tables
            continue
        if sentences := sentences_of(run, family):
            yield Bullets(sentences)
        yield Folded("Every state at every load", tables)
