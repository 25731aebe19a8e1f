"""Tail latency by state."""

from __future__ import annotations

from dataclasses import replace

from bench.analysis.wording import format_value, listing, metric_label
from bench.report.charts import labels
from bench.report.charts.bars import Group, draw_lying
from bench.report.style import BLUE, GREY, ORANGE, Chart, Look
from bench.report.view import ChartChoices, NothingToDraw, RunView, row_at

_LOOKS = {"p50": Look(GREY), "p99": Look(BLUE), "p999": Look(ORANGE)}


def draw(view: RunView, choices: ChartChoices) -> Chart:
    workload = view.directions(replace(choices, metric=None, direction=None))[0].workload
    own = {each.metric for each in view.all_series if each.workload == workload}
    # The percentiles of what was asked for or is judged, such as the flush time; failing that, those of latency.
    for family in ((choices.metric or view.run.headline(workload)).partition("_")[0], "latency"):
        if looks := {f"{family}_{name}": look for name, look in _LOOKS.items() if f"{family}_{name}" in own}:
            break
    metrics = list(looks)
    tails = [metric for metric in metrics if not metric.endswith("_p50")]
    if not tails:
        raise NothingToDraw(f"{workload} has no latency percentiles. Try 'spread'.")
    if choices.metric not in (None, *metrics):
        raise NothingToDraw(
            f"The chart 'tail' shows percentiles ({listing(metrics)}), and '{choices.metric}' is none of them. "
            "Try 'spread' or 'summary' for it."
        )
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
        title += labels.shortfall(view.rung(view.ends()[-1]).requirements)
    else:
        first = next(iter(leading.values()))
        title = f"{first.state}: {metric_label(series.metric)} is {format_value(first.value, first.unit)}"
    chart = Chart(title, labels.subtitle(series, point, series.direction, quick=view.record.quick))
    chart.add_key([(metric_label(metric), looks[metric]) for metric in metrics])
    scale = labels.Scale.of("latency", series.unit, max(value.value for value in values))
    groups = [
        Group(
            state,
            [scale.level(value, looks[value.metric]) if value else None for value in row],
            format_value(leading[state].value, series.unit) if state in leading else "",
        )
        for state, row in levels.items()
    ]
    draw_lying(chart, groups, scale.title)
    note = labels.interval_note(any(value.low is not None for value in values), "each level")
    chart.add_note(f"{note} Labels: {metric_label(series.metric)}.")
    return chart
