"""The interfaces by which a Linux host reaches its storage, as its open TCP connections show them."""

from __future__ import annotations

import re

from bench.discovery import Choices, Finder, FoundVars, Hosts, Offer, Vars
from bench.hosts import Host
from bench.model.arguments import Arguments, Interfaces
from bench.model.findings import Finding
from bench.system.nic_queues import carrying_ports
from bench.system.nics import read_links
from bench.system.routing import addresses_by_interface, interface_by_address
from bench.system.storage import all_storage

_COMMON_PORTS = {"3260": "iSCSI", "2049": "NFS", "445": "SMB", "3300": "Ceph", "6789": "Ceph"}
# An address, the interface that the socket is bound to, and the port: `[2001:db8::1]%eth2:41000`.
_END = r"\[?(?:::ffff:(?=[0-9]+\.))?([0-9a-f.:]+)\]?(?:%(\S+))?:([0-9]+)"


class StorageNics(Offer):
    """The interfaces that have an address and a physical port, those that carry storage first."""

    name = "storage_nics"

    def choices(self, host: Host, known: Vars) -> Choices:
        links, addresses, carried = read_links(host), addresses_by_interface(host), _storage_traffic(host) or {}
        values = {}
        for name in sorted(addresses, key=lambda name: name not in carried):
            if name in links.lower and (ports := links.ports(name)):
                parts = [addresses[name][0]]
                parts += [f"over {' and '.join(ports)}"] if ports != [name] else []
                parts += [f"carries {carried[name]}"] if name in carried else []
                values[name] = ", ".join(parts)
        if len(paths := [name for name in carried if name in values]) > 1:
            values = {f"[{','.join(paths)}]": "all that carry storage, as with multipath", **values}
        return Choices({**values, "none": "local storage: leaves out the NIC steps"})


class StoragePathArguments(Arguments):
    interface: Interfaces | None = None


class StoragePath(Finder[StoragePathArguments]):
    """Warns of storage traffic that avoids the interfaces to be tuned."""

    name = "storage_path"
    arguments = StoragePathArguments

    def find(self, host: Host, arguments: StoragePathArguments, known: Vars, hosts: Hosts) -> FoundVars:
        if not arguments.interface or (carried := _storage_traffic(host)) is None:
            return FoundVars()
        tuned, named = set(carrying_ports(host, *arguments.interface)), " and ".join(arguments.interface)
        ports = {name: set(carrying_ports(host, name)) for name in carried}
        others = " and ".join(f"{name} ({carried[name]})" for name in carried if ports[name] - tuned)
        if not carried:
            text = (
                f"no connection to storage leaves by {named}: none is open to the usual TCP ports of "
                f"{', '.join(dict.fromkeys(_storage_ports().values()))}. Unless the disk's I/O crosses it in another "
                "way, the NIC steps can gain nothing: skip them."
            )
        elif not any(own & tuned for own in ports.values()):
            text = f"storage traffic leaves by {others}, and none by {named}, which is tuned. Name the disk's path."
        elif others:
            text = (
                f"storage traffic also leaves by {others}, which is not tuned, or only in part. If the disk's I/O can "
                f"go that way, the NIC steps will show too little gain. Name all: [{','.join(carried)}]."
            )
        else:
            return FoundVars()
        return FoundVars(findings=[Finding(f"{host.name}: {text}")])


def _storage_ports() -> dict[str, str]:
    return {port: name for storage in all_storage() for port, name in storage.tcp_ports.items()} | _COMMON_PORTS


def _storage_traffic(host: Host) -> dict[str, str] | None:
    """By interface, the protocols of the open connections to other hosts. None where they cannot be listed."""
    listing = host.run("ss -Htn state established", check=False)
    if not listing.ok:
        return None
    holders, ports, protocols = interface_by_address(host), _storage_ports(), dict[str, set[str]]()
    for own, bound, _, peer, _, port in re.findall(rf"\s{_END}\s+{_END}\s*$", listing.stdout, re.MULTILINE):
        if port in ports and peer not in holders and (name := bound or holders.get(own)):
            protocols.setdefault(name, set()).add(ports[port])
    return {name: " and ".join(sorted(protocols[name])) for name in sorted(protocols)}
