"""fio's ordinary output, from 2.0 on."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import pairwise
from statistics import median

from bench.formats.base import NUMBER, Result, Unusable, as_words, multiple
from bench.formats.fio.contradictions import fixed_size
from bench.formats.fio.groups import add_up
from bench.formats.fio.jobs import (
    ALL_CLIENTS,
    DIRECTIONS,
    STARTING,
    FioFlow,
    FioFlushes,
    FioJob,
    complaints,
    directed,
    percentile_metrics,
    shows_flushes,
    usual_depth,
)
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
_BYTES = re.compile(rf"{_AMOUNT}(i?)(B|bit)(/s)?")
_TIMES = rf" \((?P<unit>[num])sec\) ?: min= ?(?P<min>\S+), max= ?(?P<max>\S+) ?, avg= ?(?P<mean>{NUMBER}),"
_LATENCY = re.compile(rf"(?<![sc])lat{_TIMES}")
_FLUSHES = re.compile(rf"\bsync{_TIMES}")
_PERCENTILES = re.compile(
    r"\b(c?lat|sync) percentiles \(([num])sec\):((?: ?\|? ?[0-9.]{1,12}th=\[ ?[0-9]{1,20}\],?){1,40})"
)
_ISSUED = re.compile(r"issued (?:[rwtsd/]{3,5})? ?: total=([rwd=/,0-9]{1,90})")
_ROUNDING = 0.006  # of three digits
_MICROSECONDS = {"n": 1e-3, "u": 1.0, "m": 1e3}


@dataclass
class _Execution:
    headers: list[tuple[str, re.Match[str]]] = field(default_factory=list)
    jobs: dict[tuple[str, str, str], FioJob] = field(default_factory=dict)  # by name, group and pid
    closed: bool = False  # its `Run status` has been seen
    text: list[str] = field(default_factory=list)
    started: list[int] = field(default_factory=list)  # how many jobs, on each server

    @property
    def lacks_jobs(self) -> bool:
        return sum(job.numjobs or 1 for job in self.jobs.values()) < sum(self.started)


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
    has_total = f"{ALL_CLIENTS}: (" in words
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
        current.started += map(int, STARTING.findall(part))
        # Each server has a `Run status`. The total that ends them all is not always printed.
        several_servers = has_total or len(current.started) > 1
        if header:
            current.headers.append((name, header))
        elif report and before.endswith(ALL_CLIENTS) and current.jobs:
            current.closed = True  # the total of the jobs above it
        elif report and before.endswith(ALL_CLIENTS):
            yield _Execution(jobs={("", "", ""): _job(ALL_CLIENTS, report, part, current)})
            current.closed = True
        elif report and key:
            if several_servers and key in current.jobs and current.lacks_jobs:  # two servers gave the same pid
                key = (*key[:2], f"{key[2]} {len(current.jobs)}")
            current.jobs[key], current.closed = _job(name, report, part, current), False
        elif part.startswith("Run status"):
            current.closed = not several_servers
        else:
            raise Unusable(f"fio's output is damaged or truncated at {part[:60]!r}")
    if current.jobs or not (current.closed and has_total):
        yield current


def _results(execution: _Execution, whole: str) -> list[Result]:
    if not execution.jobs:
        said = complaints(whole)
        raise Unusable(f"fio failed: {said}" if said else "it is truncated: fio began, but reported no result")
    text, jobs = "".join(execution.text), list(execution.jobs.values())
    if not execution.closed and execution.lacks_jobs:
        raise Unusable(f"it is truncated: fio started {sum(execution.started)} jobs, and not all of them are reported")
    version = re.search(r"\bfio-([0-9]\.[0-9][\w.-]{0,30})", text)
    signal = re.search(r"terminating on signal [0-9]+", text)
    return add_up(jobs, notes=signal[0] if signal else "", version=version[1] if version else "")


def _job(name: str, report: re.Match[str], text: str, execution: _Execution) -> FioJob:
    if int(report["error"]):
        raise Unusable(f"fio's job '{name}' failed with error {report['error']}{report['why'] or ''}")
    depths = re.search(r"IO depths ?: ((?:(?:>=)?[0-9]{1,3}= ?[0-9.]{1,6}%,? ?){7})", text)
    if not depths:
        raise Unusable(f"it is truncated: the report of fio's job '{name}' breaks off")
    shares = {int(depth): float(share) for depth, share in re.findall(rf"([0-9]+)= ?({NUMBER})%", depths[1])}
    job = FioJob(name, int(report["group"]), {}, iodepth=usual_depth(shares), numjobs=int(report["jobs"]))
    job = _with_headers(job, execution)
    issued = _ISSUED.search(text)
    counts = dict(zip((*DIRECTIONS, "sync"), map(int, re.findall("[0-9]+", issued[1] if issued else "")), strict=False))
    pieces = _FLOW.split(text.partition("fsync/fdatasync")[0])
    flows = {
        # A unified report has its count in the place of the reads'.
        kind.replace("mixed", ""): _flow(rest, counts.get(kind.replace("mixed", "read")), fixed_size(job.block_size))
        for kind, rest in zip(pieces[1::2], pieces[2::2], strict=True)
        if kind != "mixed" or len(pieces) == 3  # beside its parts, fio prints it without units, or as zeros
    }
    flushes = None
    if times := _FLUSHES.search(text):
        mean = float(times["mean"]) * _MICROSECONDS[times["unit"]]
        flushes = FioFlushes(mean, _percentiles(text[times.end() :]), counts.get("sync") or None)
    flushed = "sync" not in counts and shows_flushes(shares, flows)  # a fio that counts flushes also times them
    return replace(job, flows=directed(flows, job.pattern), flushes=flushes, flushed=flushed)


def _with_headers(job: FioJob, execution: _Execution) -> FioJob:
    """Adds what the headers of all the jobs in its report agree on."""
    in_group = [(own, header) for own, header in execution.headers[:1000] if int(header["group"]) == job.group]
    named = [each for own, each in in_group if own == job.name and job.numjobs == 1] or [each for _, each in in_group]

    def agreed(values: Iterable[object]) -> str:
        distinct = set(values)
        return str(distinct.pop()) if len(distinct) == 1 else ""

    pattern = agreed(header["rw"] for header in named)
    depth = agreed(effective_depth(header["engine"], int(header["depth"])) for header in named)
    engine = agreed(header["engine"] for header in named)
    return replace(
        job,
        pattern=pattern if pattern in PATTERNS else "",
        block_size=agreed(_block_size(header["bs"], header["rw"]) for header in named),
        iodepth=int(depth) if depth else None if named else job.iodepth,
        settings={"ioengine": engine} if engine else {},
    )


def _block_size(text: str, pattern: str) -> str:
    """From `4K-4K/4K-4K` or `(R) 4096B-4096B, (W) 64.0KiB-64.0KiB`."""
    with contextlib.suppress(ValueError):
        return block_size(re.sub(r"\([RWT]\)| ", "", text).replace("/", ","), pattern)
    return ""


def _flow(text: str, ios: int | None, block_size: int | None) -> FioFlow:
    """Rates have three digits, and older versions lose a carry (10.0k for 10,985), so the exact counts come first."""
    runtime = re.search(r"(?:/|runt= ?)([0-9]{1,12})msec", text[:160])
    head = text[: runtime.start() + 1] if runtime else ""
    printed = re.search(rf"(?i:iops)= ?{_AMOUNT}", head)
    rates: list[float] = []
    totals: list[float] = []
    for amount in _BYTES.finditer(head):
        base = 1024 if amount[3] or not text.startswith("IOPS") else 1000  # fio 2 writes KB for 1024 bytes
        (rates if amount[5] else totals).append(_scaled(amount, base) / (8 if amount[4] == "bit" else 1))
    if not (printed and rates and runtime):
        raise Unusable(f"fio's output is damaged at {text[:60]!r}")
    seconds, iops, bandwidth = int(runtime[1]) / 1000, _scaled(printed, 1000), rates[0]
    if seconds:
        rates += [total / seconds for total in totals]
        if len(rates) == 3 and abs(median(rates) - bandwidth) > _ROUNDING * bandwidth:
            bandwidth = median(rates)  # in two units and as a total, of which one may have lost its carry
        exact = ios / seconds if ios else bandwidth / block_size if block_size else iops
        carry = multiple(printed[2], 1000) if printed[1].endswith(".0") else 0
        if (ios and abs(exact - iops) <= _ROUNDING * exact + 1) or (carry and abs(exact - iops - carry) < 0.1 * carry):
            iops = exact
        if ios and block_size and any(abs(exact * block_size - rate) <= _ROUNDING * rate for rate in rates):
            bandwidth = exact * block_size
    times = _LATENCY.search(text)
    return FioFlow(
        iops=iops,
        bandwidth=bandwidth,
        seconds=seconds,
        latency=float(times["mean"]) * _MICROSECONDS[times["unit"]] if times else None,
        percentiles=_percentiles(text),
        ios=ios or None,
        bytes=totals[0] if totals and len(rates) < 3 else None,
        extremes=_extremes(times) if times else None,
    )


def _extremes(times: re.Match[str]) -> tuple[float, float] | None:
    least, most = (re.fullmatch(_AMOUNT, times[end]) for end in ("min", "max"))
    if not (least and most):
        return None
    unit = _MICROSECONDS[times["unit"]]
    return _scaled(least, 1000) * unit, (_scaled(most, 1000) + 1) * unit  # both are rounded down


def _percentiles(text: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for kind, unit, table in _PERCENTILES.findall(text):
        pairs = re.findall(rf"({NUMBER})th=\[ ?([0-9]+)", table)
        scaled = ((float(percent), int(value) * _MICROSECONDS[unit]) for percent, value in pairs)
        found |= percentile_metrics("latency" if kind == "lat" else kind, scaled)
    return found


def _scaled(amount: re.Match[str], base: int) -> float:
    return float(amount[1]) * multiple(amount[2], base)
