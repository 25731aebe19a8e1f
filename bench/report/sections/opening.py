"""What a reader sees first: how far to trust the run, its finding, and the summary."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Row, summary_rows, telling_point
from bench.analysis.run_data import OVERALL
from bench.analysis.wording import UNFINISHED, count_of, format_value, listing, metric_label
from bench.report.charts.labels import change_label
from bench.report.curve_table import curve_findings
from bench.report.document import Block, Bullets, Cell, Heading, Highlights, Paragraph
from bench.report.gallery import MOST_WORKLOADS, Gallery
from bench.report.requirements import requirement_tables
from bench.report.sections import tables
from bench.report.view import RunView

_MOST_HIGHLIGHTS = 4
_MOST_CONCLUSIONS = 3
_ALSO_TELLING = ("iops", "transactions", "sync_p99", "latency_p99", "cpu")


def notices(view: RunView) -> Iterator[Block]:
    record, rungs = view.record, view.ladder.rungs
    if record.quick:
        text = f"Run {record.number} was made with --quick: its trials last seconds. Do not act on its numbers."
        yield Paragraph(text, "notice", "Rehearsal.")
    counted = len(view.run.counted())
    if record.search and record.search.pick is None:
        yield Paragraph(
            f"Run {record.number} {UNFINISHED.get(record.status, 'has ended')} in its search.", "notice", "Partial run."
        )
    elif record.status in (*UNFINISHED, "failed") or (counted < record.planned_trials and record.precision is None):
        how = UNFINISHED.get(record.status, "has ended")
        share = (
            f"{counted} of {record.planned_trials} planned trials"
            if record.planned_trials
            else count_of(counted, "trial")
        )
        absent = listing(rung.state.name for rung in rungs if rung.unmeasured and not rung.state.skipped)
        text = f"Run {record.number} {how}, with {share} counted." + f" There is no result for {absent}." * bool(absent)
        yield Paragraph(text, "notice", "Partial run.")
    if skipped := [f"{state.name} ({state.skipped.rstrip('.')})" for state in record.states if state.skipped]:
        yield Paragraph("; ".join(skipped) + ".", "notice", "Skipped:")


def main_sentences(view: RunView) -> list[str]:
    ladder, run = view.ladder, view.run
    if ladder.is_only_a_search:
        return [ladder.finding]
    if ladder.total:
        return [*filter(None, [ladder.finding]), *ladder.total.sentences_about(view.tuning)]
    curves = curve_findings(run, view.analyses.curves(view.record.number))
    if curves or ladder.finding:  # a missed requirement stays among the first three, however many curves there are
        return [*curves[:2], *filter(None, [ladder.finding]), *curves[2:]]
    if not run.states:
        failed = [attempt for attempt in run.attempts if attempt.status in ("failed", "invalid")]
        cause = f" {count_of(len(failed), 'trial')} failed; the last said: {failed[-1].reason}" if failed else ""
        return [f"No trial has been counted, so there is no result.{cause}"]
    if ladder.of_variants:
        return [ladder.of_variants]
    if len(run.states) == 1:
        return [f"Only {run.states[0].name} was measured, so there is nothing to compare it with."]
    return ["No step has a result to set against the baseline."]


def conclusion(view: RunView, warnings: Sequence[str]) -> Iterator[Block]:
    ladder, sentences = view.ladder, main_sentences(view)
    yield from conclusions(sentences)
    chosen = view.rung(ladder.best.state).against_baseline if ladder.finding and ladder.best else ladder.total
    if chosen:
        yield highlights(chosen)
    if goal := str(view.run.goal):
        yield Paragraph(f"{goal}.", "aside", "Goal:")
    yield from requirement_tables(ladder.requirements, stacked=True)
    further = [
        *ladder.as_found_sentences,
        *ladder.gap_sentences,
        *(each.sentence for each in ladder.smallest),
        *(each.sentence for each in ladder.rankings if each.sentence not in sentences),
        *(each.sentence for each in view.analyses.clusters(view.record.number)[:2]),
    ]
    if (
        ladder.best
        and ladder.best.established
        and ladder.best.state != view.run.tuned
        and ladder.total
        and not ladder.finding
    ):
        kind = "variant" if view.run.state(ladder.best.state).kind == "variant" else "rung of the ladder"
        further.insert(0, f"The best {kind} is {ladder.best.state}. {ladder.best.reason}")
    if further:
        yield Bullets(further)
    yield from pointer_to(warnings)
    yield from prose(view.record.description)
    yield from prose(view.record.notes)


def conclusions(sentences: Sequence[str]) -> Iterator[Block]:
    yield from (Paragraph(sentence, "finding") for sentence in sentences[:_MOST_CONCLUSIONS])
    if sentences[_MOST_CONCLUSIONS:]:
        yield Bullets(sentences[_MOST_CONCLUSIONS:])


def pointer_to(warnings: Sequence[str]) -> Iterator[Block]:
    if warnings:
        count = f"{len(warnings)} warnings" if len(warnings) > 1 else "warning"
        yield Paragraph(f"Read the {count} below before acting on this.", "aside")


def prose(text: str) -> Iterator[Block]:
    return (Paragraph(part.strip()) for part in text.split("\n\n") if part.strip())


def highlights(comparison: Comparison) -> Highlights:
    rows, others = comparison.headlines, summary_rows(comparison.rows)
    if len(rows) == 1:
        rows += [row for metric in _ALSO_TELLING for row in others if row.metric == metric and row not in rows]
    return Highlights([_highlight(row, rows) for row in rows[:_MOST_HIGHLIGHTS]])


def _highlight(row: Row, among: Sequence[Row]) -> tuple[str, Cell]:
    own = {each.direction for each in among if each.workload == row.workload} - {""}
    label = metric_label(row.metric, row.direction * (len(own) > 1), row.host) + ", overall" * (row.point == OVERALL)
    label += f", {row.point}" * bool(telling_point(row, among))
    if len({each.workload for each in among}) > 1:
        label = f"{row.workload}: {label}"
    span = f"{format_value(row.base, row.unit)} → {format_value(row.new, row.unit)}"
    return label, Cell(change_label(row), f"{span}, {row.verdict}", row.verdict)


def summary(view: RunView, gallery: Gallery) -> Iterator[Block]:
    if not view.run.states:
        return
    yield Heading("Summary")
    if len(view.run.workloads) > MOST_WORKLOADS:
        yield Paragraph(f"The first {MOST_WORKLOADS} of {len(view.run.workloads)} workloads have charts.", "aside")
    for workload in view.run.workloads:
        if len(view.run.workloads) > 1:
            yield Heading(workload, 3)
        for choices in view.headline_choices(workload):
            yield from gallery.picture("summary", **choices)
        total = view.ladder.total
        rows = [row for row in (total.headline_rows if total else ()) if row.workload == workload]
        if total and len(rows) > 1 and len(view.rungs("step")) > 1:  # else the ladder or the one step has these
            yield tables.point_table(total, rows)
        for series in view.headline_series(workload):
            if len(view.rungs("step")) > 1:
                yield from gallery.picture("waterfall", workload=workload, direction=series.direction)
            if len(view.record.states) > 1:
                yield tables.ladder_table(view, series)
        if tables.levels_lead(view, workload):
            yield from tables.level_tables(view, workload)
