"""Decides whether `bench compare --fail-on worse` fails."""

from __future__ import annotations

from bench.analysis.comparison import Comparison
from bench.analysis.fleet import FleetComparison
from bench.analysis.headlines import WORK_METRICS
from bench.analysis.requirements import clause, status_of
from bench.analysis.rows import Row
from bench.analysis.wording import format_change, listing, place_label, series_label

_FAILED = "The gate failed: "


def judge(comparison: Comparison) -> tuple[str, list[str]]:
    """Why the gate fails, or nothing; and why a pass may mean less than it seems to."""
    worse = [row for row in _watched(comparison) if row.verdict == "worse"]
    failing = [row for row in worse if row.change is None or abs(row.change) > comparison.tolerance]
    tolerance = f"{100 * comparison.tolerance:g}%"
    status = status_of(comparison.requirements)
    outcome = "" if status == "met" else f"{comparison.new.state} {clause(comparison.requirements)}"
    causes = [f"worse by more than {tolerance} in {_named(failing)}"] if failing else []
    causes += [outcome] if status == "missed" else []
    if causes:
        return f"{_FAILED}{'; '.join(causes)}.", []
    warnings = [f"The gate passed, since {_named(worse)} is worse by less than {tolerance}."] if worse else []
    if status == "unsure":
        warnings.append(f"The gate passed, but a requirement is unsure: {outcome}.")
    if open_rows := [row for row in comparison.headlines if row.verdict == "inconclusive"]:
        warnings.append(f"The gate passed, but {_named(open_rows)} is inconclusive: {open_rows[0].reason}.")
    return "", warnings


def judge_fleet(fleet: FleetComparison) -> tuple[str, list[str]]:
    """The mean is judged as one run is. One host fails the gate if it is harmed, or misses a requirement."""
    failure, warnings = judge(fleet.mean)
    harmed, missed, unsure = fleet.harmed_in(_watched(fleet.mean)), *map(fleet.with_status, ("missed", "unsure"))
    causes = [f"{fleet.mean.subject} harms {fleet.harm(harmed)}"] if harmed else []
    causes += [f"a requirement is missed on {listing(missed)}"] if missed else []
    if failure or causes:
        return f"{_FAILED}{'; '.join(filter(None, [failure.removeprefix(_FAILED)[:-1], *causes]))}.", []
    warnings += [f"The gate passed, but a requirement is unsure on {listing(unsure)}."] * bool(unsure)
    pools = map(fleet.pool, fleet.mean.headlines)
    if worse := listing(name for pool in pools for name, row in pool.hosts.items() if row.verdict == "worse"):
        warnings.append(f"The gate passed, though {worse} measured worse: that may be chance. More rounds would tell.")
    unseen = f"The gate passed, but it has not judged {listing(fleet.missing)}."
    return "", warnings + [unseen] * bool(fleet.missing)


def _watched(comparison: Comparison) -> list[Row]:
    """A goal says what matters. Without one, the work done must not fall either."""
    leading, watched = comparison.deciding_rows, () if comparison.goal_series else WORK_METRICS
    return [row for row in comparison.rows if row.metric in watched or row in leading]


def _named(rows: list[Row]) -> str:
    return listing(
        (
            f"{series_label(row)} of {place_label(row.workload, row.point)} ({format_change(row.change)})"
            for row in rows
        ),
        most=2,
    )
