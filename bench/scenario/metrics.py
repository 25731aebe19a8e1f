"""A workload's `metrics:`."""

from __future__ import annotations

import re
from collections.abc import Mapping

from bench.model.metrics import METRICS, Better, ExpectedMetric, is_metric_name, is_unit
from bench.model.units import factor
from bench.scenario.context import Context
from bench.scenario.tree import Node
from bench.workloads import Workload

_BETTER: dict[str, Better] = {"higher": "higher", "high": "higher", "lower": "lower", "low": "lower"}


def read_metrics(context: Context, tool: type[Workload], node: Node | None) -> dict[str, ExpectedMetric]:
    reader = context.reader
    metrics = {}
    for name, entry in reader.mapping(context.settled(node), "metrics").items():
        if not is_metric_name(name):
            reader.problem(name, f"'{name[:100]}' cannot name a metric. Use up to 64 letters, digits and _.")
        fields = reader.section(entry, f"metric {name}", ("unit", "better", "match"))
        metric = metrics[str(name)] = ExpectedMetric(
            reader.value(fields.get("unit"), "unit", _parse_unit, ""),
            reader.value(fields.get("better"), "better", _parse_better, ""),
            reader.value(fields.get("match"), "match", _parse_match, ""),
        )
        for key, text in _contradictions(name, metric, tool).items():
            reader.problem(fields[key], f"metric {name}: {text}")
    return metrics


def _contradictions(name: str, metric: ExpectedMetric, tool: type[Workload]) -> Mapping[str, str]:
    found = {}
    if metric.match and not tool.reads_any_output:
        found["match"] = f"`match` is for `tool: command`. bench reads {tool.name}'s output itself, so take it out."
    if kind := METRICS.get(name):
        better = "lower" if kind.lower_is_better else "higher"
        if metric.better not in ("", better):
            found["better"] = f"bench knows this name, and {better} is better. Give yours another name."
        scale = factor(metric.unit or kind.unit, kind.unit)
        if scale is None:
            found["unit"] = f"bench keeps it in {kind.unit}, and cannot convert '{metric.unit}'. Give it another name."
        elif scale != 1 and not tool.reads_any_output:
            found["unit"] = f"{tool.name} gives it in {kind.unit}. Take `unit` out."
    elif (own := tool.declared_metrics.get(name)) and own.unit and metric.unit not in ("", own.unit):
        found["unit"] = f"{tool.name} gives it in {own.unit}. Take `unit` out."
    return found


def _parse_unit(text: str) -> str:
    if not is_unit(text.strip()):
        raise ValueError("it must be one line of at most 32 characters, such as ms or 1/s.")
    return text.strip()


def _parse_better(text: str) -> Better:
    if text.strip().lower() not in _BETTER:
        raise ValueError(f"'{text[:60]}' is no direction. Write higher or lower.")
    return _BETTER[text.strip().lower()]


def _parse_match(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"it is not a regular expression: {error}. Write it in single quotes.") from None
    if groups != 1:
        raise ValueError("it needs one group, around the number, as in 'tps = ([0-9.]+)'. Write others as (?:...).")
    return text
