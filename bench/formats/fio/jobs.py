"""fio's jobs, however they were printed, and how parallel ones add up."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from bench.formats.base import Result, Unusable
from bench.model.loads import format_block_size, storage_load
from bench.model.records import Metric

DIRECTIONS = ("read", "write", "trim")
PERCENTILES = {50.0: "p50", 99.0: "p99", 99.9: "p999"}
WARMUP_JOB = "bench-warmup"
ALL_CLIENTS = "All clients"  # the name under which a client adds up its servers
_SIGNAL = re.compile(r"terminating on signal ([0-9]{1,3})")


@dataclass(frozen=True)
class FioFlow:
    """One direction of one job. Latencies are in µs."""

    iops: float
    bandwidth: float
    seconds: float
    latency: float | None
    percentiles: Mapping[str, float] = field(default_factory=dict)  # by metric name
    ios: float | None = None

    @property
    def weight(self) -> float:
        return self.ios or self.iops * self.seconds or 1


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
    numjobs: int = 1
    planned_seconds: float | None = None
    warmup: float | None = None
    settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return max((flow.seconds for flow in self.flows.values()), default=0)


def percentile_metrics(prefix: str, by_percent: Iterable[tuple[float, float]]) -> dict[str, float]:
    """`prefix` is `latency` for total latency and `clat` for completion latency, which must not be mixed."""
    return {f"{prefix}_{PERCENTILES[percent]}": value for percent, value in by_percent if percent in PERCENTILES}


def usual_depth(shares: Mapping[int, float]) -> int | None:
    """From fio's shares of I/Os by depth, which it counts in powers of two and lumps together from 64."""
    depth = max(shares, key=shares.__getitem__, default=64)
    return depth if depth < 64 and shares[depth] else None


def complaints(notes: str) -> str:
    """fio's own words for what went wrong."""
    lines = (line.strip() for line in notes.splitlines())
    said = dict.fromkeys(line[:300] for line in lines if line.startswith("fio: ") or "error=" in line)
    return "; ".join(list(said)[:3])


def is_short(seconds: float, planned: float) -> bool:
    return seconds < 0.9 * planned - 0.05


def add_up(
    jobs: Sequence[FioJob], *, notes: str = "", version: str = "", started_at: datetime | None = None
) -> list[Result]:
    """A result for each reporting group. Groups ran one after another, so nothing is added across them."""
    for job in jobs:
        if job.error:
            meaning = complaints(notes) or os.strerror(min(job.error, 9999))
            raise Unusable(f"fio's job '{job.name[:80]}' failed with error {job.error}: {meaning}")
    groups: dict[int, list[FioJob]] = {}
    for job in jobs:
        if job.flows and job.name != WARMUP_JOB:
            groups.setdefault(job.group, []).append(job)
    if not groups:
        raise Unusable(f"fio did no I/O: {complaints(notes) or 'none of its jobs read or wrote anything'}")
    signal = _SIGNAL.search(notes)
    return [
        Result(
            "fio",
            _load(members),
            _metrics(members),
            name=members[0].name,
            settings=members[0].settings,
            version=version.removeprefix("fio-"),
            started_at=started_at,
            warmup=members[0].warmup,
            measure=max(job.seconds for job in members),
            warnings=_warnings(members, signal[1] if signal else ""),
        )
        for members in groups.values()
    ]


def _metrics(jobs: Sequence[FioJob]) -> list[Metric]:
    metrics = []
    for direction in (*DIRECTIONS, ""):
        flows = [job.flows[direction] for job in jobs if direction in job.flows]
        if not flows:
            continue
        values = {}
        timed = [(flow.latency, flow.weight) for flow in flows if flow.latency]
        if len(flows) == 1:  # the percentiles of several jobs do not give those of their union
            values = {"latency_mean": flows[0].latency or 0, **flows[0].percentiles}
        elif len(timed) == len(flows):
            values = {"latency_mean": sum(mean * n for mean, n in timed) / sum(n for _, n in timed)}
        values |= {"iops": sum(flow.iops for flow in flows), "bandwidth": sum(flow.bandwidth for flow in flows)}
        metrics += [Metric(name, value, direction) for name, value in values.items() if value]
    return metrics


def _load(jobs: Sequence[FioJob]) -> str:
    def distinct(values: Iterable[str]) -> str:
        return "+".join(sorted(set(values)))

    patterns = distinct({"readwrite": "rw"}.get(job.pattern, job.pattern) or "?" for job in jobs)
    sizes = distinct(job.block_size or _apparent_block_size(job) for job in jobs)
    return storage_load(patterns, sizes, max(job.iodepth or 0 for job in jobs), sum(job.numjobs for job in jobs))


def _apparent_block_size(job: FioJob) -> str:
    """The power of two that bytes per I/O come to, within the rounding of the printed IOPS."""
    busiest = max(job.flows.values(), key=lambda flow: flow.iops)
    for size in (1 << power for power in range(9, 31)):
        if abs(busiest.bandwidth / size - busiest.iops) <= min(1 + 0.01 * busiest.iops, 0.25 * busiest.iops):
            return format_block_size(size)
    return "?"


def _warnings(jobs: Sequence[FioJob], signal: str) -> list[str]:
    seconds, planned = max(job.seconds for job in jobs), jobs[0].planned_seconds
    if not signal and not (planned and is_short(seconds, planned)):
        return []
    how = f" by signal {signal}" if signal else ""
    when = f"after {seconds:.3g} s" + (f" of {planned:g}" if planned else "")
    ramp = "; if that was within its ramp_time, the figures are the warm-up's" if jobs[0].warmup else ""
    return [f"fio was stopped early{how}, {when}{ramp}"]
