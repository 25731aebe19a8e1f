"""`--json` and `--json-stream`, from the client or the server."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.formats.base import Unusable, damage_refused, figure, moment
from bench.formats.documents import JsonDocument
from bench.formats.iperf3.transfer import SENDER_ONLY, Traffic, TrafficInterval, Transfer, delivered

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
            raise ValueError(f"{protocol[:20]!r} is no protocol")
        both = any(key.endswith(_SECOND_DIRECTION) for key in end) or bool(figure(test.get("bidir", 0)))
        suffixes = {"reverse" if figure(test.get("reverse", 0)) else "forward": ""}
        suffixes |= {"reverse": _SECOND_DIRECTION} if both else {}
        intervals = _intervals(document, suffixes)
        other_side = document.get("server_output_json") or {}
        totals, warnings = {}, []
        for direction, suffix in suffixes.items():
            blind = "accepted_connection" in start and direction == "reverse"
            own = [interval for interval in intervals if interval.direction == direction]
            totals[direction], said = _total(end, suffix, own, udp=protocol == "udp", blind=blind)
            warnings += said
        return Transfer(
            protocol=protocol,
            streams=int(figure(test["num_streams"])),
            totals=totals,
            intervals=intervals + (_intervals(other_side, suffixes, server=True) if other_side else []),
            version=str(start.get("version", "")).removeprefix("iperf "),
            started_at=moment(start.get("timestamp", {}).get("timesecs")),
            bitrate=figure(start["target_bitrate"]) if "target_bitrate" in start else None,
            warnings=warnings,
        )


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


def _receives(document: JsonDocument, direction: str, *, server: bool = False) -> bool:
    return (server or "accepted_connection" in document["start"]) == (direction == "forward")


def _intervals(document: JsonDocument, suffixes: dict[str, str], *, server: bool = False) -> list[TrafficInterval]:
    return [
        TrafficInterval(
            direction, _figures(fields), bool(fields.get("omitted")), _receives(document, direction, server=server)
        )
        for interval in document.get("intervals", ())
        for direction, suffix in suffixes.items()
        if (fields := interval.get(f"sum{suffix}")) and fields["seconds"] > 0
    ]


def _figures(fields: JsonDocument) -> Traffic:
    def optional(key: str, scale: float = 1) -> float | None:
        # Reordered datagrams can make a loss negative; -1 retransmits means unknown.
        value = fields.get(key)
        return None if value is None or (value < 0 and key == "retransmits") else figure(max(value, 0)) * scale

    return Traffic(
        figure(fields["seconds"]),
        figure(fields["bits_per_second"]),
        optional("retransmits"),
        optional("jitter_ms", 1000),
        optional("lost_percent"),
    )


def _total(
    end: JsonDocument, suffix: str, intervals: Sequence[TrafficInterval], *, udp: bool, blind: bool
) -> tuple[Traffic, list[str]]:
    """A server that sends is `blind`: it prints its totals without having heard the receiver's."""
    received, sent = end.get(f"sum_received{suffix}"), end.get(f"sum_sent{suffix}")
    if received and received["bytes"]:
        retransmits = _figures(sent).retransmits if sent and sent["bytes"] else None
        return replace(_figures(received), retransmits=retransmits), []
    if udp and not received:
        return delivered(_figures(end[f"sum{suffix}"]), intervals)
    if blind and sent and sent["bytes"]:
        return replace(_figures(sent), jitter=None, loss=None), [SENDER_ONLY]
    raise Unusable("the iperf3 test did not finish, or nothing arrived: the receiver's total is 0")
