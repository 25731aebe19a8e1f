"""Tail latency by state."""

from __future__ import annotations

from dataclasses import replace

from bench.analysis.wording import format_value, metric_label
from bench.report.charts import labels
from bench.report.charts.bars import Group, draw_lying
from bench.report.style import BLUE, GREY, ORANGE, Chart, Look
from bench.report.view import ChartChoices, NothingToDraw, RunView, row_at

_LOOKS = {"latency_p50": Look(GREY), "latency_p99": Look(BLUE), "latency_p999": Look(ORANGE)}


def draw(view: RunView, choices: ChartChoices) -> Chart:
    workload = view.directions(replace(choices, metric=None))[0].workload
    metrics = [metric for metric in _LOOKS if any(each[:2] == (workload, metric) for each in view.all_series)]
    tails = [metric for metric in metrics if metric != "latency_p50"]
    if not tails:
        raise NothingToDraw(f"{workload} has no latency percentiles. Try 'spread'.")
    series, point = view.place(replace(choices, workload=workload, metric=choices.metric or tails[0]))
    levels = {
        state.name: [view.value(state.name, series._replace(metric=metric), point) for metric in metrics]
        for state in view.run.states
        if view.value(state.name, series, point)
    }
    values = [value for row in levels.values() for value in row if value]
    leading = {value.state: value for value in values if value.metric == series.metric}
    if row := row_at(view.ladder.total, series, point):
        title = labels.headline(view.tuning, [row]) + f" at {point}" * bool(point)
    else:
        first = next(iter(leading.values()))
        title = f"{first.state}: {metric_label(series.metric)} is {format_value(first.value, first.unit)}"
    chart = Chart(title, labels.subtitle(series, point, series.direction, quick=view.record.quick))
    chart.add_key([(metric_label(metric), _LOOKS[metric]) for metric in metrics])
    scale = labels.Scale.of("latency", series.unit, max(value.value for value in values))
    groups = [
        Group(
            state,
            [scale.level(value, _LOOKS[value.metric]) if value else None for value in row],
            format_value(leading[state].value, series.unit) if state in leading else "",
        )
        for state, row in levels.items()
    ]
    draw_lying(chart, groups, scale.title)
    note = labels.interval_note(any(value.low is not None for value in values), "each level")
    chart.add_note(f"{note} Labels: {metric_label(series.metric)}.")
    return chart
