"""TCP flows, as `ss` lists them and as `ethtool -n` steers them."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

_SOCKET = re.compile(r"^ESTAB\s+\d+\s+\d+\s+(\S+):(\d+)\s+(\S+):(\d+)(.*(?:\n[ \t].*)*)", re.MULTILINE)
_FIELD = re.compile(r"^[ \t]*([^:\n]+): (\S+) mask: (\S+)", re.MULTILINE)
_FLOW_FIELDS = ("Src IP addr", "Src port", "Dest IP addr", "Dest port")


class TcpFlow(NamedTuple):
    """One direction of a TCP connection."""

    source: str
    source_port: int
    destination: str
    destination_port: int

    def __str__(self) -> str:
        ends = ((self.source, self.source_port), (self.destination, self.destination_port))
        return " > ".join(f"[{address}]:{port}" if ":" in address else f"{address}:{port}" for address, port in ends)

    @property
    def version(self) -> int:
        return 6 if ":" in self.source else 4


@dataclass(frozen=True)
class Socket:
    incoming: TcpFlow  # from the peer
    sent: int  # bytes
    received: int
    tos: int = 0


@dataclass(frozen=True)
class Rule:
    number: int
    kind: str  # `TCP over IPv4`
    fields: Mapping[str, tuple[int, int]]  # value and mask, in which a set bit is ignored
    narrower: bool  # it also asks for something beyond addresses and ports
    queue: int | None  # None if it drops the packet or sends it elsewhere

    def takes(self, flow: TcpFlow) -> bool:
        if self.narrower or self.kind not in (f"TCP over IPv{flow.version}", f"Raw IPv{flow.version}"):
            return False
        pairs = zip(map(self.fields.get, _FLOW_FIELDS), flow, strict=True)
        return all(not field or not (field[0] ^ _number(str(part))) & ~field[1] for field, part in pairs)

    def is_exactly(self, flow: TcpFlow) -> bool:
        masks = [mask for _, mask in self.fields.values()]
        return self.kind.startswith("TCP") and masks == [0] * len(_FLOW_FIELDS) and self.takes(flow)


def plain_address(text: str) -> str:
    """An IP address in its usual spelling, without brackets or zone. Raises ValueError."""
    return str(ipaddress.ip_address(text.partition("%")[0].strip("[]")))


def parse_sockets(text: str) -> list[Socket]:
    """The established sockets of `ss -tinH`, with or without `--tos`. A count that is not shown is 0."""
    sockets = []
    for local, local_port, peer, peer_port, details in _SOCKET.findall(text):
        shown = dict(re.findall(r"\b(bytes_sent|bytes_acked|bytes_received|tos|tclass):(0x[0-9a-f]+|\d+)", details))
        with suppress(ValueError):
            flow = TcpFlow(plain_address(peer), int(peer_port), plain_address(local), int(local_port))
            sent = shown.get("bytes_acked") or shown.get("bytes_sent", "0")  # the second counts retransmissions
            sockets.append(Socket(flow, int(sent), int(shown.get("bytes_received", 0)), int(shown.get("tos", "0"), 0)))
    return sockets


def parse_rules(text: str) -> list[Rule]:
    """The rules of `ethtool -n`."""
    rules = []
    for number, block in re.findall(r"^Filter: (\d+)\s*\n((?:[ \t].*\n?)*)", text, re.MULTILINE):
        shown = {label: (value, mask) for label, value, mask in _FIELD.findall(block)}
        others = (mask for label, (_, mask) in shown.items() if label not in _FLOW_FIELDS)
        kind, queue = re.search(r"Rule Type: (.*\S)", block), re.search(r"Action: Direct to queue (\d+)", block)
        with suppress(ValueError):
            fields = {name: _field(*shown[name]) for name in _FLOW_FIELDS if name in shown}
            narrower = any(not re.fullmatch(r"0xf+|FF(:FF)*", mask) for mask in others)
            rules.append(Rule(int(number), kind[1] if kind else "", fields, narrower, int(queue[1]) if queue else None))
    return rules


def steered_to(rules: Iterable[Rule], flow: TcpFlow) -> int | None:
    """The receive queue that the rules give a flow. None if none does, or they disagree: NICs rank them differently."""
    queues = {rule.queue for rule in rules if rule.takes(flow)}
    return queues.pop() if len(queues) == 1 else None


def _field(value: str, mask: str) -> tuple[int, int]:
    """Some drivers report a mask the other way round. A value that would be ignored whole gives them away."""
    inverted = _number(value) and mask in ("255.255.255.255", "0xffff")
    return _number(value), 0 if inverted else _number(mask)


def _number(text: str) -> int:
    return int(ipaddress.ip_address(text)) if "." in text or ":" in text else int(text, 0)
