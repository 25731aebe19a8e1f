"""Which hosts of a fleet get a state made permanent: only those that gained."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from bench.analysis.comparison import NothingToCompare
from bench.analysis.requirements import status_of
from bench.model.errors import BenchError
from bench.persist.choice import Choice, choose
from bench.results.fleets import AS_FOUND, FleetAnalyses


@dataclass(frozen=True)
class FleetChoice:
    label: str
    chosen: dict[str, Choice]  # by member
    left_out: dict[str, str]  # by member: why


def choose_hosts(review: FleetAnalyses, named: str | None, keep: Collection[str], drop: Collection[str]) -> FleetChoice:
    """Each host's state is chosen as for its run alone."""
    chosen, left_out, refusals = {}, dict(review.absent), []
    for name, run in review.runs.items():
        try:
            choice = choose(review.analyses, run.record.number, named, keep, drop)
        except BenchError as error:
            refusals.append(error)
            # Without the run's number and the remedy, so that hosts can share the reason.
            left_out[name] = str(error).replace(f"Run {run.record.number}", "its run").partition(". ")[0].rstrip(".")
            continue
        if why := _why_not(review, name, choice):
            left_out[name] = why
        else:
            chosen[name] = choice
    if refusals and len(refusals) == len(review.runs):  # such as a step that the scenario does not have
        raise refusals[0]
    return FleetChoice(review.fleet.label, chosen, left_out)


def _why_not(review: FleetAnalyses, name: str, choice: Choice) -> str:
    baseline = review.runs[name].baseline or ""
    if choice.measured is None:
        return "the steps that remain were never measured together"
    if choice.measured == baseline:
        return f"no state to keep is better than {baseline}"
    try:
        fleet = review.compare(baseline, choice.measured)
    except NothingToCompare:
        fleet = None
    if not fleet or not (own := fleet.members.get(name)):
        return f"{choice.measured} cannot be compared with {baseline}"
    if name in fleet.harmed:
        return f"{choice.measured} harms it"
    if not own.is_established:
        return f"no gain of {choice.measured} is established"
    if not own.can_win:
        unmet = status_of(own.requirements) != "met"
        return "the requirements are not shown to be met" if unmet else "the metric's good direction is a guess"
    with suppress(NothingToCompare):  # the baseline may have undone a tuning that the host had
        found = review.compare(AS_FOUND, choice.measured).members.get(name) if AS_FOUND in review.fleet.states else None
        if found and "worse" in found.verdicts:
            return f"{choice.measured} is worse than the host as it was found"
    # Where a state does nothing, one host in 40 still seems to gain.
    if not fleet.mean.is_established and all(name not in fleet.pool(row).gained for row in own.headlines):
        return f"among so many hosts its gain may be chance, and the fleet's mean shows none for {choice.measured}"
    return ""
