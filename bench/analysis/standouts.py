"""Which points of a sweep differ from the rest. Among many equal points one always measures best, by luck."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean

from bench.analysis.rows import Row, log_ratio


def best_point(rows: Sequence[Row]) -> Row | None:
    """Of one series' rows (its points, then its summary), the largest established gain that beats the rest."""
    points = [row for row in rows[:-1] if row.verdict == "better" and _stands_out(row, rows[:-1])]
    return max(points, key=lambda row: row.gain, default=None)


def worse_points(rows: Sequence[Row]) -> list[Row]:
    """The points with an established loss that the summary row does not tell of."""
    overall = rows[-1].verdict
    worse = [row for row in rows[:-1] if row.verdict == "worse" and overall != "worse"]
    return [row for row in worse if overall == "better" or row.change is None or _stands_out(row, rows[:-1])]


def _stands_out(row: Row, points: Sequence[Row]) -> bool:
    """Whether a point's change goes further than the mean of the others.

    The points' intervals hold all at once (Bonferroni), so a margin made of them allows for the number of points.
    They add as independent errors do. Noise that the points share cancels in the gap, and only makes this stricter.
    """
    rest = [other for other in points if other is not row and other.low is not None]
    if not rest or row.low is None:
        return False
    rises = row.difference > 0
    gap = log_ratio(row.change) - fmean(log_ratio(other.change) for other in rest)
    own = log_ratio(row.low if rises else row.high) - log_ratio(row.change)
    theirs = ((log_ratio(other.high if rises else other.low) - log_ratio(other.change)) / len(rest) for other in rest)
    return (gap if rises else -gap) > math.hypot(own, *theirs) + 1e-9  # more than a rounding error
