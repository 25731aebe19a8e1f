"""Decides whether `bench compare --fail-on worse` fails."""

from __future__ import annotations

from bench.analysis.comparison import Comparison
from bench.analysis.headlines import WORK_METRICS
from bench.analysis.requirements import clause, status_of
from bench.analysis.rows import Row
from bench.analysis.wording import format_change, listing, metric_label, place_label


def judge(comparison: Comparison) -> tuple[str, list[str]]:
    """Why the gate fails, or nothing; and why a pass may mean less than it seems to."""
    # A goal says what matters. Without one, the work done must not fall either.
    leading, watched = comparison.deciding_rows, () if comparison.goal_series else WORK_METRICS
    worse = [row for row in comparison.rows if row.verdict == "worse" and (row.metric in watched or row in leading)]
    failing = [row for row in worse if row.change is None or abs(row.change) > comparison.tolerance]
    tolerance = f"{100 * comparison.tolerance:g}%"
    status = status_of(comparison.requirements)
    outcome = "" if status == "met" else f"{comparison.new.state} {clause(comparison.requirements)}"
    causes = [f"worse by more than {tolerance} in {_named(failing)}"] if failing else []
    causes += [outcome] if status == "missed" else []
    if causes:
        return f"The gate failed: {'; '.join(causes)}.", []
    warnings = [f"The gate passed, since {_named(worse)} is worse by less than {tolerance}."] if worse else []
    if status == "unsure":
        warnings.append(f"The gate passed, but a requirement is unsure: {outcome}.")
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
