"""Which steps to make permanent, and why."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bench.analysis.comparison import NothingToCompare
from bench.analysis.ladder import Ladder, insecure_steps
from bench.analysis.naming import TUNED, StateRef, names_a_run, resolve, state_in
from bench.analysis.requirements import checks_of, clause, status_of
from bench.model.errors import BenchError, did_you_mean
from bench.model.findings import Consent, hazard_of
from bench.model.records import RunRecord, StateRecord
from bench.results.analyses import Analyses, numbered
from bench.store import RunName, Store


@dataclass(frozen=True)
class Choice:
    run: RunRecord
    state: StateRecord
    dropped: frozenset[str]  # steps of that state
    reasons: Sequence[str]
    measured: str | None  # the state that has just the steps which remain


def run_and_state(store: Store, word: str | None, state: str | None) -> tuple[RunName, str | None]:
    """What the argument means: a run, `RUN:STATE`, or a state alone."""
    runs = store.summaries()
    if word is None or state or names_a_run(runs, word):
        return word, state
    found = resolve(runs, numbered(store, word))
    # `tuned` stays as typed: it does not name the step that it stands for.
    return found.run, found.state if word.endswith(found.state) else TUNED


def choose(review: Analyses, run: RunName, named: str | None, keep: Collection[str], drop: Collection[str]) -> Choice:
    measured, ladder = review.run(run), review.ladder(run)
    record = measured.record
    if record.search and record.search.pick is None:
        raise BenchError(f"Run {record.number}'s search has not made its pick. `bench resume` goes on with it.")
    if not any(state.settings for state in record.states):
        raise BenchError(f"Run {record.number} recorded no settings, so there is nothing to make permanent.")
    if named:
        name, reason = state_in(record, named).state, "You named it."
        keep = {*keep, *({name} & set(insecure_steps(measured.state(name))) if name == named else ())}
    else:
        name, reason = _best_rung(ladder, keep)
    if name not in (state.name for state in measured.states):
        raise BenchError(f"Run {record.number} has no counted trial of '{name}'. Choose a state that was measured.")
    state = measured.state(name)
    steps = _steps(state)
    # A step of the run that this state lacks is left out already.
    elsewhere = {step for other in record.states for step in other.steps} - set(steps)
    drop = [step for step in drop if step not in elsewhere]
    _check_requests(state, keep, drop)
    for *others, last in filter(None, record.search.linked if record.search else ()):
        if (shared := set(others) & set(drop)) and {*others, last} <= set(steps) and last not in drop:
            raise BenchError(f"One item uses both {min(shared)} and {last}, in the step {last}. Add --drop {last}.")
    if not named and name == measured.baseline:  # its own settings are the untuned start
        return Choice(record, state, frozenset(steps), [reason], name)

    dropped = dict.fromkeys(drop, "you asked for that.")
    for step in insecure_steps(state):
        if step not in keep:
            dropped.setdefault(step, f"it {_hazard(state, [step])}. To have it, add --keep {step}")
    reasons = [reason, *(f"Left out {step}: {why}" for step, why in dropped.items())]
    reasons += [
        f"{step} {_hazard(state, [step])}. It is in because you named it."
        for step in insecure_steps(state)
        if step in keep
    ]
    idle, evidence = _without_effect(ladder, state, set(dropped), keep)
    gone = frozenset({*dropped, *idle})
    twin = _twin(ladder, state, gone)
    reasons += [*evidence, *_outcome(review, ladder, state, twin, is_named=bool(named))]
    return Choice(record, state, gone, reasons, twin.name if twin else None)


def _steps(state: StateRecord) -> list[str]:
    """The state's steps. `baseline` counts as one if it sets something."""
    return list(dict.fromkeys((*(setting.step for setting in state.settings), *state.steps)))


def _hazard(state: StateRecord, steps: Collection[str]) -> str:
    risky = (each for each in state.settings if each.step in steps and Consent.INSECURE in each.consents)
    return " and ".join(dict.fromkeys(hazard_of(each.knob) for each in risky))


def _best_rung(ladder: Ladder, keep: Collection[str]) -> tuple[str, str]:
    best, secure = ladder.best, ladder.best_secure
    if best is None:
        measured = any(not rung.unmeasured for rung in ladder.rungs)
        raise BenchError(ladder.no_best + " Nothing was written. --state names a state yourself." * measured)
    state = next(rung.state for rung in ladder.rungs if rung.state.name == best.state)
    weak = [step for step in insecure_steps(state) if step not in keep]
    # If the insecure steps are the last ones, the rung below them was measured without them.
    # With requirements, only a state that was measured is known to meet them.
    is_last = list(state.steps[-len(weak) :]) == weak and not set(keep) & set(insecure_steps(state))
    if weak and (is_last or ladder.requirements):
        option = " ".join(f"--keep {step}" for step in weak)
        but = f"but {_hazard(state, weak)}: for it, add {option}"
        if secure is None:
            raise BenchError(f"No safe state meets the requirements. {best.state} does, {but}")
        return secure.state, f"Of the safe states: {secure.reason} {best.state} measured better, {but}"
    return best.state, best.reason


def _check_requests(state: StateRecord, keep: Collection[str], drop: Collection[str]) -> None:
    for step in (*keep, *drop):
        if step not in _steps(state):
            known = did_you_mean(step, _steps(state))
            raise BenchError(f"State {state.name} has no step '{step}'. {known} --state chooses another state.")
        if step in keep and step in drop:
            raise BenchError(f"Step '{step}' is both kept and dropped. Choose one.")


def _without_effect(
    ladder: Ladder, state: StateRecord, dropped: Collection[str], keep: Collection[str]
) -> tuple[set[str], list[str]]:
    """Steps that leave-one-out trials show this state can do without, and the evidence on all its steps."""
    states = {rung.state.name: rung.state for rung in ladder.rungs}
    evidence = [each for each in ladder.left_out if each.comparison.new.state == state.name]
    lacking = {each.step: set(state.steps) - set(states[each.state].steps) for each in evidence}
    idle = [
        each for each in evidence if each.droppable and each.step not in dropped and not lacking[each.step] & set(keep)
    ]
    gone = {step for each in idle for step in lacking[each.step]}
    sentences = [each.sentence for each in evidence if each.step not in dropped]
    # Two steps that stand in for each other both seem idle. So several go only if that was measured too.
    if idle and not _twin(ladder, state, {*gone, *dropped}):
        gone = set() if dropped else lacking[min(idle, key=lambda each: each.comparison.gain).step]
    if gone:
        sentences.append(f"Left out on that evidence: {', '.join(step for step in state.steps if step in gone)}.")
    if others := [each.step for each in idle if each.step not in gone]:
        sentences.append(f"Kept {', '.join(others)}: leaving out several steps at once was never measured. See --drop.")
    return gone, sentences


def _twin(ladder: Ladder, state: StateRecord, gone: Collection[str]) -> StateRecord | None:
    """The measured state that has just the steps which remain."""
    if not gone:
        return state
    steps = {step for step in _steps(state) if step not in gone}
    return next((rung.state for rung in ladder.rungs if not rung.unmeasured and set(_steps(rung.state)) == steps), None)


def _outcome(
    review: Analyses, ladder: Ladder, state: StateRecord, twin: StateRecord | None, *, is_named: bool
) -> Iterator[str]:
    if twin is None:
        command = "tune" if ladder.run.search else "run"
        yield f"This combination of steps was never measured. Measure it first, with `bench {command} --skip STEP`."
        return
    if twin is not state:
        yield f"What remains was measured, as {twin.name}."
    if status_of(checks := checks_of(review.run(ladder.run.number), twin.name)) != "met":
        yield f"Beware: {twin.name} {clause(checks)}."
    number = ladder.run.number
    for start in (rung.state for rung in ladder.rungs if not rung.unmeasured and rung.state is not twin):
        # The best rung's reason has already given its gain over the baseline.
        told = (
            not is_named
            and start.kind == "baseline"
            and twin.name in (each and each.state for each in (ladder.best, ladder.best_secure))
        )
        if start.kind in ("as-found", "baseline") and not told:
            with suppress(NothingToCompare):
                comparison = review.compare(StateRef(number, start.name), StateRef(number, twin.name))
                yield f"Against {start.name}: {comparison.sentence}"
