"""fio's jobs, however they were printed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from bench.formats.fio.options import PATTERNS

DIRECTIONS = ("read", "write", "trim")
PERCENTILES = {50.0: "p50", 99.0: "p99", 99.9: "p999"}
WARMUP_JOB = "bench-warmup"
ALL_CLIENTS = "All clients"  # the name under which a client adds up its servers
STARTING = re.compile(r"Starting ([0-9]{1,6}) (?:process|thread)")  # a client prints it for each server


@dataclass(frozen=True)
class FioFlow:
    """One direction of one job. Latencies are in µs."""

    iops: float
    bandwidth: float
    seconds: float
    latency: float | None
    percentiles: Mapping[str, float] = field(default_factory=dict)  # by metric name
    ios: float | None = None
    bytes: float | None = None
    extremes: tuple[float, float] | None = None  # the least and the greatest latency

    @property
    def weight(self) -> float:
        return self.ios or self.iops * self.seconds or 1


@dataclass(frozen=True)
class FioFlushes:
    """The times of a job's fsync, fdatasync or sync_file_range calls, in µs."""

    mean: float
    percentiles: Mapping[str, float]  # by metric name
    count: float | None


@dataclass(frozen=True)
class FioJob:
    """One entry of the output, which stands for `numjobs` jobs. What the output does not tell is empty."""

    name: str
    group: int
    flows: Mapping[str, FioFlow]  # by direction; "" for a unified report
    error: int = 0
    pattern: str = ""
    block_size: str = ""
    iodepth: int | None = None
    numjobs: int | None = None
    direct: bool | None = None
    mix: str = ""  # the percentage of reads that it asked for
    flushes: FioFlushes | None = None
    flushed: bool = False  # there are signs of flushes, whether or not their times are given
    start: float | None = 0  # seconds after its group's; None if it waited for an unknown time
    planned_seconds: float | None = None
    warmup: float | None = None
    settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return max((flow.seconds for flow in self.flows.values()), default=0)


def percentile_metrics(prefix: str, by_percent: Iterable[tuple[float, float]]) -> dict[str, float]:
    """`prefix` is `latency` for total latency and `clat` for completion latency, which differ, or `sync`."""
    return {f"{prefix}_{PERCENTILES[percent]}": value for percent, value in by_percent if percent in PERCENTILES}


def usual_depth(shares: Mapping[int, float]) -> int | None:
    """From fio's shares of I/Os by depth, which it counts in powers of two and lumps together from 64."""
    depth = max(shares, key=shares.__getitem__, default=64)
    return depth if depth < 64 and shares[depth] else None


def shows_flushes(shares: Mapping[int, float], flows: Mapping[str, FioFlow]) -> bool:
    """fio counts a flush in the shares by depth, but not in their total. Old versions did so with a ramp's I/O too."""
    return "write" in flows and sum(shares.values()) > 101


def directed(flows: Mapping[str, FioFlow], pattern: str) -> Mapping[str, FioFlow]:
    """A unified report counts only where its parts are not given, and has a direction if the pattern has only one."""
    if parts := {direction: flow for direction, flow in flows.items() if direction}:
        return parts
    return {PATTERNS[pattern][0]: flows[""]} if flows and len(PATTERNS.get(pattern, ())) == 1 else flows


def complaints(notes: str) -> str:
    """fio's own words for what went wrong."""
    lines = (line.strip() for line in notes.splitlines())
    said = dict.fromkeys(line[:300] for line in lines if line.startswith("fio: ") or "error=" in line)
    return "; ".join(list(said)[:3])


def is_short(seconds: float, planned: float) -> bool:
    return seconds < 0.9 * planned - 0.05
