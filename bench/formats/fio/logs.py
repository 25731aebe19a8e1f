"""The logs of `write_lat_log`, `write_iops_log` and `write_bw_log`. Only a log's file name tells its kind."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bench.formats.base import Unusable
from bench.formats.fio.jobs import DIRECTIONS
from bench.model.records import Sample

# By kind: the metric, and what turns a row's value into its unit.
KINDS = {"lat": ("latency_mean", 1e-3), "clat": ("clat_mean", 1e-3), "iops": ("iops", 1.0), "bw": ("bandwidth", 1024.0)}
ROW = re.compile(r" *([0-9]{1,15}), *([0-9]{1,18}), *([012]), *([0-9]{1,12})(?:, *(?:0x)?[0-9a-f]{1,20}){0,3} *")
_LINE = re.compile(r"[^\r\n]+")


class LogRow(NamedTuple):
    milliseconds: int
    value: int
    direction: str
    block_size: int  # 0 in a row that averages a window


@dataclass(frozen=True)
class Log:
    kind: str
    text: str

    def rows(self) -> Iterator[LogRow]:
        for line in _LINE.finditer(self.text):
            if row := ROW.fullmatch(line[0]):
                yield LogRow(int(row[1]), int(row[2]), DIRECTIONS[int(row[3])], int(row[4]))
            elif line[0].strip():
                number = self.text.count("\n", 0, line.start()) + 1
                raise Unusable(f"the fio log is damaged or truncated at line {number}: {line[0][:60]!r}")


def windowed_samples(jobs: Sequence[Sequence[Log]], interval: float, *, offset: float, warmup: bool) -> list[Sample]:
    """Join the logs of parallel jobs, averaged over `interval`, by time: their rows drift, and last ones may lack."""
    windows: dict[tuple[int, str], dict[int, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for number, logs in enumerate(jobs):
        for log in logs:
            metric, scale = KINDS[log.kind]
            previous: dict[str, int] = {}
            for row in log.rows():
                span = (row.milliseconds - previous.get(row.direction, 0)) / 1000
                previous[row.direction] = row.milliseconds
                if span > interval / 2:  # a sliver at the end can have a wild rate
                    slot = round(row.milliseconds / 1000 / interval)
                    windows[slot, row.direction][number].setdefault(metric, row.value * scale)
    return [
        Sample(round(offset + slot * interval, 3), warmup, values, direction)
        for (slot, direction), by_job in sorted(windows.items())
        if (values := add_jobs(list(by_job.values()), len(jobs)))
    ]


def add_jobs(jobs: Sequence[Mapping[str, float]], expected: int) -> dict[str, float]:
    """Rates add up, if every job has one. Latency is weighted by IOPS, where they are known."""
    values = {}
    for name in ("iops", "bandwidth"):
        rates = [job[name] for job in jobs if name in job]
        if len(rates) == expected:
            values[name] = sum(rates)
    for name in ("latency_mean", "clat_mean"):
        if timed := [job for job in jobs if name in job]:
            weights = [job["iops"] for job in timed] if all(job.get("iops") for job in timed) else [1] * len(timed)
            values[name] = sum(job[name] * weight for job, weight in zip(timed, weights, strict=True)) / sum(weights)
    return values
