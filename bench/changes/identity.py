"""Which host a name leads to. `local` is whatever machine types the command, and an address may be given to another."""

from __future__ import annotations

from bench.hosts import Host
from bench.hosts.base import BOOT_ID
from bench.model.checkpoint import Identity
from bench.model.owner import machine_digest

_MACHINE = "cat /etc/machine-id 2>/dev/null | grep . || cat /var/lib/dbus/machine-id"


def identity_of(host: Host) -> Identity:
    commands = (_MACHINE, "uname -n", f"cat {BOOT_ID}", "readlink /proc/self/ns/net")
    machine, *others = (done.stdout.strip() for done in host.run_many(commands).values())
    return Identity(machine_digest(machine), *others)
