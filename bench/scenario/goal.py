"""The `goal:` section, and whether the workloads can give what a goal names."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from bench.model.errors import did_you_mean
from bench.model.goal import Goal, Requirement
from bench.model.metrics import DIRECTIONS, METRICS, Better, DeclaredMetric, MetricKind
from bench.scenario.context import Context
from bench.scenario.model import Scenario, WorkloadSpec
from bench.scenario.points import points_of
from bench.scenario.tree import Node
from bench.scenario.workloads import declared_metrics
from bench.workloads import all_tools


def read_goal(context: Context, node: Node | None, workloads: Collection[str]) -> Goal:
    """A part that uses an optional var given as `none` is left out."""
    reader = context.reader
    fields = reader.section(node, "goal", ("minimize", "maximize", "workload", "require"))
    if "minimize" in fields and "maximize" in fields:
        reader.problem(fields["maximize"], "a goal has one metric. Keep one, and limit the other with `require:`.")
    key = "minimize" if "minimize" in fields else "maximize"
    metric = reader.name(context.settled(fields.get(key)), key)
    workload = reader.name(context.settled(fields.get("workload")), "workload")
    if workload and workload not in workloads:
        reader.problem(fields["workload"], f"there is no workload '{workload}'. {did_you_mean(workload, workloads)}")
    texts = (
        text
        for each in reader.words(fields.get("require"), "require")
        for text in reader.words(context.settled(each), "require")
    )
    parsed = (reader.value(text, "require", Requirement.parse, None) for text in texts)
    better: Better = "" if not metric else "lower" if key == "minimize" else "higher"
    return Goal(metric, better, workload, tuple(dict.fromkeys(each.text for each in parsed if each)))


def goal_problems(scenario: Scenario) -> Iterator[str]:
    """A misspelt name must not wait for the end of the run. Only a program's own output can bring a new one."""
    goal = scenario.goal
    units = [_units(spec) for spec in scenario.workloads]
    known = {name: unit for each in units for name, unit in (each or {}).items()}
    is_open = None in units or not units

    def metric_in(name: str) -> str | None:
        names = (*known, *METRICS) if is_open else known
        return next((each for each in names if f".{name.lower()}".endswith(f".{each.lower()}")), None)

    for name in filter(None, (goal.metric, *(each.name for each in goal.requirements))):
        if not is_open and not metric_in(name):
            yield f"The goal names '{name}', which no workload measures. {did_you_mean(name, known)}"
        elif section := _lone_section_in(name, scenario):
            yield (
                f"The goal names '{name}', but section {section} runs alone, so its figures carry no name. Leave the "
                f"section out of the name. To judge only that one, give it a workload with `section: {section}`."
            )
    for each in goal.requirements:
        try:
            if metric := metric_in(each.name):
                each.limit_in(METRICS[metric].unit if metric in METRICS else known[metric] or each.unit)
        except ValueError as error:
            yield f"The goal cannot be judged: {error}"


def _lone_section_in(name: str, scenario: Scenario) -> str:
    named = set(name.lower().split(".")[:-1]) - {*DIRECTIONS, *(spec.name.lower() for spec in scenario.workloads)}
    jobs = ((spec.tool, points_of(spec, spec.options)[0].job) for spec in scenario.workloads if named)
    lone = (section for tool, job in jobs for section in all_tools()[tool]().lone_sections(job))
    return next((section for section in lone if section.lower() in named), "")


def _units(spec: WorkloadSpec) -> dict[str, str] | None:
    """The unit of each metric that a workload gives, or None if only its output tells."""
    names = all_tools()[spec.tool].measures
    if spec.metrics and all(metric.match for metric in spec.metrics.values()):
        names = tuple(spec.metrics)
    kinds: dict[str, DeclaredMetric | MetricKind] = {**declared_metrics(spec), **METRICS}
    return {name: kinds[name].unit for name in (*names, "cpu")} if names else None
