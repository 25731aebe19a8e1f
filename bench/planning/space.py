"""The states of a search: its candidates, and the ladder of its pick."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bench.model.records import SearchRecord
from bench.model.search import candidate_named, changes_of, spelled_out
from bench.planning.plan import Plan, State
from bench.planning.states import state_of, with_sides
from bench.scenario.model import Search, Step


def search_record(search: Search, states: Sequence[State]) -> SearchRecord:
    """From the states of a plan, whose variants are the search's values. Those that are skipped are not searched."""
    variants = [state for state in states if state.record.kind == "variant"]
    base = [state for state in states if state.record.kind != "variant" and not state.record.skipped][-1]
    kept = [state for state in variants if not state.record.skipped]
    usable = {pair for state in kept for pair in state.record.swept.items()}
    values = {var: [value for value in own if (var, value) in usable] for var, own in search.values.items()}
    return SearchRecord(
        {var: own for var, own in values.items() if own},
        base.name,
        slow=list(dict.fromkeys(var for state in kept if state.side != base.side for var in state.record.swept)),
        settings=[each for state in kept for each in state.record.settings if each.step in values],
        linked=[list(own) for own in dict.fromkeys(tuple(state.record.swept) for state in kept)],
    )


class Space:
    def __init__(self, plan: Plan) -> None:
        assert plan.search and plan.scenario.search
        self.plan, self.values, self._search = plan, plan.search.values, plan.scenario.search
        self.own = [state for state in plan.states if state.record.kind != "variant"]
        self.base = next(state for state in self.own if state.name == plan.search.base)
        self._candidates: dict[str, State] = {}

    def candidate(self, name: str) -> State:
        if name not in self._candidates:
            changes = changes_of(self.values, candidate_named(self.values, name))
            state = self.state_with(changes)
            record = replace(state.record, name=name, kind="candidate", description=spelled_out(changes))
            self._candidates[name] = replace(state, record=record)
        return self._candidates[name]

    def state_with(self, changes: Mapping[str, str]) -> State:
        scenario, top = self.plan.scenario, self._search.step_with(changes)
        below = (step for step in scenario.steps if step.name in self.base.record.steps)
        return self.plan.annotated(state_of(scenario, top, "step", self.base.name, (scenario.baseline, *below, top)))

    def ladder(self, pick: Mapping[str, str]) -> tuple[State, ...]:
        """The scenario's own steps, and then one for each var. Items keep the order in which they were written."""
        states, below, changes = list(self.own), self.base, dict[str, str]()
        for var, value in pick.items():
            changes[var] = value
            state, steps = self.state_with(changes), (*below.record.steps, var)
            record = replace(state.record, name=var, parent=below.name, steps=steps, swept={var: value})
            states.append(below := replace(state, record=record))
        return with_sides(states)


def is_searched(step: Step, search: SearchRecord) -> bool:
    return all(value in search.values.get(var, ()) for var, value in step.swept.items())
