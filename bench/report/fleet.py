"""The parts of a fleet's report, in their order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from bench.analysis.fleet import FleetComparison, FleetLadder, by_reason
from bench.analysis.run_data import RunData
from bench.analysis.traits import hosts_by_trait, traits_of
from bench.analysis.wording import count_of, listing
from bench.report.charts import forest
from bench.report.charts.labels import joined
from bench.report.document import Block, Code, Folded, Heading, Paragraph, Picture, Report, Table
from bench.report.fleet_tables import host_table, ladder_tables, pooled_tables
from bench.report.sections import background, opening
from bench.report.view import ChartChoices, NothingToDraw
from bench.results.fleets import Fleet

_MOST_PLOTS = 8
_MOST_TEXTS = 5  # of one fact
_METHOD = (
    "The unit of evidence is the host. Each was measured in a run of its own, and its change is found as in any run. "
    "The mean is that of the hosts' log ratios, each host counting the same, and its 95% interval comes from how the "
    "hosts differ. A host is better, worse or unsure by its own 95% interval, so among many hosts a few are better or "
    "worse by chance. It is harmed only if it is still worse when the number of hosts is allowed for. "
    "`bench report NUMBER` gives one host's trials, settings and warnings."
)


def fleet_report(fleet: Fleet, result: FleetLadder | FleetComparison, *, redacted: bool) -> Report:
    """Of the whole ladder, or of two states."""
    leading = result.leading if isinstance(result, FleetLadder) else [result]
    records = [run.record for run in result.runs.values()]
    disagreements = [text for each in leading for text in each.disagreements]
    notices = [text for text in (result.absence, *disagreements) if text]
    warnings = [*result.warnings, *_doctors_problems(result.runs)]
    blocks: list[Block] = []
    if any(record.quick for record in records):
        blocks.append(Paragraph("The fleet was run with --quick. Do not act on its numbers.", "notice", "Rehearsal."))
    blocks += [Paragraph(text, "notice") for text in notices]
    blocks += [
        *opening.conclusions(result.sentences),
        *opening.pointer_to([text for text in warnings if text not in notices]),
    ]
    blocks += [Heading("Host by host"), *_hosts(leading)] if leading else []
    if isinstance(result, FleetLadder) and len(result.steps) > 1:
        blocks += [Heading("The ladder"), *ladder_tables(result)]
    if len(leading) == 1:
        blocks += [Heading("Every point and metric"), *pooled_tables(leading[0])]
    if result.missing:
        rows = [[why, ", ".join(names)] for why, names in by_reason(result.missing).items()]
        blocks += [Heading("Without a result"), Table(["Why", "Hosts"], rows)]
    blocks += [*background.warnings_section(warnings), Heading("Method"), Paragraph(_METHOD)]
    blocks += _environment(result.runs)
    if records and records[0].scenario_text:
        blocks += [Heading("Scenario"), Code(records[0].scenario_text, "yaml")]
    starts = [f"{record.started_at:%Y-%m-%d %H:%M} UTC" for record in records if record.started_at]
    versions = dict.fromkeys(f"bench {record.bench_version}" for record in records if record.bench_version)
    byline = joined(result.title, min(starts, default=""), *versions, "redacted" * redacted)
    return Report(f"{fleet.name}: {fleet.label}" if fleet.label != fleet.name else fleet.name, byline, blocks)


def _doctors_problems(runs: Mapping[str, RunData]) -> list[str]:
    names = listing(name for name, run in runs.items() if background.with_doctors_problems((), [run.record]))
    return [f"bench doctor found a problem on {names}. `bench report NUMBER` has one host's findings."] * bool(names)


def _hosts(comparisons: list[FleetComparison]) -> Iterator[Block]:
    places = [(each, row) for each in comparisons for row in each.mean.headlines]
    places.sort(key=lambda place: not place[0].pool(place[1]).harmed)
    for at, (fleet, row) in enumerate(places):
        choices = {name: getattr(row, name) for name in ("workload", "metric", "direction", "host", "point")}
        if at < _MOST_PLOTS:
            yield from _picture(fleet, f"forest-{at + 1}" if at else "forest", choices)
        title = f"Every host: {fleet.mean.subject}, {fleet.name_of(row)}"
        yield Folded(title, [host_table(fleet, row)])


def _picture(fleet: FleetComparison, name: str, choices: dict[str, str]) -> Iterator[Picture]:
    given = {choice: text for choice, text in choices.items() if text or choice == "point"}
    try:
        chart = forest.draw(fleet, ChartChoices(**given, trial=None))
    except NothingToDraw:
        return
    given |= dict(zip(("base", "new"), fleet.words, strict=True))
    call = f"results.chart('forest', fleet{''.join(f', {choice}={text!r}' for choice, text in given.items())})"
    yield Picture(name, chart.title, chart.svg(), chart.png(), call, chart.title_height)


def _environment(runs: Mapping[str, RunData]) -> Iterator[Block]:
    traits = hosts_by_trait({name: traits_of(run.record) for name, run in runs.items()})
    same = {label: texts for label, texts in traits.items() if [*map(len, texts.values())] == [len(runs)]}
    differing = []
    for label, texts in traits.items():
        common = sorted(texts.items(), key=lambda each: -len(each[1])) if label not in same else []
        differing += [[label, text, f"{len(names)}: {listing(names, 3)}"] for text, names in common[:_MOST_TEXTS]]
        differing += [[label, f"and {count_of(len(common) - _MOST_TEXTS, 'other')}", ""]] * (len(common) > _MOST_TEXTS)
    yield from [Heading("Environment")] * bool(traits)
    if differing:
        yield Table(["Fact", "Value", "Hosts"], differing, caption="What differs between the hosts")
    if same:
        yield Table([], [[label, *texts] for label, texts in same.items()], caption="What all hosts have in common")
