"""A program's last line as a JSON object of metrics."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Mapping

from bench.formats.base import Unrecognised, Unusable
from bench.formats.fio.json_output import is_fio
from bench.model.metrics import METRICS, is_metric_name, is_unit
from bench.model.records import Metric
from bench.model.units import factor

_MAX_LINE = 100_000
_EXAMPLE = '{"throughput": 9.1e9}'
_OBJECT = r"""\{\s{0,200}["'][^"'\n]{1,100}["'] ?:"""


def read_metrics(output: str, units: Mapping[str, str]) -> list[Metric]:
    """Each number of the last line. `units` are the declared ones. Text and lists are left to the raw output."""
    line = _last_line(output)
    try:
        fields = json.loads(line) if len(line) <= _MAX_LINE else None
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or is_fio(fields):
        raise Unrecognised(f"the program's last line must be JSON such as {_EXAMPLE}, but it is {line[:200]!r}")
    if isinstance(fields.get("error"), str) and fields["error"]:
        raise Unusable(f"the program reported: {fields['error'][:600]}")
    metrics = [metric for name, field in fields.items() if (metric := _metric(name, field, units))]
    if not metrics:
        raise Unrecognised(f"the program's last line has no number in it. Print JSON such as {_EXAMPLE}")
    return metrics


def is_meant_as_json(output: str) -> bool:
    """Whether an object begins a line, or stands in the last one, however broken it is."""
    line = _last_line(output)
    return line.startswith("{") or bool(
        re.search(_OBJECT, line[:_MAX_LINE]) or re.search(rf"(?m)^[\ufeff\[ \t]{{0,20}}{_OBJECT}", output)
    )


def as_kept(name: str, value: float, unit: str, declared: str) -> Metric:
    """A program's figure in bench's unit for that name, or else in the declared one. `unit` is the program's own."""
    unit = unit or declared
    wanted = METRICS[name].unit if name in METRICS else declared or unit
    scale = 1.0 if unit in ("", wanted) else factor(unit, wanted)
    if scale is None:
        raise Unusable(f"the program gave '{name}' in {unit}, but bench keeps it in {wanted} and cannot convert that")
    return Metric(name, value * scale, unit="" if name in METRICS else wanted)


def _last_line(output: str) -> str:
    return output.rstrip().rpartition("\n")[2].rpartition("\r")[2].lstrip("\ufeff").strip()


def _metric(name: str, field: object, units: Mapping[str, str]) -> Metric | None:
    value, unit = (field.get("value"), str(field.get("unit", ""))) if isinstance(field, dict) else (field, "")
    if isinstance(value, bool) or not isinstance(value, int | float):
        # Programs gave a `duration` in words before bench knew that name.
        if name in units or (name in METRICS and name != "duration"):
            raise Unusable(f"the program gave {json.dumps(value)[:100]} for '{name}', which must be a number")
        return None
    if not abs(value) <= sys.float_info.max:
        raise Unusable(f"the program gave no finite number for {name[:100]!r}")
    if not is_metric_name(name) or not is_unit(unit):
        raise Unusable(f"{name[:100]!r} cannot be a metric. Use a short name and unit in letters, digits and _")
    return as_kept(name, float(value), unit, units.get(name, ""))
