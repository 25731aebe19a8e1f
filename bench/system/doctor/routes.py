"""Which interfaces join two hosts."""

from __future__ import annotations

from collections.abc import Sequence

from bench.hosts import Host
from bench.system.doctor.diagnosis import PeerLink, integer_in
from bench.system.nics import NET, read_links
from bench.system.routing import addresses_by_interface, egress_to


def routes_between(client: Host, server: Host, server_address: str | None = None) -> dict[str, PeerLink]:
    """By host name; empty where a host does not tell, or the two are one."""
    address = server_address or server.address
    if not address:
        return routes_between(server, client, client.address) if client.address else {}
    outward = egress_to(client, address)
    back = outward and egress_to(server, outward.source)
    if not outward or not back or "lo" in (outward.interface, back.interface):
        return {}
    client_mtu = integer_in(client.read(f"{NET}/{outward.interface}/mtu"))
    server_mtu = integer_in(server.read(f"{NET}/{back.interface}/mtu"))
    if not client_mtu or not server_mtu:
        return {}
    return {
        client.name: PeerLink(outward.interface, client_mtu, server.name, back.interface, server_mtu),
        server.name: PeerLink(back.interface, server_mtu, client.name, outward.interface, client_mtu),
    }


def routes_to_peer(host: Host, peer: Host, interfaces: Sequence[str]) -> list[PeerLink]:
    """Over every network that the two share, since SSH's is seldom the fast one; or only over these interfaces."""
    routes = [routes_between(host, peer).get(host.name)]
    for interface, addresses in addresses_by_interface(peer).items():
        route = routes_between(host, peer, addresses[0]).get(host.name)
        # An address that the host cannot reach leaves by its default route, and is answered from elsewhere.
        if route and route.peer_interface == interface:
            routes.append(route)
    wanted = {*interfaces, *read_links(host).above(interfaces)}
    return [route for route in dict.fromkeys(routes) if route and (not wanted or route.interface in wanted)]
