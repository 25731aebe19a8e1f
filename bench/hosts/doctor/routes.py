"""Which interfaces join two hosts."""

from __future__ import annotations

from bench.hosts.base import Host
from bench.hosts.doctor.diagnosis import Route, whole_number
from bench.hosts.nics import NET
from bench.hosts.routing import way_to


def routes_between(client: Host, server: Host, server_address: str | None = None) -> dict[str, Route]:
    """By host name; empty where a host does not tell, or the two are one."""
    address = server_address or server.address
    if not address:
        return routes_between(server, client, client.address) if client.address else {}
    outward = way_to(client, address)
    back = outward and way_to(server, outward.source)
    if not outward or not back or "lo" in (outward.interface, back.interface):
        return {}
    client_mtu = whole_number(client.read(f"{NET}/{outward.interface}/mtu"))
    server_mtu = whole_number(server.read(f"{NET}/{back.interface}/mtu"))
    if not client_mtu or not server_mtu:
        return {}
    return {
        client.name: Route(outward.interface, client_mtu, server.name, back.interface, server_mtu),
        server.name: Route(back.interface, server_mtu, client.name, outward.interface, client_mtu),
    }
