"""`--output-format=json` and `json+`, from fio 2.0 on, client/server included."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bench.formats.base import NUMBER, Result, Unusable, damage_refused, figure, moment
from bench.formats.documents import JsonDocument
from bench.formats.fio.jobs import ALL_CLIENTS, DIRECTIONS, FioFlow, FioJob, add_up, percentile_metrics, usual_depth
from bench.formats.fio.options import PATTERNS, block_size, effective_depth

_ALIASES = {"readwrite": "rw", "blocksize": "bs", "blocksize_range": "bsrange", "timeout": "runtime"}
_SECONDS_PER = {"": 1, "s": 1, "sec": 1, "ms": 1e-3, "msec": 1e-3, "us": 1e-6, "usec": 1e-6, "m": 60, "h": 3600}
_SETTINGS = ("ioengine", "direct", "rwmixread", "rwmixwrite", "rate", "rate_iops", "sync", "fsync", "fdatasync")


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
    options = [
        {_ALIASES.get(name, name): str(value) for given in (shared, own) for name, value in given.items()}
        for own in (entry.get("job options", {}) for entry in parts)
    ]
    jobs = [_job(entry, given, stated="job options" in entry) for entry, given in zip(parts, options, strict=True)]
    places = [(entry.get("hostname"), entry.get("port"), entry["groupid"]) for entry in parts]
    alone = {place for place, count in Counter(places).items() if count == 1}
    # Alone in its group, an entry is a group's report of all its clones. Otherwise each clone has its own.
    return [job if place in alone else replace(job, numjobs=1) for job, place in zip(jobs, places, strict=True)]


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


def _job(entry: JsonDocument, options: Mapping[str, str], *, stated: bool) -> FioJob:
    total_percentiles = options.get("lat_percentiles") in ("", "1")
    flows = {name: flow for name in DIRECTIONS if (flow := _flow(entry.get(name), total_percentiles))}
    if not flows and (mixed := _flow(entry.get("mixed"), total_percentiles)):
        flows = {"": mixed}
    pattern = options.get("rw", "read" if stated else "").partition(":")[0].lower()
    if pattern not in PATTERNS or not set(flows) <= {
        "",
        *PATTERNS[pattern],
        *(["read"] if "verify" in options else []),
    }:
        pattern, options = "", {name: value for name, value in options.items() if name != "bs"}  # unlike jobs, merged
    if "" in flows and len(PATTERNS.get(pattern, ())) == 1:
        flows = {PATTERNS[pattern][0]: flows[""]}
    return FioJob(
        name=str(entry["jobname"]),
        group=int(figure(entry["groupid"])),
        flows=flows,
        error=int(figure(abs(entry["error"] or entry.get("first_error", 0)))),
        pattern=pattern,
        block_size=_block_size(options, pattern),
        iodepth=_depth(entry, options),
        numjobs=_count(options.get("numjobs", "")) or 1,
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
        latency=figure(total["mean"]) / per_us or None,
        percentiles=found,
        ios=figure(fields.get("total_ios", 0)) or None,
    )


def _block_size(options: Mapping[str, str], pattern: str) -> str:
    if "bssplit" in options:
        return "".join(options["bssplit"].lower().split())[:200]
    with contextlib.suppress(KeyError, ValueError):
        kb_base = 1000 if options.get("kb_base") == "1000" else 1024
        return block_size(options.get("bsrange") or options["bs"], pattern, kb_base=kb_base)
    return ""


def _depth(entry: JsonDocument, options: Mapping[str, str]) -> int | None:
    levels = {int(level.lstrip(">=")): figure(share) for level, share in entry.get("iodepth_level", {}).items()}
    stated = _count(options.get("iodepth", ""))
    if not stated or ("ioengine" not in options and usual_depth(levels) == 1):  # the default engine is synchronous
        return usual_depth(levels)
    return effective_depth(options.get("ioengine", ""), stated)


def _count(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,6}", text) else None


def _seconds(text: str) -> float | None:
    match = re.fullmatch(f"({NUMBER}) ?([a-z]*)", text.lower())
    return float(match[1]) * _SECONDS_PER[match[2]] if match and match[2] in _SECONDS_PER else None
