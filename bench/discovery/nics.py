"""Finders for NICs: the address and the interfaces of the test's path, and the values that their drivers take."""

from __future__ import annotations

from bench.discovery import Choices, Finder, FoundVars, Hosts, Offer, Vars, given_value
from bench.hosts import Host
from bench.model.arguments import Arguments, Interfaces
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.system.moderation import least_moderation
from bench.system.nic_queues import carrying_ports, doubling, read_channels, usable_queues
from bench.system.nics import Links, driver_of, read_links
from bench.system.ports import read_ports
from bench.system.routing import addresses_by_interface, egress_to


class PathArguments(Arguments):
    """Each finder is given one of the two, and the other names the var that it settles."""

    interface: str
    address: str


class NicAddress(Finder[PathArguments]):
    """The address of an interface, or of the bond, bridge or VLAN on it."""

    name = "nic_address"
    arguments = PathArguments

    def find(self, host: Host, arguments: PathArguments, known: Vars, hosts: Hosts) -> FoundVars:
        var, interface = arguments.address, arguments.interface
        links = read_links(host)
        _below(host, links, interface)
        stack, addresses = [interface, *links.above([interface])], addresses_by_interface(host)
        if given := given_value(known, var):
            holders = [name for name in addresses if given in addresses[name]]
            return _elsewhere(host, holders[0], interface) if holders and not {*holders} & {*stack} else FoundVars()
        for name in stack:
            if name in addresses:
                return FoundVars({var: addresses[name][0]}, {var: f"the address of {name} on {host.name}"})
        raise BenchError(f"{host.name}: {interface} shows no address. Give it one, or name it: --set {var}=ADDRESS.")


class NicTowards(Finder[PathArguments]):
    """The interface by which traffic to an address leaves."""

    name = "nic_towards"
    arguments = PathArguments

    def find(self, host: Host, arguments: PathArguments, known: Vars, hosts: Hosts) -> FoundVars:
        var, address = arguments.interface, arguments.address
        egress = egress_to(host, address)
        if given := given_value(known, var):
            links = read_links(host)
            _below(host, links, given)
            if egress and given not in _below(host, links, egress.interface):
                return _elsewhere(host, egress.interface, given)
            return FoundVars()
        if egress is None:
            raise BenchError(f"{host.name} shows no route to {address}. Add one, or name the NIC: --set {var}=NAME.")
        if egress.interface == "lo":
            raise BenchError(f"{address} is {host.name}'s own address, so no NIC would be measured. Name two hosts.")
        return FoundVars({var: egress.interface}, {var: f"{host.name}'s route to {address}"})


def _below(host: Host, links: Links, interface: str) -> list[str]:
    try:
        return links.below(interface)
    except BenchError as error:
        raise BenchError(f"{host.name}: {error}") from None


def _elsewhere(host: Host, used: str, named: str) -> FoundVars:
    text = f"{host.name}: the test's traffic would cross {used}, not {named}, which is the one to be tuned."
    return FoundVars(
        findings=[Finding(f"{text} Name {used}, or an address that is reached over {named}.", blocks=True)]
    )


class Nics(Offer):
    """The interfaces that have an address, the fastest first."""

    name = "nics"

    def choices(self, host: Host, known: Vars) -> Choices:
        addresses = addresses_by_interface(host)
        ports = sorted(read_ports(host, list(addresses)), key=lambda port: -(port.speed or 0))
        return Choices({port.name: f"{addresses[port.name][0]}, {port.link}" for port in ports})


class NicModerationArguments(Arguments):
    interface: Interfaces | None = None
    usecs: str  # the var


class NicModeration(Finder[NicModerationArguments]):
    """The `rx-usecs` with which the ports behind the interfaces interrupt soonest."""

    name = "nic_moderation"
    arguments = NicModerationArguments

    def find(self, host: Host, arguments: NicModerationArguments, known: Vars, hosts: Hosts) -> FoundVars:
        drivers = {driver_of(host, port) for port in carrying_ports(host, *arguments.interface or ())} - {""}
        why = f"the least moderation that {' and '.join(sorted(drivers))} can have as a time, and without a reset"
        usecs = least_moderation(drivers)
        return FoundVars({arguments.usecs: str(usecs)}, {arguments.usecs: why} if usecs != 1 else {})


class ChannelCountsArguments(Arguments):
    interfaces: dict[str, str]  # by host
    counts: str  # the var


class ChannelCounts(Finder[ChannelCountsArguments]):
    """Numbers of queues, from 2, that the NICs of all these hosts can have."""

    name = "channel_counts"
    arguments = ChannelCountsArguments

    def find(self, host: Host, arguments: ChannelCountsArguments, known: Vars, hosts: Hosts) -> FoundVars:
        limits = {}
        for name, interface in arguments.interfaces.items():
            for port in carrying_ports(hosts[name], interface) if name in hosts else ():
                most = usable_queues(read_channels(hosts[name], port).maximum)
                if most < 2:
                    raise BenchError(f"{name}: `ethtool -l {port}` offers no more than one queue. Name another NIC.")
                limits[f"the most that {port} on {name} can have"] = most
        if not limits:
            return FoundVars()
        why = min(limits, key=limits.__getitem__)
        counts = list(map(str, doubling(limits[why])[1:]))
        return FoundVars({arguments.counts: counts}, {arguments.counts: f"doubling up to {why}"})
