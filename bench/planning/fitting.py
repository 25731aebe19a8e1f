"""Fitting windows and rounds to a time limit."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from bench.analysis.intervals import MIN_ROUNDS
from bench.model.errors import BenchError
from bench.model.quantities import format_duration
from bench.planning.plan import Plan, total_seconds
from bench.scenario.model import Scenario

_SHORTEST_MEASURE = 1.0
_SPARE = 0.05  # of the budget, for the moves between states


def fit_to_budget(scenario: Scenario, budget: float, plan_of: Callable[[Scenario], Plan]) -> Scenario:
    """Shorten the windows first, since it is rounds that verdicts rest on; then drop rounds, but never below three."""

    def seconds(candidate: Scenario) -> float:
        return total_seconds(plan_of(replace(candidate, precision=None)).trials)

    if seconds(scenario) <= budget:
        return scenario
    for rounds in range(scenario.rounds, min(scenario.rounds, MIN_ROUNDS) - 1, -1):
        fewer = replace(scenario, rounds=rounds)
        fixed = seconds(_scaled(fewer, 0, shortest=0))
        share = min((budget * (1 - _SPARE) - fixed) / (seconds(fewer) - fixed), 1)
        if share > 0 and seconds(fitted := _scaled(fewer, share, _SHORTEST_MEASURE)) <= budget:
            return fitted
    least = format_duration(seconds(_scaled(fewer, 0, _SHORTEST_MEASURE)) / (1 - _SPARE))
    raise BenchError(
        f"A budget of {format_duration(budget)} is too short: {rounds} rounds of the shortest windows take about "
        f"{least}, restarts included. Raise --budget, sweep fewer points, or --skip steps."
    )


def _scaled(scenario: Scenario, share: float, shortest: float) -> Scenario:
    def scale(seconds: float) -> float:
        scaled = seconds * share
        return float(math.floor(scaled)) if scaled >= 5 else math.floor(scaled * 10) / 10

    workloads = (
        replace(
            spec,
            warmup=None if spec.warmup is None else scale(spec.warmup),
            max_warmup=scale(spec.max_warmup),
            measure=max(scale(spec.measure), min(shortest, spec.measure)),
        )
        for spec in scenario.workloads
    )
    return replace(scenario, workloads=tuple(workloads))
