"""The output of a `command` workload: its last line is a JSON object of metrics."""

from __future__ import annotations

import json
import re
import sys

from bench.formats.base import Unusable
from bench.model.metrics import METRICS
from bench.model.records import Metric

_MAX_LINE = 100_000
_NAME = re.compile(r"\w[\w ./%+-]{0,63}")
_EXAMPLE = '{"throughput": 9.1e9}'


def read_metrics(output: str) -> list[Metric]:
    """Each number of the last line, as it is. Text, lists and the like are left to the raw output."""
    line = output.rstrip().rpartition("\n")[2].rpartition("\r")[2].lstrip("\ufeff").strip()
    try:
        fields = json.loads(line) if len(line) <= _MAX_LINE else None
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        found = f"it is {line[:200]!r}" if line else "it printed nothing"
        raise Unusable(f"the program's last line must be JSON such as {_EXAMPLE}, but {found}")
    if isinstance(fields.get("error"), str) and fields["error"]:
        raise Unusable(f"the program reported: {fields['error'][:600]}")
    metrics = [metric for name, field in fields.items() if (metric := _metric(name, field))]
    if not metrics:
        raise Unusable(f"the program's last line has no number in it. Print JSON such as {_EXAMPLE}")
    return metrics


def _metric(name: str, field: object) -> Metric | None:
    value, unit = (field.get("value"), str(field.get("unit", ""))) if isinstance(field, dict) else (field, "")
    if isinstance(value, bool) or not isinstance(value, int | float):
        if name in METRICS:
            raise Unusable(f"the program gave {json.dumps(value)[:100]} for '{name}', which must be a number")
        return None
    if not abs(value) <= sys.float_info.max:
        raise Unusable(f"the program gave no finite number for {name[:100]!r}")
    if not _NAME.fullmatch(name) or not unit.isprintable() or len(unit) > 32:
        raise Unusable(f"{name[:100]!r} cannot be a metric. Use a short name and unit in letters, digits and _")
    if name not in METRICS:
        return Metric(name, float(value), unit=unit)
    if unit not in ("", METRICS[name].unit):
        raise Unusable(f"the program gave '{name}' in {unit}, but bench keeps it in {METRICS[name].unit}")
    return Metric(name, float(value))
