"""The metrics that bench knows: their units, and which way is good."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

Better = Literal["lower", "higher", ""]


@dataclass(frozen=True)
class MetricKind:
    label: str
    unit: str
    lower_is_better: bool


@dataclass(frozen=True)
class DeclaredMetric:
    """What a workload or a scenario says of a metric that is not in `METRICS`."""

    unit: str = ""
    better: Better = ""


@dataclass(frozen=True)
class ExpectedMetric(DeclaredMetric):
    """An entry of a workload's `metrics:`. For a name in `METRICS`, the unit is the one that the program prints."""

    match: str = ""


METRICS = {
    # Only a job that flushes has these. Its writes go to a cache, and it waits for the storage here.
    "sync_mean": MetricKind("mean flush time", "us", True),
    "sync_p50": MetricKind("median flush time", "us", True),
    "sync_p99": MetricKind("p99 flush time", "us", True),
    "sync_p999": MetricKind("p99.9 flush time", "us", True),
    "latency_mean": MetricKind("mean latency", "us", True),
    "latency_p50": MetricKind("median latency", "us", True),
    "latency_p99": MetricKind("p99 latency", "us", True),
    "latency_p999": MetricKind("p99.9 latency", "us", True),
    # Imported fio output mostly has percentiles of completion latency only, which leaves out the submission.
    "clat_mean": MetricKind("mean completion latency", "us", True),
    "clat_p50": MetricKind("median completion latency", "us", True),
    "clat_p99": MetricKind("p99 completion latency", "us", True),
    "clat_p999": MetricKind("p99.9 completion latency", "us", True),
    "iops": MetricKind("IOPS", "1/s", False),
    "transactions": MetricKind("transactions", "1/s", False),
    "bandwidth": MetricKind("bandwidth", "B/s", False),
    "throughput": MetricKind("throughput", "bit/s", False),
    "retransmits": MetricKind("retransmits", "count", True),
    "jitter": MetricKind("jitter", "us", True),
    "loss": MetricKind("packet loss", "%", True),
    "duration": MetricKind("duration", "s", True),
    "cpu": MetricKind("CPU use", "cores", True),
}

DIRECTIONS = ("", "read", "write", "trim", "forward", "reverse")


def is_metric_name(text: str) -> bool:
    return bool(re.fullmatch(r"\w[\w ./%+-]{0,63}", text))


def share_beyond(metric: str) -> float:
    """The share of the operations that are slower than a known percentile; 0 for any other metric."""
    digits = metric.partition("_p")[2] if metric in METRICS else ""
    return 1 - float(f"0.{digits}") if digits else 0


def is_unit(text: str) -> bool:
    return text.isprintable() and len(text) <= 32


def in_section(section: str, direction: str) -> str:
    """The direction of a figure that belongs to one of several jobs that ran together: `reader/read`."""
    return f"{section}/{direction}" if section else direction


def split_direction(direction: str) -> tuple[str, str]:
    """The section, if there is one, and the plain direction."""
    section, _, plain = direction.rpartition("/")
    return section, plain
