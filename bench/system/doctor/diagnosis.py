"""What a check looks at, and what it says."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from bench.hosts import Files, Host
from bench.system.nics import NET
from bench.system.ports import Port
from bench.system.topology import CPU, Topology

Status = Literal["problem", "unknown", "fine"]

_ALWAYS_READ = (
    "/proc/[0-9]*/comm",
    *(f"/proc/{name}" for name in ("cpuinfo", "loadavg", "stat", "mounts")),
    f"{CPU}/cpu*/cpufreq/scaling_governor",
    *(f"{CPU}/cpu*/cpuidle/state*/{name}" for name in ("name", "latency", "disable")),
    *(f"{NET}/*/{name}" for name in ("mtu", "uevent", "device/hwmon/*/name")),
    "/sys/class/hwmon/*/name",
)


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
class PeerLink:
    """The interface that traffic to another host leaves by, and the one it arrives at there."""

    interface: str
    mtu: int
    peer: str
    peer_interface: str
    peer_mtu: int


@dataclass(frozen=True)
class HostView:
    files: Files
    topology: Topology
    ports: Sequence[Port]
    in_use: frozenset[str] = frozenset()  # the ports that are known to carry the test's traffic
    pinned: Mapping[str, Sequence[int]] = field(default_factory=dict)  # by workload, its CPUs
    routes: Sequence[PeerLink] = ()
    cpu_samples: Sequence[str] = ()  # /proc/stat, twice; a saved tree has none
    peer: str | None = None  # the other end, where the user named one

    @property
    def host(self) -> Host | None:
        """None for a saved tree, where nothing can be run."""
        return self.files if isinstance(self.files, Host) else None

    @cached_property
    def _texts(self) -> dict[str, str]:
        return self.files.read_all(*_ALWAYS_READ)

    def texts(self, pattern: str) -> dict[str, str]:
        """The files that match a glob, among those that were read in one round trip for all checks."""
        return {path: self._texts[path] for path in fnmatch.filter(self._texts, pattern)}

    def text(self, path: str) -> str:
        return self._texts.get(path, "")

    @property
    def active_ports(self) -> list[Port]:
        return [port for port in self.ports if port.up or port.name in self.in_use]


def integer_in(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"\s*-?[0-9]{1,15}\s*", text) else None
