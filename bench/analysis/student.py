"""Quantiles of Student's t. Importing scipy for them would take an eighth of all the time of `bench compare`."""

from __future__ import annotations

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def two_sided_t(freedom: ArrayLike, tails: float) -> NDArray[Any]:
    """The t that leaves `tails` outside ±t, for 1 degree of freedom or any from 2 up, whole or not.

    This is G. W. Hill's approximation (Algorithm 396, 1970). It is within 0.05% of scipy's values.
    """
    n = np.maximum(np.asarray(freedom, dtype=float), 2.0)
    a = 1 / (n - 0.5)
    b = 48 / a**2
    c = ((20700 * a / b - 98) * a - 16) * a + 96.36
    d = ((94.5 / (b + c) - 3) / b + 1) * np.sqrt(a * np.pi / 2) * n
    y = (d * tails) ** (2 / n)

    # Far out in the tail: a series in y.
    far = (1 / (((n + 6) / (n * y) - 0.089 * d - 0.822) * (n + 2) * 3) + 0.5 / (n + 4)) * y - 1
    far = far * (n + 1) / (n + 2) + 1 / y

    # Nearer the middle: an expansion about the normal quantile.
    x = NormalDist().inv_cdf(tails / 2)
    c = c + np.where(n < 5, 0.3 * (n - 4.5) * (x + 0.6), 0)
    c = (((0.05 * d * x - 5) * x - 7) * x - 2) * x + b + c
    near = (((((0.4 * x**2 + 6.3) * x**2 + 36) * x**2 + 94.5) / c - x**2 - 3) / b + 1) * x

    squared = np.where(y > 0.05 + a, np.expm1(np.minimum(a * near**2, 700)), far)
    return np.asarray(np.where(np.asarray(freedom) < 1.5, 1 / np.tan(tails * np.pi / 2), np.sqrt(n * squared)))
