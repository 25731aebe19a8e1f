"""iperf3's ordinary output. It is read as a run of words, since a web page may have lost its line breaks."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain, pairwise, repeat

from bench.formats.base import NUMBER, Unusable, as_words, multiple, require_short
from bench.formats.iperf3.prefixes import CLOCK, by_title, without_stamps
from bench.formats.iperf3.transfer import Connection, Traffic, TrafficInterval, Transfer
from bench.model.loads import format_block_size

_OPENING = re.compile(r"(?:Connecting to host|Accepted connection from) \S{1,255}, port")
# iperf 2 prints the same rows, under another opening and without sides.
_TELLTALE = re.compile(
    r"Connecting to host \S{1,255}, port|Accepted connection from \S{1,255}, port|iperf3: (?:error|interrupt) - "
    r"|/sec\s[^\[]{0,70}(?:sender|receiver)"
)
_ROW = re.compile(
    rf"\[ ?(?P<id>[0-9]{{1,5}}|SUM)\](?:\[(?P<role>[TR]X-[CS])\])? ?(?P<start>{NUMBER})-(?P<end>{NUMBER}) sec "
    rf"(?P<size>{NUMBER}) (?P<size_prefix>[KMGT]?)Bytes (?P<rate>{NUMBER}) (?P<prefix>[KMGT]?)(?P<unit>bits|Bytes)/sec"
    rf"(?: (?:(?P<jitter>{NUMBER})|-?nan|-?inf) ms "
    r"(?:(?P<lost>-?[0-9]{1,20})|Unknown)/ ?(?P<datagrams>-?[0-9]{1,20})"
    r"(?: \((?P<loss>[0-9a-z.+-]{1,20})%\))?"
    rf"| (?P<count>[0-9]{{1,20}})(?= (?:{NUMBER} [KMGT]?Bytes|sender|\(omitted|\[|- -))"
    rf"(?P<window> {NUMBER} [KMGT]?Bytes)?)?"
    r"(?P<omitted> \(omitted\))?(?: (?P<side>sender|receiver))?"
)
_ERROR = re.compile(
    r"iperf3: ((?:error|interrupt) - (?:(?! iperf| \[| \S+@|\^C).){1,150}"
    r"|the client has (?:unexpectedly|terminated)[a-z ]*)"
)
_SUMMARY = re.compile(r"- - - - -(?: -)*(?: Test Complete\. Summary Results:)?")
_VERSION = re.compile(r"\biperf (3\.[0-9][0-9a-z.+]{0,10})")
# In a bidirectional test, the server's output comes between the client's totals of the two directions.
_SERVER_OUTPUT = re.compile(
    r"Server output:(.*?)(?=\[ ?\w{1,5}\]\[[TR]X-C\]|iperf Done\.|Connecting to host|iperf3: |$)"
)
_SET_ASIDE = re.compile(r"\x02([0-9]+)\x02")
_CONNECTED = re.compile(r"local (\S{1,255}) port ([0-9]{1,5}) connected to (\S{1,255}) port ([0-9]{1,5})")
_STARTING = re.compile(r"Starting Test: protocol: (\w{3,4}), ([0-9]{1,5}) streams, ([0-9]{1,12}) byte blocks")
_TIME = re.compile(
    r"Time: (\w{3}, [0-9]{2} \w{3} [0-9]{4} [0-9:]{8}) GMT (?:\S{1,100} )?(?=Connecting to|Accepted conn)"
)
_USUAL_LENGTHS = (*(2**power for power in range(4, 17)), 1448, 1460, 1472, 8948, 8972)


@dataclass(frozen=True)
class _Row:
    stream: str
    role: str
    start: float
    end: float
    figures: Traffic
    omitted: bool
    side: str  # of a total: sender or receiver
    summary: bool


def is_iperf3(text: str) -> bool:
    return bool(_TELLTALE.search(text))


def read_text(text: str) -> list[Transfer]:
    require_short(text)
    version = _VERSION.search(text)
    transfers = [
        replace(transfer, title=title, interleaved=mark, version=version[1] if version else "")
        for title, (own, marks) in by_title(without_stamps(text.replace("\x02", ""))).items()
        for transfer, mark in zip(_transfers(as_words(own)), chain(marks, repeat(None)), strict=False)
    ]
    if not transfers:
        error = _ERROR.search(as_words(text))
        raise Unusable(f"iperf3 failed: {error[1]}" if error else "it holds no finished iperf3 test")
    return transfers


def with_server_text(transfer: Transfer, text: str) -> Transfer:
    """A client's test with what the server printed for `--get-server-output`."""
    if not text:
        return transfer
    rows, only = _rows(as_words(without_stamps(text))), next(iter(transfer.totals))
    totals = _whole([row for row in rows if row.side == "receiver" and _direction(row, only) == "forward"])
    return transfer.with_server(_intervals(rows, server=True, only=only), totals[0].figures if totals else None)


def _transfers(words: str) -> Iterator[Transfer]:
    first_row, servers = _ROW.search(words), []

    def set_aside(output: re.Match[str]) -> str:
        if not first_row or first_row.start() > output.start():
            return output[0]  # it was pasted without the client's
        servers.append(output[1])
        return f"\x02{len(servers) - 1}\x02 "

    for test, started_at in _tests(_SERVER_OUTPUT.sub(set_aside, words)):
        transfer, server = _transfer(test), _SET_ASIDE.search(test)
        yield with_server_text(replace(transfer, started_at=started_at), servers[int(server[1])] if server else "")


def _tests(words: str) -> Iterator[tuple[str, datetime | None]]:
    """Each test's text and start. Without its opening line, a test begins after the last total of the one before."""
    times = {}
    for time in _TIME.finditer(words):
        with contextlib.suppress(ValueError):
            times[time.end()] = datetime.strptime(time[1], "%a, %d %b %Y %H:%M:%S").replace(tzinfo=UTC)
    cuts = [0, *(opening.start() for opening in _OPENING.finditer(words)), len(words)]
    for start, end in pairwise(cuts):
        part = words[start:end]
        opened = bool(_OPENING.match(part))
        for index, piece in enumerate(_pieces(part)):
            if (opened and index == 0) or _ROW.search(piece):
                yield piece, None if index else times.get(start)
            elif (error := _ERROR.search(piece)) and "the server has terminated" not in error[1]:
                raise Unusable(f"iperf3 failed: {error[1]}")


def _pieces(part: str) -> Iterator[str]:
    """Once a test has its totals, another table or `iperf Done.` is the end of it."""
    start, has_totals = 0, False
    for mark in re.finditer(r"(?<!/)\b(?:sender|receiver)(?= |$)(?! statistics)|\[ ?ID\]|(?<=iperf Done\.)", part):
        if mark[0] in ("sender", "receiver"):
            has_totals = has_totals or "/sec" in part[max(mark.start() - 60, 0) : mark.start()]
        elif has_totals or not mark[0]:
            yield part[start : mark.start()]
            start, has_totals = mark.start(), False
    yield part[start:]


def _rows(test: str) -> list[_Row]:
    marks = [mark.start() for mark in _SUMMARY.finditer(test)]
    headers = [header.start() for header in re.finditer(r"\[ ?ID\]", test)]
    # Parallel streams have the dashes between all intervals; only before the totals does a header follow them.
    summary_at = next((at for at in reversed(headers) if any(0 < at - mark < 130 for mark in marks[-1:])), len(test))
    rows, udp = [], "Datagrams" in test
    for row in _ROW.finditer(test):
        scale = 1000 if row["unit"] == "bits" else 1024
        rate = float(row["rate"]) * multiple(row["prefix"], scale) * (1 if scale == 1000 else 8)
        start, end = float(row["start"]), float(row["end"])
        counts_retransmits = row["count"] and (row["window"] or row["side"] or not udp)
        figures = Traffic(
            max(end - start, 0),
            round(rate, 3),
            float(row["count"]) if counts_retransmits else None,
            float(row["jitter"]) * 1000 if row["jitter"] else None,
            None,
            float(row["size"]) * multiple(row["size_prefix"], 1024),
            max(float(row["lost"]), 0) if row["lost"] else None,
            max(float(row["datagrams"]), 0) if row["datagrams"] else None,
        )
        figures = replace(figures, loss=_loss(row["loss"] or "", figures.counted_loss))
        summary = bool(row["side"]) or row.start() > summary_at
        rows.append(_Row(row["id"], row["role"] or "", start, end, figures, bool(row["omitted"]), row["side"], summary))
    return rows


def _loss(printed: str, counted: float | None) -> float | None:
    """The percentage has two digits, and may be nan or below 0. The counts give more, where they agree with it."""
    if not re.fullmatch(rf"{NUMBER}(e[+-][0-9]{{1,2}})?", printed):
        return counted
    return counted if counted is not None and float(f"{counted:.2g}") == float(printed) else float(printed)


def _direction(row: _Row, only: str) -> str:
    return {"TX-C": "forward", "RX-S": "forward", "RX-C": "reverse", "TX-S": "reverse"}.get(row.role, only)


def _whole(rows: Sequence[_Row]) -> list[_Row]:
    """The rows that stand for all streams."""
    return [row for row in rows if row.stream == "SUM"] or list(rows)


def _intervals(rows: Sequence[_Row], *, server: bool, only: str) -> list[TrafficInterval]:
    return [
        TrafficInterval(_direction(row, only), row.figures, row.omitted, server == (_direction(row, only) == "forward"))
        for row in _whole([row for row in rows if not row.summary])
        if row.figures.seconds
    ]


def _transfer(test: str) -> Transfer:
    rows = _rows(test)
    totals = [row for row in rows if row.summary]
    error = _ERROR.search(test)
    server = test.startswith("Accepted") or any(row.role.endswith("S") for row in rows)
    if error and not (server and totals and "Server listening" in test[: error.start()]):
        raise Unusable(f"the iperf3 test did not finish: {error[1]}")
    if not totals:
        raise Unusable(
            "it is truncated: an iperf3 test has no totals at its end. If several clients wrote to it at once, give "
            "each a --title or a file of its own"
        )
    udp = any(row.figures.datagrams is not None for row in rows)
    server_sends = server and (
        "Cwnd" in test or "Bitrate Total Datagrams" in test or "Bandwidth Total Datagrams" in test
    )
    server_sends = server_sends or (server and all(row.side == "sender" for row in totals))
    only = "reverse" if "Reverse mode" in test or server_sends else "forward"
    intervals = _intervals(rows, server=server, only=only)
    figures = {}
    sent: dict[str, Traffic] = {}
    for direction in sorted({_direction(row, only) for row in totals}):
        own = [row for row in totals if _direction(row, only) == direction]
        streams = len({row.stream for row in rows if _direction(row, only) == direction} - {"SUM"})
        summed = any(row.stream == "SUM" for row in own)
        if streams > 1 and not summed:
            raise Unusable("it is truncated: an iperf3 test of several streams has no [SUM] at its end")
        figures[direction], theirs = _totals(_whole(own), blind=server and direction == "reverse")
        sent |= {direction: theirs} if theirs else {}
    if any(row.role for row in rows) and len(figures) < 2:
        raise Unusable("it is truncated: a bidirectional iperf3 test has the totals of one direction only")
    connections = [(ends[0], int(ends[1]), ends[2], int(ends[3])) for ends in _CONNECTED.findall(test)]
    streams = max(streams, len(connections) // len(figures))
    ends = connections[0] if connections else None
    starting, clock = _STARTING.search(test), CLOCK.search(test)
    cookie, bitrate = re.search(r"Cookie: (\S+)", test), re.search(r"Target Bitrate: ([0-9]{1,20})", test)
    length = int(starting[3]) if starting else _length([*sent.values(), *figures.values()]) if udp else None
    return Transfer(
        starting[1].lower() if starting else "udp" if udp else "tcp",
        int(starting[2]) if starting else None if summed and streams < 2 else streams,
        figures,
        intervals,
        sent,
        settings=({"bitrate": f"{int(bitrate[1]) / 1e6:g}M"} if bitrate else {})
        | ({"length": format_block_size(length)} if length else {}),
        length=length,
        warmup=any(row.omitted for row in rows),
        rounded=True,
        by_server=server,
        cookie=cookie[1] if cookie else "",
        connection=(Connection(*ends[2:], *ends[:2]) if server else Connection(*ends)) if ends else None,
        clock=float(clock[1]) if clock else None,
    )


def _length(totals: Sequence[Traffic]) -> int | None:
    """The likeliest size of a datagram, from bytes that are printed with three digits."""
    for total in totals:
        if total.size and (count := (total.datagrams or 0) - (total.lost or 0)) > 0:
            size = total.size / count
            usual = sorted(_USUAL_LENGTHS, key=lambda length: abs(length - size))[0]
            rounded = (int(round(size, digits - math.ceil(math.log10(size)))) for digits in (2, 3))
            return next((each for each in (usual, *rounded) if abs(each / size - 1) < 0.006), round(size))
    return None


def _totals(rows: Sequence[_Row], *, blind: bool) -> tuple[Traffic, Traffic | None]:
    """The best total and the sender's. A server that sends is `blind`: it has not heard the receiver's."""
    by_side = {row.side: row.figures for row in rows}
    received, sent = by_side.get("receiver"), by_side.get("sender")
    if received and received.throughput:
        sent = sent if sent and sent.throughput else None
        return replace(received, retransmits=sent.retransmits if sent else None), sent
    if blind and sent and sent.throughput:
        sent = replace(sent, jitter=None, loss=None, lost=None)
        return sent, sent
    if received:
        raise Unusable("the iperf3 test did not finish, or nothing arrived: the receiver's total is 0")
    if not sent and rows[0].figures.loss is not None:
        return rows[0].figures, rows[0].figures  # UDP before 3.2 has one total
    raise Unusable("it is truncated: an iperf3 test has no receiver's total")
