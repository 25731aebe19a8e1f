"""What each value of a search does to one figure, from all of its trials at once: see docs/methods/search.md.

It is a Bayesian regression on terms such as "the scheduler is kyber". These estimates only steer a search: what it
claims comes from fresh rounds.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bench.analysis.intervals import Array
from bench.analysis.tried import Tried

Term = Mapping[int, Collection[int]]  # it holds where each of these vars has one of these choices

_USUAL_EFFECT = 0.03  # of a value, in logs
_PAIR_SHARE = 0.1  # of its vars' effects: what a pair usually adds to them
# A group's size is pulled towards the usual one with the first weight, and a term's size towards its group's
# with the second.
_HABIT, _KINSHIP = 0.5, 1.0
_RESTART_SHIFT = 0.02
_LEAST_NOISE = 0.001
_WANDERINGS = (0.01, 0.1, 0.5, 3.0)  # how far the machine's level moves in a round, over a trial's own variance
_TAIL = 8  # the degrees of freedom of the noise
_MOST_PAIR_TERMS, _MOST_WHOLE_TERMS = 120, 30


class Terms:
    def __init__(self, sizes: Sequence[int], terms: Sequence[Term]) -> None:
        self._starts = np.cumsum([0, *sizes[:-1]])
        self._members = np.zeros((sum(sizes), len(terms)), dtype=np.float32)
        self._lengths = np.array([len(term) for term in terms], dtype=np.float32)
        for column, term in enumerate(terms):
            for var, choices in term.items():
                for choice in choices:
                    self._members[self._starts[var] + choice, column] = 1

    def of(self, candidates: Array) -> Array:
        """Which terms hold: from the shape (..., var) to (..., term)."""
        flat = candidates.reshape(-1, candidates.shape[-1])
        chosen = np.zeros((len(flat), len(self._members)), dtype=np.float32)
        chosen[np.arange(len(flat))[:, None], flat + self._starts] = 1
        return np.asarray(chosen @ self._members == self._lengths).reshape(*candidates.shape[:-1], -1)


@dataclass(frozen=True)
class Effects:
    terms: Terms
    mean: Array  # by term
    covariance: Array
    levels: Array  # what is left of each round without the effects
    centre: Array  # how often each term has held

    def at(self, candidates: Array, weights: Array | None = None) -> Array:
        """Their scores. `weights` are draws in the shape (draw, term), for candidates shaped (draw, any, var)."""
        held = self.terms.of(candidates) - self.centre
        own = held @ self.mean if weights is None else (held @ weights[..., None])[..., 0]
        return np.asarray(own + self.levels.mean() + self.centre @ self.mean)

    def doubt(self, candidates: Array, against: Array | None = None) -> Array:
        """The standard deviation of their scores, or of their differences from another candidate's."""
        held = self.terms.of(candidates) - (self.centre if against is None else self.terms.of(against).astype(float))
        return np.asarray(np.sqrt(np.maximum(((held @ self.covariance) * held).sum(-1), 0)))

    def draws(self, count: int, boldness: float, generator: np.random.Generator) -> Array:
        root = np.linalg.cholesky(self.covariance + 1e-10 * np.eye(len(self.mean)))
        return np.asarray(self.mean + boldness * generator.standard_normal((count, len(self.mean))) @ root.T)


def fit_effects(tried: Tried, scores: Array) -> Effects:
    """First each value alone. Then also pairs of the vars that matter most, and the candidates that were repeated."""
    values, candidates = tried.search.values, tried.candidates
    sizes = [len(own) + 1 for own in values.values()]
    slow = candidates[:, [var in tried.search.slow for var in values]]
    restarts = np.append(False, (slow[1:] != slow[:-1]).any(axis=1))
    groups: list[list[Term]] = [[{var: [choice]} for choice in range(size)] for var, size in enumerate(sizes)]
    for var, own in enumerate(values.values()):
        if len(own) > 2 and all(re.match(r"[-+]?\.?\d", value) for value in own):  # neighbours are likely alike
            groups.append([{var: range(first, sizes[var])} for first in range(1, sizes[var])])
    usual = [_USUAL_EFFECT * (1 if at < len(sizes) else 0.5) for at in range(len(groups))]
    fit = _Fit(scores, restarts)
    alone = fit.of(Terms(sizes, [term for group in groups for term in group]), groups, usual, candidates)
    if len(sizes) < 2:
        return alone
    reach = [
        max(float(np.ptp(alone.at(np.outer(range(size), np.eye(len(sizes), dtype=int)[var])))), 1e-3)
        for var, size in enumerate(sizes)
    ]
    room = _MOST_PAIR_TERMS
    for a, b in sorted(combinations(range(len(sizes)), 2), key=lambda pair: -reach[pair[0]] * reach[pair[1]]):
        seen = sorted(set(map(tuple, candidates[:, [a, b]].tolist())))
        if (room := room - len(seen)) < 0:
            break
        groups.append([{a: [first], b: [second]} for first, second in seen])
        usual.append(_PAIR_SHARE * math.sqrt(reach[a] * reach[b]))
    repeated = Counter(each.candidate for each in tried.good).most_common(_MOST_WHOLE_TERMS)
    if len(sizes) > 2 and (wholes := [whole(enumerate(each)) for each, times in repeated if times > 1]):
        groups.append(wholes)
        usual.append(_USUAL_EFFECT / 5)
    return fit.of(Terms(sizes, [term for group in groups for term in group]), groups, usual, candidates)


def whole(choices: Iterable[tuple[int, int]]) -> Term:
    return {var: [choice] for var, choice in choices}


class _Fit:
    """What it learns of the noise carries over from one fit to the next."""

    def __init__(self, scores: Array, restarts: Array) -> None:
        self._scores, self._restarts = scores, restarts
        self._noise = max(0.3 * float(scores.std()), _LEAST_NOISE)
        self._wandering, self._trust = _WANDERINGS[1], np.ones(len(scores))
        self._learned = np.empty(0)

    def of(self, terms: Terms, groups: Sequence[Sequence[Term]], usual: Sequence[float], candidates: Array) -> Effects:
        """Each group of terms learns its own size, so a var that does nothing soon adds no noise."""
        held, group = terms.of(candidates).astype(float), np.repeat(range(len(groups)), list(map(len, groups)))
        expected = np.square(usual)
        # It starts from large effects: from small ones, a few trials of a tenfold gain would pass for noise.
        prior = np.append(self._learned, 4 * expected[group][len(self._learned) :])
        prior += 0 if len(self._learned) else self._scores.var()
        for turn in range(3 if len(self._learned) else 6):
            if turn % 3 == 0:
                rows = self._surprises(np.column_stack([held, self._scores]), self._wandering)
                x, y = rows[:, :-1], rows[:, -1]
            weighted = x.T * self._trust / self._noise**2
            covariance = np.linalg.inv(weighted @ x + np.diag(1 / prior))
            mean = covariance @ (weighted @ y)
            known = np.clip(1 - np.diag(covariance) / prior, 0, 1)
            sizes = (np.bincount(group, mean**2) + _HABIT * expected) / (np.bincount(group, known) + _HABIT)
            prior = (mean**2 + _KINSHIP * sizes[group]) / (known + _KINSHIP)
            self._weigh(y - x @ mean, float(known.sum()))
            if turn % 3 == 2 and not len(self._learned):
                self._wandering = min(_WANDERINGS, key=lambda each: self._misfit(self._scores - held @ mean, each))
        self._learned = prior
        return Effects(terms, mean, covariance, self._scores - held @ mean, held.mean(axis=0))

    def _weigh(self, errors: Array, used: float) -> None:
        """A wild trial counts for less."""
        squares, free = errors**2, max(len(errors) - 1 - used, 0)
        variance = (float(self._trust @ squares) + self._noise**2) / (free + 1)
        self._noise = max(math.sqrt(variance), _LEAST_NOISE)
        self._trust = (_TAIL + 1) / (_TAIL + squares / self._noise**2)

    def _gains(self, wandering: float) -> tuple[list[float], Array]:
        """Kalman's filter for the machine's level: each round's gain, and the weight of that round's surprise."""
        shift, variance, gains = (_RESTART_SHIFT / self._noise) ** 2, 1e12, []
        for restarted in self._restarts.tolist():
            variance += wandering + 2 * shift * restarted
            gains.append(variance := variance / (variance + 1))
        return gains, np.sqrt((1 - np.array(gains)) / (1 - min(gains)))

    def _surprises(self, rows: Array, wandering: float) -> Array:
        """Each row less the level of those just before it, so that drift cancels."""
        gains, scales = self._gains(wandering)
        level, found = rows[0], []
        for row, gain in zip(rows if rows.ndim > 1 else rows.tolist(), gains, strict=True):
            found.append(surprise := row - level)
            level = level + gain * surprise
        return np.asarray((np.array(found).T * scales).T)

    def _misfit(self, levels: Array, wandering: float) -> float:
        scales = self._gains(wandering)[1][1:]
        size = np.abs(self._surprises(levels, wandering)[1:]).sum()
        return float(len(scales) * math.log(size + 1e-12) - np.log(scales).sum())
