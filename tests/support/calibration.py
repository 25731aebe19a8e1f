"""Simulated runs in the runner's order, judged by the code that serves `bench compare`.

Each kind of noise is a function (generator, runs, trials) -> the log of each trial's value, in the order measured.
"""

import csv
import itertools
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from bench.analysis import intervals
from bench.analysis.clusters import find_clusters
from bench.analysis.rows import TOLERANCE
from bench.analysis.stopping import CONFIRMING_ROUNDS
from bench.planning.order import trial_order

SHAPES = list(itertools.product((2, 3, 4, 6, 8), (1, 7), (3, 4, 6, 10)))  # states, points, rounds
ORDERS = 500
MAX_ROUNDS = 12


@cache
def recording(name):
    with (Path(__file__).parent / "noise" / f"{name}.csv").open() as file:
        return np.log([float(row["lat_mean_ns"]) for row in csv.DictReader(file)])


def recorded(name):
    """Consecutive trials from a random place, with the recording read as a ring."""

    def noise(rng, runs, trials):
        values = recording(name)
        return values[(rng.integers(len(values), size=(runs, 1)) + np.arange(trials)) % len(values)]

    return noise


def independent(size):
    return lambda rng, runs, trials: rng.normal(0, size, (runs, trials))


def heavy_tailed(rng, runs, trials):
    return 0.05 * rng.standard_t(2.5, (runs, trials))


def skewed(rng, runs, trials):
    return rng.exponential(0.1, (runs, trials))


def wandering(rng, runs, trials):
    return np.cumsum(rng.normal(0, 0.03, (runs, trials)), axis=1) + rng.normal(0, 0.02, (runs, trials))


def rhythmic(rng, runs, trials):
    period, phase = rng.uniform(4, 60, (runs, 1)), rng.uniform(0, 2 * np.pi, (runs, 1))
    return 0.15 * np.sin(2 * np.pi * np.arange(trials) / period + phase) + rng.normal(0, 0.05, (runs, trials))


@dataclass(frozen=True)
class Case:
    noise: object
    drift: float = 0.0  # over the whole run
    baseline_noise: float = 1.0  # times that of the other states
    point_noise: tuple = (1,) * 7
    precision: float | None = None
    lost: float = 0.0  # the share of trials after round 3 that fail


@cache
def _positions(states, points, rounds):
    """For each of many seeds, the place in time of (state, point, round)."""
    found = np.empty((ORDERS, states, points, rounds), dtype=int)
    for seed in range(ORDERS):
        order = np.array(trial_order(dict.fromkeys(range(states), range(points)), rounds, seed))
        found[seed, order[:, 1], order[:, 2], order[:, 0] - 1] = np.arange(len(order))
    return found


def lay_out(case, shape, runs, rng):
    """Logs, shaped (run, state, point, round), without any true difference."""
    states, points, rounds = shape
    trials = states * points * rounds
    # More rounds only add to the end of the order.
    positions = _positions(states, points, MAX_ROUNDS)[rng.integers(ORDERS, size=runs), ..., :rounds]
    values = np.take_along_axis(case.noise(rng, runs, trials), positions.reshape(runs, -1), 1).reshape(positions.shape)
    # The extra noise is drawn apart. Scaling a recording's slow swings would give the baseline another level for
    # the whole run, which is a true difference.
    extra = rng.permutation(case.noise(rng, runs, points * rounds).ravel()).reshape(values[:, 0].shape)
    values[:, 0] += math.sqrt(case.baseline_noise**2 - 1) * (extra - extra.mean())
    values -= values[:, 1:].mean()
    values *= np.array(case.point_noise[:points])[:, None]
    values += np.log1p(case.drift * positions / (trials - 1))
    values[..., 3:][rng.random(values[..., 3:].shape) < case.lost] = np.nan
    return values


def estimate(values, base=0, new=-1):
    """As `compare` does it for two of the states."""
    return intervals.paired(values[:, base], values[:, new], _run_noise(values))


def _run_noise(values):
    return intervals.typical_noise(values) if values.shape[1] > 2 and not np.isnan(values).any() else 0.0


def precise_rounds(values, target):
    """Shaped (rounds so far, run): whether the run would end there, by `precise_enough` or at its last round."""
    pairs = {(base, new) for new in range(1, values.shape[1]) for base in (0, new - 1)}
    narrow = np.zeros((MAX_ROUNDS + 1, len(values)), dtype=bool)
    for rounds in range(intervals.MIN_ROUNDS, MAX_ROUNDS + 1):
        so_far = values[..., :rounds]
        noise = _run_noise(so_far)
        found = [intervals.paired(so_far[:, base], so_far[:, new], noise).overall for base, new in pairs]
        narrow[rounds] = np.all([np.exp(centre) * np.sinh(width) <= target for centre, width in found], axis=0)
    enough = np.all([np.roll(narrow, ago, axis=0) for ago in range(CONFIRMING_ROUNDS + 1)], axis=0)
    enough[: intervals.MIN_ROUNDS + CONFIRMING_ROUNDS] = False
    enough[MAX_ROUNDS] = True
    return enough


def gives_verdict(interval):
    """Whether it is `better` or `worse`."""
    low, high = np.expm1(interval.centre - interval.half_width), np.expm1(interval.centre + interval.half_width)
    return ((low > 0) | (high < 0)) & ((low < -TOLERANCE) | (high > TOLERANCE))


def _errors(found):
    """For each run: a false headline, a false point, a headline that misses the truth, a point that does."""
    missed = [abs(each.centre) > each.half_width for each in (found.overall, found.points)]
    return np.array([gives_verdict(found.overall), gives_verdict(found.points).any(-1), missed[0], missed[1].any(-1)])


def error_rates(case, runs, seed, shapes=SHAPES):
    """Shaped (shape, the four rates of `_errors`). An interval's width does not depend on the true change."""
    rng = np.random.default_rng(seed)
    rates = []
    stopped = {}  # with `precision`, a shape's rounds are only the fewest, so its other shapes can share the runs
    for states, points, rounds in shapes:
        if case.precision is None:
            errors = _errors(estimate(lay_out(case, (states, points, rounds), runs, rng)))
        else:
            if (states, points) not in stopped:
                values = lay_out(case, (states, points, MAX_ROUNDS), runs, rng)
                stopped = {(states, points): (values, precise_rounds(values, case.precision))}
            values, enough = stopped[states, points]
            stops = rounds + enough[rounds:].argmax(axis=0)
            errors = np.hstack([_errors(estimate(values[stops == n][..., :n])) for n in np.unique(stops)])
        rates.append(errors.mean(axis=1))
    return np.array(rates)


def within_limits(rates):
    """False verdicts in at most 5.5% of all runs and 8% in the worst shape; the truth covered in at least 94%."""
    false, missed = rates[:, :2], rates[:, 2:]
    return bool(false.mean(axis=0).max() <= 0.055 and false.max() <= 0.08 and missed.mean(axis=0).max() <= 0.06)


def found_rates(noise, shape, change, runs, seed):
    """How often a true change in the last state is found: overall, at the point that fares worst, and at all points."""
    values = lay_out(Case(noise), shape, runs, np.random.default_rng(seed))
    values[:, -1] += math.log1p(change)
    found = estimate(values, -2, -1)
    overall, points = (gives_verdict(each) & (each.centre * change > 0) for each in (found.overall, found.points))
    return overall.mean(), points.mean(axis=0).min(), points.all(axis=1).mean()


def shuffled(name):
    return lambda rng, runs, trials: np.array([rng.permutation(recording(name))[:trials] for _ in range(runs)])


def clustered_rate(noise, trials, runs, seed):
    return np.mean([bool(find_clusters(np.exp(run))) for run in noise(np.random.default_rng(seed), runs, trials)])


def three_clusters_rate(spread, runs, seed):
    """How often the 100 GbE study's clusters are found: 6, 9 and 15 of 30 trials."""
    rng = np.random.default_rng(seed)
    centres = np.repeat([65.0, 83.0, 99.0], [6, 9, 15])
    found = (find_clusters(centres * np.exp(rng.normal(0, spread, 30))) for _ in range(runs))
    return np.mean([[round(np.median(centres[group])) for group in groups] == [65, 83, 99] for groups in found])


ONE_HUMP = {
    "quiet, shuffled": shuffled("quiet"),
    "busy, shuffled": shuffled("busy"),
    "normal": independent(0.1),
    "flat": lambda rng, runs, trials: np.log(rng.uniform(60, 100, (runs, trials))),
    "heavy tails": heavy_tailed,
    "skewed": skewed,
    "capped at line rate": lambda rng, runs, trials: np.minimum(rng.normal(0, 0.1, (runs, trials)), 0),
}
BASIC_NOISE = {"quiet": recorded("quiet"), "busy": recorded("busy"), "independent 2%": independent(0.02)}
PRECISION = {"quiet": 0.15, "busy": 0.15, "independent 2%": 0.02}  # targets that end runs at many different rounds

CASES = {
    **{name: Case(noise) for name, noise in BASIC_NOISE.items()},
    **{f"{name}, 20% drift": Case(noise, drift=0.2) for name, noise in BASIC_NOISE.items()},
    **{f"{name}, baseline 5 times noisier": Case(noise, baseline_noise=5) for name, noise in BASIC_NOISE.items()},
    **{
        f"{name}, precision {PRECISION[name]:.0%}": Case(noise, precision=PRECISION[name])
        for name, noise in BASIC_NOISE.items()
    },
}
HARDER_CASES = {
    "independent 10%": Case(independent(0.1)),
    "independent 0.3%, 20% drift": Case(independent(0.003), drift=0.2),
    "heavy tails": Case(heavy_tailed),
    "skewed": Case(skewed),
    "a random walk": Case(wandering),
    "a rhythm of 4 to 60 trials": Case(rhythmic),
    "one point 5 times noisier": Case(independent(0.05), point_noise=(5, 1, 1, 1, 1, 1, 1)),
    "three points 3 times noisier": Case(independent(0.05), point_noise=(3, 3, 3, 1, 1, 1, 1)),
    "a tenth of later trials lost": Case(independent(0.05), lost=0.1),
}
# name: noise, shape, true change, which of `found_rates`, the least share to find
POWER = {
    **{
        f"{name}: a {-change:.0%} cut, 2 states, 1 point, 6 rounds": (recorded(name), (2, 1, 6), change, 0, least)
        for change, least in ((-0.2, 0.75), (-0.4, 0.95))
        for name in ("quiet", "busy")
    },
    "technote shape, 2% noise: a 3% step, on `overall`": (independent(0.02), (8, 7, 4), -0.03, 0, 0.9),
    "technote shape, 2% noise: a 10% step, at each point": (independent(0.02), (8, 7, 4), -0.1, 1, 0.9),
    "technote shape, 2% noise: a 10% step, at all 7 at once": (independent(0.02), (8, 7, 4), -0.1, 2, 0.9),
}
