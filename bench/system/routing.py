"""A Linux host's addresses and routes. Asking sends no packet to the address."""

from __future__ import annotations

import re
import shlex
from typing import NamedTuple

from bench.hosts import Host


class Egress(NamedTuple):
    """Where traffic leaves a host, and from which of its addresses."""

    interface: str
    source: str


def addresses_by_interface(host: Host) -> dict[str, list[str]]:
    """IPv4 first; no loopback or link-local ones."""
    listing = host.run("ip -o address show scope global", check=False).stdout
    addresses: dict[str, list[str]] = {}
    for interface, address in re.findall(r"^[0-9]+: (\S+)\s+inet6? ([^/\s]+)", listing, re.MULTILINE):
        addresses.setdefault(interface, []).append(address)
    return addresses


def interface_by_address(host: Host) -> dict[str, str]:
    return {address: name for name, addresses in addresses_by_interface(host).items() for address in addresses}


def egress_to(host: Host, address: str) -> Egress | None:
    """How traffic to an address or a name leaves; `lo` if it is the host's own. None without a route."""
    if host.system != "Linux" or address.startswith("-"):
        return None
    word = shlex.quote(address)
    script = f'ip -o route get {word} || ip -o route get "$(getent ahosts {word} | sed "s/ .*//;q")"'
    route = re.search(r" dev (\S+).* src (\S+)", host.run(script, check=False, timeout=30).stdout)
    return Egress(route[1], route[2]) if route else None
