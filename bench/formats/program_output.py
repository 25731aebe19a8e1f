"""The metrics in what any program printed: by `match`, as a line of JSON, or as a tool that bench imports."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import replace

from bench.formats.base import MAX_TEXT, BrokenJson, Unrecognised, Unusable
from bench.formats.json_line import as_kept, is_meant_as_json, read_metrics
from bench.formats.recognition import read_output, without_terminal_codes
from bench.model.metrics import ExpectedMetric, in_section
from bench.model.records import Measurement, Metric

_NUMBER = re.compile(r"[+-]?(?:(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_JUST_TIME_IT = "To time the program whatever it prints, give its workload `metrics: {duration: {}}`"


def read_program(stdout: str, stderr: str, expected: Mapping[str, ExpectedMetric]) -> Measurement:
    """It has no metrics if the program reported none. Raises Unusable if it tried to and failed."""
    patterns = {name: metric for name, metric in expected.items() if metric.match}
    outputs = [without_terminal_codes(re.sub("\r\n?", "\n", text)) for text in (stdout, stderr) if patterns]
    matched = [_matched(name, metric, outputs) for name, metric in patterns.items()]
    unmatched = expected.keys() - patterns.keys()
    if patterns and not unmatched:
        return Measurement(matched)
    try:
        reported = _reported(stdout, {name: expected[name].unit for name in unmatched})
    except Unusable:
        if unmatched != {"duration"}:
            raise
        reported = Measurement()
    return replace(reported, metrics=[*matched, *(each for each in reported.metrics if each.name not in patterns)])


def _matched(name: str, metric: ExpectedMetric, outputs: list[str]) -> Metric:
    """The last match counts, since a summary follows the progress."""
    for output in outputs:
        for found in deque(re.finditer(metric.match, output, re.MULTILINE), maxlen=1):
            text = (found[1] or "").strip().rstrip(".,")
            if not _NUMBER.fullmatch(text) or not math.isfinite(value := float(text.replace(",", ""))):
                raise Unusable(f"the `match` of '{name}' took {text[:60]!r} from the output, which is not a number")
            return as_kept(name, value, "", metric.unit)
    lines = (outputs[0].strip() or outputs[1].strip()).splitlines()
    ending = f"Its last line is {lines[-1].strip()[:200]!r}" if lines else "It printed nothing"
    raise Unusable(f"nothing in the program's output matches '{metric.match}', the `match` of '{name}'. {ending}")


def _reported(stdout: str, units: Mapping[str, str]) -> Measurement:
    try:
        return Measurement(read_metrics(stdout, units))
    except Unrecognised as error:
        try:
            if len(stdout) <= MAX_TEXT:
                return _of_a_known_tool(stdout)
        except (Unrecognised, BrokenJson):
            pass
        except Unusable as refusal:
            raise Unusable(f"the program's output cannot be used: {refusal}") from None
        if is_meant_as_json(stdout):
            raise Unusable(f"{error}. {_JUST_TIME_IT}") from None
        return Measurement()


def _of_a_known_tool(stdout: str) -> Measurement:
    results = [result for execution in read_output(stdout) for result in execution]
    names = [result.name for result in results] if len(results) > 1 else [""]
    if len(results) > 1 and (not all(names) or len(set(names)) < len(names)):
        raise Unusable(f"it holds {len(results)} results that no name tells apart. Make a workload of each")
    named = list(zip(names, results, strict=True))
    return Measurement(
        [replace(each, direction=in_section(name, each.direction)) for name, it in named for each in it.metrics],
        [replace(each, direction=in_section(name, each.direction)) for name, it in named for each in it.samples],
        tool_version=f"{results[0].tool} {results[0].version}".strip(),
        warnings=[warning for result in results for warning in result.warnings],
    )
