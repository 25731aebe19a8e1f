"""Which interfaces join two hosts. It asks their routing tables, and sends no packet between them."""

from __future__ import annotations

import re
import shlex

from bench.hosts.base import Host
from bench.hosts.doctor.diagnosis import Route, whole_number
from bench.hosts.nics import NET


def routes_between(one: Host, other: Host) -> dict[str, Route]:
    """By host name; empty where a host does not tell, or the two are one."""
    first, second = (one, other) if other.address else (other, one)
    outward = _way_to(first, second.address) if second.address else None
    back = outward and _way_to(second, outward[2])
    if not outward or not back:
        return {}
    return {
        first.name: Route(*outward[:2], second.name, *back[:2]),
        second.name: Route(*back[:2], first.name, *outward[:2]),
    }


def _way_to(host: Host, address: str) -> tuple[str, int, str] | None:
    """The interface, its MTU and the source address."""
    if host.system != "Linux" or address.startswith("-"):
        return None
    word = shlex.quote(address)
    script = f'ip -o route get {word} || ip -o route get "$(getent ahosts {word} | sed "s/ .*//;q")"'
    route = re.search(r" dev (\S+).* src (\S+)", host.run(script, check=False, timeout=30).stdout)
    if not route or route[1] == "lo":
        return None
    mtu = whole_number(host.read(f"{NET}/{route[1]}/mtu"))
    return (route[1], mtu, route[2]) if mtu else None
