"""fio's ordinary output, from 2.0 on."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import pairwise

from bench.formats.base import NUMBER, Result, Unusable, as_words
from bench.formats.fio.jobs import ALL_CLIENTS, FioFlow, FioJob, add_up, complaints, percentile_metrics, usual_depth
from bench.formats.fio.options import PATTERNS, block_size, effective_depth

_HEADER = re.compile(
    r": \(g=(?P<group>[0-9]{1,6})\): rw=(?P<rw>\w{1,20}), bs=(?P<bs>.{1,160}?), "
    r"ioengine=(?P<engine>\S{1,80}), iodepth=(?P<depth>[0-9]{1,6})"
)
_REPORT = re.compile(
    r": \(groupid=(?P<group>[0-9]{1,6}), jobs=(?P<jobs>[0-9]{1,6})\): err= ?(?P<error>-?[0-9]{1,6})"
    r"(?P<why> \(.{0,300}?\))?: pid=(?P<pid>[0-9]{1,10})"
)
_PART = re.compile(r": \(g=[0-9]{1,6}\): rw=|: \(groupid=[0-9]|Run status group [0-9]")
_FLOW = re.compile(r"\b(read|write|trim|mixed) ?: (?=IOPS=|io=)")
_AMOUNT = rf"({NUMBER}) ?([kKMGT]?)"
_LATENCY = re.compile(rf"(?<![sc])lat \(([num])sec\) ?: min= ?\S+, max= ?\S+ ?, avg= ?({NUMBER}),")
_PERCENTILES = re.compile(r"\b(c?lat) percentiles \(([num])sec\):((?: ?\|? ?[0-9.]{1,12}th=\[ ?[0-9]{1,20}\],?){1,40})")
_MICROSECONDS = {"n": 1e-3, "u": 1.0, "m": 1e3}


@dataclass
class _Execution:
    headers: list[tuple[str, re.Match[str]]] = field(default_factory=list)
    jobs: dict[tuple[str, str, str], FioJob] = field(default_factory=dict)  # by name, group and pid
    closed: bool = False  # its `Run status` has been seen
    text: list[str] = field(default_factory=list)


def is_fio_text(text: str) -> bool:
    return "(groupid=" in text or bool(re.search(r"\(g=[0-9]{1,6}\):\s{1,9}rw=", text))


def read_text(text: str) -> list[list[Result]]:
    """The results of each execution."""
    return [_timed(_results(execution, text), execution) for execution in _executions(as_words(text))]


def _timed(results: list[Result], execution: _Execution) -> list[Result]:
    """A report is dated at its end, in local time."""
    try:
        dates = re.findall(r"pid=[0-9]{1,10}: (\w{3} \w{3} [0-9]{1,2} [0-9:]{8} [0-9]{4})", "".join(execution.text))
        end = datetime.strptime(dates[-1], "%a %b %d %H:%M:%S %Y").replace(tzinfo=UTC).timestamp()
    except (IndexError, ValueError):
        return results
    return [replace(result, clock=end - (result.measure or 0) - (result.warmup or 0)) for result in results]


def _executions(words: str) -> Iterator[_Execution]:
    current = _Execution()
    several_servers = f"{ALL_CLIENTS}: (" in words  # each has a `Run status`, and this total ends them all
    cuts = [*(part.start() for part in _PART.finditer(words)), len(words)]
    for start, end in pairwise(cuts):
        before, part = words[max(start - 200, 0) : start], words[start:end]
        name = before.rpartition(" ")[2]
        header, report = _HEADER.match(part), _REPORT.match(part)
        key = (name, report["group"], report["pid"]) if report else None
        # `--status-interval` reports the same jobs again, and the last report counts.
        if (header and current.jobs) or (key and current.closed and key not in current.jobs):
            yield current
            current = _Execution()
        current.text.append(part)
        if header:
            current.headers.append((name, header))
        elif report and before.endswith(ALL_CLIENTS) and current.jobs:
            current.closed = True  # the total of the jobs above it
        elif report and before.endswith(ALL_CLIENTS):
            yield _Execution(jobs={("", "", ""): _job(ALL_CLIENTS, report, part, current)})
            current.closed = True
        elif report and key:
            current.jobs[key], current.closed = _job(name, report, part, current), False
        elif part.startswith("Run status"):
            current.closed = not several_servers
        else:
            raise Unusable(f"fio's output is damaged or truncated at {part[:60]!r}")
    if current.jobs or not (current.closed and several_servers):
        yield current


def _results(execution: _Execution, whole: str) -> list[Result]:
    if not execution.jobs:
        said = complaints(whole)
        raise Unusable(f"fio failed: {said}" if said else "it is truncated: fio began, but reported no result")
    text, jobs = "".join(execution.text), list(execution.jobs.values())
    started = re.search(r"Starting ([0-9]{1,6}) (?:process|thread)", text)
    if started and not execution.closed and sum(job.numjobs for job in jobs) < int(started[1]):
        raise Unusable(f"it is truncated: fio started {started[1]} jobs, and not all of them are reported")
    version = re.search(r"\bfio-([0-9]\.[0-9][\w.-]{0,30})", text)
    signal = re.search(r"terminating on signal [0-9]+", text)
    return add_up(jobs, notes=signal[0] if signal else "", version=version[1] if version else "")


def _job(name: str, report: re.Match[str], text: str, execution: _Execution) -> FioJob:
    if int(report["error"]):
        raise Unusable(f"fio's job '{name}' failed with error {report['error']}{report['why'] or ''}")
    depths = re.search(r"IO depths ?: ((?:(?:>=)?[0-9]{1,3}= ?[0-9.]{1,6}%,? ?){7})", text)
    if not depths:
        raise Unusable(f"it is truncated: the report of fio's job '{name}' breaks off")
    pieces = _FLOW.split(text)
    flows = {
        "" if kind == "mixed" else kind: _flow(rest) for kind, rest in zip(pieces[1::2], pieces[2::2], strict=True)
    }
    shares = {int(depth): float(share) for depth, share in re.findall(rf"([0-9]+)= ?({NUMBER})%", depths[1])}
    job = FioJob(name, int(report["group"]), flows, iodepth=usual_depth(shares), numjobs=int(report["jobs"]))
    in_group = [(own, header) for own, header in execution.headers[:1000] if header["group"] == report["group"]]
    named = [header for own, header in in_group if own == name and job.numjobs == 1] or [each for _, each in in_group]
    if len({header.group("rw", "bs") for header in named}) != 1:  # none, or unlike jobs in one report
        return job
    header = named[0]
    pattern = header["rw"] if header["rw"] in PATTERNS else ""
    depth = effective_depth(header["engine"], int(header["depth"]))
    size = _block_size(header["bs"], pattern)
    return replace(job, pattern=pattern, block_size=size, iodepth=depth, settings={"ioengine": header["engine"]})


def _block_size(text: str, pattern: str) -> str:
    """From `4K-4K/4K-4K` or `(R) 4096B-4096B, (W) 64.0KiB-64.0KiB`."""
    with contextlib.suppress(ValueError):
        return block_size(re.sub(r"\([RWT]\)| ", "", text).replace("/", ","), pattern)
    return ""


def _flow(text: str) -> FioFlow:
    iops = re.search(rf"(?i:iops)= ?{_AMOUNT}", text[:120])
    # fio 2 writes KB for 1024 bytes.
    bandwidth = re.search(rf"(?i:bw)= ?{_AMOUNT}(i?)(B|bit)?", text[:120])
    runtime = re.search(r"(?:/|runt= ?)([0-9]{1,12})msec", text[:160])
    if not (iops and bandwidth and runtime):
        raise Unusable(f"fio's output is damaged at {text[:60]!r}")
    base = 1024 if bandwidth[3] or not text.startswith("IOPS") else 1000
    latency = _LATENCY.search(text)
    percentiles: dict[str, float] = {}
    for kind, unit, table in _PERCENTILES.findall(text):
        pairs = re.findall(rf"({NUMBER})th=\[ ?([0-9]+)", table)
        scaled = ((float(percent), int(value) * _MICROSECONDS[unit]) for percent, value in pairs)
        percentiles |= percentile_metrics("clat" if kind == "clat" else "latency", scaled)
    return FioFlow(
        iops=_scaled(iops, 1000),
        bandwidth=_scaled(bandwidth, base) / (8 if bandwidth[4] == "bit" else 1),
        seconds=int(runtime[1]) / 1000,
        latency=float(latency[2]) * _MICROSECONDS[latency[1]] if latency else None,
        percentiles=percentiles,
    )


def _scaled(amount: re.Match[str], base: int) -> float:
    return float(float(amount[1]) * base ** " KMGT".index(amount[2].upper() or " "))
