"""The MTU of an interface and of the layers under it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from glob import escape
from shlex import quote
from typing import ClassVar

from pydantic import Field

from bench.hosts import Host
from bench.knobs import Change, Knob, Persistence, Reading, Setting, TunedOption
from bench.knobs.irq import disturbed_irqs
from bench.model.arguments import Arguments, Interfaces
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.system.nics import NET, Links, read_links
from bench.system.programs import require_program

_IPV6_MINIMUM = 1280


class MtuArguments(Arguments):
    interface: Interfaces
    value: int = Field(ge=68, le=2**31 - 1, description="Bytes.")
    spellings: ClassVar = dict.fromkeys(("mtu", "size", "bytes"), "value")

    @classmethod
    def long_form(cls, given: object) -> object:
        if isinstance(given, dict) and len(given) == 1 and not {"interface", "value"} & set(given):
            return dict(zip(("interface", "value"), *given.items(), strict=True))
        return given


class Mtu(Knob[MtuArguments]):
    """Set an interface's MTU, and that of the layers under it.

    `{INTERFACE: BYTES}` is short for it. The ports of a bridge or bond get the same MTU, but not the taps of VMs; the
    parent of a VLAN is only ever raised. Interfaces above, which the kernel drags down and does not raise again, are
    put back too. The link may drop for a moment.
    """

    name = "mtu"
    gathers = True
    arguments = MtuArguments
    example = "{interface: $nic, value: 9000}"

    def find(self, host: Host, arguments: MtuArguments) -> list[Change]:
        links = read_links(host)
        files = host.read_all(*(f"{NET}/*/{name}" for name in ("mtu", "uevent", "tun_flags")))
        layers = [layer for name in arguments.interface for layer in _layers(links, files, name, arguments.value)]
        if switched := [name for name in layers if name in links.switched]:
            raise BenchError(
                f"Open vSwitch sets the MTU of {switched[0]} itself, and would undo this at once. Skip this step, or "
                "set its `mtu_request` with a `command` item that runs ovs-vsctl."
            )
        require_program(host, "ip", "iproute2")
        _check_limits(host, layers, arguments.value)
        names = sorted(dict.fromkeys((*layers, *links.above(layers))), key=lambda name: len(links.below(name)))
        changes = [
            Change(
                Setting(self.name, f"{name} mtu", {"interface": name}, drops_link=True, transient=name not in layers),
                str(arguments.value) if name in layers else None,
            )
            for name in names
        ]
        return changes + disturbed_irqs(host, [name for name in layers if name in links.physical])

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        paths = {setting: f"{NET}/{setting.where['interface']}/mtu" for setting in settings}
        texts = host.read_all(*map(escape, paths.values()))
        return {setting: Reading(texts[path]) for setting, path in paths.items() if path in texts}

    def write_command(self, setting: Setting, value: str) -> str:
        return f"ip link set dev {quote(setting.where['interface'])} mtu {quote(value)}"

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        # tuned's [net] knows no bond, bridge or VLAN.
        return Persistence(tuned=[TunedOption("sysfs", f"{NET}/{setting.where['interface']}/mtu", new)])

    def check(self, host: Host, arguments: MtuArguments, run_seconds: float) -> list[Finding]:
        if arguments.value >= _IPV6_MINIMUM:
            return []
        names = [it.setting.where["interface"] for it in self.find(host, arguments) if it.setting.knob == self.name]
        commands = {name: f"ip -6 -o address show dev {quote(name)} scope global permanent" for name in names}
        return [
            Finding(
                f"An MTU below {_IPV6_MINIMUM} deletes the IPv6 addresses of {name} for good. Raise it.", blocks=True
            )
            for name, done in host.run_each(commands).items()
            if done.stdout.strip()
        ]


def _layers(links: Links, files: Mapping[str, str], interface: str, mtu: int) -> list[str]:
    """The interface, and those under it that must follow."""
    physical = links.ports(interface)
    joins_ports = re.search(r"^DEVTYPE=(bridge|bond|team)$", files.get(f"{NET}/{interface}/uevent", ""), re.MULTILINE)
    layers = [interface]
    for lower in links.lower[interface]:
        leads_to_a_guest = f"{NET}/{lower}/tun_flags" in files or (physical and not links.ports(lower))
        if not leads_to_a_guest if joins_ports else int(files[f"{NET}/{lower}/mtu"]) <= mtu:
            layers += _layers(links, files, lower, mtu)
    return layers


def _check_limits(host: Host, interfaces: Sequence[str], mtu: int) -> None:
    commands = {name: f"ip -d -o link show dev {quote(name)}" for name in interfaces}
    for name, done in host.run_each(commands).items():
        limits = re.search(r"minmtu ([0-9]+) maxmtu ([1-9][0-9]*)", done.stdout)
        if limits and not int(limits[1]) <= mtu <= int(limits[2]):
            raise BenchError(f"{name} cannot have an MTU of {mtu}. Choose one from {limits[1]} to {limits[2]}.")
