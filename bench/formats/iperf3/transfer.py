"""One iperf3 test, however it was printed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from statistics import fmean, median

from bench.model.records import Metric, Sample


@dataclass(frozen=True)
class Traffic:
    """The figures of all streams in one direction, over an interval or the whole test."""

    seconds: float
    throughput: float
    retransmits: float | None = None
    jitter: float | None = None  # µs
    loss: float | None = None  # %
    size: float | None = None  # bytes
    lost: float | None = None  # datagrams
    datagrams: float | None = None  # with the lost ones

    @property
    def counted_loss(self) -> float | None:
        return 100 * self.lost / self.datagrams if self.lost is not None and self.datagrams else None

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
class Connection:
    """The two ends of a test's first stream."""

    client: str
    client_port: int
    server: str
    server_port: int


@dataclass(frozen=True)
class Transfer:
    """The figures are as printed, until `checks.checked` has held them against each other."""

    protocol: str
    streams: int | None
    totals: Mapping[str, Traffic]  # by direction
    intervals: Sequence[TrafficInterval]
    sent: Mapping[str, Traffic] = field(default_factory=dict)  # the sender's totals. One may stand in `totals` too
    settings: Mapping[str, str] = field(default_factory=dict)  # those that the output gives
    length: float | None = None  # of a block or datagram, in bytes
    warmup: bool = False
    rounded: bool = False  # to three digits, as in text
    by_server: bool = False
    has_servers_loss: bool = False  # in a client's output, in place of what the client made of it
    cookie: str = ""
    connection: Connection | None = None
    title: str = ""
    version: str = ""
    started_at: datetime | None = None
    clock: float | None = None  # as in `Result`
    interleaved: object = None  # shared by tests whose lines are mixed
    warnings: Sequence[str] = ()

    def with_server(self, intervals: Sequence[TrafficInterval], total: Traffic | None) -> Transfer:
        """A client's test, completed by the server's intervals and its total of the forward direction."""
        known = {(each.direction, each.received) for each in self.intervals}
        added = [each for each in intervals if (each.direction, each.received) not in known]
        both = replace(self, intervals=[*self.intervals, *added])
        if total is None and (window := both.window("forward")):
            total = one_after_another(window)
        if total is None or total.loss is None or "forward" not in self.totals:
            return both
        loss = total.loss if total.counted_loss is None else total.counted_loss
        forward = replace(self.totals["forward"], loss=loss, lost=total.lost, datagrams=total.datagrams)
        sent = {**self.sent, "forward": forward} if self.has_senders_rate("forward") else self.sent
        return replace(both, totals={**self.totals, "forward": forward}, sent=sent, has_servers_loss=True)

    def has_senders_rate(self, direction: str) -> bool:
        return self.totals[direction] is self.sent.get(direction)

    def window(self, direction: str) -> list[Traffic]:
        """All that the receiver reported after the warm-up."""
        own = (each for each in self.intervals if each.direction == direction)
        return [each.figures for each in own if each.received and not each.omitted]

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


def metrics_of(totals: Mapping[str, Traffic]) -> list[Metric]:
    return [
        Metric(name, value, direction)
        for direction, total in totals.items()
        for name, value in total.by_metric().items()
    ]


def one_after_another(parts: Sequence[Traffic]) -> Traffic:
    seconds = sum(part.seconds for part in parts)
    throughput = sum(part.throughput * part.seconds for part in parts) / seconds
    return replace(_added(parts), seconds=seconds, throughput=throughput)


def side_by_side(transfers: Sequence[Transfer]) -> Transfer:
    """The sum of processes that started together, so their intervals are added in order."""
    first, intervals = transfers[0], []
    for direction in first.totals:
        series = [each.series(direction, received=True) or each.series(direction, received=False) for each in transfers]
        for omitted in (True, False):
            phases = ([interval for interval in one if interval.omitted == omitted] for one in series)
            for together in zip(*phases, strict=False):
                intervals.append(replace(together[0], figures=_added([each.figures for each in together])))
    counts = [each.streams for each in transfers]
    return replace(
        first,
        streams=None if None in counts else sum(filter(None, counts)),
        totals={direction: _added([each.totals[direction] for each in transfers]) for direction in first.totals},
        intervals=intervals,
        warnings=list(dict.fromkeys(text for each in transfers for text in each.warnings)),
    )


def _added(parts: Sequence[Traffic]) -> Traffic:
    if len(parts) == 1:
        return parts[0]

    def total(name: str) -> float | None:
        values = [getattr(part, name) for part in parts]
        return None if None in values else sum(values)

    jitters = [part.jitter for part in parts if part.jitter is not None]
    # By datagrams, not by what arrived: a part that lost all of them weighs too.
    losses = [(part.loss, part.datagrams) for part in parts if part.loss is not None and part.datagrams]
    datagrams = sum(count for _, count in losses)
    lost = sum(loss * count for loss, count in losses) / 100
    return Traffic(
        parts[0].seconds,
        sum(part.throughput for part in parts),
        total("retransmits"),
        fmean(jitters) if jitters else None,
        min(100 * lost / datagrams, 100) if datagrams else None,
        total("size"),
        lost if datagrams else None,
        datagrams or None,
    )
