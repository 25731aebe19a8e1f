"""The numeric core: intervals from rounds. docs/methods/verdicts.md gives the reasons.

Arrays are shaped (..., point, round), with NaN for a missing trial and at least `MIN_ROUNDS` values per point.
Leading axes are independent runs, so the calibration puts thousands at once through the code that serves `compare`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.analysis.student import two_sided_t

Array = NDArray[Any]
ByRound = Mapping[int, float]

MIN_ROUNDS = 3
ERROR_RATE = 0.045  # a little under 5%, since real noise is not quite normal
_FEW_ROUNDS_SHARE = 0.7  # of the error rate, for three rounds: there a skewed noise misleads the most
_OWN_SHARE = 0.2  # of the error rate, for a point so much quieter than the others that it is better off alone
_LUCK_FLOOR = 0.3  # a variance under this share of what the rest of the run shows is taken to be luck
_TINY = 1e-100


class Interval(NamedTuple):
    centre: Array
    half_width: Array


class Intervals(NamedTuple):
    points: Interval  # (..., point); these intervals hold for all points at once
    overall: Interval  # (...)


class Sharing(NamedTuple):
    """What it costs that the values are not independent, or not of equal weight: see `visits.py`."""

    inflation: float = 1.0  # of the variance
    freedom: float = 1.0  # the share of the degrees of freedom that is left


_UNSHARED = Sharing()


class _Variance(NamedTuple):
    """The variance of a mean, with its degrees of freedom."""

    value: Array
    freedom: Array

    def plus(self, other: _Variance) -> _Variance:
        """Welch's rule."""
        total = self.value + other.value
        share = (self.value + _TINY) / (total + 2 * _TINY)
        return _Variance(total, 1 / (share**2 / self.freedom + (1 - share) ** 2 / other.freedom))

    def half_width(self, error_rate: float) -> Array:
        return np.asarray(critical_t(self.freedom, error_rate) * np.sqrt(self.value))


@dataclass(frozen=True)
class _Means:
    points: Array
    own: _Variance  # of each point, from its rounds alone
    borrowed: _Variance  # of each point, from the rounds of all points
    overall: _Variance

    def intervals(self) -> Intervals:
        overall = Interval(self.points.mean(-1), self.overall.half_width(ERROR_RATE))
        count = self.points.shape[-1]
        if count == 1:
            return Intervals(Interval(self.points, overall.half_width[..., None]), overall)
        each = ERROR_RATE / count
        # Never narrower than the point's own plain interval, however unlike the others it is.
        narrowest, widest = self.own.half_width(ERROR_RATE), self.own.half_width(each * _OWN_SHARE)
        widths = np.clip(self.borrowed.half_width(each), narrowest, widest)
        return Intervals(Interval(self.points, widths), overall)


def critical_t(freedom: Array | float, error_rate: float) -> Array:
    usual, few = two_sided_t(freedom, error_rate), np.asarray(freedom) < MIN_ROUNDS - 0.01
    return np.where(few, two_sided_t(freedom, _FEW_ROUNDS_SHARE * error_rate), usual) if few.any() else usual


def paired(base: Array, new: Array, run_noise: Array | float = 0.0, sharing: Sharing = _UNSHARED) -> Intervals:
    """`new - base`, round by round. `run_noise` is from `typical_noise`."""
    # Two states of one round lie about half a round apart. When the shuffle happens to keep their order, a steady
    # drift gives the same difference every time, so the scatter alone would not show it.
    drift = (slope_per_round((base + new) / 2) / 2) ** 2
    return _means(new - base, sharing, drift, run_noise).intervals()


def unpaired(base: Array, new: Array, sharing: tuple[Sharing, Sharing] = (_UNSHARED, _UNSHARED)) -> Intervals:
    """`new - base`, where the rounds of one side have nothing to do with those of the other."""
    a, b = _means(base, sharing[0]), _means(new, sharing[1])
    return _Means(
        b.points - a.points, a.own.plus(b.own), a.borrowed.plus(b.borrowed), a.overall.plus(b.overall)
    ).intervals()


def level(values: Array, sharing: Sharing = _UNSHARED) -> Intervals:
    """The mean of one state."""
    return _means(values, sharing).intervals()


def typical_noise(states: Array) -> Array:
    """The variance of a round's difference between neighbours in (..., state, point, round): their lower median."""
    differences = np.diff(states, axis=-3)
    variances = _round_variance(*_residuals(differences)[1:])
    return np.asarray(np.sort(variances, axis=-1)[..., (variances.shape[-1] - 1) // 2])


def slope_per_round(values: Array) -> Array:
    """The least-squares slope that all points share."""
    rounds = np.where(np.isnan(values), np.nan, np.arange(values.shape[-1]))
    x, y = _residuals(rounds)[1], _residuals(values)[1]
    return np.asarray((x * y).sum((-1, -2)) / (x * x).sum((-1, -2)))


def narrowing(rounds: int, more: Array | int) -> Array:
    """The share of a half-width from `rounds` that is left with `more` in all, if the noise stays as it is."""
    return np.asarray(critical_t(more - 1, ERROR_RATE) / critical_t(rounds - 1, ERROR_RATE) * np.sqrt(rounds / more))


def most_worth_naming(rounds: int) -> int:
    return max(200, 10 * rounds)


def rounds_to_reach(wanted: float, half_width: float, rounds: int) -> int:
    """About how many rounds in all would bring `half_width` down to `wanted`."""
    counts = np.arange(rounds + 1, most_worth_naming(rounds) + 2)
    enough = counts[half_width * narrowing(rounds, counts) <= wanted]
    return int(enough[0] if len(enough) else counts[-1])


def _residuals(values: Array) -> tuple[Array, Array, Array]:
    """Each point's mean, what is left of each value (0 where missing), and each point's count."""
    present = ~np.isnan(values)
    counts = present.sum(-1)
    means = np.where(present, values, 0).sum(-1) / counts
    return means, np.where(present, values - means[..., None], 0), counts


def _typical_count(counts: Array) -> Array:
    return np.asarray(1 / (1 / counts).mean(-1))


def _round_variance(residuals: Array, counts: Array) -> Array:
    """The variance of a round's mean over the points. It assumes nothing of how the points move together."""
    shares = residuals / np.sqrt(counts * (counts - 1))[..., None]
    return np.asarray((shares.mean(-2) ** 2).sum(-1) * _typical_count(counts))


def _means(values: Array, sharing: Sharing, drift: Array | float = 0.0, run_noise: Array | float = 0.0) -> _Means:
    means, residuals, counts = _residuals(values)
    points, rounds = values.shape[-2], _typical_count(counts)
    own = (residuals**2).sum(-1) / (counts - 1)
    pooled = own.mean(-1) + _TINY
    shared = np.minimum(_round_variance(residuals, counts), pooled)
    others = max(points - 1, 1)
    separate = (pooled - shared) * points / others

    # Pooling is worth fewer points than there are when they are unequally noisy, or move together.
    as_unequal = points / ((((own + _TINY) / pooled[..., None]) ** 2).mean(-1))
    as_correlated = 1 / ((shared / pooled) ** 2 + (1 - shared / pooled) ** 2 / others)
    freedom = (rounds - 1) * np.minimum(as_unequal, as_correlated)

    borrowed = np.maximum(own, np.maximum(pooled, drift + separate)[..., None])
    overall = np.maximum(shared, np.maximum(drift + _LUCK_FLOOR * separate / points, _LUCK_FLOOR * run_noise))
    variances = (
        (np.maximum(own, np.asarray(drift)[..., None]) / counts, counts - 1),
        (borrowed / counts, freedom[..., None]),
        (overall / rounds, rounds - 1),
    )
    return _Means(means, *(_Variance(value * sharing.inflation, free * sharing.freedom) for value, free in variances))
