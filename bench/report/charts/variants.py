"""Alternatives beside the state that they stand on: the variants, or the ladder with one step left out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from bench.analysis.ladder import Rung
from bench.analysis.requirements import status_of
from bench.analysis.rows import Row
from bench.analysis.wording import format_value, listing, metric_label
from bench.report.charts import labels
from bench.report.charts.bars import Group, draw_lying
from bench.report.style import Chart
from bench.report.view import ChartChoices, NothingToDraw, RunView, row_at

Named = Sequence[tuple[str, Row]]


def draw(view: RunView, choices: ChartChoices) -> Chart:
    return _draw(view, choices, alternatives(view), partial(_best_title, view))


def draw_left_out(view: RunView, choices: ChartChoices) -> Chart:
    return _draw(view, choices, [view.rung(each.state) for each in view.ladder.left_out], _needed_title)


def alternatives(view: RunView) -> list[Rung]:
    left_out = {each.state for each in view.ladder.left_out}
    return [rung for rung in view.rungs("variant") if rung.state.name not in left_out]


def _draw(view: RunView, choices: ChartChoices, rungs: Sequence[Rung], title: Callable[[str, Named], str]) -> Chart:
    series, point = view.place(choices, overall=True)
    named = [(rung.state.name, row) for rung in rungs if (row := row_at(rung.against_parent, series, point))]
    if not named:
        raise NothingToDraw(f"Run {view.record.number} has no such variant with a result. Try 'summary'.")
    parent, rows = view.run.parent(named[0][0]) or "", [row for _, row in named]
    where = labels.point_phrase(point), view.direction_of(series)
    chart = Chart(title(parent, named), labels.subtitle(series, *where, f"against {parent}", quick=view.record.quick))
    chart.add_key([(parent, labels.BEFORE), *labels.verdict_key("", rows)])
    scale = labels.Scale.of(metric_label(series.metric), series.unit, max(rows[0].base, *(row.new for row in rows)))
    groups = [Group(parent, [scale.bar(rows[0].base, labels.BEFORE)], format_value(rows[0].base, series.unit))]
    for name, row in named:
        status = status_of(view.rung(name).requirements)
        detail = format_value(row.new, row.unit) + f", requirement {status}" * (status != "met")
        groups.append(Group(name, [scale.changed(row)], *labels.change_words(row, detail)))
    draw_lying(chart, groups, scale.title)
    chart.add_note(labels.interval_note(any(row.low is not None for row in rows), "the change from the grey bar"))
    return chart


def _best_title(view: RunView, parent: str, named: Named) -> str:
    label = metric_label(named[0][1].metric)
    if not named[0][1].series.is_sure:
        return f"{labels.capitalised(label)} of each variant; its good direction is not declared"
    met = [(name, row) for name, row in named if status_of(view.rung(name).requirements) == "met"]
    better = [(name, row) for name, row in met if row.verdict == "better"]
    which = " that meets the requirements" * (len(met) < len(named))
    if not better:
        return f"No variant{which} is shown to beat {parent} on {label}"
    name, row = max(better, key=lambda each: each[1].gain)
    return f"Best variant{which or ' measured'}: " * (len(named) > 1) + labels.headline(name, [row])


def _needed_title(_parent: str, named: Named) -> str:
    label = metric_label(named[0][1].metric)
    worse = sorted((each for each in named if each[1].verdict == "worse"), key=lambda each: each[1].gain)
    if not worse:
        return f"Leaving out any one step is not shown to harm {label}"
    steps = listing((name.removeprefix("without-") for name, _ in worse), 2)
    return f"{labels.capitalised(label)} is worse without {steps}"
