"""The baseline, steps, variants and references."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from bench.knobs import Item, all_knobs
from bench.model.arguments import plain_key
from bench.model.errors import did_you_mean
from bench.scenario.context import Context
from bench.scenario.hosts import check_host_name
from bench.scenario.model import Step, WorkloadSpec
from bench.scenario.tree import Keys, Node, Text
from bench.scenario.variables import Unsettled
from bench.scenario.workloads import OWN_KEYS, read_options, with_sections_spelled_out
from bench.workloads import all_tools

MAX_STATES = 200
_STEP_KEYS = ("name", "description", "host", "apply", "with", "needs")
_KEYS = {"step": _STEP_KEYS, "variant": (*_STEP_KEYS, "each"), "reference": (*_STEP_KEYS, "after")}

Workloads = Mapping[str, WorkloadSpec | None]


def read_baseline(context: Context, node: Node | None) -> Step:
    """An item that uses an unavailable var is dropped, because the steps that it prepares for are skipped too."""
    fields = context.reader.section(node, "baseline", ("description", "host", "apply"))
    return replace(read_step(context, "baseline", fields, {}, node.line if node else 0), skipped="")


def read_steps(context: Context, section: Node | None, kind: str, workloads: Workloads) -> tuple[Step, ...]:
    steps = tuple(itertools.islice(_each_step(context, section, kind, workloads), MAX_STATES + 1))
    if section and len(steps) > MAX_STATES:
        context.reader.problem(section, f"these are more than the limit of {MAX_STATES} states. Split the scenario.")
        context.reader.raise_problems()
    return steps


def _each_step(context: Context, section: Node | None, kind: str, workloads: Workloads) -> Iterator[Step]:
    reader = context.reader
    for node in reader.sequence(section, f"{kind}s"):
        fields = reader.section(node, f"a {kind}", _KEYS[kind])
        if "name" not in fields:
            reader.problem(node, f"this {kind} lacks `name:`. Add one.")
            continue
        try:
            sweeps = _sweeps(context, fields.get("each"))
        except Unsettled as unsettled:
            yield Step(reader.name(fields["name"], "name"), skipped=why_skipped([unsettled]), line=node.line)
            continue
        for swept in sweeps:
            own = replace(context, variables=context.variables.having(swept))
            name = reader.name(own.settled(fields["name"]) or fields["name"], f"a {kind}'s name")
            yield replace(read_step(own, name, fields, workloads, node.line), swept=swept)


def _sweeps(context: Context, node: Node | None) -> list[dict[str, str]]:
    reader = context.reader
    keys = reader.mapping(node, "each")
    values = {str(key): reader.words(context.variables.fill(each), "each") for key, each in keys.items()}
    if math.prod(map(len, values.values())) > MAX_STATES:
        reader.problem(keys, f"`each:` makes more than the limit of {MAX_STATES} states. List fewer values.")
        return []
    return [dict(zip(values, map(str, chosen), strict=True)) for chosen in itertools.product(*values.values())]


def why_skipped(unsettled: list[Unsettled]) -> str:
    reasons = [error.reason for error in unsettled if error.reason] + [f"it needs {error.name}" for error in unsettled]
    return reasons[0].rstrip(".") if reasons else ""


def read_step(context: Context, name: str, fields: Mapping[str, Node], workloads: Workloads, line: int) -> Step:
    reader = context.reader
    unsettled: list[Unsettled] = []
    items: list[Item] = []
    for host in reader.words(context.settled(fields.get("host")), "host"):
        check_host_name(reader, host, context.host_names)
    for entry in reader.sequence(fields.get("apply"), "apply"):
        try:
            items += _read_items(context, name, entry, fields.get("host"))
        except Unsettled as error:
            unsettled.append(error)
    options = {}
    option_lines: dict[tuple[str, str], int] = {}
    for workload, node in reader.mapping(fields.get("with"), "with").items():
        if workload not in workloads:
            reader.problem(workload, f"there is no workload '{workload}'. {did_you_mean(workload, workloads)}")
        elif (spec := workloads[workload]) is not None:
            keys = with_sections_spelled_out(context, spec.tool, reader.mapping(node, f"with {workload}"), spec.options)
            option_lines |= {(spec.name, key.lower()): key.line for key in keys}
            try:
                options[spec.name] = _read_changed_options(context, spec, keys)
            except Unsettled as error:
                unsettled.append(error)
    description = context.settled(fields.get("description")) or fields.get("description")
    return Step(
        name,
        description=reader.value(description, "description", str.strip, ""),
        items=tuple(items),
        options=options,
        needs=tuple(map(str, reader.words(context.settled(fields.get("needs")), "needs"))),
        after=reader.value(context.settled(fields.get("after")), "after", str, None),
        skipped=why_skipped(unsettled),
        line=line,
        option_lines=option_lines,
    )


def _read_changed_options(context: Context, spec: WorkloadSpec, keys: Keys) -> dict[str, str | None]:
    options = read_options(context, spec.tool, keys, spec.options)
    for key in keys:
        option = key.lower() if key.lower() in options else all_tools()[spec.tool].other_host_option
        if key.lower() in OWN_KEYS:
            context.reader.problem(key, f"`with:` cannot change {key}: every state is measured the same way.")
        elif any(isinstance(each.get(option), tuple) for each in (options, spec.options)):
            why = "states are compared point by point. Sweep it in the workload, or make a variant of each value"
            context.reader.problem(key, f"`with:` cannot start or change a sweep ({key}): {why}.")
    return {option: value for option, value in options.items() if not isinstance(value, tuple)}


def _read_items(context: Context, step: str, entry: Node, step_host: Node | None) -> Iterator[Item]:
    reader = context.reader
    keys = reader.mapping(entry, "an item of apply")
    host_node = next((node for key, node in keys.items() if key.lower() == "host"), step_host)
    knobs = [key for key in keys if key.lower() != "host"]
    if isinstance(entry, Keys) and len(knobs) != 1:
        reader.problem(entry, "an item of apply names one knob. Start each with `- `, and indent its arguments.")
        return
    for key in knobs:
        knob = all_knobs().get(key.lower())
        if knob is None:
            reader.problem(key, f"there is no knob '{key}'. {did_you_mean(key, all_knobs())} `bench knobs` lists them.")
            continue
        node = context.variables.fill(keys[key], knob.shell_arguments)
        for host in reader.words(context.variables.fill(host_node or Text("local")), "host"):
            check_host_name(reader, host, context.host_names)
            settled = node
            if isinstance(node, Keys):
                settled = Keys(node, node.line)
                for argument, value in node.items():
                    if plain_key(argument) in map(plain_key, knob.cpu_arguments) and isinstance(value, Text):
                        cpus = context.auto_cpus.settle(value, str(host), f"{knob.name} {argument.lower()}")
                        settled[argument] = Text(cpus, value.line)
            if (arguments := reader.arguments(settled, knob.name, knob.arguments)) is not None:
                yield Item(step, str(host), knob.name, arguments, key.line)
