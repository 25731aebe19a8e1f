import numpy as np
import pytest

from bench.analysis.rows import compare_series
from bench.analysis.run_data import Series
from bench.analysis.standouts import best_point, worse_points
from bench.analysis.wording import conclusion, format_change, format_interval


def sweep(chance, gains, rounds=5, noise=0.01, paired=True):
    """The rows of a throughput that truly gains this much at each point."""
    base, new = (
        {
            f"p{point}": dict(enumerate((1 + gain * side) * chance.lognormal(0, noise, rounds)))
            for point, gain in enumerate(gains)
        }
        for side in (0, 1)
    )
    return compare_series(
        Series("w", "throughput", unit="bit/s"), base, new, paired=paired, with_overall=len(gains) > 1
    )


@pytest.mark.parametrize(("gain", "words"), [(0.01, "gains 1.0%"), (-0.01, "loses 1.0%")])
def test_a_small_change_is_not_called_none(gain, words):
    rows = sweep(np.random.default_rng(1), [gain], rounds=20, noise=0.0005)
    assert conclusion("it", "throughput", rows, 0.02).startswith(f"it {words}, within the 2% tolerance")


@pytest.mark.parametrize(("points", "rounds", "gain"), [(2, 4, 0.1), (20, 5, 0.01), (20, 3, -0.015), (7, 10, 0.3)])
def test_among_equal_points_one_is_seldom_singled_out(points, rounds, gain):
    chance = np.random.default_rng(1)
    sweeps = (sweep(chance, [gain] * points, rounds) for _ in range(200))
    assert sum(bool(best_point(rows) or worse_points(rows)) for rows in sweeps) <= 10


def test_a_point_that_differs_is_singled_out():
    rows = sweep(np.random.default_rng(1), [0.06, -0.06, *[0] * 18])
    assert conclusion("it", "throughput", rows, 0.02).endswith("at p0; it is worse at p1.")


@pytest.mark.parametrize(
    ("change", "low", "high", "shown"),
    [
        (0.38, 0.35, 0.41, "+38% +35 to +41%"),
        (0.33, 0.328, 0.332, "+33% +32.8 to +33.2%"),
        (0.333, 0.332, 0.334, "+33.3% +33.2 to +33.4%"),
        (-0.0102, -0.0103, -0.0101, "-1.02% -1.03 to -1.01%"),
        (0, -0.0002, 0.0002, "0.0% -0.02 to +0.02%"),
        (0.5, 0.5, 0.5, "+50% no spread"),
    ],
)
def test_an_intervals_ends_never_read_the_same(change, low, high, shown):
    assert f"{format_change(change, low, high)} {format_interval(low, high)}" == shown
