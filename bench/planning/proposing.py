"""Which candidates a search measures next, and which it puts forward in the end."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from bench.analysis.effects import Effects, Terms, fit_effects, whole
from bench.analysis.intervals import Array
from bench.analysis.tried import Figures, RuledOut, Tried
from bench.model.errors import BenchError, did_you_mean
from bench.model.goal import Goal
from bench.model.search import Candidate

_BOLDNESS = 1.5  # draws are wider than the doubt, since a close second teaches more than the leader does
# A change stays in the pick only if it gains more than both of these, in logs and in standard deviations. Together,
# the changes that are dropped may lose twice as much.
_TIE, _TIE_DEVIATIONS = 0.005, 0.9
_MOST_ENUMERATED = 300
_FEWEST_ROUNDS = 10
_RESCUE = 5.0  # in logs: the worth of meeting a requirement that the host misses as it is

Scoring = Callable[[Array], Array]  # of candidates in the shape (draw, any, var)


class Proposer:
    def __init__(self, tried: Tried, goal: Goal, linked: Iterable[Sequence[str]], seed: int) -> None:
        """`linked` has the vars of each item and option."""
        self._tried, self._goal, names = tried, goal, list(tried.search.values)
        self._sizes = [len(own) + 1 for own in tried.search.values.values()]
        self._slow = np.array([name in tried.search.slow for name in names])
        self._linked = [[*map(names.index, own)] for own in linked if set(own) <= set(names)]
        self._random = np.random.default_rng([seed, len(tried.rounds)])

    def opening(self, count: int, room: int, sides: int) -> list[Candidate]:
        """Every candidate once, if `room` rounds and `sides` restarts hold them twice. Else every value twice."""
        tried, sure = self._tried, self._sure
        if (
            math.prod(self._sizes) <= min(room / 2, _MOST_ENUMERATED)
            and np.prod(self._sizes, where=self._slow) <= sides
        ):
            seen = {each.candidate for each in tried.rounds}
            every = self._random.permutation(self._every[~sure(self._every)])
            left = [each for each in dict.fromkeys(_tuples(every)) if each not in seen]
            here = [each for each in left if self.side_of(each) == self.side_of(tried.rounds[-1].candidate)]
            return here or [each for each in left if self.side_of(each) == self.side_of(left[0])]
        counts = tried.counts + Counter(choice for each in tried.failures for choice in enumerate(each.candidate))
        barred = {each.choices[0] for each in tried.ruled_out if len(each.choices) == 1}
        choices = [[(var, at) for at in range(size) if (var, at) not in barred] for var, size in enumerate(self._sizes)]
        if min(counts[choice] for own in choices for choice in own) >= 2 or len(tried.rounds) > room / 2:
            return []
        found: list[list[int]] = []
        for _ in range(count):
            least = [min(own, key=lambda choice: counts[choice] + self._random.random())[1] for own in choices]
            found.append(np.where(self._slow, found[0], least).tolist() if found else least)
            counts.update(enumerate(found[-1]))
        made = self._whole(np.array(found))
        return _tuples(made[~sure(made)])

    def clearing(self) -> list[Candidate]:
        """Each suspect alone, on top of the last candidate that worked."""
        last, found = self._tried.good[-1].candidate, []
        for var, choice in self._tried.suspects:
            own = np.array(last)
            for other in (other for linked in self._linked if var in linked for other in linked):
                own[other] = own[other] or 1
            own[var] = choice
            found.append(own)
        made = np.array(found, dtype=int).reshape(-1, len(last))
        return _tuples(made[~self._sure(made)]) if found else []

    def drawn(self, count: int) -> list[Candidate]:
        """Thompson's sampling: each is the best under one draw of the effects. All lie on one side of the restarts."""
        side = self._best(self._scoring(self._sure, 1), 1)[0] if self._slow.any() else None
        if side is not None and self._slow.all():
            return _tuples(side[None]) * count
        return _tuples(self._best(self._scoring(self._sure, count), count, side))

    @cached_property
    def pick(self) -> Candidate:
        """The fewest changes that tie with the best."""
        score = self._scoring(self._barring(self._tried.ruled_out))
        best = pick = self._best(score, 1)[0]
        # Among many vars, more look good by luck.
        lost, deviations = 0.0, _TIE_DEVIATIONS * max(len(pick) / 8, 1) ** (1 / 3)
        while pick.any():
            fewer = self._whole(np.where(np.eye(len(pick), dtype=bool)[pick > 0], 0, pick))
            losses = score(pick[None, None])[0] - score(fewer[None])[0]
            allowed = np.maximum(_TIE, deviations * self.effects.doubt(fewer, pick))
            in_all = 2 * np.maximum(_TIE, deviations * self.effects.doubt(fewer, best))
            if not (ties := (losses <= allowed) & (lost + losses <= in_all)).any():
                break
            least = np.where(ties, losses, np.inf).argmin()
            pick, lost = fewer[least], lost + losses[least]
        return tuple(pick.tolist())

    @property
    def gain(self) -> float:
        """Of the pick, in logs."""
        unchanged, picked = self.effects.at(np.array([[0] * len(self._sizes), self.pick]))
        return float(picked - unchanged)

    @property
    def rounds_to_confirm(self) -> float:
        """With room to spare, since the search flatters its pick, and the noise may grow."""
        doubt = float(self.effects.doubt(np.array([self.pick]), np.zeros(len(self._sizes), dtype=int))[0])
        noise = float(np.diff(self.effects.levels, prepend=self.effects.levels[0]).std())
        return max((5 * noise / max(self.gain - doubt, 1e-3)) ** 2, _FEWEST_ROUNDS)

    @cached_property
    def effects(self) -> Effects:
        return fit_effects(self._tried, self._measured(self._tried.of_goal(self._goal), self._goal.metric).scores)

    def side_of(self, candidate: Candidate) -> Candidate:
        return tuple(itertools.compress(candidate, self._slow))

    @cached_property
    def _limits(self) -> list[tuple[Effects, float]]:
        """Each requirement's effects, with the standard error that a state's level will have in the fresh rounds."""
        found = []
        for requirement in self._goal.requirements:
            figures = self._measured(self._tried.of_requirement(requirement, self._goal), requirement.name)
            effects = fit_effects(self._tried, figures.scores)
            # A state will have about a fifteenth as many trials as the search, and its level rests on ten batches.
            each = max(len(effects.levels) // 150, 1)
            batches = np.convolve(effects.levels[:: 5 if each > 1 else 1], np.ones(each) / each, "valid")
            found.append((effects, max(float(batches.std()) / math.sqrt(10), 1e-4)))
        return found

    def _measured(self, figures: Figures | None, name: str) -> Figures:
        if figures is None:
            known = (each.name for trial in self._tried.good[0].trials for each in trial.metrics)
            raise BenchError(f"The search cannot judge '{name}' by what the trials give. {did_you_mean(name, known)}")
        return figures

    def _scoring(self, barred: Scoring, draws: int = 0) -> Scoring:
        """The gain, weighed by the chance that the fresh rounds show each requirement to be met."""
        goal, *others = (
            each.draws(draws, _BOLDNESS, self._random) if draws else None
            for each in (self.effects, *(it for it, _ in self._limits))
        )

        def rooms(candidates: Array, side: int) -> Iterator[Array]:
            """In standard deviations: how far the interval will lie within the limit or, for -1, beyond it."""
            for (each, error), own in zip(self._limits, others, strict=True):
                doubt = np.hypot(1.4 * error, 0 if draws else each.doubt(candidates))
                yield (side * each.at(candidates, own) - 2.3 * error) / doubt

        unchanged = np.zeros((max(draws, 1), 1, len(self._sizes)), dtype=int)
        # Where the host misses a requirement as it is, meeting that is worth more than any gain.
        start = self.effects.at(unchanged, goal) - sum(_RESCUE * _chance(room) for room in rooms(unchanged, -1))

        def score(candidates: Array) -> Array:
            worth = self.effects.at(candidates, goal) - start
            for room in rooms(candidates, 1):
                worth = np.minimum(worth, worth * _chance(room) ** 2) + 1e-4 * np.minimum(room, 0)
            return np.asarray(worth - 1e6 * barred(candidates))

        return score

    def _best(self, score: Scoring, count: int, side: Array | None = None) -> Array:
        """For each draw: from the best of a pool, one var after another is improved."""
        is_small, rows = math.prod(self._sizes) <= _MOST_ENUMERATED, np.arange(count)
        pool = self._every
        if not is_small:
            chance = self._random.integers(self._sizes, size=(32 if count > 1 else 256, len(self._sizes)))
            pool = np.vstack([self._tried.candidates[:1], self._tried.candidates[-32:], chance])
        pool = self._whole(pool if side is None else np.where(self._slow, side, pool))
        best = pool[score(pool[None]).argmax(axis=1)]
        free = [var for var in range(len(self._sizes)) if side is None or not self._slow[var]]
        moves = np.array([(var, choice) for var in free for choice in range(self._sizes[var])])
        for _ in range(0 if is_small else 2 * len(free)):
            near = np.repeat(best[:, None], len(moves) + 1, axis=1)
            near[:, np.arange(len(moves)) + 1, moves[:, 0]] = moves[:, 1]
            near = self._whole(near)
            if not (chosen := score(near).argmax(axis=1)).any():
                break
            best = near[rows, chosen]
        return np.asarray(best)

    @property
    def _every(self) -> Array:
        if math.prod(self._sizes) > _MOST_ENUMERATED:
            return np.empty(0, dtype=int)
        return self._whole(np.array(list(itertools.product(*map(range, self._sizes)))))

    def _whole(self, candidates: Array) -> Array:
        """Without the values that change nothing, since each of their items also needs a var that is left as it is."""
        if all(len(own) == 1 for own in self._linked):
            return candidates
        counts = np.zeros_like(candidates)
        for own in self._linked:
            counts[..., own] += candidates[..., own].all(axis=-1, keepdims=True)
        return np.where(counts, candidates, 0)

    @cached_property
    def _sure(self) -> Scoring:
        return self._barring([each for each in self._tried.ruled_out if each.is_sure])

    def _barring(self, ruled_out: Sequence[RuledOut]) -> Scoring:
        if not ruled_out:
            return lambda candidates: np.zeros(candidates.shape[:-1], dtype=bool)
        terms = Terms(self._sizes, [whole(each.choices) for each in ruled_out])
        return lambda candidates: np.asarray(terms.of(candidates).any(axis=-1))


def _chance(deviations: Array) -> Array:
    """Close to the normal distribution's."""
    return np.asarray(0.5 + 0.5 * np.tanh(0.85 * deviations))


def _tuples(candidates: Array) -> list[Candidate]:
    return list(map(tuple, candidates.tolist()))
