"""Metrics beside the headline that got clearly worse, which a gain or a `no change` must not hide."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from bench.analysis.rows import Row, summary_rows
from bench.analysis.run_data import OVERALL
from bench.analysis.standouts import worse_points
from bench.analysis.wording import format_change, format_value, listing, metric_label

# There are many other metrics, and one of them will look a little worse by chance.
_CLEARLY = 0.10
_WITHOUT_A_DIRECTION = 2.0  # times as much, or as little


def side_effects(others: Sequence[Row], tolerance: float, *, name_workloads: bool) -> list[str]:
    """At most two sentences about rows that are no headline: those that are worse, and those that may be."""
    worse: list[str] = []
    moved: list[str] = []
    for series, own in groupby(others, lambda row: row.series):
        rows = list(own)
        telling = summary_rows(rows) + (worse_points(rows) if rows[-1].point == OVERALL else [])
        if found := [row for row in telling if _is_clearly_worse(row, tolerance) or _has_moved_far(row)]:
            row = max(found, key=lambda row: abs(row.gain))
            label = metric_label(series.metric, series.direction, series.host) + f" of {row.workload}" * name_workloads
            place = f" at {row.point}" * (len(rows) > 1 and row.point != OVERALL)
            span = f"{format_value(row.base, row.unit)} to {format_value(row.new, row.unit)}"
            guess = "; its good direction is a guess" * series.is_guessed
            text = f"{label}{place} ({span}, {format_change(row.change).partition(' (')[0]}{guess})"
            (worse if row.verdict == "worse" else moved).append(text)
    return [
        *([f"But {listing(worse, 3)} got clearly worse."] if worse else []),
        *([f"Also, {listing(moved, 3)} moved far, and bench does not know which way is good."] if moved else []),
    ]


def _is_clearly_worse(row: Row, tolerance: float) -> bool:
    if row.verdict != "worse" or row.change is None or row.low is None or row.high is None:
        return row.verdict == "worse"
    return abs(row.change) >= _CLEARLY and min(abs(row.low), abs(row.high)) > tolerance


def _has_moved_far(row: Row) -> bool:
    if row.series.lower_is_better is not None or row.low is None or row.high is None:
        return False
    return 1 + row.low >= _WITHOUT_A_DIRECTION or 1 + row.high <= 1 / _WITHOUT_A_DIRECTION
