"""`--json` and `--json-stream`, from the client or the server."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.formats.base import Damaged, Unusable, damage_refused, figure, moment
from bench.formats.documents import JsonDocument
from bench.formats.iperf3.text import with_server_text
from bench.formats.iperf3.transfer import Connection, Traffic, TrafficInterval, Transfer
from bench.model.loads import format_block_size

_SECOND_DIRECTION = "_bidir_reverse"


def is_iperf3(document: JsonDocument) -> bool:
    return {"event", "data"} <= document.keys() or (
        isinstance(document.get("start"), dict) and bool({"intervals", "end", "error"} & document.keys())
    )


def read_documents(documents: Sequence[JsonDocument]) -> list[Transfer]:
    with damage_refused("iperf3 JSON"):
        tests = list(_whole_documents(documents))
        return [read_document(test) for test in [test for test in tests if not _is_idle_server(test)] or tests]


def read_document(document: JsonDocument) -> Transfer:
    with damage_refused("iperf3 JSON"):
        if "error" in document:
            raise Unusable(f"iperf3 failed: {str(document['error']).removeprefix('error - ')[:300]}")
        if not document.get("end"):
            raise Unusable("the iperf3 test did not finish: its output has no totals")
        start, end = document["start"], document["end"]
        test = start["test_start"]
        if (protocol := test["protocol"].strip().lower()) not in ("tcp", "udp", "sctp"):
            raise Damaged(f"{protocol[:20]!r} is no protocol")
        both = any(key.endswith(_SECOND_DIRECTION) for key in end) or bool(figure(test.get("bidir", 0)))
        suffixes = {"reverse" if figure(test.get("reverse", 0)) else "forward": ""}
        suffixes |= {"reverse": _SECOND_DIRECTION} if both else {}
        by_server = "accepted_connection" in start
        totals = {}
        sent: dict[str, Traffic] = {}
        for direction, suffix in suffixes.items():
            blind = by_server and direction == "reverse"
            totals[direction], theirs = _totals(end, suffix, udp=protocol == "udp", blind=blind)
            sent |= {direction: theirs} if theirs else {}
        transfer = Transfer(
            protocol=protocol,
            streams=int(figure(test.get("num_streams", 0))) or None,
            totals=totals,
            intervals=_intervals(document, suffixes, by_server=by_server),
            sent=sent,
            settings=_settings(start, end),
            length=_optional(test, "blksize"),
            warmup=bool(_optional(test, "omit")),
            by_server=by_server,
            cookie=str(start.get("cookie", "")),
            connection=_connection(start, by_server=by_server),
            title=str(document.get("title", "")),
            version=str(start.get("version", "")).removeprefix("iperf "),
            started_at=moment(start.get("timestamp", {}).get("timesecs")),
        )
        if server := document.get("server_output_json"):
            theirs = _figures(server["end"]["sum"]) if server.get("end", {}).get("sum") else None
            return transfer.with_server(_intervals(server, suffixes, by_server=True), theirs)
        return with_server_text(transfer, str(document.get("server_output_text", "")))


def _settings(start: JsonDocument, end: JsonDocument) -> dict[str, str]:
    """Under the names of a scenario's options."""
    given = start | start["test_start"]
    rates = {"bitrate": _optional(given, "target_bitrate"), "fq-rate": _optional(given, "fqrate")}
    sizes = {"length": _optional(given, "blksize"), "window": _optional(given, "sock_bufsize")}
    mss = given.get("tcp_mss", "default" if "tcp_mss_default" in given else None)
    words = {"tos": given.get("tos"), "set-mss": mss, "congestion": end.get("sender_tcp_congestion")}
    return (
        {name: f"{rate / 1e6:g}M" for name, rate in rates.items() if rate is not None}
        | {name: format_block_size(int(size)) for name, size in sizes.items() if size is not None}
        | {name: str(word) for name, word in words.items() if word is not None}
    )


def _connection(start: JsonDocument, *, by_server: bool) -> Connection | None:
    first = (start.get("connected") or [{}])[0]
    if not {"local_host", "local_port", "remote_host", "remote_port"} <= first.keys():
        return None
    near, far = ((str(first[f"{end}_host"]), int(figure(first[f"{end}_port"]))) for end in ("local", "remote"))
    return Connection(*far, *near) if by_server else Connection(*near, *far)


def _whole_documents(documents: Sequence[JsonDocument]) -> Iterator[JsonDocument]:
    """Gathers the events of a JSON stream into the document that `--json` would have printed."""
    test: JsonDocument | None = None
    for document in documents:
        event = document.get("event")
        if test is not None and (event in (None, "start") or (event == "error" and test.get("end"))):
            yield test
            test = None
        if event is None:
            yield document
            continue
        test = test or {"start": {}, "intervals": []}
        if event == "interval":
            test["intervals"].append(document["data"])
        else:
            test[event] = document["data"]
    if test is not None:
        yield test


def _is_idle_server(test: JsonDocument) -> bool:
    """A server that is stopped between two tests reports that as the failure of one that never began."""
    return not test["start"].get("connected") and "the server has terminated" in str(test.get("error"))


def _intervals(document: JsonDocument, suffixes: dict[str, str], *, by_server: bool) -> list[TrafficInterval]:
    return [
        TrafficInterval(direction, _figures(fields), bool(fields.get("omitted")), by_server == (direction == "forward"))
        for interval in document.get("intervals", ())
        for direction, suffix in suffixes.items()
        if (fields := interval.get(f"sum{suffix}")) and _optional(fields, "seconds")
    ]


def _optional(fields: JsonDocument, key: str) -> float | None:
    """iperf3 prints nan or null for 0/0, and -1 or its unsigned twin for unknown. Reordering makes a loss negative."""
    value = fields.get(key)
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, int | float) and not 0 <= value < 2**63:
        return 0 if key.startswith("lost") and value < 0 else None
    return figure(value)


def _figures(fields: JsonDocument) -> Traffic:
    seconds, rate, jitter = (
        figure(fields["seconds"]),
        _optional(fields, "bits_per_second"),
        _optional(fields, "jitter_ms"),
    )
    traffic = Traffic(
        seconds,
        figure(8 * figure(fields["bytes"]) / seconds if rate is None and seconds else fields["bits_per_second"]),
        _optional(fields, "retransmits"),
        None if jitter is None else jitter * 1000,
        _optional(fields, "lost_percent"),
        _optional(fields, "bytes"),
        _optional(fields, "lost_packets"),
        _optional(fields, "packets"),
    )
    return replace(traffic, loss=traffic.counted_loss) if traffic.loss is None else traffic


def _totals(end: JsonDocument, suffix: str, *, udp: bool, blind: bool) -> tuple[Traffic, Traffic | None]:
    """The best total and the sender's. A server that sends is `blind`: it has not heard the receiver's."""
    received, sent = (end.get(f"sum_{side}{suffix}") for side in ("received", "sent"))
    theirs = _figures(sent) if sent and sent["bytes"] else None
    if received and received["bytes"]:
        return replace(_figures(received), retransmits=theirs.retransmits if theirs else None), theirs
    if udp and not received:
        theirs = _figures(end[f"sum{suffix}"])
    elif not (blind and theirs):
        raise Unusable("the iperf3 test did not finish, or nothing arrived: the receiver's total is 0")
    total = replace(theirs, jitter=None, loss=None, lost=None) if blind else theirs
    return total, total
