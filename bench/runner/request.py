"""What the user asked of a run, and the runner's checkpoint that let another process take it up."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from bench.hosts import HostSpec
from bench.model.findings import Consent
from bench.scenario.model import Scenario
from bench.scenario.timing import parse_warmup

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
    leave_one_out: bool = False
    skip: Mapping[str, str] = field(default_factory=dict)  # steps, with why
    allowed: frozenset[Consent] = frozenset()
    label: str | None = None

    def applied_to(self, scenario: Scenario) -> Scenario:
        workloads = []
        for spec in scenario.workloads:
            warmup, measure = spec.warmup, spec.measure
            if self.quick:
                warmup, measure = min(spec.longest_warmup, QUICK_WARMUP), min(measure, QUICK_MEASURE)
            warmup = warmup if self.warmup is None else parse_warmup(self.warmup)
            workloads.append(replace(spec, warmup=warmup, measure=self.measure or measure))
        return replace(
            scenario,
            workloads=tuple(workloads),
            rounds=self.rounds or (QUICK_ROUNDS if self.quick else scenario.rounds),
            precision=self.precision or (None if self.quick else scenario.precision),
            max_rounds=self.max_rounds or scenario.max_rounds,
        )


@dataclass
class Checkpoint:
    """Stored as a run's `control`. Later releases must still read it: add fields with defaults, and rename none."""

    token: str = ""
    folder: str = ""  # the working directory
    source: str = ""
    leave_one_out: bool = False
    allowed: list[str] = field(default_factory=list)
    unavailable: dict[str, str] = field(default_factory=dict)
    declined: list[str] = field(default_factory=list)  # optional vars given as `none`
    auto_cpus: dict[str, dict[str, str]] = field(default_factory=dict)
    windows: dict[str, list[Any]] = field(default_factory=dict)  # by workload: warm-up, its cap, measure
    most_rounds: int = 0
    deadline: float | None = None  # of --budget, in seconds since 1970
    hosts: dict[str, dict[str, Any]] = field(default_factory=dict)
    journals: dict[str, str] = field(default_factory=dict)  # by host: its folder
    found: dict[str, dict[str, str]] = field(default_factory=dict)  # by host and key: the starting values
    clean_ups: list[list[str]] = field(default_factory=list)  # host and command
    reboots: int = 0
    ending: str = ""  # while it is paused in its restore: the status to end with
    progress: dict[str, Any] = field(default_factory=dict)
    log: str = ""
    identities: dict[str, dict[str, str]] = field(default_factory=dict)  # by host
    released: list[str] = field(default_factory=list)  # the changed hosts that have been verified and let go

    @classmethod
    def of(cls, control: Mapping[str, Any]) -> Checkpoint:
        return cls(**{name: value for name, value in control.items() if name in cls.__dataclass_fields__})

    def as_control(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def host_specs(self) -> dict[str, HostSpec]:
        return {name: HostSpec(**spec) for name, spec in self.hosts.items()}
