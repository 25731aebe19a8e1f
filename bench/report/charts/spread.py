"""Every trial as a dot, by state, so that spread and clusters show."""

from __future__ import annotations

from collections.abc import Sequence

from bench.analysis.clusters import Clustering
from bench.analysis.rows import Value
from bench.analysis.wording import format_percent, format_value, metric_label
from bench.report.charts import labels
from bench.report.charts.bars import axis_end, draw_intervals, label_room, label_row
from bench.report.style import BLUE, INK, ORANGE, Chart, Look
from bench.report.view import ChartChoices, RunView

_DOT = Look(BLUE, "white", marker="o")
_LEVEL = Look(INK, INK, marker="D")
_CLUSTER = Look(ORANGE, INK, marker="v")
_LEVEL_BELOW = 0.27
_MOST_LARGE_DOTS = 30  # in a row; with more, their white edges would make the densest place the palest
_GOLDEN = 0.618034


def draw(view: RunView, choices: ChartChoices) -> Chart:
    series, point = view.place(choices)
    levels = [value for state in view.run.states if (value := view.value(state.name, series, point))]
    trials = [list(view.run.by_point(level.state, series)[point].values()) for level in levels]
    clusterings = [
        each for each in view.analyses.clusters(view.record.number) if (each.series, each.point) == (series, point)
    ]
    chart = Chart(
        _title(levels, clusterings), labels.subtitle(series, point, view.direction_of(series), quick=view.record.quick)
    )
    whiskers = any(level.low is not None for level in levels)
    chart.add_key(
        [("a trial", _DOT)]
        + [("geometric mean, with its 95% interval", _LEVEL)] * whiskers
        + [("centre of a cluster", _CLUSTER)] * bool(clusterings)
    )
    least, largest = min(map(min, trials)), max(map(max, trials))
    scale = labels.Scale.of(metric_label(series.metric, host=series.host), series.unit, largest)
    words = [(format_value(level.value, level.unit), f"n = {level.n}", True) for level in levels]
    axes = chart.add_rows([level.state for level in levels], 0.6 if clusterings else 0.4, right=label_room(words))
    room = (largest - least) * 0.1 or axis_end(abs(largest)) * 0.05
    start, end = scale(least - room if least < 0 else max(least - room, 0)), scale(largest + room)
    dots = [
        (scale(value), place + _lift(index, len(own)))
        for place, own in enumerate(trials)
        for index, value in enumerate(sorted(own))
    ]
    size, alpha, edge = (6, 0.85, 0.5) if max(map(len, trials)) <= _MOST_LARGE_DOTS else (3, 0.45, 0)
    axes.plot(*zip(*dots, strict=True), markersize=size, alpha=alpha, **_DOT.plot(markeredgewidth=edge))
    bars = [
        (place + _LEVEL_BELOW, scale.level(level, _LEVEL))
        for place, level in enumerate(levels)
        if level.low is not None
    ]
    draw_intervals(axes, [(place, bar.low or 0, bar.high or 0) for place, bar in bars], end=end)
    axes.plot([bar.value for _, bar in bars], [place for place, _ in bars], markersize=3.5, **_LEVEL.plot())
    row_of = {level.state: place for place, level in enumerate(levels)}
    for each in clusterings:
        centres = [scale(cluster.centre) for cluster in each.clusters]
        axes.plot(centres, [row_of[each.state] - 0.38] * len(centres), markersize=6, **_CLUSTER.plot())
    axes.hlines([place + 0.5 for place in range(len(levels) - 1)], start, end, "#dde2e7", linewidth=0.6)
    for place, word in enumerate(words):
        label_row(axes, (end, place), *word)
    axes.set(xlim=(start, end), xlabel=scale.title)
    if start > 0:
        axes.spines["left"].set_visible(False)
        chart.add_note("The axis does not start at zero.")
    return chart


def _lift(index: int, count: int) -> float:
    """Neighbours in value stand at different heights, so that none hides another."""
    if count > _MOST_LARGE_DOTS:
        return 0.12 - 0.42 * (index * _GOLDEN % 1)
    return (-0.06, -0.19, 0.07)[index % 3] if count > 1 else 0


def _title(levels: Sequence[Value], clusterings: Sequence[Clustering]) -> str:
    if clusterings:
        first = clusterings[0]
        centres = ", ".join(format_value(cluster.centre, first.series.unit) for cluster in first.clusters)
        return f"The trials of {first.state} fall into {len(first.clusters)} clusters, near {centres}"
    widest = max(levels, key=lambda level: level.spread or 0)
    if widest.spread is None:
        return "With one trial of each state, the spread is unknown"
    most = " at most, in" if len(levels) > 1 else " in"
    return f"Trials vary by {format_percent(widest.spread)} (standard deviation){most} {widest.state}"
