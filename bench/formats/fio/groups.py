"""How the jobs of one reporting group add up to a result."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from bench.formats.base import Result, Unusable
from bench.formats.fio.contradictions import contradictions
from bench.formats.fio.jobs import DIRECTIONS, WARMUP_JOB, FioFlow, FioJob, complaints, is_short
from bench.formats.fio.options import is_mixed
from bench.model.loads import format_block_size, storage_load
from bench.model.records import Metric

STOPPED_EARLY = "fio was stopped early"
_THROUGHOUT = 0.99  # jobs that are timed alike still end some milliseconds apart
_SIGNAL = re.compile(r"terminating on signal ([0-9]{1,3})")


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
            [*_flush_metrics(members), *_flow_metrics(members)],
            name=members[0].name,
            settings=_settings(members),
            version=version.removeprefix("fio-"),
            started_at=started_at,
            warmup=members[0].warmup,
            measure=_busy_seconds((job.start, job.seconds) for job in members),
            warnings=[*_stopped(members, signal[1] if signal else ""), *_doubts(members)],
        )
        for members in groups.values()
    ]


def apparent_block_size(flow: FioFlow) -> int | None:
    """The power of two that bytes per I/O come to, within the rounding of the printed IOPS."""
    slack = min(1 + 0.01 * flow.iops, 0.25 * flow.iops)
    return next((1 << n for n in range(9, 31) if abs(flow.bandwidth / (1 << n) - flow.iops) <= slack), None)


def _busy_seconds(spans: Iterable[tuple[float | None, float]]) -> float:
    """For how long at least one job ran, given each one's start and length."""
    busy = reached = 0.0
    for start, seconds in sorted((start or 0, seconds) for start, seconds in spans):
        busy += max(seconds - max(reached - start, 0), 0)
        reached = max(reached, start + seconds)
    return busy


def _flow_metrics(jobs: Sequence[FioJob]) -> Iterator[Metric]:
    for direction in (*DIRECTIONS, ""):
        flows = [job.flows[direction] for job in jobs if direction in job.flows]
        if not flows:
            continue
        values = _times("latency", [(flow.latency or 0, flow.weight) for flow in flows])
        values |= flows[0].percentiles if len(flows) == 1 else {}  # those of several do not give those of their union
        # A job's rate holds only while it ran, so the group's is all the work over all the time.
        busy = _busy_seconds((job.start, job.flows[direction].seconds) for job in jobs if direction in job.flows)
        shares = [(flow, flow.seconds / busy if flow.seconds < _THROUGHOUT * busy else 1) for flow in flows]
        values["iops"] = sum(flow.iops * share for flow, share in shares)
        values["bandwidth"] = sum(flow.bandwidth * share for flow, share in shares)
        yield from (Metric(name, value, direction) for name, value in values.items() if value)


def _flush_metrics(jobs: Sequence[FioJob]) -> list[Metric]:
    # A single flush at a job's end is in its run time, and is nothing to judge it by.
    found = [
        (job.flushes, job.flushes.count or job.flows.get("write", next(iter(job.flows.values()))).weight)
        for job in jobs
        if job.flushes and (job.flushes.count or math.inf) > (job.numjobs or 1)
    ]
    values = _times("sync", [(flushes.mean, count) for flushes, count in found])
    values |= found[0][0].percentiles if len(found) == 1 else {}
    return [Metric(name, value) for name, value in values.items() if value]


def _times(prefix: str, means: Sequence[tuple[float, float]]) -> dict[str, float]:
    """The mean of the jobs' means, each with its count."""
    if not means or not all(mean for mean, _ in means):
        return {}
    total = sum(count for _, count in means)
    return {f"{prefix}_mean": sum(mean * (count / total) for mean, count in means)}


def _distinct(values: Iterable[object]) -> str:
    return "+".join(sorted({str(value) for value in values}))


def _load(jobs: Sequence[FioJob]) -> str:
    def size(job: FioJob) -> str:
        apparent = apparent_block_size(max(job.flows.values(), key=lambda flow: flow.iops))
        return job.block_size or (format_block_size(apparent) if apparent else "?")

    def known(values: Iterable[object]) -> str:
        return "?" if "?" in (text := _distinct(values)) else text

    mixed = [job for job in jobs if is_mixed(job.pattern) or (not job.pattern and {"read", "write"} <= set(job.flows))]
    return storage_load(
        known({"readwrite": "rw"}.get(job.pattern, job.pattern) or "?" for job in jobs),
        known(map(size, jobs)),
        known(job.iodepth or "?" for job in jobs),
        sum(job.numjobs or 0 for job in jobs) if all(job.numjobs for job in jobs) else None,
        direct=known("?" if job.direct is None else int(job.direct) for job in jobs),
        mix=known(job.mix for job in mixed) if all(job.mix for job in mixed) else _apparent_mix(mixed),
    )


def _apparent_mix(jobs: Sequence[FioJob]) -> str:
    """fio draws each I/O's direction by lot, so enough of them show the round percentage that was asked for."""
    reads, writes = (sum(job.flows[each].weight for job in jobs if each in job.flows) for each in ("read", "write"))
    if not (reads and writes):
        return "?"
    percent = 100 * reads / (reads + writes)
    deviation = math.sqrt(percent * abs(100 - percent) / (reads + writes))
    # Without the pattern, these may be readers beside writers, whose shares are an outcome and fit any fine step.
    for step in (10, 5, 1) if all(job.pattern for job in jobs) else (10, 5):
        nearest = round(percent / step) * step
        if step >= 6 * deviation and abs(nearest - percent) <= min(4 * deviation, 2.5):
            return str(nearest)
    return "?"


def _settings(jobs: Sequence[FioJob]) -> dict[str, str]:
    names = dict.fromkeys(name for job in jobs for name in job.settings)
    settings = {name: _distinct(job.settings.get(name, "?") for job in jobs) for name in names}
    # Where the options are not given, what the jobs did must tell their runs apart.
    if not all(job.pattern for job in jobs):
        settings["direction"] = _distinct(direction or "mixed" for job in jobs for direction in job.flows)
    if "fsync" not in settings:
        settings["flushes"] = "yes" if _flush_metrics(jobs) or any(job.flushed for job in jobs) else "no"
    return settings


def _stopped(jobs: Sequence[FioJob], signal: str) -> list[str]:
    seconds, planned = max(job.seconds for job in jobs), jobs[0].planned_seconds
    if not signal and not (planned and is_short(seconds, planned)):
        return []
    how = f" by signal {signal}" if signal else ""
    when = f"after {seconds:.3g} s" + (f" of {planned:g}" if planned else "")
    ramp = "; if that was within its ramp_time, the figures are the warm-up's" if jobs[0].warmup else ""
    return [f"{STOPPED_EARLY}{how}, {when}{ramp}"]


def _doubts(jobs: Sequence[FioJob]) -> Iterator[str]:
    busy, shortest = _busy_seconds((job.start, job.seconds) for job in jobs), min(job.seconds for job in jobs)
    if any(job.start is None for job in jobs):
        yield (
            "some of fio's jobs waited before they began, and the output does not tell how long, so rates may be too "
            "high. Give such jobs a group of their own with new_group"
        )
    elif is_short(shortest, busy):
        yield (
            f"fio's jobs did not run side by side throughout (one ran for {shortest:.3g} s of {busy:.3g}), so the "
            "rate of each direction is all its I/O over the whole time in which its jobs ran"
        )
    if any(job.flushed and not job.flushes for job in jobs):
        yield (
            "the job seems to flush, but this output has no flush times, and its latency leaves them out. "
            "Use the JSON or ordinary output of a recent fio"
        )
    yield from next(filter(None, (list(contradictions(job)) for job in jobs)), [])  # one job's are enough to warn
