"""A plan: its states, its trials in order, and how long they take."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from bench.knobs import Item
from bench.model.pace import AutoRounds
from bench.model.records import SearchRecord, Slot, StateRecord
from bench.planning.order import trial_order
from bench.scenario.model import Scenario
from bench.scenario.points import Point
from bench.workloads import all_tools

REBOOT = "reboot"
# What a move and a trial cost, in units of the time that the plan took to find and read their settings.
LOOKS_A_MOVE, _LOOKS_A_TRIAL = 4, 0.5
_USUAL_WARMUP = 10.0  # what `warmup: auto` takes, far below its cap


@dataclass(frozen=True)
class Downtime:
    """A restart or a reboot."""

    host: str
    what: str  # `VM 101`, or REBOOT
    seconds: float = field(compare=False)

    def __str__(self) -> str:
        return f"reboot of {self.host}" if self.what == REBOOT else f"restart of {self.what} on {self.host}"


@dataclass(frozen=True, eq=False)
class State:
    record: StateRecord
    items: tuple[Item, ...]
    points: tuple[Point, ...]
    # The values that it changes and that need a downtime. Moving between states that differ in these costs one.
    downtime_values: Mapping[Downtime, Mapping[str, str]] = field(default_factory=dict)
    look_seconds: float = 0  # how long its settings take to find and read

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def side(self) -> Hashable:
        """It is the same for the states that no restart or reboot parts."""
        return frozenset((each, *pair) for each, values in self.downtime_values.items() for pair in values.items())


@dataclass(frozen=True)
class Trial:
    round: int
    state: State
    point: Point
    is_probe: bool = False

    @property
    def is_of_a_search(self) -> bool:
        return self.state.record.kind == "candidate"

    @property
    def slot(self) -> Slot:
        return Slot(self.state.name, self.round, self.point.workload, self.point.label)

    @property
    def seconds(self) -> float:
        return self.point.job.warmup + self.point.job.measure + all_tools()[self.point.tool].overhead


@dataclass(frozen=True)
class Plan:
    scenario: Scenario
    states: tuple[State, ...]  # skipped ones too
    seed: int
    search: SearchRecord | None = None  # with one, the variants stand for its values, and are not measured themselves
    annotated: Callable[[State], State] = lambda state: state  # adds what the hosts have said to a new state
    ends: Sequence[str] = ()  # two states whose comparison matters most. Short rounds take them side by side
    inner_rounds: int = 0  # the short rounds that the other states get, where those two need the rest of the time

    @cached_property
    def measured(self) -> list[State]:
        return [state for state in self.states if not state.record.skipped]

    @cached_property
    def trials(self) -> list[Trial]:
        """Of every round that it may come to."""
        points = {state: state.points for state in self.measured}
        sides = {state: state.record.boot_side for state in points}
        restarts = {state: state.side for state in points}
        return [Trial(*slot) for slot in trial_order(points, self.scenario.most_rounds, self.seed, sides, restarts)]

    @cached_property
    def sides(self) -> list[list[State]]:
        """The measured states that no restart or reboot parts, in the order of round 1."""
        found: dict[Hashable, list[State]] = {}
        for state in dict.fromkeys(trial.state for trial in self.trials_of(1)):
            found.setdefault(state.side, []).append(state)
        return list(found.values())

    @property
    def auto(self) -> AutoRounds:
        """What `rounds: auto` was asked for, or its defaults."""
        return self.scenario.auto or AutoRounds()

    def trials_of(self, rounds: int) -> list[Trial]:
        return [trial for trial in self.trials if trial.round <= rounds]

    @cached_property
    def seconds(self) -> float:
        """The longest that it may take, or the time that `rounds: auto` fills."""
        if not (auto := self.scenario.auto):
            return total_seconds(self.trials)
        unused = sum(max(each.point.job.warmup - _USUAL_WARMUP, 0) for each in self.trials if each.point.auto_warmup)
        return auto.budget or total_seconds(self.trials) - unused


def downtimes(trials: Sequence[Trial], start: State | None = None) -> Iterator[tuple[float, Downtime]]:
    """Each restart and reboot, those of the restore included, with about when it begins."""
    clock, before = 0.0, start
    for trial in [*trials, None]:
        after = trial.state if trial else None
        for each in downtimes_between(before, after):
            yield clock, each
            clock += each.seconds
        clock += trial.seconds if trial else 0
        before = after


def downtimes_between(one: State | None, other: State | None) -> list[Downtime]:
    """None is the hosts as they were found. A reboot takes the place of that host's restarts."""
    before, after = (state.downtime_values if state else {} for state in (one, other))
    due = [each for each in {**before, **after} if before.get(each) != after.get(each)]
    rebooting = {each.host for each in due if each.what == REBOOT}
    return [each for each in due if each.what == REBOOT or each.host not in rebooting]


def total_seconds(trials: Sequence[Trial], start: State | None = None) -> float:
    down = sum(each.seconds for _, each in downtimes(trials, start))
    return sum(trial.seconds for trial in trials) + down + change_seconds(trials, start)


def change_seconds(trials: Sequence[Trial], start: State | None = None) -> float:
    """For moving between states, the restore, and the checks around each trial. Downtimes are not in it."""
    states = [trial.state for trial in trials]
    moves = (pair for pair in pairwise([start, *states, None]) if pair[0] is not pair[1])
    moving = sum(max(state.look_seconds if state else 0 for state in pair) for pair in moves)
    return LOOKS_A_MOVE * moving + _LOOKS_A_TRIAL * sum(state.look_seconds for state in states)
