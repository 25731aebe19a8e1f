"""What the user asked of a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from bench.model.checkpoint import TrialWindows
from bench.model.errors import BenchError
from bench.model.findings import Consent, parse_consents
from bench.model.goal import Goal, parse_goal
from bench.model.labels import check_label, check_tag
from bench.model.pace import AutoRounds
from bench.model.quantities import parse_duration
from bench.planning.schedules import LadderSchedule, LeaveOneOut
from bench.scenario import timing
from bench.scenario.model import Scenario

QUICK_WARMUP, QUICK_MEASURE, QUICK_ROUNDS = 1.0, 2.0, 1
SKIPPED = "--skip names it"


@dataclass(frozen=True)
class Request:
    rounds: int | Literal["auto"] | None = None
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
    tags: Sequence[str] = ()
    brief: bool = False  # made by `bench try`
    tune: bool | None = False  # whether to search. None does so if the scenario has a search, as `bench plan` may
    windows: Mapping[str, TrialWindows] = field(default_factory=dict)  # by workload, of an older run that is repeated
    fleet: str | None = None  # with `member`, as in `RunRecord`
    member: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # what `parse_request` made this of, but for the consents

    def applied_to(self, scenario: Scenario) -> Scenario:
        if self.tune and not scenario.search:
            raise BenchError(
                f"{scenario.source} has no `search:`. Add one (`bench init` has examples), or use `bench run`."
            )
        scenario = replace(scenario, search=None) if self.tune is False else scenario.for_search()
        workloads = []
        for spec in scenario.workloads:
            own = spec
            if spec.name in self.windows:
                own = replace(spec, **self.windows[spec.name]._asdict())
            elif self.quick:
                own = replace(
                    spec, warmup=min(spec.longest_warmup, QUICK_WARMUP), measure=min(spec.measure, QUICK_MEASURE)
                )
            warmup = own.warmup if self.warmup is None else timing.parse_warmup(self.warmup)
            workloads.append(replace(own, warmup=warmup, measure=self.measure or own.measure))
        is_auto = self.rounds == "auto" or scenario.search or (scenario.auto and not self.rounds and not self.quick)
        auto = AutoRounds(
            self.budget,
            self.max_rounds or (scenario.auto and scenario.auto.most),
            keeps_warmup=self.warmup is not None and timing.parse_warmup(self.warmup) is not None,
            keeps_measure=bool(self.measure),
            fewest=0 if self.budget else timing.DEFAULT_ROUNDS,
        )
        rounds = self.rounds if isinstance(self.rounds, int) else QUICK_ROUNDS if self.quick else scenario.rounds
        return replace(
            scenario,
            auto=auto if is_auto else None,
            workloads=tuple(workloads),
            rounds=timing.DEFAULT_ROUNDS if is_auto else rounds,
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
    tag: Iterable[str] = (),
    brief: bool = False,
    tune: bool = False,
    windows: Mapping[str, Sequence[Any]] | None = None,
    **typed: object,
) -> Request:
    """From the options of `bench run`, as text or as numbers."""
    values: dict[str, Any] = {}
    for name, value in typed.items():
        try:
            values[name] = None if value is None else _PARSERS[name](str(value))
        except ValueError as error:
            raise BenchError(f"--{name.replace('_', '-')}: {error}") from None
    if tune and values.get("rounds") not in (None, "auto"):
        raise BenchError("--rounds: a search fits its rounds to its time. Give --budget, or --max-rounds.")
    skip, require, tags = list(skip), list(require), sorted({*map(check_tag, tag)})
    options: dict[str, Any] = {name: str(value) for name, value in typed.items() if value is not None}
    options |= {"quick": quick, "leave_one_out": leave_one_out, "brief": brief, "tune": tune, "windows": windows}
    options |= {"skip": skip, "tag": tags, "minimize": minimize, "maximize": maximize, "require": require}
    skipped, kind = dict.fromkeys(skip, SKIPPED), LeaveOneOut if leave_one_out else LadderSchedule
    return Request(
        **values,
        quick=quick,
        schedule=kind,
        skip=skipped,
        allowed=parse_consents(allow),
        goal=parse_goal(minimize, maximize, require),
        tags=tags,
        brief=brief,
        tune=bool(tune),
        windows={name: _checked_windows(*each) for name, each in (windows or {}).items()},
        options={name: value for name, value in options.items() if value},
    )


def _checked_windows(warmup: object, max_warmup: object, measure: object) -> TrialWindows:
    longest = timing.parse_window(str(max_warmup), shortest=0)
    return TrialWindows(
        timing.parse_warmup(str("auto" if warmup is None else warmup)), longest, timing.parse_window(str(measure))
    )


def _checked_warmup(text: str) -> str:
    timing.parse_warmup(text)
    return text


def _parse_budget(text: str) -> float:
    if not (seconds := parse_duration(text)):
        raise ValueError("no time is too little. Give a limit like 2h.")
    return seconds


_PARSERS: dict[str, Callable[[str], object]] = {
    "rounds": timing.parse_rounds_or_auto,
    "max_rounds": timing.parse_rounds,
    "warmup": _checked_warmup,
    "measure": timing.parse_window,
    "budget": _parse_budget,
    "precision": timing.parse_precision,
    "label": check_label,
}
