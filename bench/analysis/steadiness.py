"""Whether samples have stopped moving. Pure Python: the runner asks while a tool is warming up."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean, linear_regression
from typing import NamedTuple

_FEWEST_SAMPLES = 8
_NEGLIGIBLE = 0.01
_NEVER_STEADY = 0.10


class Trend(NamedTuple):
    change: float  # of the fitted line from the first value to the last, as a fraction of their mean
    error: float  # its standard error


def trend(values: Sequence[float]) -> Trend:
    """Fits a line to three or more values whose mean is not zero."""
    count, size = len(values), abs(fmean(values))
    slope, intercept = linear_regression(range(count), values)
    scatter = sum((value - intercept - slope * index) ** 2 for index, value in enumerate(values)) / (count - 2)
    slope_error = math.sqrt(scatter * 12 / (count * (count**2 - 1)))
    return Trend(slope * (count - 1) / size, slope_error * (count - 1) / size)


def is_steady(values: Sequence[float]) -> bool:
    """True once the later half of the samples has a trend that is negligible, or small and lost in their noise."""
    recent = [value for value in values[-max(_FEWEST_SAMPLES, len(values) // 2) :] if math.isfinite(value)]
    if len(recent) < _FEWEST_SAMPLES or fmean(recent) == 0:
        return False
    change, error = trend(recent)
    return abs(change) <= _NEGLIGIBLE or abs(change) <= min(1.5 * error, _NEVER_STEADY)
