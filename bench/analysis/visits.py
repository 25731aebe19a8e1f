"""What counts as one piece of evidence where restarts or reboots part the states.

A restart shifts the level by its own chance amount. All rounds of one visit share that shift, so they count once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from bench.analysis.intervals import MIN_ROUNDS, Array, Sharing

Visits = Mapping[int, int]  # of one state: the visit that each of its rounds lay in
_FEWEST_VISITS = 2
_BATCHES = 10


@dataclass(frozen=True)
class Units:
    """The rounds that count as one, as columns of a (point, round) array."""

    columns: Sequence[Sequence[int]]
    visits: int  # of the state that has fewest
    sharing: Sharing

    @property
    def give_an_interval(self) -> bool:
        return self.visits >= _FEWEST_VISITS

    def means(self, values: Array) -> Array:
        """In the shape (point, unit), with NaN where a point has no trial."""
        member = np.zeros((values.shape[-1], len(self.columns)))
        for unit, columns in enumerate(self.columns):
            member[columns, unit] = 1
        counts = ~np.isnan(values) @ member
        return np.asarray(np.nan_to_num(values) @ member / np.where(counts, counts, np.nan))


def units_of(rounds: Sequence[int], *states: Visits) -> Units:
    """For one state's level, or the difference of two. Too few visits for an interval leave the rounds apart."""
    keys = {
        column: tuple(state[number] for state in states)
        for column, number in enumerate(rounds)
        if all(number in state for state in states)
    }
    columns = [list(own) for _, own in groupby(keys, keys.get)]
    if len(columns) < MIN_ROUNDS:
        columns = [[column] for column in keys]
    visits = np.array([keys[own[0]] for own in columns]).reshape(-1, len(states)).T
    fewest = min(len(set(own)) for own in visits)
    shares = np.array([len(own) / len(keys) for own in columns])
    return Units(columns, fewest, _sharing(visits, shares) if fewest >= _FEWEST_VISITS else Sharing())


def in_batches(visits: Visits) -> Visits:
    """Slow noise makes neighbours alike. Pairing cancels that, but a state's own level must count them as one."""
    places = {visit: place for place, visit in enumerate(sorted(set(visits.values())))}
    return {number: places[visit] * min(_BATCHES, len(places)) // len(places) for number, visit in visits.items()}


def _sharing(visits: Array, shares: Array) -> Sharing:
    """Units differ in their share of the rounds, and one visit can end a unit and begin the next.

    This allows for the worst case, in which all noise comes from the visits.
    """
    covariance = np.equal(visits[:, :, None], visits[:, None, :]).sum(axis=0)
    count, centred = len(shares), covariance - covariance.mean(axis=0)
    scatter = np.trace(centred) / (count - 1)
    freedom = np.trace(centred) ** 2 / (centred * centred.T).sum()
    return Sharing(float(count * shares @ covariance @ shares / scatter), float(freedom / (count - 1)))
