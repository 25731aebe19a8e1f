"""Which of a node's interfaces carry storage and cluster traffic."""

from __future__ import annotations

import re

from bench.hosts import Host
from bench.platforms.proxmox.node import Node
from bench.system.routing import addresses_by_interface

_STORAGE_PORTS = {"4420": "NVMe/TCP", "3260": "iSCSI", "2049": "NFS", "445": "SMB", "3300": "Ceph", "6789": "Ceph"}


def interface_by_address(host: Host) -> dict[str, str]:
    return {address: name for name, addresses in addresses_by_interface(host).items() for address in addresses}


def storage_protocols(host: Host) -> dict[str, set[str]]:
    """By local address, the protocols of the storage connections that are open."""
    protocols: dict[str, set[str]] = {}
    lines = host.run("ss -Htn state established", check=False).stdout
    for address, port in re.findall(r"\[?([0-9a-f.:]+)\]?(?:%\S+)?:[0-9]+\s+\S+:([0-9]+)\s*$", lines, re.MULTILINE):
        if port in _STORAGE_PORTS:
            protocols.setdefault(address, set()).add(_STORAGE_PORTS[port])
    return protocols


def corosync_interfaces(node: Node) -> set[str]:
    if not node.cluster():
        return set()
    name, interfaces = node.name(), interface_by_address(node.host)
    links = [
        str(address)
        for member in node.get("/cluster/config/nodes")
        for key, address in member.items()
        if member.get("name") == name and re.fullmatch(r"ring[0-9]_addr", key)
    ]
    for link in [link for link in links if link not in interfaces]:  # a link may be given by host name
        links += node.host.run(["getent", "ahosts", link], check=False).stdout.split()
    return {interfaces[link] for link in links if link in interfaces}
