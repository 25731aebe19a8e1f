"""One figure on many hosts. The host is the unit of evidence: docs/fleet-results.md gives the reasons and the rates."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist, fmean

import numpy as np

from bench.analysis.intervals import ERROR_RATE, critical_t
from bench.analysis.rows import Row, mean_over_hosts

_ONE_HOST_SHARE = 0.3  # of the error rate of `disagree`, for one host that lies far from all the others
_COMMON_VALUES_TRIED = 41


@dataclass(frozen=True)
class Pool:
    """One series at one point."""

    mean: Row  # its `n_base` and `n_new` count hosts
    hosts: Mapping[str, Row]  # by member, the worst first
    # These hold over the whole fleet. A host's own verdict does not: of 200 unaffected hosts, about 4 are `worse`.
    harmed: Sequence[str]
    gained: Sequence[str]
    disagree: bool

    @property
    def verdicts(self) -> Counter[str]:
        return Counter(row.verdict for row in self.hosts.values())

    @property
    def worst(self) -> str:
        """Empty if the metric has no good direction."""
        return next(iter(self.hosts)) if self.mean.series.lower_is_better is not None else ""


def pool_of(rows: Mapping[str, Row], tolerance: float, *, points: int = 1, series: int = 1) -> Pool:
    """`rows` are by member. The error rate is shared with the other `points` of its series, and the other `series`."""
    hosts = dict(sorted(rows.items(), key=lambda each: _badness(each[1]), reverse=True))
    judged = [row for row in hosts.values() if row.is_judged]
    ratios = [row for row in judged if row.has_ratio]
    noise = fmean(_error(row) ** 2 for row in ratios) if ratios else 0.0
    mean = mean_over_hosts(judged or list(hosts.values()), noise if judged else None, ERROR_RATE / points, tolerance)
    sure: dict[str, Row] = {}
    for _ in judged:  # Holm's method: a host whose change is established no longer counts against the others
        tests, before = max(len(judged) - len(sure), 1) * series, len(sure)
        sure = {name: row for name, row in hosts.items() if _is_beyond_chance(row, tests, tolerance)}
        if len(sure) == before:
            break
    harmed, gained = ([name for name, row in sure.items() if row.verdict == each] for each in ("worse", "better"))
    return Pool(
        mean, hosts, harmed, gained, bool(harmed and gained) or _disagree(ratios, ERROR_RATE / series, tolerance)
    )


def _badness(row: Row) -> float:
    if row.change is None:  # from zero
        return math.inf if (row.difference > 0) == row.series.lower_is_better else -math.inf
    return -row.gain


def _freedom(row: Row) -> int:
    return max((row.visits or min(row.n_base, row.n_new)) - 1, 1)


@cache
def _critical(freedom: int, tests: int) -> float:
    return float(critical_t(freedom, ERROR_RATE / tests))


def _error(row: Row) -> float:
    """The standard error of the log of its ratio. At one point of several it is larger, as its interval is."""
    inner = (row.low if row.difference > 0 else row.high) or 0  # the end that decides its verdict
    return abs(math.log(max(1 + inner, 1e-12) * row.base / row.new)) / _critical(_freedom(row), 1)


def _is_beyond_chance(row: Row, tests: int, tolerance: float) -> bool:
    """Whether its verdict stands when its interval is widened to hold together with that many others."""
    if row.verdict not in ("better", "worse") or (row.change is not None and abs(row.change) <= tolerance):
        return False
    if row.change is None or row.low is None or row.high is None:
        return True
    needed = _critical(_freedom(row), tests)
    if row.has_ratio:
        return abs(row.gain) > needed * _error(row)
    return abs(row.change) > (row.high - row.change) * needed / _critical(_freedom(row), 1)


def _disagree(rows: Sequence[Row], error_rate: float, tolerance: float) -> bool:
    """Whether no band as wide as the tolerance can hold the true changes of all hosts.

    This is Cochran's Q on normal scores. On the t values themselves, many hosts with few rounds would always disagree.
    """
    if len(rows) < 2:
        return False
    logs, errors, freedom = np.array([(math.log(row.new / row.base), _error(row), _freedom(row)) for row in rows]).T
    common = np.quantile(logs, np.linspace(0, 1, _COMMON_VALUES_TRIED))[:, None]
    t = np.maximum(np.abs(logs - common) - max(tolerance / 2, 1e-9), 0) / np.maximum(errors, 1e-12)
    squares = (freedom - 0.5) * np.log1p(t**2 / freedom)  # Wallace's approximation
    together = _chi_squared(len(rows) - 1, (1 - _ONE_HOST_SHARE) * error_rate)
    alone = NormalDist().inv_cdf(_ONE_HOST_SHARE * error_rate / len(rows) / 2) ** 2
    return bool(((squares.sum(-1) > together) | (squares.max(-1) > alone)).all())


def _chi_squared(freedom: int, tail: float) -> float:
    """Wilson and Hilferty's approximation of the quantile."""
    variance = 2 / (9 * freedom)
    return freedom * (1 - variance - NormalDist().inv_cdf(tail) * math.sqrt(variance)) ** 3
