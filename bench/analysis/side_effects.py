"""Metrics beside the headline that got clearly worse, which a gain or a `no change` must not hide."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from bench.analysis.requirements import Check
from bench.analysis.rows import Row, summary_rows
from bench.analysis.run_data import OVERALL
from bench.analysis.standouts import worse_points
from bench.analysis.wording import format_value, listing, series_label

# There are many other metrics, and one of them will look a little worse by chance.
_CLEARLY = 0.10
_WITHOUT_A_DIRECTION = 2.0  # times as much, or as little


def side_effects(others: Sequence[Row], tolerance: float, *, name_workloads: bool) -> list[str]:
    """At most two sentences about rows that are no headline: those that are worse, and those that may be."""
    found: list[tuple[Row, str]] = []
    for _, own in groupby(others, lambda row: row.series):
        rows = list(own)
        telling = summary_rows(rows) + (worse_points(rows) if rows[-1].point == OVERALL else [])
        found += [
            (row, _named(row, name_workloads, name_point=len(rows) > 1 and row.point != OVERALL))
            for row in telling
            if _is_clearly_worse(row, tolerance) or _has_moved_far(row)
        ]
    # The mean and the percentiles of a latency move together, so the one that moved most speaks for them.
    furthest = {family(row): (row, text) for row, text in sorted(found, key=lambda each: abs(each[0].gain))}
    worse = [text for row, text in furthest.values() if row.verdict == "worse"]
    moved = [text for row, text in furthest.values() if row.verdict != "worse"]
    return [
        *([f"But {listing(worse, 3)} got clearly worse."] if worse else []),
        *([f"Also, {listing(moved, 3)} moved far, and bench does not know which way is good."] if moved else []),
    ]


def family(figure: Row | Check) -> tuple[str, str, str]:
    return figure.workload, figure.direction, figure.metric.partition("_")[0]


def _named(row: Row, name_workload: bool, *, name_point: bool) -> str:
    label = series_label(row) + f" of {row.workload}" * name_workload
    span = f"{format_value(row.base, row.unit)} to {format_value(row.new, row.unit)}"
    guess = "; its good direction is a guess" * row.series.is_guessed
    return f"{label}{f' at {row.point}' * name_point} ({span}{guess})"


def _is_clearly_worse(row: Row, tolerance: float) -> bool:
    if row.verdict != "worse" or row.change is None or row.low is None or row.high is None:
        return row.verdict == "worse"
    return abs(row.change) >= _CLEARLY and min(abs(row.low), abs(row.high)) > tolerance


def _has_moved_far(row: Row) -> bool:
    if row.series.lower_is_better is not None or row.low is None or row.high is None:
        return False
    return 1 + row.low >= _WITHOUT_A_DIRECTION or 1 + row.high <= 1 / _WITHOUT_A_DIRECTION
