"""The metrics that bench knows: their units, and which way is good."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class MetricKind:
    label: str
    unit: str
    lower_is_better: bool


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
    "cpu": MetricKind("CPU use", "cores", True),
}

DIRECTIONS = ("", "read", "write", "trim", "forward", "reverse")
