"""Which state to keep: the largest gain among those that meet the requirements. A guess never picks one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.analysis.comparison import Comparison
from bench.analysis.requirements import Check, clause, status_of
from bench.analysis.run_data import RunData
from bench.analysis.wording import listing


@dataclass(frozen=True)
class Best:
    state: str  # the baseline, where no step gained
    reason: str
    established: bool  # `better` than the baseline on some headline, and `worse` on none


def why_no_best(run: RunData, against_baseline: Sequence[Comparison], checks: Mapping[str, Sequence[Check]]) -> str:
    """Empty if `best_of` may choose among these states and the baseline."""
    if run.baseline is None:
        return f"Run {run.record.number} has no counted trial. `bench resume` goes on with it."
    if run.goal.metric and not run.named(run.goal.metric):
        return f"No state is chosen: the goal's metric, {run.goal.metric}, was not measured."
    if unsure := [row.metric for each in against_baseline for row in each.headlines if not row.series.is_sure]:
        return (
            f"No state is chosen: bench would have to guess which way is good for {listing(unsure)}. "
            f"Name the metric that matters, as in --minimize {unsure[0]} or --maximize {unsure[0]}."
        )
    states = [run.baseline, *(each.new.state for each in against_baseline)]
    statuses = {status_of(checks[state]) for state in states}
    if "met" in statuses:
        return ""
    if len(states) == 1:
        return f"{run.baseline} {clause(checks[run.baseline])}."
    wanted = listing(run.goal.require)
    if "unsure" in statuses:
        return f"No state is shown to meet {wanted}. More rounds may settle it: `bench show` has the intervals."
    return f"No state meets {wanted}."


def best_of(baseline: str, against_baseline: Sequence[Comparison], checks: Mapping[str, Sequence[Check]]) -> Best:
    met = [each for each in against_baseline if status_of(checks[each.new.state]) == "met"]
    among = " among the states that meet the requirements" * bool(checks[baseline])
    if status_of(checks[baseline]) == "met":
        met = [each for each in met if each.gain > 0]
    if not met:
        return Best(baseline, f"Nothing measured better than {baseline}{among}.{_hope(against_baseline, 0)}", False)
    best = max(met, key=lambda each: (each.is_established, each.gain))
    if best.is_established:
        reason = f"It has the largest established gain over {baseline}{among}"
    else:
        reason = f"It measured best{among}, but no gain is established"
    return Best(best.new.state, f"{reason}: {best.sentence}{_hope(against_baseline, best.gain)}", best.is_established)


def _hope(against_baseline: Sequence[Comparison], gain: float) -> str:
    """Names the states that gain more but whose requirements are unsure, lest they seem to have failed."""
    unsure = (each for each in against_baseline if status_of(each.requirements) == "unsure")
    names = listing(each.new.state for each in unsure if each.is_established and each.gain > gain)
    return f" The requirements are unsure for {names}, with a larger gain: more rounds may settle it." * bool(names)
