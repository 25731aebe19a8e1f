"""The logs that one execution of fio left, read as a result when nothing else of it is at hand."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from bench.formats.base import Result, Unusable
from bench.formats.fio.log_series import EPOCH_MILLISECONDS, Series, averaging_window, read_series
from bench.formats.fio.logs import IDLE_GAP, Log, add_jobs, row_layout
from bench.model.loads import storage_load
from bench.model.records import Metric, Sample

_NAME = re.compile(r"(?:(.*)[_.-])?(lat|clat|slat|iops|bw)(?:\.([0-9]{1,5}))?\.(?:log|txt|csv)(\..*)?", re.IGNORECASE)
_REPEAT = re.compile(r"(?i)(?<![a-z])(?:run|round|rep|repeat|try|trial|test|r)[_-]?[0-9]+")


class LogName(NamedTuple):
    prefix: str
    kind: str
    job: str  # its number and, from a client, its server


def log_name(file_name: str) -> LogName | None:
    match = _NAME.fullmatch(file_name.removesuffix(".gz"))
    return match and LogName(match[1] or "", match[2].lower(), (match[3] or "") + (match[4] or ""))


def is_log(text: str) -> bool:
    return bool(row_layout(text))


def read_logs(logs: Mapping[LogName, Iterable[str]]) -> Result:
    """Logs of one prefix, each in blocks of whole lines. Jobs are taken to have begun together."""
    unwanted = {"slat", *(["clat"] if any(name.kind == "lat" for name in logs) else [])}
    series = {name: read_series(Log(name.kind, blocks)) for name, blocks in logs.items() if name.kind not in unwanted}
    every = [one for directions in series.values() for one in directions.values()]
    if not every:
        raise Unusable("it has no rows of latency, IOPS or bandwidth (a slat log has only the submission's part)")
    window = averaging_window([one for one in every if one.is_rate] or every)
    step = max(window, *(one.width for one in every))
    first = min(one.first for one in every)
    origin = 0 if first < EPOCH_MILLISECONDS else first - (0 if every[0].per_io else window)
    by_job: dict[str, dict[str, list[Series]]] = defaultdict(lambda: defaultdict(list))  # by direction first
    steps: dict[tuple[int, str], dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for name, directions in series.items():
        for direction, one in directions.items():
            by_job[direction][name.job].append(one)
            for number, value in one.by_step(origin, window, step).items():
                steps[number, direction][name.job][one.metric] = value
    totals = {direction: _totals(list(jobs.values()), origin, window) for direction, jobs in by_job.items()}
    sizes = {size for one in every if one.per_io for size in one.sizes}
    size = sizes.pop() if len(sizes) == 1 else None
    return Result(
        "fio",
        storage_load("", size, None, _job_count({name.job for name in series}), direct="?"),
        [Metric(metric, value, direction) for direction, values in totals.items() for metric, value in values.items()],
        [
            Sample(round(number * step / 1000, 3), False, values, direction)
            for (number, direction), jobs in sorted(steps.items())
            if (values := add_jobs(list(jobs.values()), len(by_job[direction])))
        ],
        name=_REPEAT.sub("", next(iter(logs)).prefix).strip("_.- "),
        settings={"direction": "+".join(sorted(totals))},
        measure=(max(one.last for one in every) - origin) / 1000,
        warnings=list(_warnings(every, window)),
    )


def _job_count(jobs: set[str]) -> int | None:
    """A log without a job's number may hold any number of them, and a gap in the numbers means missing logs."""
    numbers = {job.partition(".")[0] for job in jobs}
    return len(jobs) if numbers == {str(number + 1) for number in range(len(numbers))} else None


def _totals(jobs: Sequence[Sequence[Series]], origin: float, window: float) -> dict[str, float]:
    """A rate is all the work over all the time, whether a job was idle for a part of it or ended early."""
    every = [one for job in jobs for one in job]
    end = max(one.last for one in every)

    def figure(one: Series) -> float:
        if not one.is_rate:
            return one.mean
        start = min(each.start(origin, window) for each in every if each.metric == one.metric)
        if one.per_io:
            return one.work(origin, window) * 1000 / max(end - start, 1)
        # fio may leave out a job's last window, which is then unknown rather than idle.
        until = one.last if end - one.last <= IDLE_GAP * window else end
        return one.work(origin, window) * 1000 / max(until - start, 1)

    values = [{one.metric: figure(one) for one in job} for job in jobs]
    if len({frozenset(job) for job in values}) == 1:
        totals = add_jobs(values, len(values))
    else:  # not every job has every kind of log: add those that there are
        kinds = dict.fromkeys(metric for job in values for metric in job)
        groups = [[{metric: job[metric]} for job in values if metric in job] for metric in kinds]
        totals = {metric: value for group in groups for metric, value in add_jobs(group, len(group)).items()}
    for metric in totals:
        own = [one for one in every if one.metric == metric]
        if not own[0].is_rate and all(one.per_io for one in own):
            totals[metric] = sum(one.mean * one.rows for one in own) / sum(one.rows for one in own)
    return totals


def _warnings(every: Sequence[Series], window: float) -> Iterator[str]:
    if any(not one.is_rate for one in every):
        yield "a log does not give its unit: latency is read as nanoseconds, as fio 3 writes it"
    if idle := max((one.idle(window) for one in every if one.is_rate and not one.per_io), default=0):
        yield f"a log of {window:g} ms windows has no rows for {idle / 1000:.3g} s, which count as time without I/O"
