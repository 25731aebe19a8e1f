"""The states that a scenario's steps make."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from bench.model.errors import BenchError, did_you_mean
from bench.model.records import StateKind, StateRecord
from bench.planning.plan import REBOOT, Downtime, State
from bench.scenario.model import Scenario, Step
from bench.scenario.points import options_under, points_of


def left_out(scenario: Scenario, skip: Mapping[str, str]) -> dict[str, str]:
    """The steps that will not be measured, with why. `skip` are those that the user chose."""
    names = [*(step.name for step in scenario.all_steps), *(scenario.search.values if scenario.search else ())]
    for name in skip:
        if name not in names:
            raise BenchError(f"--skip: the scenario has no step '{name}'. {did_you_mean(name, names)}")
    reasons: dict[str, str] = {}
    for step in scenario.all_steps:
        unmet = (f"it needs {needed}, which is left out" for needed in step.needs if needed in reasons)
        chosen = (skip[name] for name in (step.name, *(step.swept if scenario.search else ())) if name in skip)
        if reason := next(chosen, "") or next(unmet, step.skipped):
            reasons[step.name] = reason
    return _with_whole_values(scenario.variants, reasons) if scenario.search else reasons


def _with_whole_values(variants: Sequence[Step], reasons: dict[str, str]) -> dict[str, str]:
    """A search combines its values freely. So where some must not meet in an item, the least used goes altogether."""
    for step in [step for step in variants if step.name in reasons]:
        kept = [each for each in variants if each.name not in reasons]
        users = [[each.name for each in kept if pair in each.swept.items()] for pair in step.swept.items()]
        fewest = min(users, key=len)
        reasons |= dict.fromkeys(fewest, f"it shares a value with {step.name}, which is left out")
    return reasons


def as_found_state(scenario: Scenario) -> State:
    return state_of(scenario, Step("as-found", "The hosts as they were before the run."), "as-found", None, ())


def ladder_states(scenario: Scenario, reasons: Mapping[str, str]) -> list[State]:
    states = [state_of(scenario, scenario.baseline, "baseline", None, (scenario.baseline,))]
    tops: list[tuple[Step, StateKind, Sequence[Step]]] = [
        *((step, "step", scenario.steps[:height]) for height, step in enumerate(scenario.steps)),
        *((step, "variant", scenario.steps) for step in scenario.variants),
        *((step, "reference", scenario.steps_under(step.after)) for step in scenario.references),
    ]
    for top, kind, below in tops:
        stack = [scenario.baseline, *(step for step in below if step.name not in reasons)]
        state = state_of(scenario, top, kind, stack[-1].name, (*stack, top))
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
    states = [ladder[0], state_of(scenario, everything, "step", "baseline", (scenario.baseline, *steps))]
    for absent in steps:
        gone = [
            name for name in left_out(scenario, {**reasons, absent.name: "absent"}) if name in states[1].record.steps
        ]
        top = Step(f"without-{absent.name}", f"All steps but {' and '.join(gone)}.")
        stack = (scenario.baseline, *(step for step in steps if step.name not in gone))
        state = state_of(scenario, top, "variant", "tuned", stack)
        states.append(replace(state, record=replace(state.record, leaves_out=absent.name)))
    return states + [state for state in ladder if state.record.skipped and state.name != "tuned"]


def with_sides(states: Sequence[State]) -> tuple[State, ...]:
    """The records say which states a restart or a reboot parts. They hold numbers, so that they give nothing away."""
    boots: list[object] = []
    seen: dict[Downtime, list[object]] = {}
    numbered = []
    for state in states:
        boot = _number_in(
            boots, {each: values for each, values in state.downtime_values.items() if each.what == REBOOT}
        )
        sides = {}
        for each, values in state.downtime_values.items():
            number = _number_in(seen.setdefault(each, []), values) + 1
            sides[f"{REBOOT if each.what == REBOOT else 'restart'} {list(seen).index(each) + 1}"] = str(number)
        numbered.append(replace(state, record=replace(state.record, boot_side=boot, sides=sides)))
    return tuple(numbered)


def _number_in(seen: list[object], value: object) -> int:
    if value not in seen:
        seen.append(value)
    return seen.index(value)


def changes_nothing(record: StateRecord, states: Iterable[State]) -> str | None:
    """A warning for a state that is the same as the one it is compared with."""
    parent = next((other.record for other in states if other.name == record.parent), None)
    if parent is None or record.kind == "baseline" or record.leaves_out or record.options != parent.options:
        return None
    own = set(record.steps) - set(parent.steps)
    if any(each.status == "changed" for each in record.settings if each.step in own):
        return None
    return f"{record.name} changes nothing: it is the same as {parent.name}, so any difference between them is noise."


def state_of(scenario: Scenario, top: Step, kind: StateKind, parent: str | None, stack: Sequence[Step]) -> State:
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
