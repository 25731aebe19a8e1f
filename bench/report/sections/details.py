"""What the averages hide: the cost in CPU, the tail, the spread, where things ran, and a trial over time."""

from __future__ import annotations

from collections.abc import Iterator

from bench.report.document import Block, Bullets, Folded, Heading, Paragraph
from bench.report.gallery import MOST_WORKLOADS, Gallery
from bench.report.sections import tables
from bench.report.view import ChartChoices, RunView

_MOST_CLUSTER_CHARTS = 4


def cost(view: RunView, gallery: Gallery) -> Iterator[Block]:
    costs = view.ladder.costs
    if costs:
        yield Heading("Cost in CPU")
    for workload in dict.fromkeys(each.cost.work.workload for each in costs):
        yield from gallery.picture("cost", workload=workload)
        yield tables.cost_table(view, workload)
    if beaten := [each.beaten_sentence for each in costs if each.beaten_sentence]:
        yield Bullets(beaten)


def closer_look(view: RunView, gallery: Gallery) -> Iterator[Block]:
    if view.run.states:
        yield Heading("A closer look")
    for workload in view.run.workloads[:MOST_WORKLOADS]:
        if len(view.run.workloads) > 1:
            yield Heading(workload, 3)
        yield from gallery.picture("tail", workload=workload)
        yield from _spread(view, gallery, workload)
        yield from gallery.picture("trial", workload=workload)
        for host in view.record.environment:
            yield from gallery.picture("cpus", workload=workload, host=host)
        in_summary = tables.levels_lead(view, workload)
        if not in_summary and (levels := list(tables.level_tables(view, workload))):
            yield Folded("Every state at every point", levels)


def _spread(view: RunView, gallery: Gallery, workload: str) -> Iterator[Block]:
    """Draws the spread at the first point and at each clustered point. Clustered trials also get a CPU map."""
    clusterings = [each for each in view.analyses.clusters(view.record.number) if each.series.workload == workload]
    drawn = clusterings[:_MOST_CLUSTER_CHARTS]
    for series, point in dict.fromkeys(
        [view.place(ChartChoices(workload)), *((each.series, each.point) for each in drawn)]
    ):
        place = {"workload": workload, "direction": series.direction, "point": point}
        yield from gallery.picture("spread", **place)
        for each in drawn:
            if (each.series, each.point) == (series, point):
                yield Paragraph(each.sentence, lead="Clusters:")
                for host in view.record.environment:
                    yield from gallery.picture("cpus", **place, state=each.state, host=host)
