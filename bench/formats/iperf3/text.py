"""iperf3's ordinary output. It is read as a run of words, since a web page may have lost its line breaks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from bench.formats.base import NUMBER, Unusable, as_words
from bench.formats.iperf3.transfer import SENDER_ONLY, Traffic, TrafficInterval, Transfer, delivered

_OPENING = re.compile(r"(?:Connecting to host|Accepted connection from) \S{1,255}, port")
# iperf 2 prints the same rows, under another opening and without sides.
_TELLTALE = re.compile(
    r"Connecting to host \S{1,255}, port|Accepted connection from \S{1,255}, port|iperf3: (?:error|interrupt) - "
    r"|/sec\s[^\[]{0,70}(?:sender|receiver)"
)
_ROW = re.compile(
    rf"\[ ?(?P<id>[0-9]{{1,5}}|SUM)\](?:\[(?P<role>[TR]X-[CS])\])? ?(?P<start>{NUMBER})-(?P<end>{NUMBER}) sec "
    rf"{NUMBER} [KMGT]?Bytes (?P<rate>{NUMBER}) (?P<prefix>[KMGT]?)(?P<unit>bits|Bytes)/sec"
    rf"(?: (?P<jitter>{NUMBER}) ms -?[0-9]+/ ?[0-9]+ \((?P<loss>[0-9a-z.+-]{{1,20}})%\)"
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
    words = as_words(text)
    version = _VERSION.search(words)
    transfers = [replace(_transfer(test), version=version[1] if version else "") for test in _tests(words)]
    if not transfers:
        error = _ERROR.search(words)
        raise Unusable(f"iperf3 failed: {error[1]}" if error else "it holds no finished iperf3 test")
    return transfers


def read_intervals(text: str, transfer: Transfer) -> list[TrafficInterval]:
    """The intervals in the text that a server sent for `--get-server-output`."""
    rows = _rows(as_words(text))
    return _intervals(rows, server=True, only=next(iter(transfer.totals)))


def _tests(words: str) -> Iterator[str]:
    """Each test's text. Without its opening line, a test begins where the one before it has its last total."""
    cuts = [0, *(opening.start() for opening in _OPENING.finditer(words)), len(words)]
    for start, end in pairwise(cuts):
        part = words[start:end]
        if words.endswith("Server output: ", 0, start) or "Server output: -" in words[max(start - 200, 0) : start]:
            continue  # the same test again, from the other side
        opened = bool(_OPENING.match(part))
        for index, piece in enumerate(_pieces(part)):
            if (opened and index == 0) or _ROW.search(piece):
                yield piece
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
    rows = []
    for row in _ROW.finditer(test):
        scale = 1000 if row["unit"] == "bits" else 1024
        rate = float(row["rate"]) * scale ** " KMGT".index(row["prefix"] or " ") * (1 if scale == 1000 else 8)
        start, end = float(row["start"]), float(row["end"])
        counts_retransmits = row["count"] and (row["window"] or row["side"] or "Datagrams" not in test[:2000])
        figures = Traffic(
            max(end - start, 0),
            round(rate, 3),
            float(row["count"]) if counts_retransmits else None,
            float(row["jitter"]) * 1000 if row["jitter"] else None,
            _percentage(row["loss"]) if row["loss"] else None,
        )
        summary = bool(row["side"]) or row.start() > summary_at
        rows.append(_Row(row["id"], row["role"] or "", start, end, figures, bool(row["omitted"]), row["side"], summary))
    return rows


def _percentage(text: str) -> float:
    return min(float(text), 100) if re.fullmatch(rf"{NUMBER}(e[+-][0-9]{{1,2}})?", text) else 0  # also nan, and below 0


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
        raise Unusable("it is truncated: an iperf3 test has no totals at its end")
    udp = any(row.figures.jitter is not None for row in rows)
    server_sends = server and (
        "Cwnd" in test or "Bitrate Total Datagrams" in test or "Bandwidth Total Datagrams" in test
    )
    server_sends = server_sends or (server and all(row.side == "sender" for row in totals))
    only = "reverse" if "Reverse mode" in test or server_sends else "forward"
    intervals = _intervals(rows, server=server, only=only)
    figures, warnings = {}, []
    for direction in sorted({_direction(row, only) for row in totals}):
        own = [row for row in totals if _direction(row, only) == direction]
        streams = len({row.stream for row in own} - {"SUM"})
        if streams > 1 and not any(row.stream == "SUM" for row in own):
            raise Unusable("it is truncated: an iperf3 test of several streams has no [SUM] at its end")
        figures[direction], said = _total(_whole(own), intervals, blind=server and direction == "reverse")
        warnings += said
    if any(row.role for row in rows) and len(figures) < 2:
        raise Unusable("it is truncated: a bidirectional iperf3 test has the totals of one direction only")
    return Transfer("udp" if udp else "tcp", max(streams, 1), figures, intervals, warnings=warnings)


def _total(rows: Sequence[_Row], intervals: Sequence[TrafficInterval], *, blind: bool) -> tuple[Traffic, list[str]]:
    by_side = {row.side: row.figures for row in rows}
    received, sent = by_side.get("receiver"), by_side.get("sender")
    if received and received.throughput:
        return replace(received, retransmits=sent.retransmits if sent and sent.throughput else None), []
    if blind and sent and sent.throughput:
        return replace(sent, jitter=None, loss=None), [SENDER_ONLY]
    if received:
        raise Unusable("the iperf3 test did not finish, or nothing arrived: the receiver's total is 0")
    if not sent and rows[0].figures.loss is not None:
        return delivered(rows[0].figures, intervals)  # UDP before 3.2 has one total
    raise Unusable("it is truncated: an iperf3 test has no receiver's total")
