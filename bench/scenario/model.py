"""A scenario with its vars filled in and every part checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from bench.hosts import HostSpec
from bench.knobs import Item
from bench.model.goal import Goal
from bench.model.metrics import ExpectedMetric
from bench.model.pace import AutoRounds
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
    auto: AutoRounds | None = None  # `rounds` then only tell how long a run without a budget takes

    @property
    def all_steps(self) -> tuple[Step, ...]:
        return (*self.steps, *self.variants, *self.references)

    @property
    def most_rounds(self) -> int:
        return max(self.max_rounds, self.rounds) if self.precision and not self.auto else self.rounds

    def steps_under(self, top: str | None) -> tuple[Step, ...]:
        """The ladder up to and including the step `top`; all of it for None."""
        names = ["baseline", *(step.name for step in self.steps)]
        return self.steps[: names.index(top)] if top in names else self.steps
