"""`--output-format=json` and `json+`, from fio 2.0 on, client/server included."""

from __future__ import annotations

import contextlib
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bench.formats.base import NUMBER, Result, Unusable, damage_refused, figure, moment
from bench.formats.documents import JsonDocument
from bench.formats.fio.contradictions import fits_block_size, fixed_size
from bench.formats.fio.groups import add_up
from bench.formats.fio.jobs import (
    ALL_CLIENTS,
    DIRECTIONS,
    FioFlow,
    FioFlushes,
    FioJob,
    directed,
    percentile_metrics,
    shows_flushes,
    usual_depth,
)
from bench.formats.fio.options import PATTERNS, block_size, effective_depth, is_direct, stated_mix

_ALIASES = {"readwrite": "rw", "blocksize": "bs", "blocksize_range": "bsrange", "timeout": "runtime"}
_SECONDS_PER = {"": 1, "s": 1, "sec": 1, "ms": 1e-3, "msec": 1e-3, "us": 1e-6, "usec": 1e-6, "m": 60, "h": 3600}
_SETTINGS = (
    *("ioengine", "rate", "rate_iops", "thinktime", "sync", "fsync", "fdatasync", "sync_file_range"),
    *("random_distribution", "percentage_random", "verify"),
)


def is_fio(document: JsonDocument) -> bool:
    entries = document.get("jobs", document.get("client_stats"))
    first = entries[0] if isinstance(entries, list) and entries else None
    return "fio version" in document or (isinstance(first, dict) and "jobname" in first)


def read_documents(documents: Sequence[JsonDocument], notes: str) -> list[list[Result]]:
    """The results of each execution. Of the cumulative reports of `--status-interval`, the last one counts."""
    with damage_refused("fio JSON"):
        following = [*documents[1:], None]
        finals = [this for this, then in zip(documents, following, strict=True) if not (then and _goes_on(this, then))]
        return [read_document(document, notes) for document in finals]


def read_document(document: JsonDocument, notes: str) -> list[Result]:
    with damage_refused("fio JSON"):
        jobs = read_jobs(document)
        elapsed = max((figure(entry.get("elapsed", 0)) for entry in _entries(document)), default=0)
        started_at = moment(figure(document.get("timestamp", 0)) - elapsed)
        return add_up(jobs, notes=notes, version=str(document.get("fio version", "")), started_at=started_at)


def read_jobs(document: JsonDocument) -> list[FioJob]:
    shared = document.get("global options", {})
    shared = shared[0] if isinstance(shared, list) and shared else shared or {}  # a client lists them by server
    entries = _entries(document)
    parts = [entry for entry in entries if entry["jobname"] != ALL_CLIENTS] or entries
    places = [(entry.get("hostname"), entry.get("port"), entry["groupid"]) for entry in parts]
    entries_at = Counter(places)
    # Alone in its group, an entry may be the report of all its jobs. Otherwise each job has its own.
    jobs = [
        _group_job(entry, _named(shared)) if entries_at[place] == 1 else _job(entry, _options(entry, shared), 1)
        for entry, place in zip(parts, places, strict=True)
    ]
    ends: dict[tuple[object, str], float] = {}
    first_start: dict[object, float] = {}
    for entry, place in zip(parts, places, strict=True):
        first_start[place] = min(first_start.get(place, math.inf), figure(entry.get("job_start", 0)))
    for index, (entry, place) in enumerate(zip(parts, places, strict=True)):
        if entries_at[place] == 1:
            continue
        job, options = jobs[index], _options(entry, shared)
        if first_start[place]:  # from fio 3.36
            late = (figure(entry["job_start"]) - first_start[place]) / 1000
            start: float | None = late if late > 0.1 else 0  # fio starts even parallel jobs one by one
        elif (start := _seconds(options.get("startdelay", "0"))) is not None:
            start = max(start, ends.get((place, options.get("wait_for", "")), 0)) + (job.warmup or 0)
        ends[place, job.name] = max(ends.get((place, job.name), 0), (start or 0) + job.seconds)
        jobs[index] = replace(job, start=start)
    return _from_zero(jobs, places)


def _from_zero(jobs: Sequence[FioJob], places: Sequence[object]) -> list[FioJob]:
    """Counts each server's starts from its first, since servers begin together."""
    first: dict[object, float] = {}
    for job, place in zip(jobs, places, strict=True):
        first[place] = min(first.get(place, math.inf), job.start or 0)
    return [replace(job, start=job.start and job.start - first[place]) for job, place in zip(jobs, places, strict=True)]


def _named(options: Mapping[str, object]) -> dict[str, str]:
    return {_ALIASES.get(name, name): str(value) for name, value in options.items()}


def _options(entry: JsonDocument, shared: Mapping[str, object]) -> dict[str, str]:
    own = _named(entry.get("job options", {}))
    return {name: value for name, value in _named(shared).items() if name not in own} | own


def _group_job(entry: JsonDocument, shared: Mapping[str, str]) -> FioJob:
    """`group_reporting` gives several sections the first one's name and the last one's options."""
    options, own = _options(entry, shared), _named(entry.get("job options", {}))
    count = _count(options.get("numjobs", "1")) if "job options" in entry else None
    job = _job(entry, options, count)
    # `job_runtime` adds up the time of all jobs. A job that verifies reads after it has written.
    seconds = sum(flow.seconds for flow in job.flows.values()) if "verify" in options else job.seconds
    running = figure(entry.get("job_runtime", 0)) / 1000 / seconds if seconds > 0.05 else 0
    more = running > (count or 1) * 1.02 + 0.1 + (count or 1) * (0.02 + (job.warmup or 0)) / max(seconds, 0.05)
    misfit = "job options" in entry and not job.pattern
    if not (more or misfit or own.get("name", job.name) != job.name):
        return job
    common = {name: value for name, value in shared.items() if name not in own}
    size = fixed_size(job.block_size)
    if size and not all(fits_block_size(flow, size) for flow in job.flows.values()):
        common.pop("bs", None)  # an earlier section had its own
    common |= {name: value for name, value in own.items() if name == "lat_percentiles"}
    # That sum counts the jobs only if they ran equally long.
    alike = "runtime" in common or round(running) == 2
    count = round(running) if more and alike and abs(running - round(running)) < 0.1 else None
    waited = "wait_for" in own or "startdelay" in own
    return replace(_job(entry, common, count, whole=False), start=None if waited else 0)


def _entries(document: JsonDocument) -> list[JsonDocument]:
    if entries := list(document["client_stats"] if "client_stats" in document else document["jobs"]):
        return entries
    raise Unusable("fio ran no job")


def _goes_on(earlier: JsonDocument, later: JsonDocument) -> bool:
    """Two reports are of one execution if fio's run time grew by as much as the time of day between them."""
    first, second = _entries(earlier)[0], _entries(later)[0]
    if any(first.get(key) != second.get(key) for key in ("jobname", "job options")) or "elapsed" not in first:
        return False
    passed = _reported_at(later) - _reported_at(earlier)
    if passed < 0 or abs(second["elapsed"] - first["elapsed"] - passed) > 1.5 or (not passed and earlier != later):
        return False
    # `elapsed` is in whole seconds, too coarse to tell very short runs apart.
    ran = max(job.seconds + (job.warmup or 0) for job in read_jobs(later))
    return bool(first["elapsed"] > 2 or passed < ran - 0.02 or earlier == later)


def _reported_at(document: JsonDocument) -> float:
    return (
        figure(document["timestamp_ms"]) / 1000 if "timestamp_ms" in document else figure(document.get("timestamp", 0))
    )


def _job(entry: JsonDocument, options: Mapping[str, str], numjobs: int | None, *, whole: bool = True) -> FioJob:
    """Only if `options` are the `whole` of what was given does a missing one have its default."""
    stated = whole and "job options" in entry
    total_percentiles = options.get("lat_percentiles") in ("", "1")
    flows = {name: flow for name in (*DIRECTIONS, "") if (flow := _flow(entry.get(name or "mixed"), total_percentiles))}
    pattern = options.get("rw", "read" if stated else "").partition(":")[0].lower()
    if not set(flows) <= {"", *PATTERNS.get(pattern, ()), *(["read"] if "verify" in options else [])}:
        pattern, options = "", {name: value for name, value in options.items() if name != "bs"}  # unlike jobs, merged
    pattern = pattern if pattern in PATTERNS else ""
    shares = {int(level.lstrip(">=")): figure(share or 0) for level, share in entry.get("iodepth_level", {}).items()}
    return FioJob(
        name=str(entry["jobname"]),
        group=int(figure(entry["groupid"])),
        flows=directed(flows, pattern),
        error=int(figure(abs(entry["error"] or entry.get("first_error", 0)))),
        pattern=pattern,
        block_size=_block_size(options, pattern),
        iodepth=_depth(shares, options),
        numjobs=numjobs,
        direct=is_direct(options) if stated or {"direct", "buffered"} & set(options) else None,
        mix=stated_mix(options) if stated or {"rwmixread", "rwmixwrite"} & set(options) else "",
        flushes=_flushes(entry.get("sync", {})),
        flushed=any(options.get(name, "0") != "0" for name in ("fsync", "fdatasync")) and "write" in flows
        if stated
        else "sync" not in entry and shows_flushes(shares, flows),
        planned_seconds=_seconds(options.get("runtime", "")) if options.get("time_based") in ("", "1") else None,
        warmup=_seconds(options.get("ramp_time", "")),
        settings={name: options.get(name, "default") for name in _SETTINGS} if stated else {},
    )


def _flow(fields: Mapping[str, Any] | None, total_percentiles: bool) -> FioFlow | None:
    if not fields or not (figure(fields["io_bytes"]) or figure(fields["iops"])):
        return None
    suffix, per_us = ("_ns", 1000) if "lat_ns" in fields else ("", 1)
    total, completion = fields[f"lat{suffix}"], fields.get(f"clat{suffix}", {})

    def percentiles(prefix: str, of: Mapping[str, Any]) -> dict[str, float]:
        pairs = of.get("percentile", {}).items()
        return percentile_metrics(prefix, ((float(percent), figure(value) / per_us) for percent, value in pairs))

    # Before 3.18, `lat_percentiles` put total latency in the place of completion latency.
    found = percentiles("latency", total) or percentiles("latency" if total_percentiles else "clat", completion)
    return FioFlow(
        iops=figure(fields["iops"]),
        bandwidth=figure(fields["bw_bytes"]) if "bw_bytes" in fields else figure(fields["bw"]) * 1024,
        seconds=figure(fields["runtime"]) / 1000,
        latency=figure(total["mean"] or 0) / per_us or None,
        percentiles=found,
        ios=figure(fields.get("total_ios", 0)) or None,
        bytes=figure(fields["io_bytes"]) * (1 if "io_kbytes" in fields else 1024),
        extremes=(figure(total.get("min", 0)) / per_us, figure(total.get("max", 0)) / per_us),
    )


def _flushes(fields: Mapping[str, Any]) -> FioFlushes | None:
    times = fields.get("lat_ns", {})
    if not (mean := figure(times.get("mean") or 0)):
        return None
    pairs = ((float(percent), figure(value) / 1000) for percent, value in times.get("percentile", {}).items())
    count = figure(times.get("N", fields.get("total_ios", 0)))
    return FioFlushes(mean / 1000, percentile_metrics("sync", pairs), count or None)


def _block_size(options: Mapping[str, str], pattern: str) -> str:
    if "bssplit" in options:
        return "".join(options["bssplit"].lower().split())[:200]
    with contextlib.suppress(KeyError, ValueError):
        kb_base = 1000 if options.get("kb_base") == "1000" else 1024
        return block_size(options.get("bsrange") or options["bs"], pattern, kb_base=kb_base)
    return ""


def _depth(levels: Mapping[int, float], options: Mapping[str, str]) -> int | None:
    stated = _count(options.get("iodepth", ""))
    if not stated or ("ioengine" not in options and usual_depth(levels) == 1):  # the default engine is synchronous
        return usual_depth(levels)
    return effective_depth(options.get("ioengine", ""), stated)


def _count(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,6}", text) else None


def _seconds(text: str) -> float | None:
    match = re.fullmatch(f"({NUMBER}) ?([a-z]*)", text.lower())
    return float(match[1]) * _SECONDS_PER[match[2]] if match and match[2] in _SECONDS_PER else None
