"""Holds each figure of a fio job against the others in its report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from bench.formats.fio.jobs import FioFlow, FioJob
from bench.formats.fio.options import parse_size

_ROUNDING = 0.02  # text has three digits
_BIN = 0.05  # a percentile is the middle of a histogram's bin


def contradictions(job: FioJob) -> Iterator[str]:
    found = [
        f"{direction or 'mixed'} {text}"
        for direction, flow in job.flows.items()
        for text in (*_of_rates(flow, job.block_size), *_of_latency(flow))
    ]
    if job.flushes and _is_disordered(job.flushes.percentiles):
        found.append("the percentiles of its flushes do not rise")
    # Little's law. A depth that was worked out from fio's shares may be half the real one.
    waiting = sum(flow.iops * (flow.latency or 0) / 1e6 for flow in job.flows.values())
    if job.iodepth and job.numjobs and waiting > 2.2 * job.iodepth * job.numjobs:
        room = job.iodepth * job.numjobs
        found.append(f"its IOPS and latency mean {waiting:,.0f} I/Os in flight, where there is room for {room}")
    if found:
        yield f"the figures of fio's job '{job.name[:80]}' contradict each other: {'; '.join(found)}"


def fixed_size(block_size: str) -> int | None:
    """The bytes of every I/O, unless they vary or are unknown."""
    return parse_size(block_size) if block_size.rstrip("kmg").isdecimal() and len(block_size) < 12 else None


def fits_block_size(flow: FioFlow, size: int) -> bool:
    return not _differ(flow.iops * size, flow.bandwidth, size + 1024)


def _differ(one: float, other: float, slack: float) -> bool:
    return abs(one - other) > _ROUNDING * max(one, other) + slack


def _of_rates(flow: FioFlow, block_size: str) -> Iterator[str]:
    if flow.seconds and flow.ios and _differ(flow.iops, flow.ios / flow.seconds, 1):
        yield f"IOPS are {flow.iops:,.0f}, but it did {flow.ios:,.0f} I/Os in {flow.seconds:g} s"
    elif flow.seconds and flow.bytes and _differ(flow.bandwidth, flow.bytes / flow.seconds, 1024 + 1024 / flow.seconds):
        yield f"bandwidth is {flow.bandwidth:,.0f} B/s, but it moved {flow.bytes:,.0f} bytes in {flow.seconds:g} s"
    elif (size := fixed_size(block_size)) and not fits_block_size(flow, size):
        made = f"{flow.iops:,.0f} IOPS of {block_size} make {flow.iops * size:,.0f}"
        yield f"bandwidth is {flow.bandwidth:,.0f} B/s, but {made} (a ramp_time with a deep queue can cause that)"


def _of_latency(flow: FioFlow) -> Iterator[str]:
    if _is_disordered(flow.percentiles):
        yield "latency percentiles do not rise"
    if flow.latency and flow.extremes and flow.extremes[1]:
        least, most = flow.extremes
        if not least * (1 - _ROUNDING) - 1 <= flow.latency <= most * (1 + _ROUNDING) + 1:
            yield f"latency has a mean of {flow.latency:,.1f} µs, but ranges from {least:,.1f} to {most:,.1f}"
        elif (highest := max(flow.percentiles.values(), default=0)) > most * (1 + _BIN) + 1:
            yield f"latency has a percentile of {highest:,.1f} µs, above its maximum of {most:,.1f}"


def _is_disordered(percentiles: Mapping[str, float]) -> bool:
    named = sorted(percentiles.items())  # p50, p99 and p999 of each kind
    return any(a > b for one, a in named for other, b in named if one < other and one[:4] == other[:4])
