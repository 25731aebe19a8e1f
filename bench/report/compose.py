"""The order of a report's parts: of one run, or of two states compared."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bench.analysis.comparison import Comparison, NothingToCompare
from bench.analysis.naming import StateRef
from bench.analysis.rows import telling_point
from bench.analysis.wording import metric_label, place_label, run_label
from bench.model.records import RunRecord
from bench.report.charts.labels import joined
from bench.report.charts.step import side_names
from bench.report.document import Block, Bullets, Cell, Heading, Paragraph, Report, Table
from bench.report.gallery import Gallery
from bench.report.requirements import requirement_tables
from bench.report.sections import background, curve, details, opening, search, steps, tables
from bench.report.view import RunView


def run_report(view: RunView, *, redacted: bool) -> Report:
    record, gallery = view.record, Gallery(view)
    warnings = background.with_doctors_problems(view.analyses.warnings(record.number), [record])
    blocks = [
        *opening.notices(view),
        *opening.conclusion(view, warnings),
        *curve.curves(view, gallery),
        *opening.summary(view, gallery),
        *steps.steps(view, gallery),
        *search.what_was_tried(view, gallery),
        *steps.variants(view, gallery),
        *steps.references(view, gallery),
        *details.cost(view, gallery),
        *details.closer_look(view, gallery),
        *background.warnings_section(warnings),
        Heading("Method"),
        *background.how_measured(view),
        background.how_judged(paired=True),
        Heading("Environment"),
        *background.environment(record),
        *background.scenario(record),
    ]
    name = f"{record.name}: {record.label}" if record.label not in (None, record.name) else record.name
    return Report(name + f", on {record.member}" * bool(record.member), _byline([record], redacted), blocks)


def comparison_report(base: RunView, new: RunView, comparison: Comparison, *, redacted: bool) -> Report:
    views = [base] if base.record.number == new.record.number else [base, new]
    before, after = side_names(comparison)
    warnings = background.with_doctors_problems(comparison.warnings, [view.record for view in views])
    blocks: list[Block] = [
        *(notice for view in views for notice in opening.notices(view)),
        *opening.conclusions(comparison.sentences_about(after)),
        opening.highlights(comparison),
        *requirement_tables(comparison.requirements, stacked=True),
        Paragraph(f"Compared: {comparison.title}.", "aside"),
        *opening.pointer_to(warnings),
        Heading("Summary"),
    ]
    gallery = Gallery(new)
    for workload, rows in tables.by_workload(comparison.headline_rows):
        blocks += gallery.picture("compare", base=str(comparison.base), new=str(comparison.new), workload=workload)
        blocks.append(tables.point_table(comparison, rows))
    blocks += [*steps.costs(comparison), *tables.other_metrics(comparison)]
    # An import has no record of its settings, which does not mean that it had none.
    if len(views) == 1 or all(view.record.status != "imported" for view in views):
        changed = list(steps.changes(new.run.state(comparison.new.state), base.run.state(comparison.base.state)))
        blocks += [Heading("What was changed"), *changed] if changed else []
    if len(views) > 1:
        blocks += [Heading("What else differs"), Bullets(comparison.differences)] if comparison.differences else []
        blocks += _state_by_state(base, new)
    blocks += [*background.warnings_section(warnings), Heading("Method")]
    blocks += [block for view in views for block in background.how_measured(view)]
    blocks += [background.how_judged(paired=comparison.paired), Heading("Environment")]
    blocks += [block for view in views for block in background.environment(view.record, f"Run {view.record.number}: ")]
    for view in views:
        blocks += background.scenario(view.record, f"Scenario of run {view.record.number}")
    return Report(f"{after} against {before}", _byline([view.record for view in views], redacted), blocks)


def _state_by_state(base: RunView, new: RunView) -> Iterator[Block]:
    shared = [state.name for state in new.run.states if state.name in (each.name for each in base.run.states)]
    if len(shared) < 2:
        return
    numbers, body = (base.record.number, new.record.number), []
    for name in shared:
        try:
            comparison = new.analyses.compare(*(StateRef(number, name) for number in numbers))
        except NothingToCompare:
            continue
        for row in comparison.headlines:
            place = place_label(row.workload, telling_point(row, comparison.headlines))
            what = f"{place}: {metric_label(row.metric, row.direction)}"
            body.append([Cell(name, what), *tables.figures(row)])
    if body:
        yield Heading("State by state")
        yield Table(["State", *(f"Run {number}" for number in numbers), "Change", "Verdict"], body, "lrril")


def _byline(records: Sequence[RunRecord], redacted: bool) -> str:
    def dated(record: RunRecord) -> str:
        name = f"Run {record.number}" if len(records) == 1 else run_label(record)
        return f"{name}, {record.started_at:%Y-%m-%d %H:%M} UTC" if record.started_at else name

    versions = dict.fromkeys(f"bench {record.bench_version}" for record in records if record.bench_version)
    return joined(*map(dated, records), *versions, "redacted" * redacted)
