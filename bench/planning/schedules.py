"""A schedule decides the next trials from those so far.

It is a pure function of its plan, whose seed fixes the order, and of the history. So a resume is a replay, and a
simulation needs no host.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from bench.model.quantities import format_duration
from bench.planning.auto import ManyShortRounds
from bench.planning.blocks import Block, History, Schedule
from bench.planning.plan import Plan, State
from bench.planning.states import ladder_states, leave_one_out_states
from bench.scenario.model import Scenario


@dataclass(frozen=True)
class LadderSchedule:
    """A fixed number of rounds over the baseline, each step on top of the last, the variants and the references."""

    plan: Plan
    rounds: int

    @staticmethod
    def states(scenario: Scenario, left_out: Mapping[str, str]) -> list[State]:
        return ladder_states(scenario, left_out)

    def next(self, history: History) -> Block:
        planned = self.plan.trials_of(self.rounds)
        due = [trial for trial in planned if trial.slot not in history.settled]
        return Block([trial for trial in due if trial.round == due[0].round], planned)


class LeaveOneOut(LadderSchedule):
    """The same rounds over the baseline, all steps together, and all but one for each step."""

    @staticmethod
    def states(scenario: Scenario, left_out: Mapping[str, str]) -> list[State]:
        return leave_one_out_states(scenario, left_out)


@dataclass(frozen=True)
class Precision:
    """Adds rounds until the intervals are narrow enough. It looks at their widths, and never at a verdict."""

    fixed: LadderSchedule
    target: float

    def next(self, history: History) -> Block:
        from bench.analysis.stopping import precise_enough  # it is slow to import, and most runs do without it

        rounds = max(self.fixed.rounds, history.last_round)
        if (block := replace(self.fixed, rounds=rounds).next(history)).trials:
            return block
        if (results := history.results()) and precise_enough(*results, self.target):
            return block
        if rounds < self.fixed.plan.scenario.most_rounds:
            return replace(self.fixed, rounds=rounds + 1).next(history)
        wide = f"After {rounds} rounds the intervals are still wider than ±{self.target * 100:g}%. Raise max_rounds."
        return replace(block, warning=wide)


@dataclass(frozen=True)
class Budget:
    """Leaves out a round that would overrun the deadline. One that has begun, as before a reboot, is finished."""

    inner: Schedule
    deadline: float

    def next(self, history: History) -> Block:
        block = self.inner.next(history)
        if not block.trials or (number := block.trials[0].round) <= max(history.last_round, 1):
            return block
        if history.now + history.last_block_seconds * 0.8 <= self.deadline:
            return block
        took = format_duration(history.last_block_seconds)
        warning = f"A round takes {took}, so the next would overrun --budget and is left out."
        return Block([], [trial for trial in block.planned if trial.round < number], warning)


def schedule_of(plan: Plan, kind: type[LadderSchedule], deadline: float | None) -> Schedule:
    if plan.search:
        from bench.planning.search import Searching  # it is slow to import

        return Searching(plan, deadline)
    if plan.scenario.auto:
        return ManyShortRounds(plan, deadline)
    fixed, target = kind(plan, plan.scenario.rounds), plan.scenario.precision
    schedule = Precision(fixed, target) if target else fixed
    return schedule if deadline is None else Budget(schedule, deadline)
