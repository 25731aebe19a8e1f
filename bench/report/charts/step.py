"""Before against after, point by point: a step, or any two states."""

from __future__ import annotations

from bench.analysis.comparison import Comparison
from bench.analysis.rows import summary_rows
from bench.analysis.wording import count_of, metric_label
from bench.report.charts import labels
from bench.report.charts.bars import Group, draw_groups
from bench.report.style import Chart
from bench.report.view import ChartChoices, NothingToDraw, RunView, chosen_rows


def draw(view: RunView, choices: ChartChoices) -> Chart:
    rung = view.rung(view.measured_state(choices.state or "tuned"))
    comparison = rung.against_parent
    if comparison is None:
        raise NothingToDraw(f"{rung.state.name} has no state below it to be compared with. Try 'summary'.")
    return _draw(comparison, choices, reference=rung.state.kind == "reference")


def draw_any_two(view: RunView, choices: ChartChoices) -> Chart:
    """`base` and `new` are states of this run, or else are named as for `bench compare`."""
    words = choices.base or view.run.baseline or "baseline", choices.new or "tuned"
    own = [state.name for state in view.run.states] + ["tuned"] * (len(view.ends()) > 1)
    prefix = f"{view.record.number}:" if all(word in own for word in words) else ""
    return _draw(view.analyses.compare(*view.analyses.resolve(*(prefix + word for word in words))), choices)


def side_names(comparison: Comparison) -> tuple[str, str]:
    """The names of the two states, with their runs' numbers if the runs differ."""
    base, new = comparison.base, comparison.new
    if base.run != new.run:
        return f"{base.state} of run {base.run}", f"{new.state} of run {new.run}"
    return base.state, new.state


def _draw(comparison: Comparison, choices: ChartChoices, *, reference: bool = False) -> Chart:
    before, after = side_names(comparison)
    chosen = chosen_rows(comparison, choices)
    rows, series = labels.by_point(chosen), chosen[0].series
    rounds = count_of(min(min(row.n_base, row.n_new) for row in rows), "round")
    chart = Chart(
        labels.headline(after, summary_rows(chosen), comparison.requirements),
        labels.subtitle(series, f"against {before}", rounds, quick=comparison.quick),
    )
    chart.add_key(
        [(before, labels.BEFORE), *([(after, labels.REFERENCE)] if reference else labels.verdict_key(after, rows))]
    )
    largest = max(max(row.base, row.new) for row in rows)
    scale = labels.Scale.of(metric_label(series.metric, host=series.host), series.unit, largest)
    point_title, names = labels.point_names(series.workload, [(row.point, row.direction) for row in rows])
    look = labels.REFERENCE if reference else None
    groups = [
        Group(name, [scale.bar(row.base, labels.BEFORE), scale.changed(row, look)], *labels.change_words(row))
        for name, row in zip(names, rows, strict=True)
    ]
    draw_groups(chart, groups, point_title, scale.title)
    chart.add_note(labels.interval_note(any(row.low is not None for row in rows), "the change from the grey bar"))
    return chart
