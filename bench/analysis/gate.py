"""Decides whether `bench compare --fail-on worse` fails."""

from __future__ import annotations

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Row
from bench.analysis.run_data import WORK_METRICS
from bench.analysis.wording import format_change, listing, metric_label, place_label


def judge(comparison: Comparison) -> tuple[str, list[str]]:
    """Why the gate fails, or nothing; and why a pass may mean less than it seems to."""
    leading = comparison.headline_rows
    worse = [
        row for row in comparison.rows if row.verdict == "worse" and (row.metric in WORK_METRICS or row in leading)
    ]
    failing = [row for row in worse if row.change is None or abs(row.change) > comparison.tolerance]
    tolerance = f"{100 * comparison.tolerance:g}%"
    if failing:
        return f"The gate failed: worse by more than {tolerance} in {_named(failing)}.", []
    warnings = [f"The gate passed, since {_named(worse)} is worse by less than {tolerance}."] if worse else []
    if open_rows := [row for row in comparison.headlines if row.verdict == "inconclusive"]:
        warnings.append(f"The gate passed, but {_named(open_rows)} is inconclusive: {open_rows[0].reason}.")
    return "", warnings


def _named(rows: list[Row]) -> str:
    return listing(
        (
            f"{metric_label(row.metric, row.direction, row.host)} of {place_label(row.workload, row.point)} "
            f"({format_change(row.change)})"
            for row in rows
        ),
        most=2,
    )
