"""`rounds: auto`: as many short rounds as the time holds. docs/methods/short-rounds.md gives the reasons.

Round 1 is the pilot. The rest come in passes. A pass visits each side of the restarts and reboots once, and takes the
same rounds in each visit. Without restarts there is one side, and a pass lasts until the next look at the clock.
"""

from __future__ import annotations

import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from bench.analysis.intervals import MIN_ROUNDS
from bench.analysis.run_data import RunData
from bench.analysis.wording import listing
from bench.model.pace import Pace
from bench.planning import probes
from bench.planning.blocks import Block, History, Outlook
from bench.planning.forecast import expected_precision, too_few_operations
from bench.planning.order import next_sides
from bench.planning.pilot import downtime_seconds
from bench.planning.plan import Plan, State, Trial
from bench.planning.rounds import FEWEST_PASSES, Rounds, downtime_share
from bench.scenario.points import Point
from bench.scenario.timing import MAX_TRIALS

# By default a run ends at whichever of these comes later. More time goes into longer windows.
MOST_ROUNDS, _MOST_TRIALS = 200, 5000
_GROWTH = 0.15  # of the rounds so far: how many more there are before the next look at the results
_MOST_FAILURES = 3


@dataclass(frozen=True)
class ManyShortRounds:
    plan: Plan
    deadline: float | None

    def next(self, history: History) -> Block:
        left = math.inf if self.deadline is None else self.deadline - history.now
        now = _Decision(self.plan, history, history.pace, left)
        return now.pilot() or now.rest_of_pass() or now.reviewed().new_pass()


@dataclass(frozen=True)
class _Decision:
    plan: Plan
    history: History
    pace: Pace
    left: float  # seconds

    def pilot(self) -> Block | None:
        """One trial at a time, since each tells the next how long to be."""
        if not (trial := next(self._rest_of_pilot(), None)):
            return None
        is_late = self.left < 0 and self.history.settled and not self.plan.auto.fewest
        if is_late or self.plan.measured[0] not in self._working:
            return self._end()
        rounds = int(min(max(self.left / self._rounds.seconds() + 1, self.plan.auto.fewest, 1), self._most_rounds))
        return self._block([replace(trial, point=self._rounds.windows.for_pilot(trial.point))], self.pace, rounds)

    def rest_of_pass(self) -> Block | None:
        for before, side in pairwise([self.pace.came_from, *self.pace.sides]):
            if trials := self._rest_of_visit(side):
                trials = probes.with_probes(trials, self.pace.to_probe, self._rounds.windows, self._probe_seconds)
                trials[0] = self._rounds.after_restart(trials[0], before)
                return self._block(trials, self.pace, self.pace.rounds)
        return None

    def reviewed(self) -> _Decision:
        """Which states are precise enough, and which to probe. It takes time, so it is done ever more rarely."""
        pace, precision = self.pace, self.plan.scenario.precision
        is_due = pace.last_round >= pace.reviewed_round * (1 + _GROWTH) or pace.probing > pace.reviewed_probing
        most = probes.affordable(self.plan, self._probe_seconds, pace.probing, downtime_share(self.plan))
        if (
            self.plan.inner_rounds
            or math.isinf(self.left)
            or (pace.last_round < MIN_ROUNDS and len(self.plan.sides) == 1)
        ):
            most = 0
        if not is_due or not (precision or most) or not (results := self.history.results()):
            return self
        # These are slow to import, and `bench plan` does without them.
        from bench.analysis.slow_effects import held_states
        from bench.analysis.stopping import precise_states

        held = held_states(RunData(results[1], results[0])) if most and pace.probing else ()
        to_probe = probes.still_to_probe(self._working, held, most, self._trial_seconds)
        retired = set(precise_states(*results, precision) if precision else ())
        if unprobed := {state for state, _ in to_probe} & retired:  # a probe needs short trials around it
            retired -= {*unprobed, *(state.name for state in self.plan.measured[:2])}
        pace = replace(pace, reviewed_round=pace.last_round, reviewed_probing=pace.probing)
        return replace(self, pace=replace(pace, retired=sorted(retired), to_probe=to_probe))

    def new_pass(self) -> Block:
        pace, rounds, most = self.pace, self._rounds, self._most_rounds - self.pace.last_round
        if len(rounds.points) < min(len(self.plan.measured), 2):
            return self._end()
        orders = self._orders_of_sides()
        downtimes = [rounds.downtime([before[-1], *order]) for before, order in pairwise(orders)]
        restores = [downtime_seconds(pace, self.plan.sides[order[-1]][0], None) for order in orders[1:]]
        passes = rounds.passes_in(self.left - max(restores), max(downtimes), most)
        restore = restores[0] if passes == 1 else max(restores)
        free = self.left - downtimes[0] - (passes - 1) * max(downtimes) - restore
        if (probing := len(pace.to_probe) * (self._probe_seconds + 0.5)) > 0.7 * (free - rounds.seconds()):
            pace, probing = replace(pace, to_probe=()), 0
        to_come, extra = rounds.fitted(free - probing, most)
        if (owed := min(self.plan.auto.fewest - pace.last_round, most)) > to_come:
            to_come, passes, extra = owed, owed, 0
        if to_come < 1:
            return self._end()
        for_probes = math.ceil(len(pace.to_probe) * (probes.SPACING + len(rounds.points) - 1) / rounds.trials_each)
        until_next_look = min(for_probes or math.ceil(_GROWTH * pace.last_round), math.ceil(to_come / 2))
        pace = replace(
            pace,
            passes=pace.passes + 1,
            first_round=pace.last_round + 1,
            last_round=pace.last_round + (max(round(to_come / passes), 1) if any(downtimes) else until_next_look),
            rounds=pace.last_round + to_come,
            came_from=orders[0][-1],
            sides=orders[1],
            extra=extra,
        )
        return replace(self, pace=pace)._first_visit()

    def _first_visit(self) -> Block:
        block = self.rest_of_pass() or self._end()
        pace, seconds = block.pace or self.pace, block.outlook.seconds_left if block.outlook else 0
        note = "" if pace.has_forecast else expected_precision(self._rounds, self.history, seconds)
        pace = replace(pace, has_forecast=pace.has_forecast or bool(note))
        return replace(block, note=note, warning=too_few_operations(self._rounds), pace=pace)

    @cached_property
    def _working(self) -> dict[State, Sequence[Point]]:
        """A point that failed in the pilot, or keeps failing, is left out of that state."""
        failures = Counter[tuple[str, str, str]]()
        for slot in self.history.failed:
            failures[slot.state, slot.workload, slot.point] += _MOST_FAILURES if slot.round == 1 else 1
        found = {
            state: [each for each in state.points if failures[state.name, each.workload, each.label] < _MOST_FAILURES]
            for state in self.plan.measured
        }
        if self.plan.inner_rounds and not math.isinf(self.left):
            done = Counter(slot.state for slot in self.history.settled)
            found = {
                it: own
                for it, own in found.items()
                if it.name in self.plan.ends or done[it.name] < self.plan.inner_rounds * len(own)
            }
        return {state: points for state, points in found.items() if points}

    @cached_property
    def _rounds(self) -> Rounds:
        active = {state: points for state, points in self._working.items() if state.name not in self.pace.retired}
        return Rounds(self.plan, self.pace, active)

    @cached_property
    def _probe_seconds(self) -> float:
        return probes.probe_seconds(self.plan, self._trial_seconds)

    @cached_property
    def _trial_seconds(self) -> float:
        return self._rounds.seconds(self.pace.extra) / max(self._rounds.trials_each, 1)

    @property
    def _most_rounds(self) -> int:
        each = sum(len(state.points) for state in self.plan.measured)
        usual = max(MOST_ROUNDS, _MOST_TRIALS // each)
        return min(self.plan.auto.most or usual, MAX_TRIALS // each)

    @property
    def _has_fixed_windows(self) -> bool:
        return self.plan.auto.keeps_measure or self.pace.keeps_own_time

    def _orders_of_sides(self) -> list[list[int]]:
        """Of the last pass and the next few."""
        sides = dict(enumerate(self.plan.sides))
        boots = {number: side[0].record.boot_side for number, side in sides.items()}
        wanted = [number for number, side in sides.items() if any(state in self._rounds.points for state in side)]
        orders = [list(self.pace.sides or sides)]
        for number in range(self.pace.passes, self.pace.passes + FEWEST_PASSES):
            orders.append(next_sides(wanted, boots, orders[-1][-1], random.Random(f"{self.plan.seed} pass {number}")))
        return orders

    def _rest_of_pilot(self) -> Iterator[Trial]:
        trials = self.plan.trials_of(1) if self.pace.passes == 1 else ()
        return (trial for trial in trials if trial.slot not in self.history.settled)

    def _rest_of_visit(self, side: int) -> list[Trial]:
        """A gap in an earlier round stays, since its pairs would lie far apart."""
        due: list[Trial] = []
        for number in range(self.pace.last_round, self.pace.first_round - 1, -1):
            trials = self._rounds.trials(number, side)
            undone = [trial for trial in trials if trial.slot not in self.history.settled]
            due[:0] = undone
            if len(undone) < len(trials):
                break
        return due

    def _block(self, trials: Sequence[Trial], pace: Pace, rounds: int) -> Block:
        settled, each = self.history.settled, self._rounds.trials_each
        to_come = (rounds - pace.first_round + 1) * each - sum(slot.round >= pace.first_round for slot in settled)
        to_come = max(to_come, sum(not trial.is_probe for trial in trials))
        left = to_come / each * self._rounds.seconds(pace.extra)
        ends_early = self._has_fixed_windows and rounds >= self._most_rounds and len(self.plan.sides) == 1
        if 0 < self.left < math.inf and not ends_early:
            left = self.left
        return Block(trials, outlook=Outlook(rounds, len(settled) + to_come, left), pace=pace)

    def _end(self) -> Block:
        rounds, warning = max(self.history.last_round, 1), "" if self.history.failed else self._shortfall()
        return Block([], warning=warning, outlook=Outlook(rounds, len(self.history.settled), 0), pace=self.pace)

    def _shortfall(self) -> str:
        rounds, precision = self.history.last_round, self.plan.scenario.precision
        if undone := [trial.state.name for trial in self._rest_of_pilot()]:
            return f"The time ran out in round 1, which lacks trials of {listing(undone)}. Raise --budget."
        if not precision or not self._rounds.points or not (results := self.history.results()):
            return ""
        from bench.analysis.stopping import precise_enough

        if precise_enough(*results, precision):  # since the last review
            return ""
        limit = "max_rounds" if rounds >= self._most_rounds else "--budget"
        return f"After {rounds} rounds some intervals are still wider than ±{precision * 100:g}%. Raise {limit}."
