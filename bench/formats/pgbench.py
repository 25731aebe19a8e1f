"""pgbench's summary, and its log as workloads/pgbench/reduce.awk prints it."""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from bench.formats.base import NUMBER, Unusable
from bench.model.records import Measurement, Metric, Sample

_PERCENTILES = {"latency_p50": 500, "latency_p99": 990, "latency_p999": 999}  # in thousandths
_DIGITS = 4  # that a bin keeps of a latency


@dataclass(frozen=True)
class Windows:
    warmup: float
    interval: float
    sampling: float = 1


def read_trial(output: str, windows: Windows) -> Measurement:
    """A transaction belongs to the window if it ended after the warm-up."""
    processed = _figure(output, "number of transactions actually processed: ")
    rates, totals = re.findall(rf"(?m)^tps = ({NUMBER})", output), _rows(output, "lines")
    if processed is None or not totals:
        raise Unusable("pgbench printed no summary, or its log could not be read")
    lines, failed, skipped = totals[0]
    intervals = {slot: (count, total) for slot, count, total in _rows(output, "interval")}
    logged = sum(count for count, _ in intervals.values())
    due = processed * windows.sampling
    if logged < due - 6 * math.sqrt(due * (1 - windows.sampling)):
        raise Unusable(
            f"pgbench's log ends after {lines} transactions of {processed:.0f}: its room ran out. "
            "Log fewer with `sampling_rate: 0.1`, or shorten the windows"
        )
    measured = [figures for slot, figures in intervals.items() if slot >= 0]
    count = sum(count for count, _ in measured)
    # Before version 14 there are two rates, and the second leaves out connecting.
    seconds = processed / float(rates[-1]) - windows.warmup if count and rates and float(rates[-1]) else 0
    if seconds <= 0:
        raise Unusable(
            f"no transaction succeeded inside the window ({failed} failed, {skipped} were skipped). "
            "Lengthen `measure`, or change the rate"
        )
    weight = processed / logged  # of a line in a sampled log
    metrics = [
        Metric("transactions", count * weight / seconds),
        Metric("latency_mean", sum(total for _, total in measured) / count),
        *_percentiles(output),
        Metric("failed_transactions", failed * weight, unit="count"),
    ]
    if _figure(output, "number of transactions skipped: ") is not None:
        metrics.append(Metric("skipped_transactions", skipped * weight, unit="count"))
    return Measurement(metrics, list(_samples(intervals, windows, seconds, weight)))


def without_log(output: str) -> str:
    return re.sub(r"(?m)^bench-(?:interval|bin|lines) .*\n", "", output)


def _figure(output: str, label: str) -> float | None:
    found = re.search(rf"(?m)^{label}({NUMBER})", output)
    return float(found[1]) if found else None


def _rows(output: str, kind: str) -> list[tuple[int, int, int]]:
    rows = re.findall(rf"(?m)^bench-{kind} (-?[0-9]+) ([0-9]+) ([0-9]+)$", output)
    return [(int(first), int(second), int(third)) for first, second, third in rows]


def _percentiles(output: str) -> Iterator[Metric]:
    """By nearest rank. A bin stands for its middle."""
    bins = sorted(_rows(output, "bin"))
    ranks = list(accumulate(count for _, _, count in bins))
    for name, share in _PERCENTILES.items():
        length, digits, _ = bins[bisect_left(ranks, ranks[-1] * share / 1000)]
        width = 10 ** max(length - _DIGITS, 0)
        yield Metric(name, digits * width + (width - 1) / 2)


def _samples(
    intervals: dict[int, tuple[int, int]], windows: Windows, seconds: float, weight: float
) -> Iterator[Sample]:
    """An interval with no transaction is a stall, and is kept. A stub at either end would be noise, and is not."""
    step = windows.interval
    for slot in range(-round(windows.warmup / step), max(round(seconds / step), 1)):
        began, ended = max(slot * step, -windows.warmup), min((slot + 1) * step, seconds)
        count, total = intervals.get(slot, (0, 0))
        values = {
            "transactions": count * weight / (ended - began),
            **({"latency_mean": total / count} if count else {}),
        }
        yield Sample(round(windows.warmup + (slot + 1) * step, 6), slot < 0, values)
