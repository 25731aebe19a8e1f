"""Which state of which run a user's word means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from bench.model.errors import BenchError, did_you_mean
from bench.model.labels import steps_back, too_few_runs

TUNED = "tuned"


class NamedState(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def skipped(self) -> str: ...


class Run(Protocol):
    """A run's record, or the store's lighter summary of it."""

    @property
    def number(self) -> int: ...
    @property
    def label(self) -> str | None: ...
    @property
    def quick(self) -> bool: ...
    @property
    def states(self) -> Sequence[NamedState]: ...


class StateRef(NamedTuple):
    run: int
    state: str

    def __str__(self) -> str:
        return f"{self.run}:{self.state}"


def baseline_of(states: Sequence[NamedState]) -> str | None:
    rungs = [state for state in states if state.kind in ("baseline", "step")] or list(states)
    named = [state for state in rungs if state.kind == "baseline" or state.name == "baseline"]
    return (named or rungs)[0].name if rungs else None


def tuned_of(states: Sequence[NamedState]) -> str | None:
    """The step of that name, else the last step."""
    names = [state.name for state in states if not state.skipped]
    if TUNED in names:
        return TUNED
    steps = [state.name for state in states if state.kind == "step" and not state.skipped]
    return next((name for name in reversed(steps) if name not in ("baseline", "as-found")), None)


def resolve_pair(runs: Sequence[Run], base: str, new: str) -> tuple[StateRef, StateRef]:
    chosen = resolve(runs, base), resolve(runs, new)
    if not (_split(runs, base) or _split(runs, new)):
        older = next(run for run in runs if run.number == min(chosen).run)
        first, second = _bare_state(older, base), _bare_state(older, new)
        if first and second:
            return StateRef(older.number, first), StateRef(older.number, second)
    return chosen


def resolve(runs: Sequence[Run], word: str) -> StateRef:
    if not runs:
        raise BenchError("There are no runs yet. Make one with `bench run SCENARIO`, or `bench import FILE`.")
    if exact := _split(runs, word):
        return state_in(*exact)
    preferred = sorted(runs, key=lambda run: (run.quick, -run.number))
    for run in preferred:
        if state := _bare_state(run, word):
            return StateRef(run.number, state)
    if whole := _run_named(preferred, word):
        if len(whole.states) == 1:
            return StateRef(whole.number, whole.states[0].name)
        names = ", ".join(state.name for state in whole.states)
        raise BenchError(f"'{word}' is a run with several states. Name one as {word}:STATE, from {names}.")
    for run in preferred:
        if any(state.name == word for state in run.states):
            return state_in(run, word)  # says why it was skipped
    if ":" in word:
        raise BenchError(f"There is no run '{word.partition(':')[0]}'. `bench list` shows the runs.")
    known = [name for run in preferred for name in (*(state.name for state in run.states), run.label) if name]
    raise BenchError(f"No run has a state or a label '{word}'. {did_you_mean(word, known)}")


def state_in(run: Run, word: str) -> StateRef:
    name = (tuned_of(run.states) or word) if word == TUNED else word
    state = next((state for state in run.states if state.name == name), None)
    if state is None:
        known = (state.name for state in run.states)
        raise BenchError(f"Run {run.number} has no state '{word}'. {did_you_mean(word, known)}")
    if state.skipped:
        raise BenchError(
            f"Run {run.number} skipped '{name}': {state.skipped.rstrip('.')}. "
            f"`bench show {run.number}` lists the states that it measured."
        )
    return StateRef(run.number, name)


def names_a_run(runs: Sequence[Run], word: str) -> bool:
    return word.isdecimal() or _run_named(runs, word) is not None


def _split(runs: Sequence[Run], word: str) -> tuple[Run, str] | None:
    """The run and the state's name in `RUN:STATE`. Either may hold a colon itself."""
    newest_first = sorted(runs, key=lambda run: -run.number)
    for place in (place for place, character in enumerate(word) if character == ":"):
        if run := _run_named(newest_first, word[:place]):
            return run, word[place + 1 :]
    return None


def _run_named(runs: Sequence[Run], word: str) -> Run | None:
    exact = next((run for run in runs if word in (str(run.number), run.label)), None)
    if exact or not (back := steps_back(word)):
        return exact
    label, steps = back
    sharing = sorted((run for run in runs if run.label == label), key=lambda run: -run.number)
    if 0 < len(sharing) <= steps:
        raise too_few_runs(word, label, len(sharing))
    return sharing[steps] if sharing else None


def _bare_state(run: Run, word: str) -> str | None:
    # The only state of an import is no tuning, whatever its kind: `tuned` must not find the one labelled `before`.
    if word == TUNED and len(run.states) > 1:
        return tuned_of(run.states)
    return next((word for state in run.states if state.name == word and not state.skipped), None)
