"""A document and its vars in, a Scenario out: validated whole, without touching a host."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from bench.knobs import Item, knob_named
from bench.model.errors import BenchError, did_you_mean
from bench.model.pace import AutoRounds
from bench.model.quantities import parse_switch
from bench.model.search import is_candidate
from bench.scenario import timing
from bench.scenario.context import AutoCpus, Context
from bench.scenario.discover import finder_entries
from bench.scenario.document import Document
from bench.scenario.goal import read_goal
from bench.scenario.hosts import check_host_name, host_names, read_hosts
from bench.scenario.model import Scenario, TelemetrySpec
from bench.scenario.points import most_trials, options_under, points_of
from bench.scenario.reader import Reader
from bench.scenario.search import read_search
from bench.scenario.secrets import check_secret_uses
from bench.scenario.steps import read_baseline, read_steps
from bench.scenario.tree import Node, Text
from bench.scenario.variables import Variables
from bench.scenario.workloads import Windows, read_workload
from bench.workloads import all_tools

_RESERVED_NAMES = ("baseline", "as-found")


def build_scenario(document: Document, variables: Variables, auto_cpus: AutoCpus | None = None) -> Scenario:
    """Parts that wait for a var are left out, so this also serves to check a file before any host is asked."""
    reader, sections = Reader(document.source), document.sections
    hosts = host_names(reader, sections.get("hosts"))
    context = Context(reader, variables, hosts, auto_cpus or AutoCpus(), document.inputs)
    defaults = Windows(timing.DEFAULT_WARMUP, timing.DEFAULT_MAX_WARMUP, timing.DEFAULT_MEASURE)
    windows = defaults.overridden(context, sections)
    workloads = {
        str(name): read_workload(context, name, node, windows)
        for name, node in reader.mapping(sections.get("workloads"), "workloads").items()
    }
    for key in ("name", "workloads"):
        if not sections.get(key) and not document.problems:
            reader.problem(1, f"the scenario lacks `{key}:`. Add it; `bench init` writes examples.")
    finder_entries(reader, document)
    check_secret_uses(reader, document, variables)
    asked = reader.value(context.settled(sections.get("rounds")), "rounds", timing.parse_rounds_or_auto, None)
    rounds = asked if isinstance(asked, int) else timing.DEFAULT_ROUNDS
    most = reader.value(context.settled(sections.get("max_rounds")), "max_rounds", timing.parse_rounds, None)
    scenario = Scenario(
        name=reader.name(context.settled(sections.get("name")) or sections.get("name"), "name"),
        source=document.source,
        description=reader.value(context.settled(sections.get("description")), "description", str.strip, ""),
        hosts=read_hosts(reader, sections.get("hosts"), variables),
        workloads=tuple(spec for spec in workloads.values() if spec is not None),
        baseline=read_baseline(context, sections.get("baseline")),
        steps=read_steps(context, sections.get("steps"), "step", workloads),
        variants=read_steps(context, sections.get("variants"), "variant", workloads),
        references=read_steps(context, sections.get("references"), "reference", workloads),
        rounds=rounds if most is None or isinstance(asked, int) else min(rounds, most),
        max_rounds=most or max(timing.DEFAULT_MAX_ROUNDS, rounds),
        precision=reader.value(context.settled(sections.get("precision")), "precision", timing.parse_precision, None),
        telemetry=_read_telemetry(context, sections.get("telemetry")),
        goal=read_goal(context, sections.get("goal"), workloads),
        auto=AutoRounds(most=most) if asked == "auto" else None,
        search=read_search(context, sections.get("search"), workloads),
    )
    if scenario.max_rounds < scenario.rounds:
        reader.problem(sections["max_rounds"], f"max_rounds is below the {rounds} rounds always run. Raise it.")
    _check_names(reader, scenario)
    trials = most_trials(scenario)
    if trials > timing.MAX_TRIALS:
        reader.problem(sections["workloads"], timing.too_many_trials(trials))
    else:
        _check_options(reader, scenario)
        if scenario.search:
            _check_options(reader, scenario.for_search())
    if problems := [*document.problems, *reader.problems]:
        raise BenchError("\n".join(problems))
    baseline = replace(scenario.baseline, items=(*_settings_of_workloads(scenario), *scenario.baseline.items))
    return replace(scenario, baseline=baseline)


def _settings_of_workloads(scenario: Scenario) -> Iterable[Item]:
    items = {}
    for spec in scenario.workloads:
        tool = all_tools()[spec.tool]()
        for point in points_of(spec, spec.options):
            for knob, given in tool.baseline_settings(point.job).items():
                host, arguments = tool.hosts(point.job)[0], knob_named(knob).arguments.model_validate(given)
                items[host, knob, str(given)] = Item("baseline", host, knob, arguments, spec.line)
    return items.values()


def _read_telemetry(context: Context, node: Node | None) -> TelemetrySpec:
    reader = context.reader
    if isinstance(node, Text):
        return TelemetrySpec(reader.value(context.settled(node), "telemetry", parse_switch, True))
    fields = reader.section(node, "telemetry", ("each_second", "interfaces"))
    interfaces = {}
    for host, names in reader.mapping(fields.get("interfaces"), "interfaces").items():
        check_host_name(reader, host, context.host_names)
        interfaces[str(host)] = tuple(map(str, reader.words(context.settled(names), "interfaces")))
    each_second = reader.value(context.settled(fields.get("each_second")), "each_second", parse_switch, False)
    return TelemetrySpec(True, each_second, interfaces)


def _check_names(reader: Reader, scenario: Scenario) -> None:
    earlier: list[str] = []
    ladder = ["baseline", *(step.name for step in scenario.steps)]
    for step in scenario.all_steps:
        if step.name in _RESERVED_NAMES or step.name in earlier or (scenario.search and is_candidate(step.name)):
            reader.problem(step.line, f"the name '{step.name}' is taken. Give each state a name of its own.")
        for need in step.needs:
            if need not in earlier:
                reader.problem(step.line, f"needs: no earlier step is named '{need}'. {did_you_mean(need, earlier)}")
        if step.after is not None and step.after not in ladder:
            reader.problem(step.line, f"after: no step is named '{step.after}'. {did_you_mean(step.after, ladder)}")
        earlier.append(step.name)
    if search := scenario.search:
        for var in (var for var in search.values if var in (*_RESERVED_NAMES, "tuned", *earlier)):
            reader.problem(
                search.line, f"the search's var '{var}' will name a step, and that name is taken. Rename it."
            )


def _check_options(reader: Reader, scenario: Scenario) -> None:
    """Let each tool judge every point of every state, and blame the line that set the option last."""
    for spec in scenario.workloads:
        tool = all_tools()[spec.tool]()
        for stack in scenario.stacks:
            if stack and spec.name not in stack[-1].options:
                continue
            for point in points_of(spec, options_under(spec, stack)):
                for problem in tool.validate(point.job):
                    lines = [step.option_lines.get((spec.name, problem.option)) for step in reversed(stack)]
                    line = next(filter(None, lines), spec.option_lines.get(problem.option, spec.line))
                    reader.problem(line, f"workload {spec.name}: {problem.text}")
