"""Simulated fleets on the recorded noise, judged by the code that serves `bench compare`.

Each host is a run of two states and 20 rounds in the runner's order, from a random place in a recording.
"""

import math
from dataclasses import replace

import numpy as np

from bench.analysis.pooling import pool_of
from bench.analysis.rows import TOLERANCE, _verdict, compare_series
from bench.analysis.run_data import Series
from bench.planning.order import trial_order
from tests.support.calibration import recorded

ROUNDS = 20
LATENCY = Series("qd1", "latency_mean", unit="us")
USUAL_GAIN, SPREAD = math.log(0.85), 0.1
# Each gives the logs of the hosts' true ratios, around USUAL_GAIN.
DIFFERING = {
    "normal": lambda rng, hosts: USUAL_GAIN + rng.normal(0, SPREAD, hosts),
    "slight": lambda rng, hosts: USUAL_GAIN + rng.normal(0, SPREAD / 5, hosts),
    "two kinds": lambda rng, hosts: USUAL_GAIN + 0.3 * ((rng.random(hosts) < 0.2) - 0.2),
}
UNHARMED = {
    "gain exactly 0": lambda rng: np.zeros(19),
    "half gain 0, half 15%": lambda rng: USUAL_GAIN * (np.arange(19) % 2),
    "one gains 0, the rest 15%": lambda rng: USUAL_GAIN * (np.arange(19) > 0),
}


def rounds_of(noise, rng, change=0.0):
    """The values of each state, by round."""
    order = trial_order({0: [0], 1: [0]}, ROUNDS, int(rng.integers(1 << 30)))
    sides = [{}, {}]
    for (number, state, _), value in zip(order, recorded(noise)(rng, 1, len(order))[0], strict=True):
        sides[state][number] = math.exp(value + change * state) / 1000
    return sides


def row_of(sides):
    return compare_series(LATENCY, {"": sides[0]}, {"": sides[1]}, paired=True, with_overall=False)[0]


def shifted(row, change):
    """The row that the same noise gives with this true change. A test holds it to `row_of`, which is far slower."""
    ratio = math.exp(change)
    centre, low, high = ((1 + each) * ratio - 1 for each in (row.change, row.low, row.high))
    verdict = _verdict(low, high, True, TOLERANCE)
    return replace(row, new=row.new * ratio, change=centre, low=low, high=high, verdict=verdict)


class Fleets:
    """Draws its hosts from `runs` simulated runs on each recording, without a true change."""

    def __init__(self, noises, runs, seed):
        self.rng = np.random.default_rng(seed)
        self._rows = [row_of(rounds_of(noise, self.rng)) for noise in noises for _ in range(runs)]

    def pool(self, changes):
        chosen = self.rng.choice(len(self._rows), len(changes), replace=False)
        rows = (shifted(self._rows[at], change) for at, change in zip(chosen, changes, strict=True))
        return pool_of({str(host): row for host, row in enumerate(rows)}, TOLERANCE)

    def differing(self, gains, hosts, fleets):
        """How often the interval holds the mean of these hosts and of all their like, and they are said to disagree."""
        found = []
        for _ in range(fleets):
            changes = gains(self.rng, hosts)
            pool = self.pool(changes)
            holds = (pool.mean.low <= math.expm1(mean) <= pool.mean.high for mean in (changes.mean(), USUAL_GAIN))
            found.append([*holds, pool.disagree])
        return np.mean(found, axis=0)

    def agreeing(self, hosts, fleets):
        """How often they are said to disagree, and the interval holds their gain."""
        pools = (self.pool([USUAL_GAIN] * hosts) for _ in range(fleets))
        return np.mean([[it.disagree, it.mean.low <= math.expm1(USUAL_GAIN) <= it.mean.high] for it in pools], axis=0)

    def one_harmed(self, others, fleets):
        """Of 20 hosts, how often the one with 20% more latency is named, and how often any other is."""
        harmed = [set(self.pool([math.log(1.2), *others(self.rng)]).harmed) for _ in range(fleets)]
        return np.mean([["0" in names, bool(names - {"0"})] for names in harmed], axis=0)
