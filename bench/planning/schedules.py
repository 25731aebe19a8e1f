"""A schedule decides the next trials from those so far.

It is a pure function of its plan, whose seed fixes the order, and of the history. So a resume is a replay, and a
simulation needs no host.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

from bench.model.quantities import format_duration
from bench.model.records import RunRecord, Slot
from bench.planning.fitting import FEWEST_ROUNDS
from bench.planning.plan import Plan, State, Trial
from bench.planning.states import ladder_states, leave_one_out_states
from bench.scenario.model import Scenario

if TYPE_CHECKING:
    import pandas as pd

_MOST_TIMED_TRIALS = 5000  # more would only make the analysis slow


@dataclass(frozen=True)
class History:
    settled: Collection[Slot] = ()  # those that have a good trial, or are not to be tried again
    last_block_seconds: float = 0
    now: float = 0  # in seconds since 1970
    results: Callable[[], tuple[pd.DataFrame, RunRecord] | None] = lambda: None  # None while they cannot be read
    failed: int = 0  # how many of the settled have no good trial

    @property
    def last_round(self) -> int:
        return max((slot.round for slot in self.settled), default=0)


@dataclass(frozen=True)
class Block:
    """Trials to run in this order. With none, the run is over."""

    trials: Sequence[Trial]
    planned: Sequence[Trial]  # all that the run has by now, done or not
    warning: str = ""


class Schedule(Protocol):
    def next(self, history: History) -> Block: ...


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


@dataclass(frozen=True)
class WholeBudget:
    """As many rounds as the time holds, for a program that takes as long as it takes. A failure ends it."""

    inner: LadderSchedule
    deadline: float
    seconds: float

    def next(self, history: History) -> Block:
        if not history.settled:
            return Block(self.inner.plan.trials[:1], self.inner.plan.trials_of(FEWEST_ROUNDS))
        left, done = self.deadline - history.now, len(history.settled)
        each, per_round = max(self.seconds - left, 1e-3) / done, len(self.inner.plan.trials_of(1))
        trials_to_come = max(left / each, 0)
        # The last round may overrun by a fifth of its length, as under `Budget`.
        rounds = max(int((done + trials_to_come) / per_round + 0.2), history.last_round)
        block = replace(self.inner, rounds=min(rounds, self.inner.rounds)).next(history)
        if history.failed or (done < per_round and trials_to_come < 0.8):
            return Block([], self.inner.plan.trials_of(history.last_round))
        return replace(block, trials=block.trials[:1]) if done < per_round else block


def whole_budget(plan: Plan, deadline: float, seconds: float) -> Schedule:
    rounds = max(_MOST_TIMED_TRIALS // len(plan.trials_of(1)), FEWEST_ROUNDS)
    longest = replace(plan, scenario=replace(plan.scenario, rounds=rounds, precision=None))
    return WholeBudget(LadderSchedule(longest, rounds), deadline, seconds)


def schedule_of(plan: Plan, kind: type[LadderSchedule], deadline: float | None) -> Schedule:
    fixed, target = kind(plan, plan.scenario.rounds), plan.scenario.precision
    schedule = Precision(fixed, target) if target else fixed
    return schedule if deadline is None else Budget(schedule, deadline)
