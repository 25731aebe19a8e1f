"""The tables of results."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Row, summary_rows, telling_point
from bench.analysis.run_data import OVERALL, Series
from bench.analysis.tabulate import ladder_rows
from bench.analysis.wording import (
    direction_label,
    format_change,
    format_interval,
    format_ratio,
    format_value,
    metric_label,
    place_label,
)
from bench.report.charts import labels
from bench.report.charts.cost import costs_of
from bench.report.charts.step import side_names
from bench.report.document import Block, Cell, Folded, Table, verdict_cell
from bench.report.requirements import status_cell
from bench.report.view import ChartChoices, RunView

Rows = list[list[Cell | str]]
_MOST_STATES_ACROSS = 5


def change_cell(row: Row | None) -> Cell:
    return Cell(format_change(row.change, row.low, row.high), format_interval(row.low, row.high)) if row else Cell("")


def figures(row: Row) -> list[Cell]:
    before, after = (Cell(format_value(value, row.unit)) for value in (row.base, row.new))
    return [before, after, change_cell(row), verdict_cell(row.verdict)]


def point_table(comparison: Comparison, rows: Sequence[Row]) -> Table:
    """One workload's headline metric at every point."""
    ordered = [*labels.by_point(rows), *(row for row in rows if row.point == OVERALL)]
    several = len({row.direction for row in rows}) > 1
    mixed = len({row.metric for row in rows}) > 1
    sides = [metric_label(row.metric, row.direction) if mixed else direction_label(row.direction) for row in ordered]
    names = [
        (f"{row.point} ({side})" if row.point else side) if several else row.point or row.workload
        for row, side in zip(ordered, sides, strict=True)
    ]
    return Table(
        ["Point", *side_names(comparison), "Change", "Verdict"],
        [[name, *figures(row)] for name, row in zip(names, ordered, strict=True)],
        "lrril",
        rows[0].workload + f": {metric_label(rows[0].metric)}" * (not mixed) + _about_intervals(rows),
    )


def other_metrics(comparison: Comparison) -> Iterator[Block]:
    tables = []
    others = [row for row in summary_rows(comparison.rows) if row.series not in comparison.headline_series]
    for workload, rows in by_workload(others):
        several = len({row.direction for row in rows} - {""}) > 1
        body: Rows = [
            [Cell(metric_label(row.metric, row.direction * several, row.host), telling_point(row, rows)), *figures(row)]
            for row in rows
        ]
        caption = workload + ", over all points" * (rows[0].point == OVERALL)
        tables.append(Table(["Metric", *side_names(comparison), "Change", "Verdict"], body, "lrril", caption))
    if tables:
        yield Folded("Other metrics", tables)


def by_workload(rows: Sequence[Row]) -> list[tuple[str, list[Row]]]:
    return [(workload, list(own)) for workload, own in groupby(rows, lambda row: row.workload)]


def ladder_table(view: RunView, series: Series) -> Table:
    several = view.run.has_overall(series.workload)
    points = [OVERALL] if several else view.points(series)
    values = filter(None, (view.value(state.name, series, point) for state in view.run.states for point in points))
    body: Rows = []
    shown: list[Row] = []
    for row in ladder_rows(view.ladder, view.run, values):
        state = row.rung.state
        name = Cell(state.name, f"{state.kind}, against {view.run.parent(state.name)}" * row.is_beside_the_ladder)
        if row.level is None:
            body.append([name, "", "", Cell(row.rung.unmeasured.partition(":")[0], verdict="unknown"), ""])
            continue
        point = row.level.point
        name = Cell(f"{name.text}, {point}", name.detail) if len(points) > 1 else name
        # Two states that share only one of several points have no change that belongs beside `overall`.
        step, total = (
            each if each and each.point == point else None for each in (row.against_parent, row.against_baseline)
        )
        level = format_value(row.level.value, row.level.unit)
        verdict = verdict_cell(step.verdict if step else "")
        if row.requirements not in ("", "met"):
            verdict = replace(
                status_cell(row.requirements), text=verdict.text, detail=f"requirement {row.requirements}"
            )
        body.append([name, level, change_cell(step), verdict, change_cell(total)])
        shown += filter(None, [step])
    label = metric_label(series.metric, view.direction_of(series))
    head = [
        "State",
        labels.capitalised(label),
        "Against the state before",
        "Verdict",
        f"Against {view.run.baseline}",
    ]
    return Table(
        head, body, "lrili", series.workload + ": geometric mean of all points" * several + _about_intervals(shown)
    )


def levels_lead(view: RunView, workload: str) -> bool:
    """Whether the table of points by states belongs in the summary: a latency ladder is told by its steps."""
    return view.run.headline(workload) != "latency_mean" or len(view.run.states) == 1


def level_tables(view: RunView, workload: str) -> Iterator[Table]:
    """Points by states. Disk rates are MB/s with IOPS, and read and write stand apart."""
    own = {series.metric: series for series in view.all_series if series.workload == workload}
    headline = view.run.headline(workload)
    metric = "bandwidth" if headline == "iops" and "bandwidth" in own else headline
    directions = view.directions(ChartChoices(workload, metric))
    places = [
        (series, point) for point in view.run.points(workload) for series in directions if point in view.points(series)
    ]
    states = [state.name for state in view.run.states if any(view.value(state.name, *place) for place in places)]
    if len(places) == 1 and metric != "bandwidth" and len(view.run.states) > 1:
        return  # the ladder's table says it all

    def cell(state: str, series: Series, point: str) -> Cell:
        value, iops = (view.value(state, each, point) for each in (series, series._replace(metric="iops", unit="1/s")))
        detail = format_value(iops.value, "1/s").replace("/s", " IOPS") if iops and metric != "iops" else ""
        return Cell(format_value(value.value, value.unit), detail) if value else Cell("")

    _, names = labels.point_names(workload, [(point, series.direction) for series, point in places], short=False)
    across = math.ceil(len(states) / math.ceil(len(states) / _MOST_STATES_ACROSS))
    for start in range(0, len(states), across):
        part = states[start : start + across]
        body: Rows = [
            [name, *(cell(state, *place) for state in part)] for name, place in zip(names, places, strict=True)
        ]
        caption = f"{workload}: {metric_label(metric)}" + ", continued" * bool(start)
        yield Table(["Point", *part], body, "l" + "r" * len(part), caption)


def cost_table(view: RunView, workload: str) -> Table:
    costs = costs_of(view, workload)
    first = costs[0].cost
    sides = first.work, first.cpu, first.per_core
    body: Rows = [[view.run.baseline or "", *(format_value(row.base, row.unit) for row in sides)]]
    for each in costs:
        rows = each.cost.work, each.cost.cpu, each.cost.per_core
        name = Cell(each.state, "beaten on both" * bool(each.beaten_sentence))
        body.append([name, *(Cell(format_value(row.new, row.unit), format_ratio(row.new / row.base)) for row in rows)])
    label = metric_label(first.work.metric)
    caption = f"{place_label(workload, first.where)}: with the ratio to {view.run.baseline}"
    return Table(["State", labels.capitalised(label), "CPU", "Per core"], body, "lrrr", caption)


def _about_intervals(rows: Sequence[Row]) -> str:
    return "; each change with its 95% interval" * any(row.low is not None for row in rows)
