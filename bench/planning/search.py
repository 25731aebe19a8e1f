"""`bench tune`: blocks of candidates, and then short rounds of the pick's ladder. See docs/methods/search.md."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, takewhile

from bench.analysis.intervals import MIN_ROUNDS
from bench.analysis.tried import STREAK, Tried, described
from bench.analysis.wording import count_of, format_percent, listing
from bench.model.pace import Pace
from bench.model.records import SearchRecord
from bench.model.search import Candidate, candidate_with, changes_of, name_of, spelled_out
from bench.planning.auto import MOST_ROUNDS, ManyShortRounds
from bench.planning.blocks import Block, History, Outlook
from bench.planning.pilot import PILOT_CANDIDATES, downtime_seconds, seconds_a_change
from bench.planning.plan import Plan, State, Trial
from bench.planning.proposing import Proposer
from bench.planning.rounds import settling_seconds
from bench.planning.space import Space
from bench.planning.windows import Windows

_CONFIRMING_SHARES = 0.2, 0.5  # of the time: the least and the most
_FEWEST_INNER_ROUNDS, _CONFIRMING_VISITS = 4, 8
_SHORTEST_BLOCK, _GROWTH = 10, 0.12  # of the rounds so far
_MOST_CANDIDATES = 1500  # rounds of a search. More time goes into longer windows
_ROUNDS_OF_NO_CHANGE = 10


class Searching:
    def __init__(self, plan: Plan, deadline: float | None) -> None:
        self._space, self._deadline = Space(plan), deadline
        self._confirming: dict[object, ManyShortRounds] = {}

    def next(self, history: History) -> Block:
        search = history.search or self._space.plan.search
        assert search
        if search.pick is not None:
            return self._confirmation(search).next(history)
        left = math.inf if self._deadline is None else self._deadline - history.now
        now = _Decision(self._space, search, history, history.pace, left)
        if block := now.rest_of_block() or now.new_block():
            return block
        search, pace = now.concluded(), Pace(now.pace.points, now.pace.changes, now.pace.seconds_left)
        confirmation = self._confirmation(search)
        block = confirmation.next(replace(history, pace=pace))
        states = [state.record for state in confirmation.plan.states]
        return replace(block, note=now.conclusion(search), warning=now.untried(), search=search, states=states)

    def _confirmation(self, search: SearchRecord) -> ManyShortRounds:
        """It is kept, since a state that is a new object would count as a change of state."""
        if (key := (*(search.pick or {}).items(), search.seconds)) not in self._confirming:
            plan, states = self._space.plan, self._space.ladder(search.pick or {})
            auto = plan.auto._replace(budget=search.seconds)
            if sum(not state.record.skipped for state in states) < 2:
                auto = auto._replace(most=auto.most or _ROUNDS_OF_NO_CHANGE)
            top = [state.name for state in states if state.points and state.side == self._space.base.side][-1]
            plan = Plan(
                replace(plan.scenario, auto=auto),
                states,
                plan.seed,
                ends=(search.base, top),
                inner_rounds=search.inner_rounds,
            )
            self._confirming[key] = ManyShortRounds(plan, self._deadline)
        return self._confirming[key]


@dataclass(frozen=True)
class _Decision:
    space: Space
    search: SearchRecord
    history: History
    pace: Pace
    left: float  # seconds

    def rest_of_block(self) -> Block | None:
        """One candidate at a time, since a failure or the clock may end the block."""
        tried, pace = self.history.tried, self.pace
        last = list(takewhile(lambda trial: trial.round == tried[-1].round, reversed(tried)))
        if last and last[0].reason and last[0].round >= pace.first_round:
            return None
        if last and not last[0].reason and len(last) < len(self.space.base.points):
            return self._block(last[0].state, last[0].round, {(trial.workload, trial.point) for trial in last})
        at = self._done + 1 - pace.first_round
        if at >= len(pace.queue) or (at and self.left < pace.reserved + self._each / 2):
            return None
        return self._block(pace.queue[at], self._done + 1, set())

    def new_block(self) -> Block | None:
        tried, pace = self._tried, self.pace
        if tried.failing or not tried.good:
            return self._control()
        pace = replace(pace, reserved=self._reserved(), leader=self._leader())
        room = min((self.left - pace.reserved) / self._each, self._most - self._done)
        is_hopeless = sum(len(it.choices) == 1 and it.is_sure for it in tried.ruled_out) == self._values
        if room >= 0.5 and self.left - pace.reserved >= self._restart + self._each / 2 and not is_hopeless:
            spare = (self.left - pace.reserved) / max(self._most - self._done, 1) - self._seconds(0)
            pace = replace(pace, extra=max(spare, 0) / len(self.space.base.points) if self._done > 1 else 0)
            queue = self._proposer.clearing() or self._candidates(math.ceil(room))
        else:
            # Where some candidates fail, a rung that has never run might.
            seen = {each.candidate for each in tried.rounds}
            queue = [each for each in self._rungs() if each not in seen][:1] * bool(tried.failures)
            if not queue or self.left < 0.75 * pace.reserved:
                return None
        block = self._queued(queue, pace)
        news = f"The leader after {count_of(len(self.history.tried), 'trial')}: {pace.leader}."
        is_news = pace.leader.partition(" (")[0] != self.pace.leader.partition(" (")[0]
        return replace(block, note=news * is_news)

    def concluded(self) -> SearchRecord:
        pick: dict[str, str] = {}
        for rung in self._rungs():
            pick |= changes_of(self.search.values, rung)
        seconds = max(min(self.left, self.space.plan.seconds), 1)
        return replace(self.search, pick=pick, seconds=seconds, inner_rounds=self._inner_rounds())

    def conclusion(self, search: SearchRecord) -> str:
        if not search.pick:
            return "The search has ended, and has found no change worth confirming."
        return f"The search has ended. Its pick is now measured afresh: {spelled_out(search.pick)}."

    def untried(self) -> str:
        seen = {choice for each in self._tried.rounds for choice in enumerate(each.candidate)}
        every = ((var, at + 1) for var, own in enumerate(self.search.values.values()) for at in range(len(own)))
        names = listing(described(self.search.values, (choice,)) for choice in every if choice not in seen)
        return names and f"The time ran out before the search had tried {names}. Raise --budget."

    def _control(self) -> Block:
        """After a failure, the last candidate that worked must work again before anything is blamed."""
        tried = self._tried
        has_begun = self.pace.queue and self.pace.first_round == self._done  # else this is a resume
        if tried.failing and has_begun and tried.failing % (STREAK - (not tried.good)) == 0:
            what = "the candidate that worked last fails too" if tried.good else "it fails with nothing changed"
            return Block(
                [],
                pace=replace(self.pace, queue=()),
                failure=f"The search cannot go on, as {what}: {tried.rounds[-1].reason}",
            )
        return self._queued([tried.good[-1].candidate if tried.good else (0,) * len(self.search.values)], self.pace)

    def _candidates(self, room: int) -> list[Candidate]:
        count = max(_SHORTEST_BLOCK, _GROWTH * self._done)
        if self.search.slow:  # a visit outlasts its restart, as far as that leaves visits for every value
            visits = 2 * sum(len(self.search.values[var]) + 1 for var in self.search.slow)
            paying = self._restart / self._each
            is_all = len(self.search.slow) == len(self.search.values)
            count = max(min(paying, 8), 2) if is_all else max(count, min(2 * paying, (self._done + room) / visits))
        sides = math.floor((self._done + room) * self._each / (2 * self._restart + 1e-6))
        found = self._proposer.opening(math.ceil(count), self._done + room, sides)
        return (found or self._proposer.drawn(min(math.ceil(count), room)))[:room]

    def _rungs(self) -> list[Candidate]:
        """The pick's changes in the order of `each:`, with restarts last, unless a rung is known to fail that way."""
        values, rungs, made = self.search.values, [], dict[str, str]()
        left = changes_of(values, self._proposer.pick)
        while left:
            options = {var: candidate_with(values, {**made, var: value}) for var, value in left.items()}
            var = min(
                options,
                key=lambda var: (any(it.covers(options[var]) for it in self._tried.ruled_out), var in self.search.slow),
            )
            made[var] = left.pop(var)
            rungs.append(options[var])
        return rungs

    def _reserved(self) -> float:
        """The time that the fresh rounds need to show the leader's gain."""
        inner, ends = len(self._ladder) - 2, 2 * self._proposer.rounds_to_confirm
        restarts = sum(downtime_seconds(self.pace, *move) for move in pairwise([*self._ladder, self._ladder[0]]))
        needed = (_FEWEST_INNER_ROUNDS * inner + ends) * self._seconds(0) + 1.5 * _CONFIRMING_VISITS * restarts
        least, most = (share * self.space.plan.seconds for share in _CONFIRMING_SHARES)
        # In a very short run, the rounds that any verdict needs come first. The leader may yet gain steps.
        fewest = (MIN_ROUNDS + 1) * max(len(self._ladder), len(self.space.own) + 2) * self._seconds(0)
        return max(min(needed * any(self._proposer.pick), most), least, min(fewest, 1.4 * most))

    def _inner_rounds(self) -> int:
        """It is 0 where the time gives every state the rounds that the pick needs. A restart needs its visits."""
        trials, wanted, inner = self.left / self._seconds(0), self._proposer.rounds_to_confirm, len(self._ladder) - 2
        if inner < 1 or trials >= wanted * len(self._ladder) or len({each.side for each in self._ladder}) > 1:
            return 0
        return max(int((trials - 2 * wanted) / inner), _FEWEST_INNER_ROUNDS)

    @cached_property
    def _ladder(self) -> list[State]:
        return [each for each in self.space.ladder(changes_of(self.search.values, self._proposer.pick)) if each.points]

    def _leader(self) -> str:
        if self._done < _SHORTEST_BLOCK:
            return ""
        gain, changes = self._proposer.gain, changes_of(self.search.values, self._proposer.pick)
        change = math.expm1(min(gain * (-1 if self.space.plan.scenario.goal.better == "lower" else 1), 50))
        return spelled_out(changes) + f" (about {format_percent(change, signed=True)}, not confirmed)" * bool(changes)

    def _queued(self, candidates: Sequence[Candidate], pace: Pace) -> Block:
        queue = [name_of(self.search.values, each) for each in candidates]
        pace = replace(pace, queue=queue, first_round=self._done + 1)
        return replace(self, pace=pace)._block(queue[0], self._done + 1, set())

    def _block(self, name: str, number: int, done: set[tuple[str, str]]) -> Block:
        state, tried, windows = self.space.candidate(name), self.history.tried, self._windows
        timed = (
            windows.for_pilot(point) if number <= PILOT_CANDIDATES else windows.regular(point, self.pace.extra)
            for point in state.points
            if (point.workload, point.label) not in done
        )
        trials = [Trial(number, state, point) for point in timed]
        downtime = downtime_seconds(self.pace, self.space.candidate(tried[-1].state), state) if tried else 0
        if (cold := settling_seconds(self.space.plan, downtime)) and not self.pace.keeps_own_time:
            trials[0] = replace(trials[0], point=windows.held(trials[0].point, cold))
        to_come = max(min((self.left - self.pace.reserved) / self._each, self._most - self._done), 1)
        outlook = Outlook(1, len(tried) + round(to_come * len(state.points)), min(self.left, self.space.plan.seconds))
        return Block(trials, outlook=outlook, pace=self.pace)

    @property
    def _done(self) -> int:
        return self.history.tried[-1].round if self.history.tried else 0

    @property
    def _most(self) -> int:
        each = self.space.plan.auto.most or MOST_ROUNDS
        return min(each * (1 + self._values), _MOST_CANDIDATES)

    @property
    def _values(self) -> int:
        return sum(map(len, self.search.values.values()))

    @cached_property
    def _each(self) -> float:
        return self._seconds(self.pace.extra)

    def _seconds(self, extra: float) -> float:
        """Of one candidate."""
        return max(sum(self._windows.seconds(point, extra) for point in self.space.base.points), 1e-3)

    @cached_property
    def _restart(self) -> float:
        plan, base = self.space.plan, self.space.base
        dearest = max(downtime_seconds(self.pace, base, each) for each in plan.measured if each.record.swept)
        return dearest + settling_seconds(plan, dearest)

    @cached_property
    def _windows(self) -> Windows:
        plan = self.space.plan
        return Windows(plan, self.pace, seconds_a_change(self.pace, plan.measured) / len(self.space.base.points))

    @cached_property
    def _tried(self) -> Tried:
        return Tried(self.search, self.history.tried)

    @cached_property
    def _proposer(self) -> Proposer:
        plan = self.space.plan
        return Proposer(self._tried, plan.scenario.goal, self.search.linked, plan.seed)
