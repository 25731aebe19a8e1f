"""A whole run read as a ladder: what each step gained, which rung is best, and which steps can go."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bench.analysis.best import Best, best_of, why_no_best
from bench.analysis.comparison import Compare, Comparison
from bench.analysis.ranking import Ranking, best_variant, rankings
from bench.analysis.requirements import Check, checks_of, clause, status_of
from bench.analysis.rows import telling_point
from bench.analysis.run_data import RunData
from bench.analysis.variants import Smallest, StateCost, smallest_variants, state_costs
from bench.analysis.winner import Winner, winner_of
from bench.analysis.wording import format_change, format_interval, format_value, listing, metric_label
from bench.model.findings import Consent
from bench.model.records import RunRecord, StateRecord


@dataclass(frozen=True)
class Rung:
    """Any state of the run. One that was skipped or has no counted trial has no comparisons, and says why."""

    state: StateRecord
    unmeasured: str
    against_parent: Comparison | None
    against_baseline: Comparison | None
    requirements: Sequence[Check] = ()


@dataclass(frozen=True)
class LeftOut:
    step: str
    state: str  # the variant that lacks it
    comparison: Comparison  # from that variant to all steps: what the step adds
    droppable: bool  # shown to add nothing, or to harm; an inconclusive step is not
    sentence: str


@dataclass(frozen=True)
class Ladder:
    run: RunRecord
    rungs: Sequence[Rung]
    total: Comparison | None  # from baseline to tuned
    as_found_sentences: Sequence[str]  # what tuned gains over the host as it was found
    best: Best | None
    best_secure: Best | None  # among the rungs without a step that weakens security or risks data
    gap_sentences: Sequence[str]  # how far the ladder is from each reference
    left_out: Sequence[LeftOut]
    costs: Sequence[StateCost]
    smallest: Sequence[Smallest]
    no_best: str = ""  # why `best` is None
    finding: str = ""  # what the requirements make of the run, where `total` does not say it
    winner: Winner | None = None  # of a search, whose sentence is the finding
    rankings: Sequence[Ranking] = ()
    of_variants: str = ""  # the main finding of a run that has variants, but no step and no requirement

    @property
    def requirements(self) -> list[Check]:
        return [check for rung in self.rungs for check in rung.requirements]

    @property
    def is_only_a_search(self) -> bool:
        """Whether the winner's sentence has all that `total` would say."""
        return bool(self.run.search and self.run.search.base == "baseline")

    @property
    def sentences(self) -> list[str]:
        """All that the run shows, ending with its main finding."""
        found = [
            *(each.sentence for each in self.left_out),
            *(cost.beaten_sentence for cost in self.costs if cost.beaten_sentence),
            *(each.sentence for each in self.smallest),
            *(each.sentence for each in self.rankings),
            *self.gap_sentences,
            *self.as_found_sentences,
            *(self.total.sentences if self.total and not self.is_only_a_search else ()),
        ]
        main = self.finding or self.of_variants
        return [*(text for text in found if text != main), *filter(None, [main])]


def insecure_steps(state: StateRecord) -> list[str]:
    return list(dict.fromkeys(setting.step for setting in state.settings if Consent.INSECURE in setting.consents))


def build_ladder(run: RunData, compare: Compare, tolerance: float) -> Ladder:
    rungs = [
        Rung(
            state,
            "" if state in run.states else _why_unmeasured(run, state),
            compare(run.parent(state.name), state.name),
            compare(run.baseline, state.name),
            checks_of(run, state.name) if state in run.states else (),
        )
        for state in run.record.states
    ]
    checks = {rung.state.name: rung.requirements for rung in rungs}
    rivals = [rung.against_baseline for rung in rungs if rung.against_baseline and _is_a_rival(rung, checks)]
    secure = [each for each in rivals if not insecure_steps(run.state(each.new.state))]
    if winner := winner_of(run, compare):
        # Of the steps that a search picked, one measures best by luck. So only the winner may be chosen.
        unproven = set(run.tried.search.pick or ()) - {winner.state}
        rivals = [each for each in rivals if each.new.state not in unproven]
        secure = (
            secure
            if winner.state and insecure_steps(run.state(winner.state))
            else [it for it in secure if it.new.state not in unproven]
        )
    no_best = why_no_best(run, rivals, checks)
    best, best_secure = (
        None if why_no_best(run, among, checks) else best_of(run.baseline or "", among, checks)
        for among in (rivals, secure)
    )
    total = compare(run.baseline, run.tuned)
    finding = _finding(best, no_best, total, checks) if run.goal.require and run.baseline else ""
    if winner and best and not winner.state and not rivals:
        best = best_secure = replace(best, reason=winner.sentence)
    ranked = list(rankings(run, compare))
    return Ladder(
        run.record,
        rungs,
        total,
        list(_as_found_sentences(run, compare)),
        best,
        best_secure,
        list(_gap_sentences(run, compare)),
        list(_left_out(run, compare)),
        state_costs(run, compare),
        smallest_variants(run, compare, tolerance),
        no_best,
        winner.sentence if winner else finding,
        winner,
        ranked,
        "" if total or winner or finding else _of_variants(rungs, ranked, no_best, compare),
    )


def _of_variants(rungs: Sequence[Rung], ranked: Sequence[Ranking], no_best: str, compare: Compare) -> str:
    variants = [rung.against_parent for rung in rungs if rung.state.kind == "variant" and rung.against_parent]
    if not variants:
        return ""
    whole_sweep = next((each.sentence for each in ranked if len(each.ranked) == len(variants)), "")
    return no_best or whole_sweep or best_variant(variants, compare)


def _is_a_rival(rung: Rung, checks: Mapping[str, Sequence[Check]]) -> bool:
    """Among many variants one measures best by luck, so a variant must be shown to improve on what it varies."""
    step = rung.against_parent
    if rung.state.kind == "variant" and not rung.state.leaves_out and step:
        return step.is_established or not step.can_win or status_of(checks[step.base.state]) != "met"
    return rung.state.kind == "step"


def _finding(best: Best | None, no_best: str, total: Comparison | None, checks: Mapping[str, Sequence[Check]]) -> str:
    if best is None:
        return no_best
    if total and total.new.state == best.state:
        return ""
    if sum(map(bool, checks.values())) == 1:
        return f"{best.state} {clause(checks[best.state])}."
    return f"The state to keep is {best.state}. {best.reason}"


def _why_unmeasured(run: RunData, state: StateRecord) -> str:
    if state.skipped:
        return f"skipped: {state.skipped}"
    if any(attempt.state == state.name for attempt in run.attempts):
        return "no trial counted"
    return "not measured yet" if run.record.status in ("running", "paused") else "not measured"


def _as_found_sentences(run: RunData, compare: Compare) -> Iterator[str]:
    as_found = next((state.name for state in run.states if "as-found" in (state.kind, state.name)), None)
    if not (total := compare(as_found, run.tuned)):
        return
    yield f"Over the host as it was found: {total.sentence}"
    secure = [s for s in run.states if (s.kind in ("baseline", "step") or s.leaves_out) and not insecure_steps(s)]
    if secure and (insecure := insecure_steps(run.state(total.new.state))):
        most_tuned = max(reversed(secure), key=lambda state: len(state.steps))
        if safer := compare(as_found, most_tuned.name):
            yield f"The same without weakening security ({listing(insecure)}): {safer.sentence}"


def _gap_sentences(run: RunData, compare: Compare) -> Iterator[str]:
    for reference in (state.name for state in run.states if state.kind == "reference"):
        if not (comparison := compare(reference, run.parent(reference))):
            continue
        parts = []
        for row in comparison.headlines:
            several = len(comparison.headlines) > 1
            label = f"{row.workload} {metric_label(row.metric, row.direction)}" if several else metric_label(row.metric)
            label += f" at {row.point}" * bool(telling_point(row, comparison.headlines))
            size = "" if row.change is None else format_change(row.change, row.low, row.high)
            notes = (size, format_interval(row.low, row.high), "not established" * (row.verdict == "inconclusive"))
            gap = f"{format_value(abs(row.difference), row.unit)} {'higher' if row.difference > 0 else 'lower'}"
            parts.append(f"{label} is {gap} ({', '.join(filter(None, notes))})")
        yield f"The gap left between {comparison.new.state} and {reference}: {'; '.join(parts)}."


def _left_out(run: RunData, compare: Compare) -> Iterator[LeftOut]:
    for state in run.states:
        # In a run from tidy CSV, only its name may tell which step a variant leaves out.
        by_name = not state.steps and state.kind == "variant" and state.name.startswith("without-")
        step = state.leaves_out or (state.name.removeprefix("without-") if by_name else None)
        if not step or not (comparison := compare(state.name, run.parent(state.name))):
            continue
        sure, without = comparison.knows_good_directions, status_of(checks_of(run, state.name))
        helps = (sure and comparison.helps) or (comparison.can_win and without == "missed")
        droppable = sure and not helps and "inconclusive" not in comparison.verdicts and without == "met"
        outcome = "is needed" if helps else "can be dropped" if droppable else "may or may not be needed"
        along = [name for name in run.state(comparison.new.state).steps if name not in (*state.steps, step)]
        also = f" (left out with {listing(along)})" if along else ""
        evidence = comparison.sentence_about("adding it to the other steps")
        yield LeftOut(step, state.name, comparison, droppable, f"{step}{also} {outcome}: {evidence}")
