"""What a run is judged by: one metric with its good direction, and the requirements that a state must meet."""

from __future__ import annotations

from dataclasses import dataclass

from bench.model.metrics import Better


@dataclass(frozen=True)
class Goal:
    metric: str = ""  # empty leaves each workload its usual headline
    better: Better = ""
    workload: str = ""  # where several have the metric
    require: tuple[str, ...] = ()  # as typed: `latency_p99 < 5ms`
