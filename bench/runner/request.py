"""What the user asked of a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bench.model.errors import BenchError
from bench.model.findings import Consent, parse_consents
from bench.model.goal import Goal, parse_goal
from bench.model.labels import check_label
from bench.model.quantities import parse_duration
from bench.planning.schedules import LadderSchedule, LeaveOneOut
from bench.scenario import timing
from bench.scenario.model import Scenario

QUICK_WARMUP, QUICK_MEASURE, QUICK_ROUNDS = 1.0, 2.0, 1


@dataclass(frozen=True)
class Request:
    rounds: int | None = None
    warmup: str | None = None  # as typed, since it may be `auto`
    measure: float | None = None
    precision: float | None = None
    max_rounds: int | None = None
    quick: bool = False
    budget: float | None = None
    schedule: type[LadderSchedule] = LadderSchedule
    skip: Mapping[str, str] = field(default_factory=dict)  # steps, with why
    allowed: frozenset[Consent] = frozenset()
    label: str | None = None
    goal: Goal = field(default_factory=Goal)

    def applied_to(self, scenario: Scenario) -> Scenario:
        workloads = []
        for spec in scenario.workloads:
            warmup, measure = spec.warmup, spec.measure
            if self.quick:
                warmup, measure = min(spec.longest_warmup, QUICK_WARMUP), min(measure, QUICK_MEASURE)
            warmup = warmup if self.warmup is None else timing.parse_warmup(self.warmup)
            workloads.append(replace(spec, warmup=warmup, measure=self.measure or measure))
        return replace(
            scenario,
            workloads=tuple(workloads),
            rounds=self.rounds or (QUICK_ROUNDS if self.quick else scenario.rounds),
            precision=self.precision or (None if self.quick else scenario.precision),
            max_rounds=self.max_rounds or scenario.max_rounds,
            goal=scenario.goal.overridden(self.goal),
        )


def parse_request(
    *,
    skip: Iterable[str] = (),
    allow: Iterable[str] = (),
    quick: bool = False,
    leave_one_out: bool = False,
    minimize: str | None = None,
    maximize: str | None = None,
    require: Iterable[str] = (),
    **typed: object,
) -> Request:
    """From the options of `bench run`, as text or as numbers."""
    values: dict[str, Any] = {}
    for name, value in typed.items():
        try:
            values[name] = None if value is None else _PARSERS[name](str(value))
        except ValueError as error:
            raise BenchError(f"--{name.replace('_', '-')}: {error}") from None
    skipped, kind = dict.fromkeys(skip, "--skip names it"), LeaveOneOut if leave_one_out else LadderSchedule
    return Request(
        **values,
        quick=quick,
        schedule=kind,
        skip=skipped,
        allowed=parse_consents(allow),
        goal=parse_goal(minimize, maximize, require),
    )


def _checked_warmup(text: str) -> str:
    timing.parse_warmup(text)
    return text


def _parse_budget(text: str) -> float:
    if not (seconds := parse_duration(text)):
        raise ValueError("no time is too little. Give a limit like 2h.")
    return seconds


_PARSERS: dict[str, Callable[[str], object]] = {
    "rounds": timing.parse_rounds,
    "max_rounds": timing.parse_rounds,
    "warmup": _checked_warmup,
    "measure": timing.parse_window,
    "budget": _parse_budget,
    "precision": timing.parse_precision,
    "label": check_label,
}
