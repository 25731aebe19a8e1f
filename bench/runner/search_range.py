"""What the preflight adds for a search: it checks every value, and leaves out those that these hosts cannot have."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice

from bench.analysis.wording import listing
from bench.changes.decide import Aim
from bench.hosts import Host
from bench.model.findings import Finding
from bench.planning.plan import Plan, State
from bench.planning.space import Space
from bench.runner.found_settings import FoundSettings, find_settings, knob_findings
from bench.runner.request import SKIPPED
from bench.scenario.model import Scenario
from bench.workloads import all_tools

IN_PLACE = "it is already in place"
_MOST_PAIRS = 400

WorkloadFindings = Callable[[Sequence[State]], Iterable[Finding]]


def values_to_leave_out(
    plan: Plan, found: FoundSettings, hosts: Mapping[str, Host], of_workloads: WorkloadFindings
) -> dict[str, str]:
    """By variant, with why. Where no value of a var can be had, that is no choice among them, and blocks the run."""
    base = Space(plan).base
    variants = [state for state in plan.measured if state.record.kind == "variant"]
    blocked = {
        it: each.text for it, each in knob_findings([*found.changes, *found.later], hosts, plan.seconds) if each.blocks
    }
    changing = [state for state in variants if state.record.options != base.record.options]
    asks_each = _blocker(of_workloads(changing)) and not _blocker(of_workloads([base]))
    reasons = {}
    for state in variants:
        reason = next((blocked[item] for item in state.items if item in blocked), "")
        if any(item not in found.changes and item not in found.later for item in state.items):
            reason = _blocker(find_settings([state], hosts, {}).findings)
        if reason := reason or (_blocker(of_workloads([state])) if asks_each and state in changing else ""):
            reasons[state.name] = reason.rstrip(".")
    usable = {var for state in variants if state.name not in reasons for var in state.record.swept}
    reasons = {it.name: reasons[it.name] for it in variants if it.name in reasons and usable >= set(it.record.swept)}
    uses = Counter(pair for state in variants for pair in state.record.swept.items())
    # What a step moves in passing, as a tuned profile does, has a value that the plan cannot know.
    moved = Aim.of({item: found.changes.get(item, []) for item in base.items}, {}).disturbed
    known = {item for item, own in found.changes.items() if moved.isdisjoint(Aim.of({item: own}, {}).wanted)}
    for state in (state for state in variants if state not in changing and len(state.record.swept) == 1):
        own = [each.status for each in state.record.settings if each.step in state.record.swept]
        is_known = all(item in known for item in state.items if item.step in state.record.swept)
        if is_known and "changed" not in own and uses[next(iter(state.record.swept.items()))] == 1:
            reasons.setdefault(state.name, IN_PLACE)
    return reasons


def paired_options(plan: Plan) -> list[State]:
    """Two options may need a consent that neither does alone, as a file and a way of writing do."""
    space = Space(plan)
    changing = (it for it in plan.measured if it.record.swept and it.record.options != space.base.record.options)
    pairs = (pair for pair in combinations((it.record.swept for it in changing), 2) if not pair[0].keys() & pair[1])
    states = (space.state_with({**one, **other}) for one, other in islice(pairs, _MOST_PAIRS))
    return [state for state in states if not invalid_options(state)]


def invalid_options(state: State) -> str:
    """The scenario has checked each value only alone."""
    problems = ((it.workload, each) for it in state.points for each in all_tools()[it.tool]().validate(it.job))
    return next((f"workload {name}: {each.text}" for name, each in problems), "")


def unused_parts(scenario: Scenario, *, searches: bool) -> list[Finding]:
    if scenario.search and not searches:
        return [Finding("The scenario's `search:` is left out. `bench tune` runs it.")]
    others = listing(step.name for step in (*scenario.variants, *scenario.references) if scenario.search)
    return [Finding(f"A search leaves out the variants and references: {others}. `bench run` measures them.")] * bool(
        others
    )


def search_findings(plan: Plan) -> Iterator[Finding]:
    if not plan.search or not (search := plan.scenario.search):
        return
    if not plan.scenario.goal.metric:
        yield Finding(
            "A search needs a goal. Add `goal: {maximize: METRIC}` to the scenario, or give --maximize or --minimize.",
            blocks=True,
        )
    if not plan.search.values:
        yield Finding("No value is left to search. `bench plan` says why for each; list others under `each:`.", True)
    for state in (state for state in plan.states if state.record.kind == "variant"):
        if state.record.skipped not in ("", IN_PLACE, SKIPPED):
            yield Finding(f"The search leaves out {state.name}: {state.record.skipped}.")
    yield from (Finding(f"The search leaves out {var}: {why}.") for var, why in search.left_out.items())
    for linked in (own for own in plan.search.linked if len(own) > 1):
        yield Finding(
            f"One item or option of the search uses {listing(linked)}, so it is applied only when all of them change. "
            "To search them apart, give each its own."
        )


def _blocker(findings: Iterable[Finding]) -> str:
    return next((finding.text for finding in findings if finding.blocks), "")
