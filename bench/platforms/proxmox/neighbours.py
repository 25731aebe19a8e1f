"""Who else on a Proxmox node uses the CPUs and the NIC that a scenario tunes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bench.discovery import Finder, FoundVars, Hosts, Vars
from bench.discovery.vm import cpus_of_process, pinned_already, shared_cores
from bench.hosts import Host
from bench.model.arguments import Arguments, CpuList, Interfaces
from bench.model.findings import Finding
from bench.platforms.proxmox.node import Guest, Node, VmId
from bench.system.nics import read_links
from bench.system.qemu import Qemu
from bench.system.routing import interface_by_address


class NeighboursArguments(Arguments):
    vm: VmId
    cpus: CpuList
    interface: Interfaces | None = None


class ProxmoxNeighbours(Finder[NeighboursArguments]):
    """Warns of other guests on the cores of `cpus`, of corosync on `interface`, and of a VM that is pinned already."""

    name = "proxmox_neighbours"
    arguments = NeighboursArguments

    def find(self, host: Host, arguments: NeighboursArguments, known: Vars, hosts: Hosts) -> FoundVars:
        node = Node(host)
        node.require()
        running = [guest for guest in node.guests() if guest.running]
        others = {str(guest): _allowed_cpus(host, guest) for guest in running if guest.id != arguments.vm}
        findings = [
            *shared_cores(host, others, arguments.cpus),
            *(finding for guest in running if guest.id == arguments.vm for finding in _pinned_already(host, guest)),
            *(_shared_with_corosync(node, arguments.interface) if arguments.interface else ()),
        ]
        return FoundVars(findings=findings)


def _allowed_cpus(host: Host, guest: Guest) -> str:
    if guest.is_vm:
        return cpus_of_process(host, guest.pid)
    return (host.read(f"/sys/fs/cgroup/lxc/{guest.id}/cpuset.cpus.effective") or "").strip()


def _pinned_already(host: Host, guest: Guest) -> Iterator[Finding]:
    socket = Node(host).qmp_socket(guest)
    remedy = "Unpin them, or take the hook script off the VM. An IOThread loses a pin by hand when the VM restarts."
    return pinned_already(str(guest), (Qemu.on_socket(socket).threads(host) if socket else None) or {}, remedy)


def _shared_with_corosync(node: Node, interfaces: tuple[str, ...]) -> Iterator[Finding]:
    links = read_links(node.host)
    tuned = links.carrying_ports(interfaces)
    carriers = {name: links.ports(name) for name in sorted(_corosync_interfaces(node))}
    if shared := [port for port in tuned if any(port in ports for ports in carriers.values())]:
        fact = f"Corosync runs over {', '.join(shared)}."
    elif unknown := [name for name, ports in carriers.items() if not ports]:
        fact = f"Corosync runs over {', '.join(unknown)}, whose ports are not known: {', '.join(tuned)} may carry it."
    else:
        return
    yield Finding(
        f"{fact} With all of that NIC's interrupts on one CPU, or a link that resets, the node can drop out of the "
        "cluster, and HA would then fence it. Give corosync a link of its own, or skip the NIC steps."
    )


def _corosync_interfaces(node: Node) -> set[str]:
    if not node.cluster():
        return set()
    name, interfaces = node.name(), interface_by_address(node.host)
    links = [
        str(address)
        for member in node.get("/cluster/config/nodes")
        for key, address in member.items()
        if member.get("name") == name and re.fullmatch(r"ring[0-9]_addr", key)
    ]
    for link in [link for link in links if link not in interfaces]:  # a link may be given by host name
        links += node.host.run(["getent", "ahosts", link], check=False).stdout.split()
    return {interfaces[link] for link in links if link in interfaces}
