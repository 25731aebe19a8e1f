"""Untuned, tuned and the references, point by point."""

from __future__ import annotations

from bench.analysis.rows import Value, summary_rows
from bench.analysis.run_data import Series
from bench.analysis.wording import format_value, metric_label
from bench.report.charts import labels
from bench.report.charts.bars import Group, draw_groups
from bench.report.style import BLUE, INK, MUTED, ORANGE, Chart, Look
from bench.report.view import ChartChoices, NothingToDraw, RunView, row_at

_AS_FOUND = Look("white", MUTED)
_REFERENCES = (labels.REFERENCE, Look(ORANGE, INK, "...."), Look("white", ORANGE, "xxxx"))


def draw(view: RunView, choices: ChartChoices) -> Chart:
    directions = view.directions(choices)
    series, total = directions[0], view.ladder.total
    places = [(each, point) for point in view.run.points(series.workload) for each in directions]
    looks = {name: look for name, look in _looks(view).items() if any(view.value(name, *place) for place in places)}
    places = [place for place in places if any(view.value(name, *place) for name in looks)]
    if not places:
        raise NothingToDraw(f"Neither the baseline nor the tuned state has a result for {series.workload}.")
    rows = [row for row in (total.rows if total else ()) if row.series in directions]
    values = [value for place in places for name in looks if (value := view.value(name, *place))]
    title = labels.headline(view.tuning, summary_rows(rows)) if rows else _level_title(series, values)
    title += labels.shortfall(view.rung(view.ends()[-1]).requirements)
    against = f"against {view.run.baseline}" * bool(rows)
    chart = Chart(title, labels.subtitle(series, against, f"run {view.record.number}", quick=view.record.quick))

    tuned_rows = labels.by_point(rows)
    last = view.run.tuned or ""
    tuned = last if last in (view.tuning, "tuned") else f"all steps to {last}"
    key = [
        labels.verdict_key(tuned, tuned_rows) if rows and name == view.run.tuned else [(name, look)]
        for name, look in looks.items()
    ]
    chart.add_key([entry for entries in key for entry in entries])
    largest = max(value.value for value in values)
    scale = labels.Scale.of(metric_label(series.metric, host=series.host), series.unit, largest)
    point_title, names = labels.point_names(series.workload, [(point, each.direction) for each, point in places])
    groups = []
    for name, place in zip(names, places, strict=True):
        row = row_at(total, *place)
        here = looks | ({view.ends()[-1]: labels.BY_VERDICT[row.verdict]} if row else {})
        levels = {state: view.value(state, *place) for state in looks}
        bars = [scale.level(value, here[state]) if value else None for state, value in levels.items()]
        if row:
            groups.append(Group(name, bars, *labels.change_words(row)))
        else:
            only = next(iter(levels.values())) if len(levels) == 1 else None
            groups.append(Group(name, bars, format_value(only.value, only.unit) if only else ""))
    draw_groups(chart, groups, point_title, scale.title)
    note = labels.interval_note(any(value.low is not None for value in values), "each state's level")
    chart.add_note(note + f" Labels: {tuned} against {view.run.baseline}." * bool(rows))
    return chart


def _looks(view: RunView) -> dict[str, Look]:
    as_found = {state.name: _AS_FOUND for state in view.run.states if state.kind == "as-found"}
    references = [state.name for state in view.run.states if state.kind == "reference"]
    ends = dict(zip(reversed(view.ends()), (Look(BLUE), labels.BEFORE), strict=False))
    return as_found | dict(reversed(ends.items())) | dict(zip(references, _REFERENCES, strict=False))


def _level_title(series: Series, values: list[Value]) -> str:
    state = values[0].state
    levels = sorted(value.value for value in values if value.state == state)
    span = " to ".join(dict.fromkeys(format_value(level, series.unit) for level in (levels[0], levels[-1])))
    return f"{state}: {metric_label(series.metric, host=series.host)} is {span}"
