"""Which host a name leads to. `local` is whatever machine types the command, and an address may be given to another."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from bench.hosts import Host
from bench.hosts.base import BOOT_ID

_MACHINE = "cat /etc/machine-id 2>/dev/null | grep . || cat /var/lib/dbus/machine-id"


@dataclass(frozen=True)
class Identity:
    machine: str  # a digest of the machine id, which clones share; empty where there is none
    name: str
    boot: str
    network: str  # the network namespace

    def is_same_machine(self, other: Identity, *, has_journal: bool) -> bool:
        """A host that has the run's journal may have been renamed. Without one, only its name tells it from a clone."""
        if self.machine != other.machine or (self.boot == other.boot and self.network != other.network):
            return False
        return self.name == other.name or (has_journal and bool(self.machine))


def identity_of(host: Host) -> Identity:
    commands = (_MACHINE, "uname -n", f"cat {BOOT_ID}", "readlink /proc/self/ns/net")
    machine, *others = (done.stdout.strip() for done in host.run_many(commands).values())
    return Identity(machine and hashlib.sha256(f"bench {machine}".encode()).hexdigest()[:16], *others)
