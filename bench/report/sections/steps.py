"""A section for each step, variant and reference: what was changed, and what it gained."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from bench.analysis.comparison import Comparison
from bench.analysis.cost import summary_costs
from bench.analysis.ladder import Rung
from bench.analysis.requirements import status_of
from bench.analysis.wording import unset_option
from bench.model.findings import Consent, hazard_of
from bench.model.records import SettingRecord, StateRecord
from bench.report.charts.variants import alternatives
from bench.report.document import Block, Bullets, Cell, Contents, Folded, Heading, Paragraph, Table
from bench.report.gallery import Gallery
from bench.report.rankings import ranking_tables
from bench.report.sections import tables
from bench.report.sections.opening import prose
from bench.report.view import RunView

_MOST_SETTINGS = 12
_FEWEST_LISTED = 5
_NOT_SET = "(not set)"
_STATUS_NOTES = {"unchanged": "already so", "refused": "refused by the host"}


def steps(view: RunView, gallery: Gallery) -> Iterator[Block]:
    rungs = [rung for rung in view.ladder.rungs if rung.state.kind == "step" and rung.state.name != view.run.baseline]
    if not rungs:
        return
    yield Heading("Steps")
    yield Paragraph("Each step stays in force for those after it, and is compared with the state before it.", "aside")
    headings = [_heading(view, rung, f"{number}. {rung.state.name}") for number, rung in enumerate(rungs, 1)]
    yield from _contents(headings)
    for state in view.record.states:
        if state.kind == "baseline" and state.settings:
            yield Heading(state.name, 3)
            yield Paragraph(state.description or "The untuned start differs from the host as it was found.")
            yield from changes(state, None)
    for rung, heading in zip(rungs, headings, strict=True):
        yield heading
        yield from _section(view, rung, gallery)


def variants(view: RunView, gallery: Gallery) -> Iterator[Block]:
    left_out = {each.state for each in view.ladder.left_out}
    rungs = [rung for rung in view.ladder.rungs if rung.state.kind == "variant" and rung.state.name not in left_out]
    if rungs:
        yield Heading("Variants")
        yield Paragraph("Alternatives, each measured alone on top of the last step.", "aside")
        if view.ladder.total and alternatives(view):  # without a step, this chart is the summary
            yield from _per_series(view, gallery, "variants")
        yield from ranking_tables(view.run, view.ladder)
        headings = [_heading(view, rung, rung.state.name) for rung in rungs]
        yield from _contents(headings)
        for rung, heading in zip(rungs, headings, strict=True):
            yield heading
            yield from _section(view, rung, None)
    if left_out:
        yield Heading("Each step left out")
        yield Paragraph(
            "A step can gain nothing alone and still be needed. Here all steps but one are in force.", "aside"
        )
        yield from _per_series(view, gallery, "left-out")
        yield Bullets([each.sentence for each in view.ladder.left_out])


def references(view: RunView, gallery: Gallery) -> Iterator[Block]:
    rungs = [rung for rung in view.ladder.rungs if rung.state.kind == "reference"]
    if rungs:
        yield Heading("References" if len(rungs) > 1 else "Reference")
        yield Paragraph("A yardstick, measured another way. It is no part of the ladder.", "aside")
    for rung in rungs:
        yield _heading(view, rung, rung.state.name)
        yield from _section(view, rung, gallery)


def _per_series(view: RunView, gallery: Gallery, kind: str) -> Iterator[Block]:
    for workload in view.run.workloads:
        for series in view.headline_series(workload):
            yield from gallery.picture(kind, workload=workload, direction=series.direction)


def _contents(headings: Sequence[Heading]) -> list[Block]:
    return [Contents(headings)] if len(headings) >= _FEWEST_LISTED else []


def _heading(view: RunView, rung: Rung, title: str) -> Heading:
    state, comparison = rung.state, rung.against_parent
    badge = rung.unmeasured.partition(":")[0] or (
        verdict_of(comparison) if comparison and state.kind != "reference" else ""
    )
    return Heading(title, 3, badge, f"state-{view.record.states.index(state)}")


def _section(view: RunView, rung: Rung, gallery: Gallery | None) -> Iterator[Block]:
    state, comparison = rung.state, rung.against_parent
    yield from prose(state.description)
    if state.skipped:
        yield Paragraph(state.skipped, lead="Skipped:")
        return
    below = comparison.base.state if comparison else state.parent
    yield from changes(state, next((each for each in view.record.states if each.name == below), None))
    if comparison is None:
        reasons = [attempt.reason for attempt in view.run.attempts if attempt.state == state.name and attempt.reason]
        why = rung.unmeasured or "it shares no measurement with a state below it"
        yield Paragraph(": ".join([why, *reasons[-1:]]).rstrip(".") + ".", lead="No comparison:")
        return
    yield Paragraph(comparison.sentence, lead="Result:")
    for workload, rows in tables.by_workload(comparison.headline_rows):
        for choices in view.headline_choices(workload):
            yield from gallery.picture("step", state=state.name, **choices) if gallery else ()
        yield tables.point_table(comparison, rows)
    yield from costs(comparison)
    yield from tables.other_metrics(comparison)


def costs(comparison: Comparison) -> Iterator[Block]:
    found = summary_costs(comparison.costs)
    for cost in found:
        yield Paragraph(cost.sentence, "aside", f"CPU cost of {cost.work.workload}:" if len(found) > 1 else "CPU cost:")


def verdict_of(comparison: Comparison) -> str:
    if status_of(comparison.requirements) == "missed":
        return "missed"
    verdicts = comparison.verdicts
    return verdicts.pop() if len(verdicts) == 1 else "mixed"


def changes(state: StateRecord, below: StateRecord | None) -> Iterator[Block]:
    """The settings and workload options in which a state differs from the one below."""
    earlier = below.settings if below else ()
    inherited = {(each.step, *_place(each), each.new) for each in earlier}
    before, after = _in_force(earlier), _in_force(state.settings)
    own = [each for each in state.settings if (each.step, *_place(each), each.new) not in inherited]
    rows = [_setting_row(each, before.get(_place(each), each.old)) for each in own]
    # A setting that is taken away falls back to an earlier step's value, or else to the one that the host had.
    firsts = {_place(each): each for each in reversed(earlier)}
    for place, value in before.items():
        now = after.get(place, firsts[place].old)
        if now != value and place not in map(_place, own):
            rows.append([_name_cell(firsts[place]), Cell(f"{_shown(value)} → {_shown(now)}", "taken away")])
    rows += _option_rows(state, below) if below else ()
    head = ["Setting", "Old → new"]
    if rows:
        caption = f"The first {_MOST_SETTINGS} of {len(rows)} settings" * (len(rows) > _MOST_SETTINGS)
        yield Table(head, rows[:_MOST_SETTINGS], "cc", caption)
    if rows[_MOST_SETTINGS:]:
        yield Folded("The other settings", [Table(head, rows[_MOST_SETTINGS:], "cc")])
    for hazard in dict.fromkeys(hazard_of(each.knob) for each in own if Consent.INSECURE in each.consents):
        yield Paragraph(f"This {hazard}.", lead="Caution:")


def _place(setting: SettingRecord) -> tuple[str, str, str]:
    return setting.host, setting.knob, setting.key


def _in_force(settings: Sequence[SettingRecord]) -> dict[tuple[str, str, str], str | None]:
    return {_place(each): each.new for each in settings if each.status != "refused"}


def _name_cell(setting: SettingRecord) -> Cell:
    return Cell(setting.key, f"{setting.knob} on {setting.host}")


def _setting_row(setting: SettingRecord, old: str | None) -> Sequence[Cell]:
    needs = "needs a reboot" if setting.reboot else f"restarts {setting.restart}" if setting.restart else ""
    stale = setting.status == "unchanged" and old not in (setting.old, setting.new)  # only the host had it already
    notes = (needs if stale else _STATUS_NOTES.get(setting.status, needs), setting.note)
    return [_name_cell(setting), Cell(f"{_shown(old)} → {_shown(setting.new)}", "; ".join(filter(None, notes)))]


def _option_rows(state: StateRecord, below: StateRecord) -> Iterator[Sequence[Cell]]:
    for workload, options in state.options.items():
        before = below.options.get(workload, {})
        for name in dict.fromkeys([*options, *before]):
            unset = unset_option(name, options)
            old, new = _shown(before.get(name, unset)), _shown(options.get(name, unset))
            if old != new:
                yield [Cell(name, f"option of {workload}"), Cell(f"{old} → {new}")]


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return _NOT_SET if value is None else str(value) or "(empty)"
