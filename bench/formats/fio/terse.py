"""`--minimal`, or terse, versions 2 to 5: a line for each job, without any of its options."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from bench.formats.base import Result, Unusable, damage_refused, figure
from bench.formats.fio.jobs import ALL_CLIENTS, DIRECTIONS, FioFlow, FioJob, add_up, percentile_metrics, usual_depth

_LINE = re.compile(r"(?:^|(?<=\s))(?:[345];fio-|2;[^;\n]{0,256};[0-9]{1,6};[0-9]{1,6};[0-9])[^\n]*")
# Two percentiles side by side identify a line with an unknown start, even after a spreadsheet has saved it.
_PERCENTILES = re.compile(r'%=[0-9]{1,20}"?[;,\t] ?"?[0-9.,]{1,12}%=')
_LAYOUTS = {"2": (41, 3), "3": (41, 2), "4": (41, 3), "5": (47, 3)}  # fields in a direction's block, and blocks
_CPU_FIELDS = 5
_DEPTHS = (1, 2, 4, 8, 16, 32, 64)
_HISTOGRAM_FIELDS = 22
_ROUNDING = 0.002


@dataclass(frozen=True)
class _Line:
    job: FioJob
    version: str
    group_bandwidth: dict[str, float]  # by direction, of all the group's jobs; infinite where the line does not tell
    growing: list[float]  # figures that cannot fall while one execution goes on
    disks: list[str]  # their statistics, which are the same on all lines of one report


def is_terse(text: str) -> bool:
    head = text[: 1 << 20]
    return bool(_PERCENTILES.search(head)) or (
        ";" in head and any(line[0].count(";") > 8 for line in _LINE.finditer(head))
    )


def read_terse(text: str) -> list[list[Result]]:
    """The results of each execution."""
    with damage_refused("terse fio output"):
        lines = [_line(line[0].strip().split(";")) for line in _LINE.finditer(text)]
        rest = _LINE.sub("", text)
        if stray := _PERCENTILES.search(rest):
            number = rest.count("\n", 0, stray.start()) + 1
            raise Unusable(
                f"line {number} is fio's terse output, but has lost its start or was saved by a spreadsheet. "
                "Import the file as fio wrote it"
            )
        executions = _totals_of_servers(lines) or _executions(lines)
        if _are_status_reports(executions):
            executions = executions[-1:]
        return [_results(execution, text[:4096]) for execution in executions]


def _results(lines: Sequence[_Line], notes: str) -> list[Result]:
    results = add_up([line.job for line in lines], notes=notes, version=lines[0].version)
    blind = [line.job.group for line in lines if math.inf in line.group_bandwidth.values()]
    if len(blind) == len(set(blind)):
        return results
    doubt = "its terse lines are added up as parallel jobs, but are too short to show that they are not separate runs"
    return [replace(result, warnings=[*result.warnings, doubt]) for result in results]


def _line(fields: list[str]) -> _Line:
    length, blocks = _LAYOUTS[fields[0]]
    if fields[0] == "2":
        fields.insert(1, "")
        blocks = 3 if len(fields) > 5 + 3 * length and "=" in fields[5 + 2 * length + 12] else 2
    depths_at = 5 + blocks * length + _CPU_FIELDS
    last = depths_at + len(_DEPTHS) + _HISTOGRAM_FIELDS - 1
    if len(fields) <= last or not fields[last].endswith("%"):
        raise Unusable(f"it is truncated: a terse line has {len(fields)} fields, and should have at least {last + 1}")
    flows, group_bandwidth, growing = {}, {}, []
    for index, direction in enumerate(DIRECTIONS[:blocks]):
        block = fields[5 + index * length :][:length]
        growing += [figure(block[0]), figure(block[3]), figure(block[33])]
        if figure(block[0]):
            flows[direction] = _flow(block)
            share = figure(block[38].rstrip("%"))  # the job's percentage of the group's bandwidth, at most 100
            group_bandwidth[direction] = (
                0 if share >= 100 else figure(block[39]) * 102400 / share if share else math.inf
            )
    shares = {depth: figure(text.rstrip("%")) for depth, text in zip(_DEPTHS, fields[depths_at:], strict=False)}
    job = FioJob(fields[2], int(fields[3]), flows, int(fields[4]), iodepth=usual_depth(shares))
    return _Line(job, fields[1], group_bandwidth, growing, fields[last + 1 :] if len(fields) > last + 9 else [])


def _flow(block: Sequence[str]) -> FioFlow:
    pairs = (text.split("%=") for text in block[12:32])
    percentiles = percentile_metrics("clat", ((float(percent), figure(value)) for percent, value in pairs))
    seconds = figure(block[3]) / 1000
    return FioFlow(figure(block[2]), figure(block[1]) * 1024, seconds, figure(block[34]) or None, percentiles)


def _totals_of_servers(lines: Sequence[_Line]) -> list[list[_Line]]:
    """A client's last line adds up those before it, which do not tell which server they are from."""
    ends = [index for index, line in enumerate(lines) if line.job.name == ALL_CLIENTS]
    return [
        [replace(lines[end], job=replace(lines[end].job, numjobs=max(end - before - 1, 1)))]
        for before, end in pairwise([-1, *ends])
    ]


def _executions(lines: Sequence[_Line]) -> list[list[_Line]]:
    """Parallel jobs and appended runs look alike, but each line tells how much bandwidth its whole group had."""
    executions: list[list[_Line]] = [[]]
    missing: dict[str, float] = {}  # by direction, the share of the current group's bandwidth not yet seen
    for previous, line in pairwise([lines[0], *lines]):
        if line.job.group != previous.job.group:
            missing = {}
        whole = any(missing.get(each, 1) < _ROUNDING for each in line.job.flows)
        if whole or line.job.group < previous.job.group or line.disks[1:5] != previous.disks[1:5]:
            executions.append([])
            missing = {}
        executions[-1].append(line)
        for direction, flow in line.job.flows.items():
            total = line.group_bandwidth[direction]
            # The printed bandwidth is rounded down to a KiB.
            missing[direction] = missing.get(direction, 1) - ((flow.bandwidth + 1024) / total if total else 1)
    return executions


def _are_status_reports(executions: Sequence[Sequence[_Line]]) -> bool:
    """The reports of `--status-interval` are cumulative, so the time and the other totals only grow."""
    firsts = [lines[0] for lines in executions]
    steady = all(a <= b for one, two in pairwise(firsts) for a, b in zip(one.growing, two.growing, strict=False))
    return (
        steady and len({line.job.name for line in firsts}) == 1 and firsts[-1].job.seconds > 1.4 * firsts[0].job.seconds
    )
