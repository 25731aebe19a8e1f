"""The `workloads:` section, and the options that a step's `with:` changes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from bench.model.errors import did_you_mean
from bench.model.metrics import METRICS, DeclaredMetric
from bench.model.quantities import parse_switch
from bench.scenario.context import Context
from bench.scenario.hosts import check_host_name
from bench.scenario.metrics import read_metrics
from bench.scenario.model import OptionValue, WorkloadSpec
from bench.scenario.timing import parse_warmup, parse_window
from bench.scenario.tree import Items, Keys, Node, Text, is_null
from bench.scenario.variables import Unsettled, names_in
from bench.workloads import Job, all_tools
from bench.workloads.base import UNSET

OWN_KEYS = ("tool", "warmup", "max_warmup", "measure", "interval", "optional", "metrics", "before_trial")


@dataclass(frozen=True)
class Windows:
    warmup: float | None
    max_warmup: float
    measure: float

    def overridden(self, context: Context, fields: Mapping[str, Node]) -> Windows:
        value = context.reader.value
        return Windows(
            value(context.settled(fields.get("warmup")), "warmup", parse_warmup, self.warmup),
            value(context.settled(fields.get("max_warmup")), "max_warmup", parse_window, self.max_warmup),
            value(context.settled(fields.get("measure")), "measure", parse_window, self.measure),
        )


def read_workload(context: Context, name: Text, node: Node, windows: Windows) -> WorkloadSpec | None:
    """The result is None if the workload is wrong, or uses a var that has no value yet."""
    reader = context.reader
    keys = reader.mapping(node, f"workload {name}")
    own = {key.lower(): value for key, value in keys.items() if key.lower() in OWN_KEYS and not is_null(value)}
    windows = windows.overridden(context, own)
    optional = reader.value(context.settled(own.get("optional")), "optional", parse_switch, False)
    if "tool" not in own:
        reader.problem(name, f"workload {name} lacks `tool:`. Give one of {', '.join(all_tools())}.")
    tool = reader.text(context.settled(own.get("tool")), "tool")
    if tool is None:
        return None
    if (tool_name := tool.lower()) not in all_tools():
        reader.problem(tool, f"there is no tool '{tool}'. {did_you_mean(tool, all_tools())}")
        return None
    keys = with_sections_spelled_out(context, tool_name, keys, {})
    wanted = {key: value for key, value in keys.items() if not any(map(context.variables.is_declined, names_in(value)))}
    try:
        options = read_options(context, tool_name, Keys(wanted), {})
        before_trial = _read_before_trial(context, own.get("before_trial"))
    except Unsettled as unsettled:
        if unsettled.reason and not optional:
            reader.problem(name, f"workload {name} needs {unsettled.name}: {unsettled.reason}. Give it with --set.")
        return None
    reader.name(name, "a workload's name")
    fixed = {key: value for key, value in options.items() if isinstance(value, str)}
    options = {**all_tools()[tool_name]().sweeps(Job(str(name), fixed, 0, 0, inputs=context.inputs)), **options}
    return WorkloadSpec(
        str(name),
        tool_name,
        {key: value for key, value in options.items() if value is not None},
        warmup=windows.warmup,
        max_warmup=windows.max_warmup,
        measure=windows.measure,
        interval=reader.value(context.settled(own.get("interval")), "interval", parse_window, 1.0),
        optional=optional,
        line=name.line,
        option_lines={key.lower(): key.line for key in keys},
        inputs=context.inputs,
        metrics=read_metrics(context, all_tools()[tool_name], own.get("metrics")),
        before_trial=before_trial,
    )


def _read_before_trial(context: Context, node: Node | None) -> str:
    """Raises Unsettled."""
    if node is None or any(map(context.variables.is_declined, names_in(node))):
        return ""
    text = context.reader.value(context.variables.fill_shell(node), "before_trial", str.strip, "")
    if "\0" in text:
        context.reader.problem(node, "before_trial holds a NUL character, which no program can be given. Take it out.")
    return text


def declared_metrics(spec: WorkloadSpec) -> dict[str, DeclaredMetric]:
    """What its tool and the scenario say of the metrics that bench does not know."""
    declared = dict(all_tools()[spec.tool].declared_metrics)
    for name, metric in spec.metrics.items():
        of_tool = declared.get(name, DeclaredMetric())
        declared[name] = DeclaredMetric(of_tool.unit or metric.unit, metric.better or of_tool.better)
    return {name: metric for name, metric in declared.items() if name not in METRICS}


def with_sections_spelled_out(
    context: Context, tool_name: str, keys: Keys, inherited: Mapping[str, OptionValue]
) -> Keys:
    """Beside a tool's own file, `reader: {iodepth: 4}` is `reader.iodepth: 4`, and `null` unsets the file's option."""
    tool = all_tools()[tool_name]
    if not tool.file_option or tool.file_option not in (*inherited, *(k.lower() for k in keys if not is_null(keys[k]))):
        return keys
    flat = Keys((), keys.line)
    for key, node in keys.items():
        pairs = [(key, node)]
        if isinstance(node, Keys) and key.lower() not in OWN_KEYS:
            pairs = [(Text(f"{key}.{option}", option.line), value) for option, value in node.items()]
        for name, value in pairs:
            if name in flat:
                context.reader.problem(name, f"'{name}' is given twice. Keep one.")
            unsets = is_null(value) and name.lower() not in (*OWN_KEYS, *tool.host_options, tool.file_option)
            flat[name] = Text(UNSET, value.line) if unsets else value
    return flat


def read_options(
    context: Context, tool_name: str, keys: Keys, inherited: Mapping[str, OptionValue]
) -> dict[str, OptionValue | None]:
    """A tool's options, with None for one that is unset. Raises Unsettled."""
    reader, tool = context.reader, all_tools()[tool_name]
    options: dict[str, OptionValue | None] = {}
    for key, raw in keys.items():
        option = key.lower()
        if option in OWN_KEYS:
            continue
        if option in options:
            reader.problem(key, f"'{key}' is given twice. Keep one.")
        node = context.variables.fill_shell(raw) if option in tool.shell_options else context.variables.fill(raw)
        # fio has an engine called null.
        if is_null(node) and (option, node) != ("ioengine", "null"):
            options[option] = None
            continue
        words = reader.words(node, option)
        if isinstance(node, Items) and (not words or len(set(words)) < len(words)):
            reader.problem(key, f"the sweep of {option} must list at least one value, and each only once.")
        if option == "host" and tool.other_host_option and not set(words) & set(context.host_names):
            option = tool.other_host_option
            if option in map(str.lower, keys):
                reader.problem(key, f"with `{option}:`, `host:` must be one of {', '.join(context.host_names)}.")
        for word in words if option in tool.host_options else ():
            check_host_name(reader, word, context.host_names)
        options[option] = tuple(map(str, words)) if isinstance(node, Items) else str(words[0] if words else "")
    for option, value in options.items():
        if (host_option := tool.cpu_options.get(option.rpartition(".")[2])) and isinstance(value, str):
            host = options.get(host_option) or inherited.get(host_option) or "local"
            options[option] = context.auto_cpus.settle(value, host if isinstance(host, str) else host[0], option)
    return options
