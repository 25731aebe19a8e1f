"""The logs that one execution of fio left, read as a result when nothing else of it is at hand."""

from __future__ import annotations

import re
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from bench.formats.base import Result, Unusable
from bench.formats.fio.logs import KINDS, ROW, Log, add_jobs
from bench.model.loads import storage_load
from bench.model.records import Metric, Sample

_NAME = re.compile(r"(?:(.*)[_.-])?(lat|clat|slat|iops|bw)(?:\.([0-9]{1,5}))?\.(?:log|txt|csv)(\..*)?", re.IGNORECASE)
_REPEAT = re.compile(r"(?i)(?<![a-z])(?:run|round|rep|repeat|try|trial|test|r)[_-]?[0-9]+")
_EPOCH_MILLISECONDS = 10**12
_MOST_WINDOWS_A_SECOND = 20


class LogName(NamedTuple):
    prefix: str
    kind: str
    job: str  # its number and, from a client, its server


def log_name(file_name: str) -> LogName | None:
    match = _NAME.fullmatch(file_name.removesuffix(".gz"))
    return match and LogName(match[1] or "", match[2].lower(), (match[3] or "") + (match[4] or ""))


def is_log(text: str) -> bool:
    return bool(ROW.fullmatch(text[:300].lstrip().partition("\n")[0]))


@dataclass
class _Series:
    """One direction of one log."""

    times: array[float] = field(default_factory=lambda: array("d"))
    values: array[float] = field(default_factory=lambda: array("d"))
    sizes: array[float] = field(default_factory=lambda: array("d"))

    @property
    def per_io(self) -> bool:
        """A row that averages a window has no block size, except from fio 2."""
        dense = len(self.times) > _MOST_WINDOWS_A_SECOND * max(max(self.times) - min(self.times), 50) / 1000
        return all(self.sizes) and (dense or set(self.values) == {1})


def read_logs(logs: Mapping[LogName, str]) -> Result:
    """Logs of one prefix. Jobs are taken to have run side by side."""
    unwanted = {"slat", *(["clat"] if any(name.kind == "lat" for name in logs) else [])}
    series = {name: _series(Log(name.kind, text)) for name, text in logs.items() if name.kind not in unwanted}
    every = [one for directions in series.values() for one in directions.values()]
    if not every:
        raise Unusable("it has no rows of latency, IOPS or bandwidth (a slat log has only the submission's part)")
    step = max(median(gaps) if (gaps := _gaps(every)) else 1000, 100)
    first = min(min(one.times) for one in every)
    origin = 0 if first < _EPOCH_MILLISECONDS else first - (0 if every[0].per_io else step)
    # By direction and job; windows also by their number.
    totals: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    windows: dict[tuple[int, str], dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for name, directions in series.items():
        metric = KINDS[name.kind][0]
        for direction, one in directions.items():
            totals[direction][name.job][metric], by_window = _reduce(name.kind, one, origin, step)
            for window, value in by_window.items():
                windows[window, direction][name.job][metric] = value
    sizes = {int(size) for one in every if one.per_io for size in one.sizes}
    return Result(
        "fio",
        storage_load("", sizes.pop() if len(sizes) == 1 else None, None, len({name.job for name in series})),
        [
            Metric(metric, value, direction)
            for direction, jobs in totals.items()
            for metric, value in _added(list(jobs.values()), len(jobs)).items()
        ],
        [
            Sample(round(window * step / 1000, 3), False, values, direction)
            for (window, direction), jobs in sorted(windows.items())
            if (values := add_jobs(list(jobs.values()), len(totals[direction])))
        ],
        name=_REPEAT.sub("", next(iter(logs)).prefix).strip("_.- "),
        measure=(max(max(one.times) for one in every) - origin) / 1000,
        warnings=["a log does not give its unit: latency is read as nanoseconds, as fio 3 writes it"]
        if any(name.kind.endswith("lat") for name in series)
        else [],
    )


def _added(jobs: Sequence[Mapping[str, float]], expected: int) -> dict[str, float]:
    if len({frozenset(job) for job in jobs}) > 1:  # not every job has every kind of log: add those that there are
        kinds = dict.fromkeys(metric for job in jobs for metric in job)
        groups = [[{metric: job[metric]} for job in jobs if metric in job] for metric in kinds]
        return {metric: value for group in groups for metric, value in add_jobs(group, len(group)).items()}
    return add_jobs(jobs, expected)


def _series(log: Log) -> dict[str, _Series]:
    by_direction: dict[str, _Series] = defaultdict(_Series)
    for row in log.rows():
        one = by_direction[row.direction]
        one.times.append(row.milliseconds)
        one.values.append(row.value)
        one.sizes.append(row.block_size)
    for one in by_direction.values():
        if not one.per_io and any(later < earlier for earlier, later in pairwise(one.times)):
            raise Unusable(
                "its time starts again, so it holds several jobs or runs, and nothing tells which. "
                "Log with per_job_logs=1, or import fio's own output"
            )
    return by_direction


def _gaps(every: Sequence[_Series]) -> list[float]:
    return [later - earlier for one in every if not one.per_io for earlier, later in pairwise(one.times)]


def _reduce(kind: str, series: _Series, origin: float, step: float) -> tuple[float, dict[int, float]]:
    """The figure of the whole log, and that of each window."""
    per_io, scale = series.per_io, KINDS[kind][1]
    counted = per_io and kind in ("iops", "bw")  # such rows are events, whose values are not rates
    values = series.sizes if counted and kind == "bw" else series.values
    rows: dict[int, array[float]] = defaultdict(lambda: array("d"))
    for time, value in zip(series.times, values, strict=True):
        rows[int((time - origin) // step) + 1 if per_io else round((time - origin) / step)].append(value)
    if not counted:
        return fmean(values) * scale, {window: fmean(inside) * scale for window, inside in rows.items()}
    whole = sum(values) * 1000 / max(max(series.times) - origin, 1)
    last = max(rows)  # it is not a whole window
    return whole, {window: sum(inside) * 1000 / step for window, inside in rows.items() if window < last}
