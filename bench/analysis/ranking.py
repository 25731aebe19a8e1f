"""A sweep of variants over several vars, ranked by the goal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.analysis.comparison import Compare, Comparison
from bench.analysis.requirements import status_of
from bench.analysis.run_data import RunData
from bench.analysis.wording import listing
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
        if found and all(row.series.is_sure for row in found.headlines):
            sweeps.setdefault(tuple(state.swept), []).append(found)
    for names, own in sweeps.items():
        ranked = sorted(own, key=lambda each: (status_of(each.requirements) != "met", -each.gain))
        first, sweep = ranked[0], f"the sweep over {listing(names)}"
        if not first.can_win:
            yield Ranking(names, ranked, None, f"No variant of {sweep} is shown to meet the requirements.")
            continue
        name = first.new.state
        rivals = (compare(each.new.state, name) for each in ranked[1:] if each.can_win)
        ties = listing(each.base.state for each in rivals if each and not each.is_established)
        text = f"Of {sweep}, {name} ({spelled_out(run.state(name).swept)}) measured best: "
        text += " ".join(first.sentences_about("it")) + f" It is not shown to beat {ties}." * bool(ties)
        yield Ranking(names, ranked, name, text)
