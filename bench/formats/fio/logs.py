"""The logs of `write_lat_log`, `write_iops_log` and `write_bw_log`. Only a log's file name tells its kind."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bench.formats.base import Unusable
from bench.formats.fio.jobs import DIRECTIONS
from bench.model.records import Sample

# By kind: the metric, and what turns a row's value into its unit.
KINDS = {"lat": ("latency_mean", 1e-3), "clat": ("clat_mean", 1e-3), "iops": ("iops", 1.0), "bw": ("bandwidth", 1024.0)}
RATES = ("iops", "bandwidth")
# fio writes no row for a window without I/O. A row that comes so many windows after the last is not merely late.
IDLE_GAP = 1.75
_START, _END = r" *([0-9]{1,15}), *([0-9]{1,18}),", r" *([012]), *([0-9]{1,12})(?:, *(?:0x)?[0-9a-f]{1,20}){0,3} *"
_ROW = re.compile(_START + _END)
_ROW_WITH_MAXIMUM = re.compile(_START + r" *[0-9]{1,18}," + _END)  # from log_window_value=both


class LogRow(NamedTuple):
    milliseconds: int
    value: int
    direction: str
    block_size: int  # 0 in a row that averages a window


@dataclass(frozen=True)
class Log:
    kind: str
    blocks: Iterable[str]  # of whole lines, so that a long log need not be in memory

    def rows(self) -> Iterator[LogRow]:
        layout, number = None, 0
        for block in self.blocks:
            layout = layout or row_layout(block)
            match = (layout or _ROW).fullmatch
            for line in block.splitlines():
                number += 1
                if row := match(line):
                    time, value, direction, size = row.groups()
                    yield LogRow(int(time), int(value), DIRECTIONS[int(direction)], int(size))
                elif line.strip():
                    raise Unusable(f"the fio log is damaged or truncated at line {number}: {line[:60]!r}")


def row_layout(text: str) -> re.Pattern[str] | None:
    """The pattern of a log's rows, from its start. None if that is no row."""
    lines = text[:4096].strip().splitlines()
    lines = lines[:-1] or lines

    def has_maximum(line: str) -> bool:
        row = _ROW_WITH_MAXIMUM.fullmatch(line)
        return bool(row and row[4] == "0" and int(line.split(",")[2]) >= max(int(row[2]), 1))

    if lines and not _ROW.fullmatch(lines[0]):
        return _ROW_WITH_MAXIMUM if _ROW_WITH_MAXIMUM.fullmatch(lines[0]) else None
    # A maximum of 1 or 2 looks like a direction.
    return (_ROW_WITH_MAXIMUM if all(map(has_maximum, lines)) else _ROW) if lines else None


def windowed_samples(jobs: Sequence[Sequence[Log]], interval: float, *, offset: float, warmup: bool) -> list[Sample]:
    """Join the logs of parallel jobs, averaged over `interval`, by time: their rows drift, and last ones may lack."""
    windows: dict[tuple[int, str], dict[int, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for number, logs in enumerate(jobs):
        working = _slots_at_work(logs, interval)
        for log in logs:
            metric, scale = KINDS[log.kind]
            previous: dict[str, int] = {}
            for row in log.rows():
                since = previous.get(row.direction, 0) / 1000
                span = row.milliseconds / 1000 - since
                previous[row.direction] = row.milliseconds
                slot = round(row.milliseconds / 1000 / interval)
                # A thread of fio's own logs the rates. It first wakes 0.15 s into a job, and may be late after that.
                for passed in range(round(since / interval) + 1, slot) if metric in RATES else ():
                    idle = span > IDLE_GAP * interval and (passed, row.direction) not in working
                    windows[passed, row.direction][number].setdefault(metric, 0.0 if idle else row.value * scale)
                if span > interval / 2:  # a sliver at the end can have a wild rate
                    windows[slot, row.direction][number].setdefault(metric, row.value * scale)
    return [
        Sample(round(offset + slot * interval, 3), warmup, values, direction)
        for (slot, direction), by_job in sorted(windows.items())
        if (values := add_jobs(list(by_job.values()), len(jobs)))
    ]


def _slots_at_work(logs: Sequence[Log], interval: float) -> set[tuple[int, str]]:
    """A job logs its latency itself, with the first I/O after an interval's end. At work, that comes at once."""
    rows = (row for log in logs if KINDS[log.kind][0] not in RATES for row in log.rows())
    places = ((divmod(row.milliseconds, max(round(interval * 1000), 1)), row.direction) for row in rows)
    return {(slot, direction) for (slot, late), direction in places if late <= interval * 1000 / 4}


def add_jobs(jobs: Sequence[Mapping[str, float]], expected: int) -> dict[str, float]:
    """Rates add up, if every job has one. Latency is weighted by IOPS, where they are known."""
    values = {}
    for name in RATES:
        rates = [job[name] for job in jobs if name in job]
        if len(rates) == expected:
            values[name] = sum(rates)
    for name in ("latency_mean", "clat_mean"):
        if timed := [job for job in jobs if name in job]:
            weights = [job["iops"] for job in timed] if all(job.get("iops") for job in timed) else [1] * len(timed)
            values[name] = sum(job[name] * weight for job, weight in zip(timed, weights, strict=True)) / sum(weights)
    return values
