"""What a check looks at, and what it says."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from bench.hosts.base import Files, Host
from bench.hosts.ports import Port
from bench.hosts.topology import Topology

Status = Literal["problem", "unknown", "fine"]


@dataclass(frozen=True)
class Diagnosis:
    """`fine` is only for what was read and found in order."""

    check: str
    status: Status
    text: str  # the finding, with the figures that show it
    evidence: str = ""  # where they were read
    remedy: str = ""
    subject: str = ""  # the port or sensor, where a check has several


@dataclass(frozen=True)
class Route:
    """The interface that traffic to another host leaves by, and the one it arrives at there."""

    interface: str
    mtu: int
    peer: str
    peer_interface: str
    peer_mtu: int


@dataclass(frozen=True)
class Patient:
    files: Files
    topology: Topology
    ports: Sequence[Port]
    in_use: frozenset[str] = frozenset()  # the ports that are known to carry the test's traffic
    pinned: Mapping[str, Sequence[int]] = field(default_factory=dict)  # by workload, its CPUs
    routes: Sequence[Route] = ()
    cpu_samples: Sequence[str] = ()  # /proc/stat, twice; a saved tree has none

    @property
    def host(self) -> Host | None:
        """None for a saved tree, where nothing can be run."""
        return self.files if isinstance(self.files, Host) else None

    @property
    def active_ports(self) -> list[Port]:
        return [port for port in self.ports if port.up or port.name in self.in_use]


def whole_number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"\s*-?[0-9]{1,15}\s*", text) else None
