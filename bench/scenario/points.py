"""A workload's points in one state."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from bench.scenario.model import OptionValue, Scenario, Step, WorkloadSpec
from bench.workloads import Job


@dataclass(frozen=True, eq=False)
class Point:
    workload: str
    label: str
    tool: str
    job: Job
    auto_warmup: bool = False  # the job's warm-up is then its cap
    fills_windows: bool = False  # a program that ends early is run again, until the windows have passed


def count_points(spec: WorkloadSpec) -> int:
    return math.prod(len(value) for value in spec.options.values() if isinstance(value, tuple))


def most_trials(scenario: Scenario) -> int:
    return (1 + len(scenario.all_steps)) * sum(map(count_points, scenario.workloads)) * scenario.most_rounds


def options_under(spec: WorkloadSpec, steps: Iterable[Step]) -> dict[str, OptionValue]:
    options: dict[str, OptionValue | None] = dict(spec.options)
    for step in steps:
        options |= step.options.get(spec.name, {})
    return {option: value for option, value in options.items() if value is not None}


def points_of(spec: WorkloadSpec, options: Mapping[str, OptionValue]) -> list[Point]:
    fixed = {option: value for option, value in options.items() if isinstance(value, str)}
    sweeps = {option: value for option, value in options.items() if isinstance(value, tuple)}
    points = []
    for values in itertools.product(*sweeps.values()):
        chosen = dict(zip(sweeps, values, strict=True))
        label = " ".join(f"{option}={value}" for option, value in chosen.items())
        windows = (spec.longest_warmup, spec.measure, spec.interval)
        job = Job(spec.name, fixed | chosen, *windows, spec.inputs, spec.metrics, spec.before_trial)
        points.append(Point(spec.name, label, spec.tool, job, spec.warmup is None))
    return points
