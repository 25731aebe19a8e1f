"""Finds the address and the interfaces of a path, so that the test's traffic crosses the NICs that are tuned."""

from __future__ import annotations

from collections.abc import Mapping

from bench.discovery.base import Choices, Finder, Found, Offer, VarValue
from bench.hosts import Host
from bench.model.arguments import Arguments
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.system.nics import Links, read_links
from bench.system.ports import read_ports
from bench.system.routing import addresses_by_interface, way_to


class PathArguments(Arguments):
    """Each finder is given one of the two, and the other names the var that it settles."""

    interface: str
    address: str


class NicAddress(Finder[PathArguments]):
    """The address of an interface, or of the bond, bridge or VLAN on it."""

    name = "nic_address"
    arguments = PathArguments

    def find(
        self, host: Host, arguments: PathArguments, known: Mapping[str, VarValue], hosts: Mapping[str, Host]
    ) -> Found:
        var, interface = arguments.address, arguments.interface
        links = read_links(host)
        _below(host, links, interface)
        stack, addresses = [interface, *links.above([interface])], addresses_by_interface(host)
        if (given := str(known.get(var, "auto"))) != "auto":
            holders = [name for name in addresses if given in addresses[name]]
            return _elsewhere(host, holders[0], interface) if holders and not {*holders} & {*stack} else Found()
        for name in stack:
            if name in addresses:
                return Found({var: addresses[name][0]}, {var: f"the address of {name} on {host.name}"})
        raise BenchError(f"{host.name}: {interface} shows no address. Give it one, or name it: --set {var}=ADDRESS.")


class NicTowards(Finder[PathArguments]):
    """The interface by which traffic to an address leaves."""

    name = "nic_towards"
    arguments = PathArguments

    def find(
        self, host: Host, arguments: PathArguments, known: Mapping[str, VarValue], hosts: Mapping[str, Host]
    ) -> Found:
        var, address = arguments.interface, arguments.address
        way = way_to(host, address)
        if (given := str(known.get(var, "auto"))) != "auto":
            links = read_links(host)
            _below(host, links, given)
            if way and given not in _below(host, links, way.interface):
                return _elsewhere(host, way.interface, given)
            return Found()
        if way is None:
            raise BenchError(f"{host.name} shows no route to {address}. Add one, or name the NIC: --set {var}=NAME.")
        if way.interface == "lo":
            raise BenchError(f"{address} is {host.name}'s own address, so no NIC would be measured. Name two hosts.")
        return Found({var: way.interface}, {var: f"{host.name}'s route to {address}"})


def _below(host: Host, links: Links, interface: str) -> list[str]:
    try:
        return links.below(interface)
    except BenchError as error:
        raise BenchError(f"{host.name}: {error}") from None


def _elsewhere(host: Host, used: str, named: str) -> Found:
    text = f"{host.name}: the test's traffic would cross {used}, not {named}, which is the one to be tuned."
    return Found(findings=[Finding(f"{text} Name {used}, or an address that is reached over {named}.", blocks=True)])


class Nics(Offer):
    """The interfaces that have an address, the fastest first."""

    name = "nics"

    def choices(self, host: Host, known: Mapping[str, VarValue]) -> Choices:
        addresses = addresses_by_interface(host)
        ports = sorted(read_ports(host, list(addresses)), key=lambda port: -(port.speed or 0))
        return Choices({port.name: f"{addresses[port.name][0]}, {port.link}" for port in ports})
