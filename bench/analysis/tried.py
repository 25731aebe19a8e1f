"""What a search has measured, round by round, and what its failures rule out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, groupby

import numpy as np

from bench.analysis.intervals import Array
from bench.model.goal import Goal, Requirement, is_named
from bench.model.metrics import METRICS
from bench.model.records import SearchRecord
from bench.model.search import Candidate, SearchTrial, candidate_named, spelled_out

Choices = tuple[tuple[int, int], ...]  # some vars, each by its place and with its choice

STREAK = 4  # failures in a row, after which it is not a candidate that is at fault
_TIMES, _TIMES_OF_A_PAIR = 2, 3  # that something must fail to be ruled out for good


@dataclass(frozen=True)
class Round:
    candidate: Candidate
    trials: Sequence[SearchTrial]

    @cached_property
    def reason(self) -> str:
        return next((trial.reason for trial in self.trials if trial.reason), "")


@dataclass(frozen=True)
class RuledOut:
    """Every candidate with these choices."""

    choices: Choices
    reason: str
    is_sure: bool = True  # else it has failed only once, and may get another trial

    def covers(self, candidate: Candidate) -> bool:
        return all(candidate[var] == choice for var, choice in self.choices)


@dataclass(frozen=True)
class Figures:
    """One figure for each good round."""

    metric: str
    unit: str
    values: Array  # as measured
    scores: Array  # on a scale of logs on which more is better. For a requirement, 0 is its limit
    limit: float | None = None


class Tried:
    def __init__(self, search: SearchRecord, trials: Sequence[SearchTrial]) -> None:
        self.search = search
        by_round = [list(own) for _, own in groupby(trials, lambda trial: trial.round)]
        self.rounds = [Round(candidate_named(search.values, own[0].state), own) for own in by_round]
        points = max(map(len, by_round), default=0)
        self.good = [each for each in self.rounds if not each.reason and len(each.trials) == points]
        self.proven = {each.candidate for each in self.good}

    @cached_property
    def candidates(self) -> Array:
        """Of the good rounds, in the shape (round, var)."""
        return np.array([each.candidate for each in self.good], dtype=int).reshape(
            len(self.good), len(self.search.values)
        )

    @cached_property
    def counts(self) -> Counter[tuple[int, int]]:
        """The good rounds of each var's choices."""
        return Counter(choice for each in self.good for choice in enumerate(each.candidate))

    @property
    def failing(self) -> int:
        """How many of the last rounds have failed."""
        return next((at for at, each in enumerate(reversed(self.rounds)) if not each.reason), len(self.rounds))

    @cached_property
    def failures(self) -> list[Round]:
        """The failed rounds after which a candidate worked again. So no value is blamed for a service that has died."""
        streaks = (list(own) for failed, own in groupby(self.rounds, lambda each: bool(each.reason)) if failed)
        return [own[0] for own in streaks if len(own) < STREAK and own[-1] is not self.rounds[-1]]

    @cached_property
    def ruled_out(self) -> list[RuledOut]:
        """Values that never work, then pairs that never work together, and then whole candidates."""
        alone = [(own, each) for each in self.failures if len(own := self._unproven(each.candidate)) == 1]
        times = Counter(own for own, _ in alone)
        found = [RuledOut(own, each.reason) for own, each in dict(alone).items() if times[own] >= _TIMES]

        def unexplained() -> list[Round]:
            return [each for each in self.failures if not any(it.covers(each.candidate) for it in found)]

        while pairs := Counter(pair for each in {it.candidate for it in unexplained()} for pair in self._pairs(each)):
            pair = max(sorted(pairs), key=pairs.__getitem__)
            if pairs[pair] < _TIMES_OF_A_PAIR:
                break
            last = [each for each in self.failures if RuledOut(pair, "").covers(each.candidate)][-1]
            found.append(RuledOut(pair, last.reason))
        failed, worked = Counter(it.candidate for it in unexplained()), Counter(it.candidate for it in self.good)
        return found + [
            RuledOut(tuple(enumerate(candidate)), reason, failed[candidate] >= _TIMES)
            for candidate, reason in {each.candidate: each.reason for each in unexplained()}.items()
            if failed[candidate] > worked[candidate] and any(candidate)
        ]

    @property
    def suspects(self) -> list[tuple[int, int]]:
        """The values that have only been seen in failures, and that are not ruled out yet."""
        sure = [each for each in self.ruled_out if each.is_sure]
        failed = (each.candidate for each in self.failures if not any(it.covers(each.candidate) for it in sure))
        return list(dict.fromkeys(choice for candidate in failed for choice in self._unproven(candidate)))

    def of_goal(self, goal: Goal) -> Figures | None:
        """Each point and direction weighs the same, as in a verdict. It is None if the metric was not measured."""
        if not (found := self._named(goal.metric, goal.workload)):
            return None
        metric, unit, values = found
        scores = np.nanmean(_scaled(values, values), axis=1) * (-1 if goal.better == "lower" else 1)
        means = np.exp(np.nanmean(np.log(values), axis=1)) if np.nanmin(values) > 0 else np.nanmean(values, axis=1)
        return Figures(metric, unit, means, scores)

    def of_requirement(self, requirement: Requirement, goal: Goal) -> Figures | None:
        """Of the point that fares worst."""
        if not (found := self._named(requirement.name, goal.workload)):
            return None
        metric, unit, values = found
        try:
            limit = requirement.limit_in(unit)
        except ValueError:
            return None
        sign = -1 if requirement.sign[0] == "<" else 1
        worst = sign * np.nanmin(sign * values, axis=1)
        every = np.append(worst, limit)
        return Figures(metric, unit, worst, sign * (_scaled(worst, every) - _scaled(every[-1:], every)), limit)

    def _named(self, name: str, workload: str) -> tuple[str, str, Array] | None:
        """The metric, its unit, and its values in the shape (round, place), with NaN where a round lacks one."""
        places: dict[tuple[str, ...], dict[int, float]] = {}
        for at, own in enumerate(self.good):
            for trial in own.trials:
                for each in trial.metrics:
                    if name.lower().endswith(each.name.lower()) and math.isfinite(each.value):
                        place = each.name, trial.workload, each.direction, each.host, each.unit, trial.point
                        places.setdefault(place, {})[at] = each.value
        named = [place for place in places if is_named(name, *place[:4])]
        if not (named := [place for place in named if place[1] == workload] or named):
            return None
        values = np.array([[places[place].get(at, np.nan) for place in named] for at in range(len(self.good))])
        values[np.isnan(values).all(axis=1)] = np.nanmedian(values, axis=0)  # such a round tells nothing
        metric, unit = named[0][0], named[0][4]
        return metric, unit or (METRICS[metric].unit if metric in METRICS else ""), values

    def _unproven(self, candidate: Candidate) -> Choices:
        return tuple(choice for choice in enumerate(candidate) if choice[1] and not self.counts[choice])

    def _pairs(self, candidate: Candidate) -> Iterator[Choices]:
        """If each of its values has worked, the pairs of them that have never worked together."""
        if not self._unproven(candidate):
            same = (self.candidates == candidate).astype(float)
            together = same.T @ same
            yield from (pair for pair in combinations(enumerate(candidate), 2) if not together[pair[0][0], pair[1][0]])


def described(values: Mapping[str, Sequence[str]], choices: Choices) -> str:
    """`engine=psync with depth as it is`. A whole candidate is named by its changes."""
    names, is_pair = list(values), len(choices) == 2
    words = (
        spelled_out({names[var]: values[names[var]][choice - 1]}) if choice else f"{names[var]} as it is"
        for var, choice in sorted(choices, key=lambda each: not each[1])
        if choice or is_pair
    )
    return (" with " if is_pair else ", ").join(words)


def _scaled(values: Array, among: Array) -> Array:
    """Logs, or a scale like theirs that also takes zero, as a count of errors needs."""
    if np.nanmin(among) > 0:
        return np.asarray(np.log(values))
    return np.asarray(np.arcsinh(values / (np.nanmean(np.abs(among)) or 1)))
