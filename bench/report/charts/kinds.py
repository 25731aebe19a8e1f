"""Each chart by its name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from bench.model.errors import BenchError, did_you_mean
from bench.report.charts import cost, cpus, spread, step, summary, tail, trial, variants, waterfall
from bench.report.style import Chart, styled
from bench.report.view import ChartChoices, RunView

KINDS: dict[str, Callable[[RunView, ChartChoices], Chart]] = {
    "summary": summary.draw,
    "step": step.draw,
    "compare": step.draw_any_two,
    "waterfall": waterfall.draw,
    "variants": variants.draw,
    "left-out": variants.draw_left_out,
    "tail": tail.draw,
    "trial": trial.draw,
    "spread": spread.draw,
    "cpus": cpus.draw,
    "cost": cost.draw,
}


def draw(view: RunView, name: str, **chosen: Any) -> Chart:
    """`name` is a kind, or else a state, which is drawn against the one below it."""
    known = [field.name for field in fields(ChartChoices)]
    for choice in chosen.keys() - set(known):
        raise BenchError(f"A chart has no choice '{choice}'. {did_you_mean(choice, known)}")
    choices = ChartChoices(**chosen)
    states = [*(state.name for state in view.record.states), "tuned"]
    if name not in KINDS:
        if name not in states:
            raise BenchError(
                f"Run {view.record.number} has no chart or state '{name}'. {did_you_mean(name, [*KINDS, *states])}"
            )
        name, choices = "step", replace(choices, state=name)
    with styled():
        return KINDS[name](view, choices)
