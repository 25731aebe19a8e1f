"""A scenario with its vars filled in and every part checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from bench.hosts import HostSpec
from bench.knobs import Item
from bench.model.goal import Goal
from bench.model.metrics import ExpectedMetric
from bench.model.pace import AutoRounds
from bench.model.search import spelled_out
from bench.workloads.base import InputSource

OptionValue = str | tuple[str, ...]  # a tuple is a sweep


@dataclass(frozen=True)
class Step:
    """Also a variant, a reference, and the baseline."""

    name: str
    description: str = ""
    items: tuple[Item, ...] = ()
    options: Mapping[str, Mapping[str, str | None]] = field(default_factory=dict)  # by workload; None unsets
    needs: tuple[str, ...] = ()
    after: str | None = None
    swept: Mapping[str, str] = field(default_factory=dict)
    skipped: str = ""  # why it cannot be had here
    line: int = 0
    option_lines: Mapping[tuple[str, str], int] = field(default_factory=dict)


@dataclass(frozen=True)
class Search:
    values: Mapping[str, tuple[str, ...]]  # by var
    parts: tuple[Step, ...]  # each item and option, once for each value of the vars that it uses
    left_out: Mapping[str, str]  # the vars that have no values on these hosts, with why
    description: str = ""
    line: int = 0

    def step_with(self, changes: Mapping[str, str]) -> Step:
        parts = [part for part in self.parts if part.swept.items() <= changes.items()]
        options: dict[str, dict[str, str | None]] = {}
        for name, own in (pair for part in parts for pair in part.options.items()):
            options.setdefault(name, {}).update(own)
        return Step(
            spelled_out(changes),
            items=tuple(item for part in parts for item in part.items),
            options=options,
            swept=dict(changes),
            skipped=next((part.skipped for part in parts if part.skipped), ""),
            line=self.line,
            option_lines={place: line for part in parts for place, line in part.option_lines.items()},
        )

    @property
    def variants(self) -> tuple[Step, ...]:
        """Each value alone. Between them they have all that any candidate changes."""
        return tuple(self.step_with(dict(own)) for own in dict.fromkeys((*part.swept.items(),) for part in self.parts))


@dataclass(frozen=True)
class WorkloadSpec:
    name: str
    tool: str
    options: Mapping[str, OptionValue]
    warmup: float | None  # None is `auto`
    max_warmup: float
    measure: float
    interval: float = 1.0
    optional: bool = False
    line: int = 0
    option_lines: Mapping[str, int] = field(default_factory=dict)
    metrics: Mapping[str, ExpectedMetric] = field(default_factory=dict)
    before_trial: str = ""
    inputs: InputSource | None = field(default=None, repr=False, compare=False)

    @property
    def longest_warmup(self) -> float:
        return self.max_warmup if self.warmup is None else self.warmup


@dataclass(frozen=True)
class TelemetrySpec:
    enabled: bool = True
    each_second: bool = False
    interfaces: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by host


@dataclass(frozen=True)
class Scenario:
    name: str
    source: str
    description: str
    hosts: Mapping[str, HostSpec]
    workloads: tuple[WorkloadSpec, ...]
    baseline: Step
    steps: tuple[Step, ...]
    variants: tuple[Step, ...]
    references: tuple[Step, ...]
    rounds: int
    max_rounds: int
    precision: float | None
    telemetry: TelemetrySpec
    goal: Goal = field(default_factory=Goal)
    auto: AutoRounds | None = None  # with it, `rounds` only sets how long a run without a budget takes
    search: Search | None = None

    def for_search(self) -> Scenario:
        """Its variants are the search's values, so that whatever checks a run's states covers the whole range."""
        return replace(self, variants=self.search.variants, references=()) if self.search else self

    @property
    def all_steps(self) -> tuple[Step, ...]:
        return (*self.steps, *self.variants, *self.references)

    @property
    def most_rounds(self) -> int:
        return max(self.max_rounds, self.rounds) if self.precision and not self.auto else self.rounds

    @property
    def stacks(self) -> list[tuple[Step, ...]]:
        """The steps that each state has on top of the baseline, which itself has none."""
        ladder = [self.steps[:height] for height in range(len(self.steps) + 1)]
        return ladder + [(*self.steps_under(top.after), top) for top in (*self.variants, *self.references)]

    def steps_under(self, top: str | None) -> tuple[Step, ...]:
        """The ladder up to and including the step `top`; all of it for None."""
        names = ["baseline", *(step.name for step in self.steps)]
        return self.steps[: names.index(top)] if top in names else self.steps
