"""`--minimal`, or terse, versions 2 to 5: a line for each job, without any of its options."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

from bench.formats.base import Result, Unusable, damage_refused, figure
from bench.formats.fio.groups import add_up, apparent_block_size
from bench.formats.fio.jobs import (
    ALL_CLIENTS,
    DIRECTIONS,
    STARTING,
    FioFlow,
    FioJob,
    percentile_metrics,
    shows_flushes,
    usual_depth,
)

_LINE = re.compile(r"(?:^|(?<=\s))(?:[345];fio-|2;[^;\n]{0,256};[0-9]{1,6};[0-9]{1,6};[0-9])[^\n]*")
# Two percentiles side by side identify a line with an unknown start, even after a spreadsheet has saved it.
_PERCENTILES = re.compile(r'%=[0-9]{1,20}"?[;,\t] ?"?[0-9.,]{1,12}%=')
_LAYOUTS = {"2": (41, 3), "3": (41, 2), "4": (41, 3), "5": (47, 3)}  # fields in a direction's block, and blocks
_CPU_FIELDS = 5
_DEPTHS = (1, 2, 4, 8, 16, 32, 64)
_HISTOGRAM_FIELDS = 22
_ROUNDING = 0.002
_MOST_TRIED = 128  # lines of one group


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
        rest = _LINE.sub("", text)
        if stray := _PERCENTILES.search(rest):
            number = rest.count("\n", 0, stray.start()) + 1
            raise Unusable(
                f"line {number} is fio's terse output, but has lost its start or was saved by a spreadsheet. "
                "Import the file as fio wrote it"
            )
        executions: list[list[_Line]] = []
        servers = 0
        for part in STARTING.split(text)[::2]:
            if lines := [_line(line[0].strip().split(";")) for line in _LINE.finditer(part)]:
                found = _of_servers(lines, servers) or [_counted(each, 1) for each in _executions(lines)]
                executions += found[-1:] if _are_status_reports(found) else found
                servers = 0
            servers += 1
        return [_results(execution, text[:4096]) for execution in executions]


def _counted(lines: Sequence[_Line], servers: int) -> list[_Line]:
    """A server's only line for a group may stand for any number of jobs. Of several lines, each is one job."""
    in_group = Counter(line.job.group for line in lines)
    return [
        replace(line, job=replace(line.job, numjobs=1)) if in_group[line.job.group] > servers else line
        for line in lines
    ]


def _results(lines: Sequence[_Line], notes: str) -> list[Result]:
    results = add_up([line.job for line in lines], notes=notes, version=lines[0].version)
    blind = [line.job.group for line in lines if math.inf in line.group_bandwidth.values()]
    if len(blind) == len(set(blind)):
        return results
    doubt = "its terse lines are added up as parallel jobs, but are too short to show that they are not separate runs"
    return [replace(result, warnings=[*result.warnings, doubt]) for result in results]


def _line(fields: list[str]) -> _Line:
    length, most = _LAYOUTS[fields[0]]
    if fields[0] == "2":
        fields.insert(1, "")
    fields[5:] = (field.replace("-nan", "0").replace("nan", "0") for field in fields[5:])  # 0/0, as C prints it
    # A unified report has one block, or one more than the directions. Each has percentiles from its 13th field on.
    blocks = len(list(takewhile(lambda field: "%=" in field, fields[5 + 12 :: length])))
    directions = ("",) if blocks == 1 else DIRECTIONS[: min(blocks, most)]
    depths_at = 5 + (blocks or most) * length + _CPU_FIELDS
    last = depths_at + len(_DEPTHS) + _HISTOGRAM_FIELDS - 1
    if len(fields) <= last or not fields[last].endswith("%"):
        raise Unusable(f"it is truncated: a terse line breaks off after {len(fields)} fields")
    flows, group_bandwidth, growing = {}, {}, []
    for index, direction in enumerate(directions):
        block = fields[5 + index * length :][:length]
        growing += [figure(block[0]), figure(block[3]), figure(block[33])]
        if figure(block[0]):
            flows[direction] = _flow(block)
            share = figure(block[38].rstrip("%"))  # the job's percentage of the group's bandwidth, at most 100
            if figure(block[39]) * 1024 > 2 * flows[direction].bandwidth and share >= 100:
                share = 0  # it is of the mean of fio's samples, which under `write_bw_log` are single I/Os
            group_bandwidth[direction] = (
                0 if share >= 100 else figure(block[39]) * 102400 / share if share else math.inf
            )
    shares = {depth: figure(text.rstrip("%")) for depth, text in zip(_DEPTHS, fields[depths_at:], strict=False)}
    job = FioJob(
        fields[2],
        int(fields[3]),
        flows,
        int(fields[4]),
        iodepth=usual_depth(shares),
        flushed=shows_flushes(shares, flows),
    )
    return _Line(job, fields[1], group_bandwidth, growing, fields[last + 1 :] if len(fields) > last + 9 else [])


def _flow(block: Sequence[str]) -> FioFlow:
    pairs = (text.split("%=") for text in block[12:32])
    percentiles = percentile_metrics("clat", ((float(percent), figure(value)) for percent, value in pairs))
    moved, bandwidth, iops, seconds = (
        figure(block[0]) * 1024,
        figure(block[1]) * 1024,
        figure(block[2]),
        figure(block[3]) / 1000,
    )
    # The rates are rounded down to whole numbers, which is much for a slow job.
    if seconds and 0 <= moved / seconds - bandwidth < 1024:
        bandwidth = moved / seconds
    extremes = figure(block[32]), figure(block[33])
    flow = FioFlow(iops, bandwidth, seconds, figure(block[34]) or None, percentiles, bytes=moved, extremes=extremes)
    size = apparent_block_size(replace(flow, iops=iops + 0.5))
    return replace(flow, iops=bandwidth / size) if size and 0 <= bandwidth / size - iops < 1 else flow


def _of_servers(lines: Sequence[_Line], servers: int) -> list[list[_Line]]:
    """The reports of a client with several servers, whose lines do not tell which server they are from."""
    ends = [index for index, line in enumerate(lines) if line.job.name == ALL_CLIENTS]
    if not ends:
        if servers < 2:
            return []
        # Without a total, only their number tells the servers' lines from those of earlier status reports.
        reports = [line for each in _executions(lines) for line in _counted(each, 1)]
        grouped: dict[tuple[str, int], list[_Line]] = {}
        for line in reports:
            grouped.setdefault((line.job.name, line.job.group), []).append(line)
        return [[line for same in grouped.values() for line in (same if same[0].job.numjobs else same[-servers:])]]
    found = []
    for before, end in pairwise([-1, *ends]):
        parts, total = _counted(lines[before + 1 : end], max(servers, 2)), lines[end]
        if len({line.job.group for line in parts}) > 1:  # the total adds up groups that ran one after another
            found.append(parts)
        else:
            count = sum(line.job.numjobs or 0 for line in parts)
            found.append([replace(total, job=replace(total.job, numjobs=count or None))])
    return found


def _executions(lines: Sequence[_Line]) -> list[list[_Line]]:
    """Parallel jobs and appended runs look alike, but each line tells how much bandwidth its whole group had."""
    executions: list[list[_Line]] = [[]]
    missing: dict[str, float] = {}  # by direction, the share of the current group's bandwidth not yet seen
    until = 0  # the end of the lines that are proved to be one group
    for index, (previous, line) in enumerate(pairwise([lines[0], *lines])):
        if line.job.group != previous.job.group:
            missing = {}
        whole = any(missing.get(each, 1) < _ROUNDING for each in line.job.flows)
        if index < until or (line.disks == previous.disks and set(line.disks[1:3]) - {"0"} and line != previous):
            whole = False
        else:
            whole = whole or (0 < index == until and any(each in missing for each in line.job.flows))
            until = index + _group_length(lines[index : index + _MOST_TRIED])
            until = until if until > index else 0
        if whole or line.job.group < previous.job.group or line.disks[1:5] != previous.disks[1:5]:
            executions.append([])
            missing = {}
        executions[-1].append(line)
        for direction, flow in line.job.flows.items():
            total = line.group_bandwidth[direction]
            # The printed bandwidth is rounded down to a KiB.
            missing[direction] = missing.get(direction, 1) - ((flow.bandwidth + 1024) / total if total else 1)
    return executions


def _group_length(lines: Sequence[_Line]) -> int:
    """How many lines add up to the group's bandwidth, or 0. The share of a job that ended early is cut off at 100%."""
    told: dict[str, float] = {}
    moved: dict[str, float] = defaultdict(float)
    seconds: dict[str, float] = defaultdict(float)
    for length, line in enumerate(takewhile(lambda line: line.job.group == lines[0].job.group, lines), 1):
        for direction, flow in line.job.flows.items():
            moved[direction] += flow.bytes or 0
            seconds[direction] = max(seconds[direction], flow.seconds, 0.001)
            if 0 < line.group_bandwidth[direction] < math.inf:
                told.setdefault(direction, line.group_bandwidth[direction])
        if told and all(abs(moved[each] / seconds[each] / told[each] - 1) < _ROUNDING for each in told):
            return length
    return 0


def _are_status_reports(executions: Sequence[Sequence[_Line]]) -> bool:
    """The reports of `--status-interval` are cumulative, so the time and the other totals only grow."""
    firsts = [lines[0] for lines in executions]
    steady = all(a <= b for one, two in pairwise(firsts) for a, b in zip(one.growing, two.growing, strict=False))
    return (
        steady and len({line.job.name for line in firsts}) == 1 and firsts[-1].job.seconds > 1.4 * firsts[0].job.seconds
    )
