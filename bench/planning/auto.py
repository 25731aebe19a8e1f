"""`rounds: auto`: as many short rounds as the time holds. docs/short-rounds.md gives the reasons.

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
from statistics import fmean

from bench.analysis.wording import format_percent
from bench.model.findings import Finding
from bench.model.pace import AutoRounds, Pace
from bench.model.quantities import format_duration
from bench.planning import probes
from bench.planning.blocks import Block, History, Outlook
from bench.planning.fitting import FEWEST_ROUNDS
from bench.planning.order import next_sides, round_order
from bench.planning.pilot import change_seconds, downtime_seconds
from bench.planning.plan import Plan, State, Trial, downtimes
from bench.planning.windows import Windows
from bench.scenario.points import Point
from bench.workloads import all_tools

MOST_ROUNDS = 200  # more time goes into longer windows
_MOST_OWN_TIMED_TRIALS = 5000  # a program that keeps its own time has no window to lengthen
_FEWEST_PASSES = 4
_GROWTH = 0.15  # of the rounds so far: how many more there are before the next look at the results
_PILOT_ROUNDS = 10
_LONGEST_SETTLING = 30.0  # after a restart
_MOST_FAILURES = 3


@dataclass(frozen=True)
class ManyShortRounds:
    plan: Plan
    deadline: float | None

    def next(self, history: History) -> Block:
        left = math.inf if self.deadline is None else self.deadline - history.now
        step = _Step(self, history, history.pace, left)
        return step.pilot() or step.rest_of_pass() or step.reviewed().new_pass()

    @cached_property
    def sides(self) -> list[list[State]]:
        found: dict[object, list[State]] = {}
        for trial in self.first_round:
            if trial.state not in (own := found.setdefault(trial.state.side, [])):
                own.append(trial.state)
        return list(found.values())

    @property
    def downtime_share(self) -> float:
        """Of the time. Where every comparison crosses a restart, it is only visits that count."""
        return 0 if len(self.sides) < 2 else 0.5 if any(len(side) > 1 for side in self.sides) else 0.7

    @cached_property
    def first_round(self) -> list[Trial]:
        return self.plan.trials_of(1)


@dataclass(frozen=True)
class _Step:
    """One decision."""

    schedule: ManyShortRounds
    history: History
    pace: Pace
    left: float

    def pilot(self) -> Block | None:
        """One trial at a time, since each tells the next how long to be."""
        due = (trial for trial in self.schedule.first_round if trial.slot not in self.history.settled)
        if self.pace.passes > 1 or not (trial := next(due, None)):
            return None
        has_no_start = self._plan.measured[0].name not in (state.name for state in self._working)
        if has_no_start or (self.left < 0 and self.history.settled):
            return self._end()
        rounds = max(int(min(self.left / self._round_seconds(0), self._most_rounds)), 1)
        return self._block([replace(trial, point=self._windows.for_pilot(trial.point))], self.pace, rounds)

    def rest_of_pass(self) -> Block | None:
        for before, side in pairwise([self.pace.came_from, *self.pace.sides]):
            if trials := self._visit(side):
                trials, to_probe = probes.with_probes(trials, self.pace.to_probe, self._windows, self._probe_seconds)
                trials[0] = self._after_restart(trials[0], self.schedule.sides[before][0])
                return self._block(trials, replace(self.pace, to_probe=to_probe), self.pace.rounds)
        return None

    def reviewed(self) -> _Step:
        """Reading the results takes time, so that is done ever more rarely."""
        pace, precision = self.pace, self._plan.scenario.precision
        is_due = pace.last_round >= pace.reviewed_round * (1 + _GROWTH) or pace.probing > pace.reviewed_probing
        if not is_due or not (precision or self._probe_seconds) or not (results := self.history.results()):
            return self
        # These are slow to import, and `bench plan` does without them.
        from bench.analysis.run_data import RunData
        from bench.analysis.slow_effects import held_states
        from bench.analysis.stopping import precise_states

        to_probe: Sequence[probes.Target] = ()
        if pace.last_round >= FEWEST_ROUNDS or len(self.schedule.sides) > 1:
            most = probes.affordable(self._plan, self._probe_seconds, pace.probing, self.schedule.downtime_share)
            held = held_states(RunData(results[1], results[0])) if most and pace.probing else ()
            to_probe = probes.still_to_probe(self._working, held, most) if self.schedule.deadline else ()
        retired = set(precise_states(*results, precision) if precision else ())
        if unprobed := {state for state, _ in to_probe} & retired:  # a probe needs short trials around it
            retired -= {*unprobed, self._plan.measured[0].name}
        pace = replace(pace, reviewed_round=pace.last_round, reviewed_probing=pace.probing)
        return replace(self, pace=replace(pace, retired=sorted(retired), to_probe=to_probe))

    def new_pass(self) -> Block:
        pace, rounds_left = self.pace, self._most_rounds - self.pace.last_round
        if len(self._active) < min(len(self._plan.measured), 2):
            return self._end()
        orders = self._side_orders
        downs = [self._downtime(before[-1:] + order) for before, order in pairwise(orders)]
        passes = self._passes(fmean(downs), rounds_left)
        last_sides = [order[-1] for order in orders[1 : 2 if passes == 1 else None]]
        restore = fmean(downtime_seconds(pace, self.schedule.sides[side][0], None) for side in last_sides)
        free = self.left - downs[0] - (passes - 1) * fmean(downs) - restore
        probing = len(pace.to_probe) * (self._probe_seconds + 1)
        if probing > 0.7 * (free - self._round_seconds(0)):
            pace, probing = replace(pace, to_probe=()), 0
        rounds, extra = self._fitted(free - probing, rounds_left)
        if rounds < 1:
            return self._end()
        now = max(round(rounds / passes), 1) if any(downs) else self._rounds_until_next_look(rounds, pace)
        pace = replace(
            pace,
            passes=pace.passes + 1,
            first_round=pace.last_round + 1,
            last_round=pace.last_round + now,
            rounds=pace.last_round + rounds,
            came_from=orders[0][-1],
            sides=orders[1],
            extra=extra,
        )
        step = replace(self, pace=pace)
        return step._with_news(step.rest_of_pass() or self._end())

    @property
    def _plan(self) -> Plan:
        return self.schedule.plan

    @cached_property
    def _working(self) -> list[State]:
        """With the points that work. One that failed in the pilot, or keeps failing, is left out."""
        failures = Counter[tuple[str, str, str]]()
        for slot in self.history.failed:
            failures[slot.state, slot.workload, slot.point] += _MOST_FAILURES if slot.round == 1 else 1
        states = (
            replace(
                state,
                points=tuple(p for p in state.points if failures[state.name, p.workload, p.label] < _MOST_FAILURES),
            )
            for state in self._plan.measured
        )
        return [state for state in states if state.points]

    @cached_property
    def _active(self) -> dict[State, Sequence[Point]]:
        points = {state.name: state.points for state in self._working if state.name not in self.pace.retired}
        return {state: points[state.name] for state in self._plan.measured if state.name in points}

    @cached_property
    def _windows(self) -> Windows:
        change = change_seconds(self.pace, self._plan.measured)
        counts = [len(points) for points in self._active.values()] or [1]
        changing = sum(len(side) for side in self.schedule.sides if len(side) > 1) / len(self._plan.measured)
        return Windows(self._plan, self.pace, changing * change / (1 if self._changes_cheaply else fmean(counts)))

    @cached_property
    def _changes_cheaply(self) -> bool:
        """Whether it pays to take all states of one point together, which changes state for every trial."""
        bare = Windows(self._plan, self.pace, 0)
        trial = fmean(bare.seconds(bare.regular(point)) for point in self._plan.measured[0].points)
        return change_seconds(self.pace, self._plan.measured) <= trial

    @cached_property
    def _probe_seconds(self) -> float:
        return probes.probe_seconds(self._plan, self._round_seconds(self.pace.extra) / max(self._trials_a_round, 1))

    @property
    def _trials_a_round(self) -> int:
        return sum(map(len, self._active.values()))

    @property
    def _most_rounds(self) -> int:
        most = _MOST_OWN_TIMED_TRIALS // len(self.schedule.first_round) if self.pace.keeps_own_time else 0
        return (self._plan.scenario.auto or AutoRounds()).most or max(most, MOST_ROUNDS)

    @cached_property
    def _side_orders(self) -> list[list[int]]:
        """Of the last pass and the next few."""
        sides, orders = self.schedule.sides, [list(self.pace.sides) or list(range(len(self.schedule.sides)))]
        boots = {number: side[0].record.boot_side for number, side in enumerate(sides)}
        wanted = [number for number, side in enumerate(sides) if any(state in self._active for state in side)]
        for ahead in range(_FEWEST_PASSES):
            shuffler = random.Random(f"{self._plan.seed} pass {self.pace.passes + ahead}")
            orders.append(next_sides(wanted, boots, orders[-1][-1], shuffler))
        return orders

    def _round_seconds(self, extra: float) -> float:
        points = {(point.workload, point.label): point for own in self._active.values() for point in own}
        each = {name: self._windows.seconds(self._windows.regular(point, extra)) for name, point in points.items()}
        return max(sum(each[point.workload, point.label] for own in self._active.values() for point in own), 1e-3)

    def _downtime(self, order: Sequence[int]) -> float:
        moves = pairwise(self.schedule.sides[side][0] for side in order)
        return sum((down := downtime_seconds(self.pace, *move)) + self._settling(down) for move in moves)

    def _settling(self, downtime: float) -> float:
        return min(downtime / 2, _LONGEST_SETTLING, max(spec.longest_warmup for spec in self._plan.scenario.workloads))

    def _after_restart(self, trial: Trial, before: State) -> Trial:
        seconds = self._settling(downtime_seconds(self.pace, before, trial.state))
        is_longer = seconds > trial.point.job.warmup and not self.pace.keeps_own_time
        return replace(trial, point=self._windows.held(trial.point, seconds)) if is_longer else trial

    def _passes(self, downtime: float, rounds_left: int) -> int:
        """How many are still to come. Restarts get their share of the time, or more if the visits would be too few."""
        if not downtime:
            return 1
        a_round, share = self._round_seconds(0), self.schedule.downtime_share
        rounds = max(downtime * (1 - share) / share / a_round, 1)
        paying = round(min(self.left / (downtime + rounds * a_round), rounds_left / rounds))
        fitting = int(min(self.left / (downtime + a_round), rounds_left))
        return max(min(max(paying, _FEWEST_PASSES - self.pace.passes), fitting), 1)

    def _fitted(self, seconds: float, most: int) -> tuple[int, float]:
        """The rounds, and the seconds to add to each trial, that come closest to this time."""
        a_round = self._round_seconds(0)
        if math.isinf(seconds) or most < 1:
            return most, self.pace.extra
        fewer = max(min(int(seconds / a_round), most), 0)
        extra = (seconds / fewer - a_round) / self._trials_a_round if fewer else 0
        options = [(fewer, extra), (fewer, 0), *[(fewer + 1, 0)] * (fewer < most)]

        def miss(option: tuple[int, float]) -> float:
            over = option[0] * self._round_seconds(option[1]) - seconds
            return max(2 * over, -over)

        return min(options, key=miss)

    def _rounds_until_next_look(self, rounds: int, pace: Pace) -> int:
        for_probes = math.ceil(len(pace.to_probe) * (probes.SPACING + len(self._active) - 1) / self._trials_a_round)
        return min(for_probes or math.ceil(_GROWTH * pace.last_round), math.ceil(rounds / 2))

    def _visit(self, side: int) -> list[Trial]:
        """What is left of it. A gap in an earlier round stays, since its pairs would lie far apart."""
        states = {state: self._active[state] for state in self.schedule.sides[side] if state in self._active}
        points = {point: self._windows.regular(point, self.pace.extra) for own in states.values() for point in own}
        due: list[Trial] = []
        for number in range(self.pace.last_round, self.pace.first_round - 1, -1):
            shuffler = random.Random(f"{self._plan.seed} round {number} {side}")
            order = round_order(states, shuffler, by_point=self._changes_cheaply)
            trials = [Trial(number, state, points[point]) for state, point in order]
            undone = [trial for trial in trials if trial.slot not in self.history.settled]
            due[:0] = undone
            if len(undone) < len(trials):
                break
        return due

    def _block(self, trials: Sequence[Trial], pace: Pace, rounds: int) -> Block:
        done = len(self.history.settled)
        begun = sum(slot.round >= pace.first_round for slot in self.history.settled)
        to_come = (rounds - pace.first_round + 1) * self._trials_a_round - begun
        to_come = max(to_come, sum(not trial.is_probe for trial in trials))
        left = (
            to_come / max(self._trials_a_round, 1) * self._round_seconds(pace.extra)
            if math.isinf(self.left)
            else self.left
        )
        return Block(trials, outlook=Outlook(rounds, done + to_come, max(left, 0)), pace=pace)

    def _end(self) -> Block:
        rounds, precision, warning = max(self.history.last_round, 1), self._plan.scenario.precision, ""
        if precision and self._active and not self.history.failed:
            warning = f"The time is up, and some intervals are still wider than ±{precision * 100:g}%. Raise --budget."
        return Block([], warning=warning, outlook=Outlook(rounds, len(self.history.settled), 0), pace=self.pace)

    def _with_news(self, block: Block) -> Block:
        """Once the pilot can tell: the precision to expect."""
        from bench.analysis.run_data import RunData
        from bench.analysis.stopping import expected_width

        pace, done = block.pace or self.pace, self.pace.first_round - 1
        points = [self._windows.regular(point, pace.extra) for own in self._active.values() for point in own]
        if short := next(filter(self._windows.is_too_short, points), None):
            block = replace(
                block,
                warning=f"The windows of {short.workload} hold too few operations for its figures to be steady, as a "
                "percentile needs ten beyond it. Raise --budget or --measure.",
            )
        if pace.has_forecast or done < max(min(_PILOT_ROUNDS, pace.rounds // 2), FEWEST_ROUNDS) or not block.outlook:
            return block
        results = self.history.results()
        if not results or (width := expected_width(RunData(results[1], results[0]), pace.rounds)) is None:
            return block
        job, left = points[0].job, format_duration(block.outlook.seconds_left)
        note = (
            f"The pilot expects about ±{format_percent(width)} in another {left}, from some {pace.rounds} rounds of "
            f"{format_duration(job.warmup)} of warm-up + {format_duration(job.measure)} measured."
        )
        return replace(block, note=note, pace=replace(pace, has_forecast=True))


def budget_findings(plan: Plan) -> Iterator[Finding]:
    if not plan.scenario.auto or not plan.trials:
        return
    windows, trials = Windows(plan, Pace(), 0), plan.trials_of(FEWEST_ROUNDS)
    timed = [trial.point for trial in trials if not all_tools()[trial.point.tool].may_keep_own_time]
    least = sum(windows.seconds(windows.regular(point)) for point in timed)
    down = sum(each.seconds for _, each in downtimes(trials))
    if least + down > plan.seconds:
        yield Finding(
            f"A budget of {format_duration(plan.seconds)} is too short: {FEWEST_ROUNDS} rounds of the shortest windows "
            f"take about {format_duration(1.05 * (least + down))}, restarts included. "
            "Raise --budget, sweep fewer points, or --skip steps.",
            blocks=least > plan.seconds,  # how long a restart takes is only a guess
        )
