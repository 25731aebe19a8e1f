"""Variants ranked by the goal: the best of all, and the order of each sweep over several vars."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.analysis.comparison import Compare, Comparison
from bench.analysis.requirements import status_of
from bench.analysis.run_data import RunData
from bench.analysis.wording import listing, metric_label
from bench.model.search import spelled_out


@dataclass(frozen=True)
class Ranking:
    vars: Sequence[str]
    ranked: Sequence[Comparison]  # each variant against the state that it varies; those that meet the requirements lead
    best: str | None
    sentence: str


def rankings(run: RunData, compare: Compare) -> Iterator[Ranking]:
    sweeps: dict[tuple[str, ...], list[Comparison]] = {}
    for state in (state for state in run.states if state.kind == "variant" and len(state.swept) > 1):
        found = compare(run.parent(state.name), state.name)
        if found and found.knows_good_directions:
            sweeps.setdefault(tuple(state.swept), []).append(found)
    for names, own in sweeps.items():
        ranked = sorted(own, key=lambda each: (status_of(each.requirements) != "met", -each.gain))
        first, sweep = ranked[0], f"the sweep over {listing(names)}"
        if not first.can_win:
            yield Ranking(names, ranked, None, f"No variant of {sweep} is shown to meet the requirements.")
            continue
        name = first.new.state
        text = f"Of {sweep}, {name} ({spelled_out(run.state(name).swept)}) measured best: "
        yield Ranking(names, ranked, name, text + _evidence(first, ranked, compare))


def best_variant(variants: Sequence[Comparison], compare: Compare) -> str:
    """The sentences that name the best of these, each of which is compared with the state that it varies."""
    if len(variants) == 1:
        return variants[0].sentence
    if not (better := [each for each in variants if each.can_win and each.is_established]):
        labels = listing(metric_label(row.metric) for each in variants for row in each.headlines)
        return f"No variant is shown to beat {variants[0].base.state} on {labels}."
    best = max(better, key=lambda each: each.gain)
    lead = f"Of the variants, {best.new.state} has the largest established gain over {best.base.state}"
    return f"{lead}: {_evidence(best, variants, compare)}"


def _evidence(best: Comparison, variants: Sequence[Comparison], compare: Compare) -> str:
    """A variant that beats the state which it varies need not beat the other variants."""
    rivals = (compare(each.new.state, best.new.state) for each in variants if each is not best and each.can_win)
    ties = listing(each.base.state for each in rivals if each and not each.is_established)
    return best.sentence_about("it") + f" {best.new.state} is not shown to beat {ties}." * bool(ties)
