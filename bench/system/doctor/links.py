"""A NIC's PCIe link, its speed and its MTU."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from glob import escape
from pathlib import PurePosixPath

from bench.system.doctor.diagnosis import Diagnosis, HostView, Status, integer_in
from bench.system.nics import NET, read_links
from bench.system.ports import LINK_FILES, PcieLink, Port, link_of

_RESEAT = "Reseat the card, or move it to a slot with all its lanes and speed; check the BIOS's lane settings."


def check_pcie(view: HostView) -> Iterator[Diagnosis]:
    if not view.ports:
        yield Diagnosis("pcie", "unknown", "No physical network port is shown, so no PCIe link could be read.", NET)
    bridges = {port.name: [str(path) for path in PurePosixPath(port.device).parents] for port in view.ports}
    folders = {folder for port in view.ports if port.pcie for folder in bridges[port.name] if folder.count(":") > 1}
    texts = view.files.read_all(*(escape(f"{folder}/{name}") for folder in folders for name in LINK_FILES))
    for port in view.ports:
        yield _pcie_of(port, {folder: link for folder in bridges[port.name] if (link := link_of(texts, folder))})


def _pcie_of(port: Port, above: Mapping[str, PcieLink]) -> Diagnosis:
    def say(status: Status, text: str, remedy: str = "", device: str = port.device) -> Diagnosis:
        evidence = f"{device or f'{NET}/{port.name}/device'}/current_link_width and current_link_speed"
        return Diagnosis("pcie", status, text, evidence, remedy, port.name)

    if port.pcie is None:
        remedy = "For a virtual NIC, run bench doctor on the hypervisor."
        return say("unknown", f"{port.name} shows no PCIe link.", remedy)
    needed = port.speed / 1000 if port.up and port.speed else None

    def carries(link: PcieLink) -> str:
        rates = f"{link}: about {int(link.gbits)} Gbit/s on the link, of which TCP can expect about {_rough(link)}"
        if needed is None:
            return f"{rates}."
        return f"{rates}, {'less than' if link.tcp_gbits < needed else 'enough for'} the port's {needed:g} Gbit/s."

    if port.pcie.downgraded:
        return say("problem", f"{port.name}'s PCIe link is downgraded to {carries(port.pcie)}", _RESEAT)
    if needed and port.pcie.tcp_gbits < needed:
        remedy = "The card can do no more: expect that rate, or use a card with more lanes."
        return say("problem", f"{port.name}'s PCIe link is {carries(port.pcie)}", remedy)
    for folder, link in above.items():
        if link.gbits < port.pcie.gbits and (needed is None or link.tcp_gbits < needed):
            text = f"{port.name} is behind bridge {folder.rpartition('/')[2]}, whose PCIe link is {carries(link)}"
            return say("problem", text, "Move the card to a slot that is wired to the processor.", folder)
    return say("fine", f"{port.name}'s PCIe link is {carries(port.pcie)}")


def _rough(link: PcieLink) -> str:
    return f"{link.tcp_gbits:.0f}" if link.tcp_gbits >= 10 else f"{link.tcp_gbits:.1f}"


def check_link_speed(view: HostView) -> Iterator[Diagnosis]:
    if not view.active_ports:
        yield Diagnosis("link_speed", "unknown", "No port that is up is shown, so no link speed could be read.", NET)
    for port in view.active_ports:
        settings = view.host.run(["ethtool", port.name], check=False).stdout if view.host and port.speed else ""
        status, text, remedy = _link_speed(port, fastest_mode(settings))
        evidence = f"{NET}/{port.name}/speed" + (f", ethtool {port.name}" if settings else "")
        yield Diagnosis("link_speed", status, text, evidence, remedy, port.name)


def fastest_mode(settings: str) -> int | None:
    """The highest Mbit/s among the supported link modes in the output of `ethtool IF`."""
    modes = re.search(r"Supported link modes:([^:]*)", settings)
    return max(map(int, re.findall(r"([0-9]+)base", modes[1] if modes else "")), default=None)


def _link_speed(port: Port, fastest: int | None) -> tuple[Status, str, str]:
    cable = "Check the cable, the transceiver and the switch port's settings."
    if port.state and not port.up:
        return "problem", f"{port.name} is {port.state}.", cable
    if not port.speed:
        return "unknown", f"{port.name} reports no link speed.", ""
    runs = f"{port.name} runs at {port.speed / 1000:g} Gbit/s"
    if port.duplex == "half":
        return "problem", f"{runs}, half duplex.", cable
    if fastest is None:
        return (
            "unknown",
            f"{runs}; what the card supports could not be read.",
            f"See `ethtool {port.name}` on the host.",
        )
    if port.speed < fastest:
        return "problem", f"{runs}, and the card supports {fastest / 1000:g}.", cable
    return "fine", f"{runs}, the most that the card supports.", ""


def check_mtu(view: HostView) -> Iterator[Diagnosis]:
    stacked = list(_mismatches_in_stacks(view))
    yield from stacked
    for route in view.routes:
        here, there = f"{route.interface} has MTU {route.mtu}", f"{route.peer_interface} on {route.peer}"
        evidence = f"{NET}/{route.interface}/mtu, and the same on {route.peer}"
        if route.mtu != route.peer_mtu:
            remedy = "Give both ends, and the switch ports between them, the same MTU."
            text = f"{here}, but {there} has {route.peer_mtu}."
            yield Diagnosis("mtu", "problem", text, evidence, remedy, route.interface)
        elif not stacked:
            text = f"{here}, as has {there}. A switch between them was not checked."
            yield Diagnosis("mtu", "fine", text, evidence, subject=route.interface)
    if not stacked and not view.routes:
        known = ", ".join(f"{port.name} has MTU {port.mtu}" for port in view.active_ports if port.mtu)
        text = f"{known}; the other end was not seen." if known else "No MTU could be compared."
        remedy = "Name the other host: bench doctor --peer DEST."
        if view.peer:
            remedy = f"No route to {view.peer} leaves here: check the addresses of both ends with `ip address`."
        yield Diagnosis("mtu", "unknown", text, f"{NET}/*/mtu", remedy)


def _mismatches_in_stacks(view: HostView) -> Iterator[Diagnosis]:
    """Between a port and the bonds and bridges on it. A VLAN may have less than its parent on purpose."""
    links = read_links(view.files)
    ports = [port.name for port in view.active_ports]
    uppers = links.above(ports)
    for upper in uppers:
        is_vlan = upper in links.switched or "DEVTYPE=vlan" in view.text(f"{NET}/{upper}/uevent")
        for lower in (name for name in links.lower[upper] if name in ports or name in uppers):
            high, low = (integer_in(view.text(f"{NET}/{name}/mtu")) for name in (upper, lower))
            if high and low and (high > low or (high < low and not is_vlan)):
                text = f"{upper} has MTU {high}, but {lower} under it has {low}."
                remedy = "Give them the same MTU, the lower interface first."
                yield Diagnosis("mtu", "problem", text, f"{NET}/{upper}/mtu, {NET}/{lower}/mtu", remedy, upper)
