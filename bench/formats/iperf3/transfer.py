"""One iperf3 test, however it was printed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import median

from bench.formats.base import Result, Unusable
from bench.model.loads import stream_load
from bench.model.records import Metric, Sample


@dataclass(frozen=True)
class Traffic:
    """The figures of all streams in one direction, over an interval or the whole test."""

    seconds: float
    throughput: float
    retransmits: float | None = None
    jitter: float | None = None  # µs
    loss: float | None = None  # %

    def by_metric(self) -> dict[str, float]:
        values = {name: getattr(self, name) for name in ("throughput", "retransmits", "jitter", "loss")}
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class TrafficInterval:
    direction: str
    figures: Traffic
    omitted: bool
    received: bool  # as the receiver saw it, rather than the sender


@dataclass(frozen=True)
class Transfer:
    protocol: str
    streams: int
    totals: Mapping[str, Traffic]  # by direction
    intervals: Sequence[TrafficInterval]
    version: str = ""
    started_at: datetime | None = None
    bitrate: float | None = None  # asked for; 0 is no limit
    warnings: Sequence[str] = ()

    def series(self, direction: str, *, received: bool) -> list[TrafficInterval]:
        """One side's intervals, without the sliver that may end them, whose rate can be wild."""
        found = [each for each in self.intervals if (each.direction, each.received) == (direction, received)]
        if len(found) > 1 and found[-1].figures.seconds < median(each.figures.seconds for each in found[:-1]) / 2:
            found.pop()
        return found

    def samples(self) -> list[Sample]:
        """The receiver's intervals, or the sender's where the output has no others."""
        samples = []
        for direction in self.totals:
            at = 0.0  # iperf3's own clock starts again after the warm-up
            for interval in self.series(direction, received=True) or self.series(direction, received=False):
                at += interval.figures.seconds
                samples.append(Sample(round(at, 3), interval.omitted, interval.figures.by_metric(), direction))
        return samples

    def result(self) -> Result:
        samples = self.samples()
        return Result(
            "iperf3",
            stream_load(self.protocol, self.streams),
            metrics_of(self.totals),
            samples,
            settings={} if self.bitrate is None else {"bitrate": f"{self.bitrate / 1e6:g}M"},
            version=self.version,
            started_at=self.started_at,
            warmup=max((round(sample.at) for sample in samples if sample.warmup), default=0),
            measure=max(total.seconds for total in self.totals.values()),
            warnings=self.warnings,
        )


def metrics_of(totals: Mapping[str, Traffic]) -> list[Metric]:
    return [
        Metric(name, value, direction)
        for direction, total in totals.items()
        for name, value in total.by_metric().items()
    ]


SENDER_ONLY = "the output has only the sender's rate, so that stands in for the receiver's"


def mean_throughput(parts: Sequence[Traffic]) -> float:
    return sum(part.throughput * part.seconds for part in parts) / sum(part.seconds for part in parts)


def delivered(total: Traffic, intervals: Sequence[TrafficInterval]) -> tuple[Traffic, list[str]]:
    """An older UDP total pairs the sender's rate, which a server gives as 0, with the receiver's loss."""
    received = [each.figures for each in intervals if each.received and not each.omitted]
    if any(part.throughput for part in received) and (total.loss or not total.throughput):
        return replace(total, throughput=mean_throughput(received)), []
    if not total.throughput:
        raise Unusable("the iperf3 test did not finish, or nothing arrived: its total is 0")
    if not total.loss:
        return total, []
    warning = f"{total.loss:.3g}% of the datagrams were lost, and the throughput is the sender's rate less that share"
    return replace(total, throughput=total.throughput * max(1 - total.loss / 100, 0)), [warning]
