"""From the baseline to the tuned state, step by step, with each reference as a line."""

from __future__ import annotations

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from bench.analysis.rows import Row
from bench.analysis.wording import format_percent, format_value, metric_label, small_change
from bench.report.charts import labels
from bench.report.charts.bars import axis_end, draw_intervals, label_room, label_row
from bench.report.style import INK, MUTED, ORANGE, Chart, Look
from bench.report.view import ChartChoices, NothingToDraw, RunView, row_at

_HALF = 0.32
_TOTAL = Look("#7d8894")
_LINES = (Look(ORANGE, line="--"), Look(ORANGE, line="-"), Look(INK, line="--"))


def draw(view: RunView, choices: ChartChoices) -> Chart:
    series, point = view.place(choices, overall=True)
    found = ((rung.state.name, row_at(rung.against_parent, series, point)) for rung in view.rungs("step"))
    steps = [(name, row) for name, row in found if row]
    total = steps and row_at(view.rung(steps[-1][0]).against_baseline, series, point)
    if not total:
        raise NothingToDraw(f"No step of run {view.record.number} has a result here. Try 'summary'.")
    levels = (view.value(rung.state.name, series, point) for rung in view.rungs("reference"))
    references = list(zip(filter(None, levels), _LINES, strict=False))
    label = metric_label(series.metric, view.direction_of(series))
    chart = Chart(
        _title(label, total, steps, labels.shortfall(view.rung(steps[-1][0]).requirements)),
        labels.subtitle(series, labels.point_phrase(point), quick=view.record.quick),
    )
    lines = [(f"{value.state}: {format_value(value.value, value.unit)}", look) for value, look in references]
    chart.add_key([*labels.verdict_key("", [row for _, row in steps]), *lines])

    largest = max([total.base, *(row.new for _, row in steps), *(value.value for value, _ in references)])
    scale = labels.Scale.of(label, series.unit, largest)
    words = [
        (format_value(total.base, series.unit), "", True),
        *(labels.change_words(row) for _, row in steps),
        (format_value(total.new, series.unit), labels.change_label(total), True),
    ]
    names = [view.run.baseline or "", *(name for name, _ in steps), "all steps"]
    axes = chart.add_rows(names, 0.33, right=label_room(words))
    _span(axes, 0, 0, scale(total.base), labels.BEFORE)
    _span(axes, len(names) - 1, 0, scale(total.new), _TOTAL)
    for place, (_, row) in enumerate(steps, 1):
        _span(axes, place, scale(row.base), scale(row.new), labels.BY_VERDICT[row.verdict])
    joints = [scale(total.base), *(scale(row.new) for _, row in steps)]
    starts = [place + _HALF for place in range(len(joints))]
    axes.vlines(joints, starts, [start + 1 - 2 * _HALF for start in starts], MUTED, linewidth=0.7)
    ends = [scale.changed(row) for row in (*(row for _, row in steps), total)]
    end = axis_end(min(max(scale(largest), *(bar.reach for bar in ends)), 1.5 * scale(largest))) * 1.02
    whiskers = [(place, bar.low, bar.high) for place, bar in enumerate(ends, 1) if bar.low and bar.high]
    draw_intervals(axes, whiskers, end=end * 0.99)
    for value, look in references:
        axes.axvline(scale(value.value), **look.plot())
    for place, word in enumerate(words):
        label_row(axes, (end, place), *word)
    axes.set(xlim=(0, end), xlabel=scale.title)
    chart.add_note(labels.interval_note(bool(whiskers), "each change"))
    return chart


def _span(axes: Axes, place: int, start: float, end: float, look: Look) -> None:
    axes.add_artist(Rectangle((start, place - _HALF), end - start, 2 * _HALF, **look.bar()))


def _title(label: str, total: Row, steps: list[tuple[str, Row]], shortfall: str) -> str:
    before, after = (format_value(value, total.unit) for value in (total.base, total.new))
    title = f"{labels.capitalised(label)} goes from {before} to {after}"
    if small_change(total):
        return f"{title} (within the tolerance){shortfall}"
    if total.verdict != "better":
        return f"{title} ({'not established' if total.verdict == 'inconclusive' else total.verdict}){shortfall}"
    gains = [(name, row) for name, row in steps if row.verdict == "better" and row.change]
    if len(steps) < 2 or not gains or shortfall:  # after a step's name, it would read as that step's
        return title + shortfall
    name, row = max(gains, key=lambda step: step[1].gain)
    return f"{title}; the largest established step is {name} ({format_percent(row.change or 0, signed=True)})"
