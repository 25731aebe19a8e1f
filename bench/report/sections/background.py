"""What a reader needs to judge or repeat a run: warnings, method, environment and scenario."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bench.analysis.intervals import MIN_ROUNDS
from bench.analysis.rows import TOLERANCE
from bench.analysis.slow_effects import what_was_looked_for
from bench.analysis.wording import count_of, listing
from bench.model.cpusets import format_cpu_list
from bench.model.quantities import format_duration
from bench.model.records import RunRecord
from bench.report.document import Block, Bullets, Cell, Code, Folded, Heading, Paragraph, Table, verdict_cell
from bench.report.view import RunView


def with_doctors_problems(warnings: Sequence[str], records: Sequence[RunRecord]) -> list[str]:
    """The page must not say that there is no warning while the doctor found a fault."""
    problems = [
        f"Before run {record.number}, on {host}: {finding['text']}"
        for record in records
        for host, found in record.environment.items()
        for finding in found.get("doctor") or ()
        if finding["status"] == "problem" and not any(finding["text"] in warning for warning in warnings)
    ]
    return [*warnings, *problems]


def warnings_section(warnings: Sequence[str]) -> Iterator[Block]:
    yield Heading("Warnings")
    yield Bullets(warnings) if warnings else Paragraph("None.")


def how_measured(view: RunView) -> Iterator[Block]:
    record, run = view.record, view.run
    rounds, counted = len({attempt.round for attempt in run.counted()}), count_of(len(run.counted()), "counted trial")
    size = f"{counted} of {count_of(len(run.states), 'state')}, in {count_of(rounds, 'round')}"
    if record.status == "imported":
        yield Paragraph(
            f"Run {record.number} was imported: {size}. bench did not see how, or in what order, they were measured."
        )
    else:
        order = f" Round 1 took the states in order, and later rounds were shuffled from seed {record.seed}."
        yield Paragraph(
            f"Run {record.number} has {size}. A round is one trial of every point in every state."
            + order * (rounds > 1)
        )
    if any(state.sides for state in run.states):
        yield Paragraph(
            "A restart shifts the level by chance, so between states that one parts, the rounds of a visit count once."
        )
    yield from map(Paragraph, filter(None, [what_was_looked_for(run)]))
    trials = (
        view.store.trials(record.number).drop_duplicates("trial").query("status != 'probe' and kind != 'candidate'")
    )
    rows = [
        [
            str(workload),
            listing(filter(None, own["tool"])),
            str(own["point"].nunique()),
            _span(own["warmup"]),
            _span(own["measure"]),
        ]
        for workload, own in trials.groupby("workload", sort=False)
    ]
    if any(row[1] or row[4] for row in rows):
        yield Table(["Workload", "Tool", "Points", "Warm-up", "Measured"], rows, "llrrr")
    firsts = {(attempt.workload, attempt.state): attempt for attempt in reversed(run.attempts)}
    commands: list[Block] = []
    for workload in run.workloads:
        for attempt in filter(None, (firsts.get((workload, state)) for state in view.ends())):
            if command := view.store.trial(attempt.trial).measurement.command:
                commands += [
                    Paragraph(" ".join(filter(None, (workload, attempt.point, f"in {attempt.state}:"))), "aside"),
                    Code(command, "sh"),
                ]
    if commands:
        yield Folded("The exact commands", commands)


def how_judged(*, paired: bool) -> Block:
    pairing = (
        "States are compared round by round, on the log of their ratio, which takes out most of any drift."
        if paired
        else "These states do not share rounds, so they are compared unpaired, on the logs of their values."
    )
    return Paragraph(
        f"The unit of evidence is the trial; warm-up is never counted. A state's value is the geometric mean of its "
        f"rounds. {pairing} The verdict is “no change” when the whole 95% interval lies within ±{TOLERANCE:.0%}, else "
        f"“better” or “worse” when it leaves out zero, else “inconclusive”. Fewer than {MIN_ROUNDS} rounds give no "
        "interval and no verdict."
    )


def environment(record: RunRecord, prefix: str = "") -> Iterator[Block]:
    if not record.environment:
        yield Paragraph(f"Run {record.number} has no record of its hosts.")
    for host, found in record.environment.items():
        yield Heading(f"{prefix}{host}", 3)
        facts = {**(found.get("facts") or {}), **(found.get("tools") or {})}
        if groups := (found.get("topology") or {}).get("l3_groups"):
            facts.setdefault("L3 groups", " | ".join(map(format_cpu_list, groups)))
        if facts:
            yield Table([], [[str(label), str(text)] for label, text in facts.items()])
        yield from _doctor(found.get("doctor") or ())


def scenario(record: RunRecord, title: str = "Scenario") -> Iterator[Block]:
    if record.scenario_text or record.vars:
        yield Heading(title)
    if record.vars:
        shown = {
            name: ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
            for name, value in record.vars.items()
        }
        yield Table(
            ["Var", "Value"], [[name, "none" if value is None else str(value)] for name, value in shown.items()], "cc"
        )
    if record.scenario_text:
        yield Code(record.scenario_text, "yaml")
    if record.inputs.commit:
        digest, _, dirty = record.inputs.commit.partition("-")
        yield Paragraph(f"{digest}{', with uncommitted changes' * bool(dirty)}.", lead="Git commit:")
    for name, text in record.inputs.texts:
        yield Folded(name, [Code(text)])


def _doctor(findings: Sequence[Mapping[str, Any]]) -> Iterator[Block]:
    def table(chosen: Sequence[Mapping[str, Any]]) -> Table:
        rows = [[verdict_cell(each["status"]), Cell(each["text"], each.get("remedy") or "")] for each in chosen]
        return Table(["Status", "What bench doctor found before the run"], rows)

    if problems := [each for each in findings if each["status"] == "problem"]:
        yield table(problems)
    if others := [each for each in findings if each["status"] != "problem"]:
        unknown = sum(each["status"] == "unknown" for each in others)
        yield Folded(f"bench doctor: {len(others) - unknown} fine, {unknown} unknown", [table(others)])


def _span(seconds: Any) -> str:
    known = seconds.dropna()
    return " to ".join(dict.fromkeys(map(format_duration, (known.min(), known.max())))) if len(known) else ""
