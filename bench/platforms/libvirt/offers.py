"""What libvirt can suggest at first use. The offers for disk and login read the var `vm`."""

from __future__ import annotations

import re

from bench.discovery import Choices, Offer, Vars
from bench.discovery.vm import logins
from bench.hosts import Host
from bench.model.errors import BenchError
from bench.platforms.libvirt.domain import VM_NAME, Connection, Domain, attribute

_ADDRESS_SOURCES = {
    "agent": "from the guest agent",
    "lease": "from libvirt's DHCP",
    "arp": "seen on the host's network",
}


class LibvirtVms(Offer):
    name = "libvirt_vms"

    def require(self, host: Host) -> None:
        Connection.to(host)

    def choices(self, host: Host, known: Vars) -> Choices:
        connection = Connection.to(host)
        running, every = connection.names(), connection.names("--all")
        values: dict[str, str] = {}
        for uuid, name in every.items():
            state = "running" if uuid in running else "shut off"
            values |= {name: state} if re.fullmatch(VM_NAME, name) else {uuid: f"{name}, {state}"}
        return Choices(
            values, "" if values else f"{connection.uri} has no VM. Make one with Linux, fio and a spare disk."
        )


class LibvirtDisks(Offer):
    name = "libvirt_disks"

    def choices(self, host: Host, known: Vars) -> Choices:
        if not (domain := _chosen(host, known)):
            return Choices()
        disks = domain.stored.disks
        boot = min(disks, key=lambda name: int(attribute(disks[name], "boot", "order", "1000")), default=None)
        values = {
            name: " ".join(attribute(disks[name], "source", key) for key in ("file", "dev", "volume", "name")).strip()
            + (", the boot disk" if name == boot else "")
            for name in sorted(disks, key=lambda name: name == boot)
        }
        note = f"VM {domain.name} has no spare disk. Add one on the storage to be measured."
        return Choices(values, "" if len(disks) > 1 else note)


class LibvirtLogins(Offer):
    name = "libvirt_logins"

    def choices(self, host: Host, known: Vars) -> Choices:
        if not (domain := _chosen(host, known)):
            return Choices()
        macs = [mac.attrib["address"] for mac in domain.live.xml.iterfind("devices/interface/mac")]
        connection, sources = Connection(host, domain.uri), {}
        for source, title in _ADDRESS_SOURCES.items():
            command = connection.command("domifaddr", domain.name, "--full", "--source", source)
            rows = re.findall(r"(\S+) +ipv[46] +([^/\s]+)", host.run(command, check=False, timeout=30).stdout)
            sources[title] = [address for mac, address in rows if mac in macs]  # not those of bridges inside it
        return Choices(logins("root", sources))


def _chosen(host: Host, known: Vars) -> Domain | None:
    try:
        return Connection.to(host).domain(vm) if re.fullmatch(VM_NAME, vm := str(known.get("vm", ""))) else None
    except BenchError:
        return None
