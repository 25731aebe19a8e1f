"""netperf's classic tables, and the chosen fields of its `-k`, `-o` and `-O`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import pairwise

from bench.formats.base import NUMBER, Result, Unusable, as_words, damage_refused, figure, multiple
from bench.model.loads import request_response_load, stream_load
from bench.model.records import Metric

_BANNER = re.compile(r"\b(TCP|UDP|SCTP|OMNI) ((?:[A-Za-z/|]{1,30} ){1,3})TEST(?= from| to|\s*\n)")
_KEY_VALUE = re.compile(r"(?<![A-Z_])([A-Z][A-Z0-9_]{2,40})=(\S*)")
_UNIT = re.compile(r"10\^([0-9])bits/s|\b([KMG]?)Bytes/s")
_FAILURE = re.compile(r"(?:netperf|establish[_ ]control|recv_response\w*|send_data|shutdown_control): [^\n]{1,200}")
# A field's name for -k, and its heading for -o and -O.
_HEADINGS = {
    "throughput units": "THROUGHPUT_UNITS",
    "throughput": "THROUGHPUT",
    "transaction rate tran/s": "TRANSACTION_RATE",
    "elapsed time (sec)": "ELAPSED_TIME",
    "protocol": "PROTOCOL",
    "direction": "DIRECTION",
    "mean latency microseconds": "MEAN_LATENCY",
    "round trip latency usec/tran": "RT_LATENCY",
    "50th percentile latency microseconds": "P50_LATENCY",
    "99th percentile latency microseconds": "P99_LATENCY",
    "local transport retransmissions": "LOCAL_TRANSPORT_RETRANS",
}
_LATENCIES = {
    "RT_LATENCY": "latency_mean",
    "MEAN_LATENCY": "latency_mean",
    "P50_LATENCY": "latency_p50",
    "P99_LATENCY": "latency_p99",
}


def is_netperf(text: str) -> bool:
    return (
        "THROUGHPUT_UNITS=" in text or "establish control:" in text or ("TEST" in text and bool(_BANNER.search(text)))
    )


def read_netperf(text: str) -> list[Result]:
    if failure := next((said for said in _FAILURE.findall(text) if not re.search("(?i)warning", said)), None):
        raise Unusable(f"netperf failed: {failure.strip()}")
    cuts = [banner.start() for banner in _BANNER.finditer(text)]
    if not cuts:  # `-P 0`: a test ends where its first key comes again
        first = _KEY_VALUE.findall(text[:4096]) or [("THROUGHPUT", "")]
        cuts = [key.start() for key in _KEY_VALUE.finditer(text) if key[1] == first[0][0]] or [0]
    with damage_refused("netperf output"):
        return [_result(text[start:end]) for start, end in pairwise([*cuts, len(text)])]


def _result(text: str) -> Result:
    banner = _BANNER.match(text)
    kind = banner[2].upper() if banner else ""
    fields = _chosen_fields(text) or _classic_fields(as_words(text), kind, udp=text.startswith("UDP"))
    protocol = fields.get("PROTOCOL") or (banner[1] if banner and banner[1] != "OMNI" else "tcp")
    way = fields.get("DIRECTION", "").upper() or kind
    seconds = figure(fields["ELAPSED_TIME"]) if "ELAPSED_TIME" in fields else None
    settings: dict[str, str] = {name: fields[name] for name in ("message", "request") if name in fields}
    if "REQUEST" in kind or "|" in way or fields.get("THROUGHPUT_UNITS", "").startswith("Trans"):
        burst = re.search(r"first\s+burst\s+([0-9]{1,6})", text)
        settings |= {"burst": burst[1]} if burst else {}
        metrics = _request_metrics(fields, one_at_a_time=not burst or not int(burst[1]))
        load = request_response_load(f"{protocol}_connect" if "CONNECT" in kind else protocol)
        return Result("netperf", load, metrics, settings=settings, measure=seconds)
    direction = "reverse" if re.match("MAERTS|RECEIVE|RECV", way) else "forward"
    metrics = [Metric("throughput", _bits_per_second(fields), direction)]
    if direction == "forward" and fields.get("LOCAL_TRANSPORT_RETRANS", "").isdecimal():
        metrics.append(Metric("retransmits", figure(fields["LOCAL_TRANSPORT_RETRANS"]), direction))
    return Result("netperf", stream_load(protocol), metrics, settings=settings, measure=seconds)


def _request_metrics(fields: Mapping[str, str], *, one_at_a_time: bool) -> list[Metric]:
    values = {}
    in_transactions = fields.get("THROUGHPUT_UNITS", "Trans/s").startswith("Trans")
    if rate := figure(fields.get("TRANSACTION_RATE") or (fields.get("THROUGHPUT", 0) if in_transactions else 0)):
        values = {"transactions": rate, **({"latency_mean": 1e6 / rate} if one_at_a_time else {})}
    # -1 marks what was not measured.
    values |= {name: figure(fields[key]) for key, name in _LATENCIES.items() if float(fields.get(key, -1)) > 0}
    if not values:
        raise Unusable("the netperf test has no transaction rate. Run it without -f, or ask for TRANSACTION_RATE")
    return [Metric(name, value) for name, value in values.items()]


def _bits_per_second(fields: Mapping[str, str]) -> float:
    unit = _UNIT.search(fields.get("THROUGHPUT_UNITS", ""))
    if not unit or "THROUGHPUT" not in fields:
        raise Unusable("the netperf test lacks its throughput or the unit of it. Ask for THROUGHPUT,THROUGHPUT_UNITS")
    scale = 10 ** int(unit[1]) if unit[1] else 8 * multiple(unit[2], 1024)
    if not figure(fields["THROUGHPUT"]):
        raise Unusable("nothing arrived in the netperf test: its throughput is 0")
    return float(figure(fields["THROUGHPUT"]) * scale)


def _chosen_fields(text: str) -> dict[str, str]:
    pairs = dict(_KEY_VALUE.findall(text))
    if pairs.keys() & _HEADINGS.values():
        return pairs
    lines = text.split("\n")[:60]
    for index, line in enumerate(lines[1:], 1):
        if re.search(rf"(?:^|,)-?{NUMBER}(?:,|$)", line.strip()) and " " not in line.split(",")[0].strip():
            cells = line.strip().split(",")
            return _by_heading(as_words(" ".join(lines[:index])).split(",")[-len(cells) :], cells)
        if re.search(rf"(?:^| ){NUMBER}(?: |$)", line) and not re.search("AF_|port |!!!|#", line):
            return _table_fields([each for each in lines[1:index] if each.strip()], line)
    return {}


def _table_fields(heading_lines: list[str], row: str) -> dict[str, str]:
    """`-O` writes each heading downwards, over its value. The classic tables have a line of units instead."""
    if any(re.search(r"\bbytes\b|secs\.", line) for line in heading_lines):
        return {}
    cells = list(re.finditer(r"\S+", row))
    spans = pairwise([*(cell.start() for cell in cells), None])
    headings = [as_words(" ".join(line[start:end] for line in heading_lines)) for start, end in spans]
    return _by_heading(headings, [cell[0] for cell in cells])


def _by_heading(headings: list[str], cells: list[str]) -> dict[str, str]:
    fields = {}
    for index, (heading, cell) in enumerate(zip(headings, cells, strict=False)):
        known = heading.strip().lower()
        if index == 0:  # the banner runs into it
            known = next((name for name in _HEADINGS if known.endswith(name)), known)
        if known in _HEADINGS:
            fields[_HEADINGS[known]] = cell
    return fields if len(headings) == len(cells) else {}


def _classic_fields(words: str, kind: str, *, udp: bool) -> dict[str, str]:
    table = re.search(rf"(?<= )(?:[0-9]{{1,12}} ){{2,4}}[0-9]+\.[0-9]+(?: -?{NUMBER}){{1,14}}", words)
    row, heading = (table[0].split(), words[: table.start()]) if table else ([], "")
    unit = _UNIT.search(heading)
    if "REQUEST" in kind:
        fields = {"request": 2, "ELAPSED_TIME": 4, "THROUGHPUT": 5}
    elif udp:  # the first row is the sender's, and the second the receiver's
        fields = {"message": 1, "ELAPSED_TIME": 2, "THROUGHPUT": 11 if "CPU" in heading else 9}
    else:
        fields = {"message": 2, "ELAPSED_TIME": 3, "THROUGHPUT": 4}
    whole = r"\." if len(row) > fields["THROUGHPUT"] + 1 else r"\.[0-9]{2}"  # a last number may have been cut
    if len(row) <= fields["THROUGHPUT"] or not re.search(whole, row[fields["THROUGHPUT"]]):
        raise Unusable("it is truncated, or the test failed: a netperf test has no result after its banner")
    if "REQUEST" not in kind:  # the default size is the socket buffer's, which is no choice of the user's
        fields = {name: column for name, column in fields.items() if name != "message" or udp or row[1] != row[2]}
    units = {"THROUGHPUT_UNITS": unit[0]} if unit and "Trans." not in heading else {}
    return {name: row[column] for name, column in fields.items()} | units
