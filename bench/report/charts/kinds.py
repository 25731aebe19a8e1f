"""Each chart by its name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

from bench.analysis.naming import TUNED
from bench.analysis.wording import listing
from bench.model.errors import BenchError, did_you_mean
from bench.report.charts import (
    cost,
    cpus,
    curve,
    forest,
    search,
    spread,
    step,
    summary,
    tail,
    trial,
    variants,
    waterfall,
)
from bench.report.style import Chart, styled
from bench.report.view import ChartChoices, RunView
from bench.results.fleets import FleetAnalyses

_SERIES = ("workload", "metric", "direction", "host")


class Kind(NamedTuple):
    draw: Callable[[RunView, ChartChoices], Chart]
    choices: tuple[str, ...]


KINDS = {
    "summary": Kind(summary.draw, _SERIES),
    "step": Kind(step.draw, (*_SERIES, "state")),
    "compare": Kind(step.draw_any_two, (*_SERIES, "base", "new")),
    "waterfall": Kind(waterfall.draw, (*_SERIES, "point")),
    "variants": Kind(variants.draw, (*_SERIES, "point")),
    "left-out": Kind(variants.draw_left_out, (*_SERIES, "point")),
    "tail": Kind(tail.draw, ("workload", "metric", "direction", "point")),
    "trial": Kind(trial.draw, ("workload", "metric", "direction", "point", "state", "trial")),
    "spread": Kind(spread.draw, (*_SERIES, "point")),
    "cpus": Kind(cpus.draw, ("workload", "direction", "host", "point", "state")),
    "curve": Kind(curve.draw, ("workload", "metric", "direction", "point", "state")),
    "cost": Kind(cost.draw, ("workload",)),
    "search": Kind(search.draw_values, ()),
    "candidates": Kind(search.draw_candidates, ("metric",)),
}


def draw(view: RunView, name: str, **chosen: Any) -> Chart:
    """`name` is a kind, or else a state, which is drawn against the one below it."""
    states = [*(state.name for state in view.record.states), "tuned"]
    if name not in (*KINDS, *states):
        hint = did_you_mean(str(name), [*KINDS, *states])
        raise BenchError(f"Run {view.record.number} has no chart or state '{name}'. {hint}")
    if name not in KINDS:
        kind, choices = KINDS["step"], replace(_checked(name, _SERIES, chosen), state=name)
    else:
        only_variants = name == "summary" and view.ladder.total is None and view.rungs("variant")
        kind = KINDS["variants" if only_variants else name]
        choices = _checked(name, kind.choices, chosen)
    with styled():
        return kind.draw(view, choices)


def draw_forest(review: FleetAnalyses, **chosen: Any) -> Chart:
    choices = _checked("forest", (*_SERIES, "point", "base", "new"), chosen)
    return forest.draw(review.compare(choices.base or review.baseline, choices.new or TUNED), choices)


def _checked(name: str, taken: Sequence[str], chosen: Mapping[str, Any]) -> ChartChoices:
    known = [field.name for field in fields(ChartChoices)]
    for choice, value in chosen.items():
        if choice not in known:
            raise BenchError(f"A chart has no choice '{choice}'. {did_you_mean(choice, known)}")
        if value is not None and choice not in taken:
            others = listing((other for other, kind in KINDS.items() if choice in kind.choices), len(KINDS))
            instead = f"only {listing(taken, len(known))}" if taken else "or any choice"
            raise BenchError(
                f"The chart '{name}' does not take `{choice}`, {instead}. `{choice}` is a choice of {others}."
            )
        if not isinstance(value, str | None) and choice != "trial":
            raise BenchError(f"A chart's `{choice}` is one name, not {value!r}. Give it as a string.")
    return ChartChoices(**chosen)
