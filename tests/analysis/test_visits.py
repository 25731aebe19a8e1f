"""Across a restart, the evidence is the visits."""

import numpy as np
import pytest
from scipy import stats

from bench.analysis.intervals import ERROR_RATE, Sharing
from bench.analysis.rows import compare_series
from bench.analysis.run_data import Series
from bench.analysis.visits import in_batches, units_of


def compared(base, new, *visits):
    sides = ({"": dict(enumerate(values))} for values in (base, new))
    visits = tuple(dict(enumerate(each)) for each in visits)
    return compare_series(Series("w", "iops", unit="1/s"), *sides, paired=True, with_overall=False, visits=visits)[0]


def test_rounds_within_a_visit_count_once():
    gains = np.array([0.1, 0.3, -0.1, 0.3, 0.1])
    visits = np.repeat(range(5), 20)
    row = compared(np.ones(100), np.exp(gains[visits]), 2 * visits, 2 * visits + 1)
    low, high = stats.t.interval(1 - ERROR_RATE, 4, gains.mean(), stats.sem(gains))
    assert (row.n_new, row.visits, row.verdict) == (100, 5, "inconclusive")
    assert (row.low, row.high) == pytest.approx(np.expm1([low, high]), rel=0.01)


def test_one_visit_gives_no_interval():
    row = compared([1, 2, 1, 2], [5, 6, 7, 5], [0] * 4, [1] * 4)
    assert (row.low, row.verdict) == (None, "inconclusive") and "two visits" in row.reason


def test_shared_visits_are_allowed_for_as_a_simulation_says():
    base, new = [0, 2, 2, 4, 4, 6], [1, 1, 3, 3, 5, 5]
    shifts = np.random.default_rng(1).normal(size=(100_000, 7))
    differences = shifts[:, new] - shifts[:, base]
    understated = differences.mean(axis=1).var() / (differences.var(axis=1, ddof=1).mean() / 6)
    sharing = units_of(range(6), dict(enumerate(base)), dict(enumerate(new))).sharing
    assert sharing.inflation == pytest.approx(understated, rel=0.02) and sharing.freedom < 1
    assert units_of(range(4), dict(enumerate(range(4)))).sharing == pytest.approx(Sharing())


def test_a_level_takes_many_rounds_in_ten_batches():
    assert list(in_batches({number: number for number in range(30)}).values()) == np.repeat(range(10), 3).tolist()
    assert in_batches({1: 4, 2: 4, 3: 9}) == {1: 0, 2: 0, 3: 1}
