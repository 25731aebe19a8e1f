"""The short rounds of some states: their trials, what they cost, and how many fit into a time."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from statistics import fmean

from bench.model.pace import Pace
from bench.planning.order import round_order
from bench.planning.pilot import downtime_seconds, seconds_a_change
from bench.planning.plan import Plan, State, Trial
from bench.planning.windows import Windows
from bench.scenario.points import Point

FEWEST_PASSES = 4
_MOST_PASSES = 200  # each restarts something, unless `max_rounds` asks for more
_LONGEST_SETTLING = 30.0  # after a restart


def downtime_share(plan: Plan) -> float:
    """Of a run's time. Where every comparison crosses a restart, it is only the visits that count."""
    return 0 if len(plan.sides) < 2 else 0.5 if any(len(side) > 1 for side in plan.sides) else 0.7


def settling_seconds(plan: Plan, downtime: float) -> float:
    return min(downtime / 2, _LONGEST_SETTLING, max(spec.longest_warmup for spec in plan.scenario.workloads))


@dataclass(frozen=True)
class Rounds:
    plan: Plan
    pace: Pace
    points: Mapping[State, Sequence[Point]]  # those that are still measured

    @cached_property
    def windows(self) -> Windows:
        changing = sum(len(side) for side in self.plan.sides if len(side) > 1) / len(self.plan.measured)
        trials_a_change = 1 if self._changes_cheaply else self.trials_each / max(len(self.points), 1)
        return Windows(self.plan, self.pace, changing * self._change / max(trials_a_change, 1))

    @property
    def trials_each(self) -> int:
        return sum(map(len, self.points.values()))

    def trials(self, number: int, side: int) -> list[Trial]:
        """One side's part of a round. The seed fixes its order."""
        states = {state: self.points[state] for state in self.plan.sides[side] if state in self.points}
        shuffler, ends = (
            random.Random(f"{self.plan.seed} {number} {side}"),
            [it for it in states if it.name in self.plan.ends],
        )
        order = round_order(states, shuffler, by_point=self._changes_cheaply, ends=ends)
        return [Trial(number, state, self.timed[point]) for state, point in order]

    @cached_property
    def timed(self) -> dict[Point, Point]:
        """Each point with its windows."""
        return {point: self.windows.regular(point, self.pace.extra) for own in self.points.values() for point in own}

    def after_restart(self, trial: Trial, side_before: int) -> Trial:
        """The first trial of a visit warms up for longer, since all is cold then."""
        seconds = settling_seconds(self.plan, downtime_seconds(self.pace, self.plan.sides[side_before][0], trial.state))
        is_longer = seconds > trial.point.job.warmup and not self.pace.keeps_own_time
        return replace(trial, point=self.windows.held(trial.point, seconds)) if is_longer else trial

    def seconds(self, extra: float = 0) -> float:
        """Of one round without its restarts, if each trial is this much longer than it must be."""
        every = [((point.workload, point.label), point) for own in self.points.values() for point in own]
        each = {name: self.windows.seconds(point, extra) for name, point in dict(every).items()}
        return max(sum(each[name] for name, _ in every), 1e-3)

    def downtime(self, sides: Sequence[int]) -> float:
        """Of going through these in turn."""
        moves = (downtime_seconds(self.pace, *move) for move in pairwise(self.plan.sides[side][0] for side in sides))
        return sum(seconds + settling_seconds(self.plan, seconds) for seconds in moves)

    def passes_in(self, seconds: float, downtime: float, most_rounds: int) -> int:
        """Restarts get their share of the time, or more if the visits would be too few."""
        if not downtime:
            return 1
        a_round, share = self.seconds(), downtime_share(self.plan)
        rounds = max(downtime * (1 - share) / share / a_round, 1)
        paying = round(min(seconds / (downtime + rounds * a_round), most_rounds / rounds))
        allowed = max(self.plan.auto.most or 0, _MOST_PASSES) - self.pace.passes
        fitting = int(min(seconds / (downtime + a_round), most_rounds, allowed))
        return max(min(max(paying, FEWEST_PASSES - self.pace.passes), fitting), 1)

    def fitted(self, seconds: float, most: int) -> tuple[int, float]:
        """The rounds, and the seconds to add to each trial, that come closest to this time."""
        if math.isinf(seconds) or most < 1:
            return most, self.pace.extra
        fewer = max(min(int(seconds / self.seconds()), most), 0)
        extra = (seconds / fewer - self.seconds()) / self.trials_each if fewer else 0

        def miss(option: tuple[int, float]) -> float:
            over = option[0] * self.seconds(option[1]) - seconds
            return max(2 * over, -over)

        return min([(fewer, extra), (fewer, 0), *[(fewer + 1, 0)] * (fewer < most)], key=miss)

    @cached_property
    def _change(self) -> float:
        return seconds_a_change(self.pace, self.plan.measured)

    @cached_property
    def _changes_cheaply(self) -> bool:
        """Whether it pays to take all states of one point together, which changes state for every trial."""
        bare = Windows(self.plan, self.pace, 0)
        return self._change <= fmean(bare.seconds(point) for point in self.plan.measured[0].points)
