"""Network interfaces as sysfs shows them: the physical ports behind one, and a port's IRQs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from glob import escape
from pathlib import PurePosixPath

from bench.hosts import Files, Host
from bench.model.errors import BenchError, did_you_mean
from bench.system.interrupts import Interrupt, parse_interrupts, queue_number
from bench.system.open_vswitch import DATAPATH, switched_with

NET = "/sys/class/net"


@dataclass(frozen=True)
class Irq:
    number: int
    name: str  # empty for a vector that the driver has not taken into use
    queue: int | None  # None for a control vector


@dataclass(frozen=True)
class Links:
    """How a host's interfaces are stacked on each other."""

    lower: Mapping[str, tuple[str, ...]]  # for every interface, those right under it
    physical: frozenset[str]
    switched: frozenset[str] = frozenset()  # the host's own ports of Open vSwitch bridges

    def below(self, interface: str) -> list[str]:
        """The interface and all that it stands on, lowest first."""
        if interface not in self.lower:
            names = interface.replace(",", " ").split()
            is_list = len(names) > 1 and set(names) <= set(self.lower)
            remedy = f"Write a list like [{','.join(names)}]." if is_list else did_you_mean(interface, self.lower)
            raise BenchError(f"There is no interface '{interface}'. {remedy}")
        under = [name for lower in self.lower[interface] if lower in self.lower for name in self.below(lower)]
        return list(dict.fromkeys([*under, interface]))

    def above(self, interfaces: Iterable[str]) -> list[str]:
        """The other interfaces that stand on any of these, lowest first."""
        given = set(interfaces)
        stacks = {name: self.below(name) for name in self.lower if name not in given}
        return sorted((name for name in stacks if given.intersection(stacks[name])), key=lambda name: len(stacks[name]))

    def ports(self, interface: str) -> list[str]:
        """The physical ports behind bridges, bonds and VLANs. A VM's tap is none; veth and `lo` have none."""
        return [name for name in self.below(interface) if name in self.physical]

    def carrying_ports(self, interfaces: Iterable[str]) -> list[str]:
        """The physical ports behind the interfaces, each once. A virtual interface stands for itself."""
        return list(dict.fromkeys(port for name in interfaces for port in self.ports(name) or [name]))


def read_links(files: Files) -> Links:
    paths = files.glob(f"{NET}/*", f"{NET}/*/lower_*", f"{NET}/*/device")
    entries = [PurePosixPath(path).relative_to(NET).parts for path in paths]
    lower: dict[str, tuple[str, ...]] = {name: () for name, *_ in entries if name != "bonding_masters"}
    for name, *inside in entries:
        if inside and inside[0].startswith("lower_"):
            lower[name] += (inside[0].removeprefix("lower_"),)
    links = Links(lower, frozenset(name for name, *inside in entries if inside == ["device"]))
    return _with_open_vswitch(links, files) if DATAPATH in lower and isinstance(files, Host) else links


def _with_open_vswitch(links: Links, host: Host) -> Links:
    """Each of a bridge's own ports stands on the members that lead to a physical port, and so on no VM's tap."""
    switched = {name: members for name, members in switched_with(host).items() if name in links.lower}
    uplinks = {name for name in links.lower if links.ports(name) and not switched.keys() & links.below(name)}
    lower = {name: tuple(each for each in members if each in uplinks) for name, members in switched.items()}
    return Links({**links.lower, DATAPATH: (), **lower}, links.physical, frozenset(switched))


def physical_ports(files: Files, interface: str | None = None) -> list[str]:
    """The ports behind an interface, or all of the host's. An unknown interface is a BenchError."""
    links = read_links(files)
    return sorted(links.physical) if interface is None else links.ports(interface)


def driver_of(files: Files, port: str) -> str:
    """Empty for a virtual interface."""
    return driver_in(files.read(f"{NET}/{port}/device/uevent") or "")


def driver_in(uevent: str) -> str:
    found = re.search(r"^DRIVER=(.*)", uevent, re.MULTILINE)
    return found[1] if found else ""


def device_path(files: Files, port: str) -> str | None:
    """The port's folder under /sys/devices, with its `numa_node` and `msi_irqs`: for virtio, the PCI device's."""
    path = files.resolve(f"{NET}/{port}/device").get(f"{NET}/{port}/device")
    return path and re.sub(r"/virtio[0-9]+$", "", path)


def port_irqs(files: Files, port: str, interrupts: Mapping[int, Interrupt] | None = None) -> list[Irq]:
    """A physical port's IRQs by number, control vectors included. Pass `interrupts` to save reading them again."""
    if interrupts is None:
        interrupts = parse_interrupts(files.read("/proc/interrupts") or "")
    device = device_path(files, port)
    paths = files.glob(f"{escape(device)}/msi_irqs/*", f"{escape(device)}/net/*") if device else []
    entries = [PurePosixPath(path).parts[-2:] for path in paths]
    # Some cards (mlx4) have several ports on one PCI function.
    siblings = [name for folder, name in entries if folder == "net" and name != port]
    numbers = [int(name) for folder, name in entries if folder == "msi_irqs" and name.isdecimal()]
    numbers = numbers or [number for number, line in interrupts.items() if _named_after(line.names, port)]
    if not numbers and device and (legacy := (files.read(f"{device}/irq") or "").strip()).isdecimal():
        numbers = [int(legacy)] if int(legacy) else []
    irqs = []
    for number in sorted(numbers):
        names = interrupts[number].names if number in interrupts else [""]
        if not any(_named_after(names, sibling) for sibling in siblings):
            name = (_named_after(names, port) or names)[0]
            irqs.append(Irq(number, name, None if name == port else queue_number(name)))
    return irqs


def _named_after(names: Iterable[str], port: str) -> list[str]:
    return [name for name in names if re.search(rf"(?:^|-){re.escape(port)}(?:$|[-:@])", name)]
