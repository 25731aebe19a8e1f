"""The plan, which is pure: a scenario in, states and ordered trials out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from bench.knobs import Item
from bench.model.errors import BenchError, did_you_mean
from bench.model.records import StateKind, StateRecord
from bench.planning.order import trial_order
from bench.scenario.model import Scenario, Step
from bench.scenario.points import Point, options_under, points_of
from bench.workloads import all_tools

REBOOT = "reboot"
# What a move and a trial cost, in units of the time that the plan took to find and read their settings.
_LOOKS_A_MOVE, _LOOKS_A_TRIAL = 4, 0.5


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


@dataclass(frozen=True)
class Trial:
    round: int
    state: State
    point: Point

    @property
    def slot(self) -> tuple[str, int, str, str]:
        return (self.state.name, self.round, self.point.workload, self.point.label)

    @property
    def seconds(self) -> float:
        return self.point.job.warmup + self.point.job.measure + all_tools()[self.point.tool].overhead


@dataclass(frozen=True)
class Plan:
    scenario: Scenario
    states: tuple[State, ...]  # skipped ones too
    seed: int

    @property
    def measured(self) -> list[State]:
        return [state for state in self.states if not state.record.skipped]

    @cached_property
    def trials(self) -> list[Trial]:
        """Of every round that it may come to."""
        points = {state: state.points for state in self.measured}
        sides = {state: state.record.boot_side for state in points}
        return [Trial(*slot) for slot in trial_order(points, self.scenario.most_rounds, self.seed, sides)]

    def trials_of(self, rounds: int) -> list[Trial]:
        return [trial for trial in self.trials if trial.round <= rounds]


def downtimes(trials: Sequence[Trial], start: State | None = None) -> Iterator[tuple[float, Downtime]]:
    """Each restart and reboot, those of the restore included, with about when it begins."""
    clock = 0.0
    before = start.downtime_values if start else {}
    for trial in [*trials, None]:
        after = trial.state.downtime_values if trial else {}
        due = [each for each in {**before, **after} if before.get(each) != after.get(each)]
        rebooting = {each.host for each in due if each.what == REBOOT}
        for each in due:
            if each.what == REBOOT or each.host not in rebooting:
                yield clock, each
                clock += each.seconds
        clock += trial.seconds if trial else 0
        before = after


def total_seconds(trials: Sequence[Trial], start: State | None = None) -> float:
    down = sum(each.seconds for _, each in downtimes(trials, start))
    return sum(trial.seconds for trial in trials) + down + change_seconds(trials, start)


def change_seconds(trials: Sequence[Trial], start: State | None = None) -> float:
    """For moving between states, the restore, and the checks around each trial. Downtimes are not in it."""
    states = [trial.state for trial in trials]
    moves = (pair for pair in pairwise([start, *states, None]) if pair[0] is not pair[1])
    moving = sum(max(state.look_seconds if state else 0 for state in pair) for pair in moves)
    return _LOOKS_A_MOVE * moving + _LOOKS_A_TRIAL * sum(state.look_seconds for state in states)


def left_out(scenario: Scenario, skip: Mapping[str, str]) -> dict[str, str]:
    """The steps that will not be measured, with why. `skip` are those that the user chose."""
    names = [step.name for step in scenario.all_steps]
    for name in skip:
        if name not in names:
            raise BenchError(f"--skip: the scenario has no step '{name}'. {did_you_mean(name, names)}")
    reasons: dict[str, str] = {}
    for step in scenario.all_steps:
        unmet = (f"it needs {needed}, which is left out" for needed in step.needs if needed in reasons)
        if reason := skip.get(step.name) or next(unmet, step.skipped):
            reasons[step.name] = reason
    return reasons


def as_found_state(scenario: Scenario) -> State:
    return _state(scenario, Step("as-found", "The hosts as they were before the run."), "as-found", None, ())


def ladder_states(scenario: Scenario, reasons: Mapping[str, str]) -> list[State]:
    states = [_state(scenario, scenario.baseline, "baseline", None, (scenario.baseline,))]
    tops: list[tuple[Step, StateKind, Sequence[Step]]] = [
        *((step, "step", scenario.steps[:height]) for height, step in enumerate(scenario.steps)),
        *((step, "variant", scenario.steps) for step in scenario.variants),
        *((step, "reference", scenario.steps_under(step.after)) for step in scenario.references),
    ]
    for top, kind, below in tops:
        stack = [scenario.baseline, *(step for step in below if step.name not in reasons)]
        state = _state(scenario, top, kind, stack[-1].name, (*stack, top))
        if top.name in reasons:
            state = State(replace(state.record, skipped=reasons[top.name]), (), ())
        states.append(state)
    return states


def leave_one_out_states(scenario: Scenario, reasons: Mapping[str, str]) -> list[State]:
    """The baseline, all steps together, and all but one for each. A step goes with those that need it."""
    ladder = ladder_states(scenario, reasons)
    steps = [step for step in scenario.steps if step.name not in reasons]
    if len(steps) < 2:
        raise BenchError("--leave-one-out needs at least two steps. Run the scenario without it.")
    everything = Step("tuned", "All steps together.")
    states = [ladder[0], _state(scenario, everything, "step", "baseline", (scenario.baseline, *steps))]
    for absent in steps:
        gone = [
            name for name in left_out(scenario, {**reasons, absent.name: "absent"}) if name in states[1].record.steps
        ]
        top = Step(f"without-{absent.name}", f"All steps but {' and '.join(gone)}.")
        stack = (scenario.baseline, *(step for step in steps if step.name not in gone))
        state = _state(scenario, top, "variant", "tuned", stack)
        states.append(replace(state, record=replace(state.record, leaves_out=absent.name)))
    return states + [state for state in ladder if state.record.skipped and state.name != "tuned"]


def with_boot_sides(states: Sequence[State]) -> tuple[State, ...]:
    sides: list[object] = []
    numbered = []
    for state in states:
        side = {each: values for each, values in state.downtime_values.items() if each.what == REBOOT}
        if side not in sides:
            sides.append(side)
        numbered.append(replace(state, record=replace(state.record, boot_side=sides.index(side))))
    return tuple(numbered)


def changes_nothing(record: StateRecord, states: Iterable[State]) -> str | None:
    """A warning for a state that is the same as the one it is compared with."""
    parent = next((other.record for other in states if other.name == record.parent), None)
    if parent is None or record.kind == "baseline" or record.leaves_out or record.options != parent.options:
        return None
    own = set(record.steps) - set(parent.steps)
    if any(each.status == "changed" for each in record.settings if each.step in own):
        return None
    return f"{record.name} changes nothing: it is the same as {parent.name}, so any difference between them is noise."


def _state(scenario: Scenario, top: Step, kind: StateKind, parent: str | None, stack: Sequence[Step]) -> State:
    options = {spec.name: options_under(spec, stack) for spec in scenario.workloads}
    record = StateRecord(
        top.name,
        kind,
        parent,
        top.description,
        steps=tuple(step.name for step in stack[1:]),
        swept=dict(top.swept),
        options={
            name: {option: value if isinstance(value, str) else list(value) for option, value in own.items()}
            for name, own in options.items()
        },
    )
    points = (point for spec in scenario.workloads for point in points_of(spec, options[spec.name]))
    return State(record, tuple(item for step in stack for item in step.items), tuple(points))
