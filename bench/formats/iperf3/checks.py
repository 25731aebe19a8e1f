"""Holds a test's figures against each other, and gives its result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from bench.formats.base import Result, Unusable
from bench.formats.iperf3.transfer import Traffic, Transfer, metrics_of, one_after_another
from bench.model.loads import stream_load

_REMEDY = "--get-server-output gives the receiver's own figure"
_TOLERANCE = 0.05  # the two ends do not start and stop their clocks at quite the same time


@dataclass(frozen=True)
class Iperf3Result(Result):
    """It keeps the test as printed, because another file may hold its other end."""

    printed: Transfer = field(kw_only=True, compare=False, repr=False)


def result_of(printed: Transfer, transfer: Transfer | None = None) -> Iperf3Result:
    """`transfer` is the checked test, where the caller has it."""
    transfer = transfer or checked(printed)
    samples = transfer.samples()
    return Iperf3Result(
        "iperf3",
        stream_load(transfer.protocol, transfer.streams),
        metrics_of(transfer.totals),
        samples,
        settings={"direction": "bidir" if len(transfer.totals) > 1 else next(iter(transfer.totals))}
        | dict(transfer.settings),
        version=transfer.version,
        started_at=transfer.started_at,
        clock=transfer.clock,
        warmup=max((round(sample.at) for sample in samples if sample.warmup), default=0),
        measure=max(total.seconds for total in transfer.totals.values()),
        warnings=transfer.warnings,
        printed=printed,
    )


def checked(transfer: Transfer) -> Transfer:
    """The test with the receiver's figures as its totals, and a warning for each that is in doubt."""
    totals, warnings = {}, list(transfer.warnings)
    for direction, total in transfer.totals.items():
        if transfer.protocol == "udp":
            total = _with_true_loss(transfer, direction, warnings)
        if transfer.has_senders_rate(direction):
            total = _delivered(transfer, direction, total, warnings)
        else:
            warnings += _contradictions(transfer, direction, total)
        totals[direction] = total
    intervals = [
        replace(each, figures=replace(each.figures, loss=None)) if (each.figures.loss or 0) > 100 else each
        for each in transfer.intervals
    ]
    return replace(transfer, totals=totals, intervals=intervals, warnings=list(dict.fromkeys(warnings)))


def _with_true_loss(transfer: Transfer, direction: str, warnings: list[str]) -> Traffic:
    """A client that sends only passes the loss on. With a server before 3.14, it adds the warm-up's or drops all."""
    total = transfer.totals[direction]
    passed_on = direction == "forward" and not (transfer.by_server or transfer.has_servers_loss)
    loss, by_bytes = total.loss, None
    if total.size and total.datagrams and transfer.length and not transfer.has_senders_rate(direction):
        if total.lost is not None and (passed_on or loss is None):  # of the receiver's count, not the sender's
            loss = total.counted_loss
        by_bytes = max(100 * (1 - total.size / transfer.length / total.datagrams), 0)
    slack = 1.5 if transfer.rounded else 0.001
    # A warm-up can only have added to the loss. Without one, a loss of 0 may have been dropped.
    doubtful = passed_on and bool(loss) == transfer.warmup
    if by_bytes is not None:
        excess = ((loss or 0) - by_bytes) * (1 if transfer.warmup else -1)
        if loss is None or loss > 100 or (doubtful and excess > slack):
            said = "no loss" if total.loss is None else f"a loss of {total.loss:.3g}%"
            warnings.append(
                f"the output gives {said}; the bytes that arrived show about {by_bytes:.3g}%, which is taken"
            )
            return replace(total, loss=by_bytes)
    if loss is not None and loss > 100:
        if transfer.has_senders_rate(direction) and not transfer.window(direction):
            raise Unusable(f"its loss of {loss:.3g}% cannot be, and it does not tell what arrived. {_REMEDY}")
        warnings.append(f"the loss of {loss:.3g}% cannot be, and is left out")
        return replace(total, loss=None)
    if doubtful and loss and (by_bytes is None or transfer.rounded):
        warnings.append(f"the loss may include the warm-up's. {_REMEDY}")
    return replace(total, loss=loss)


def _delivered(transfer: Transfer, direction: str, total: Traffic, warnings: list[str]) -> Traffic:
    """An older UDP total pairs the sender's rate, which a server gives as 0, with the receiver's loss."""
    received = transfer.window(direction)
    if any(part.throughput for part in received) and (total.loss != 0 or not total.throughput):
        return replace(total, throughput=one_after_another(received).throughput)
    if not total.throughput:
        raise Unusable("the iperf3 test did not finish, or nothing arrived: its total is 0")
    if total.loss is None:
        warnings.append("the output has only the sender's rate, so that stands in for the receiver's")
    elif total.loss:
        warnings.append(
            f"{total.loss:.3g}% of the datagrams were lost, and the throughput is the sender's rate less that share"
        )
    if total.loss is not None and total.counted_loss is not None and abs(total.loss - total.counted_loss) > 5:
        warnings.append(f"the loss of {total.loss:.3g}% does not fit its counts, which give {total.counted_loss:.3g}%")
    return replace(total, throughput=total.throughput * (1 - (total.loss or 0) / 100))


def _contradictions(transfer: Transfer, direction: str, total: Traffic) -> Iterator[str]:
    if not total.size or not total.seconds:
        return
    tolerance = _TOLERANCE + (0.01 / total.seconds if transfer.rounded else 0)
    rate = f"the {direction} rate of {total.throughput / 1e6:.4g} Mbit/s"
    by_bytes = 8 * total.size / total.seconds
    if abs(total.throughput / by_bytes - 1) > tolerance:
        yield f"{rate} does not fit its bytes and seconds, which give {by_bytes / 1e6:.4g}"
    if received := transfer.window(direction):
        whole = one_after_another(received)
        complete = abs(whole.seconds / total.seconds - 1) < 0.02  # a paste may leave intervals out
        if complete and abs(whole.throughput / by_bytes - 1) > tolerance:
            yield f"{rate} does not fit the receiver's intervals, which give {whole.throughput / 1e6:.4g}"
    if (sent := transfer.sent.get(direction)) and sent.size:
        missing = 1 - total.size / sent.size
        gone = max(missing, 0)
        if missing < -_TOLERANCE and not transfer.warmup:  # what was sent in a warm-up may arrive after it
            yield f"{rate} stands for {-missing:.0%} more bytes than were sent"
        elif total.loss is not None and abs(gone - total.loss / 100) > _TOLERANCE:
            yield f"the {direction} loss is {total.loss:.3g}%, yet {gone:.0%} of the bytes sent did not arrive"
