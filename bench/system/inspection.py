"""What `bench inspect` shows, as JSON and as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from bench.hosts import Files
from bench.model.cpusets import format_cpu_list, name_cpus
from bench.model.errors import BenchError
from bench.system.nics import physical_ports
from bench.system.ports import Port, read_ports
from bench.system.storage import Section, all_storage
from bench.system.topology import Group, Topology, read_topology


def inspect_host(files: Files) -> list[Section]:
    topology = read_topology(files)
    if not topology.cpus:
        raise BenchError(
            "No CPUs are shown in /sys/devices/system/cpu. inspect reads Linux hosts and their saved trees."
        )
    ports = read_ports(files, physical_ports(files))
    hardware = Section(hardware_json(topology, ports), [*_cpu_lines(topology), *_nic_lines(ports)])
    return [hardware, *(storage.inspect(files) for storage in all_storage())]


def as_json(sections: Sequence[Section]) -> dict[str, object]:
    return {key: value for section in sections for key, value in section.json.items()}


def hardware_json(topology: Topology, ports: Sequence[Port]) -> dict[str, object]:
    return {**topology.as_json(), "nics": [port.as_json() for port in ports]}


def _cpu_lines(topology: Topology) -> Iterator[str]:
    yield f"{topology.model or 'Processor'}: {topology.size}"
    yield f"Online: {name_cpus(topology.cpus)}"
    if topology.forbidden:
        yield f"This login may use: {name_cpus(topology.allowed)}"
    if topology.core_kinds:
        yield "Kinds of core, the fastest first: " + "; ".join(map(name_cpus, topology.core_kinds))
    yield from _groups("Sockets", dict(enumerate(topology.sockets)))
    yield from _groups("NUMA nodes", topology.nodes)
    if topology.nodes and (stray := [cpu for cpu in topology.cpus if topology.node_of(cpu) is None]):
        yield f"  in no listed node: {format_cpu_list(stray)}"
    yield from _groups("L3 groups", dict(enumerate(topology.l3_groups)))
    siblings = [",".join(map(str, core)) for core in topology.cores if len(core) > 1]
    yield "SMT siblings:" + ("" if siblings else " none" if topology.cores else " not shown by this host")
    for start in range(0, len(siblings), 8):
        yield "  " + "  ".join(core.rjust(max(map(len, siblings))) for core in siblings[start : start + 8])


def _groups(title: str, groups: Mapping[int, Group]) -> Iterator[str]:
    yield f"{title}:" if groups else f"{title}: not shown by this host"
    for number, cpus in groups.items():
        yield f"  {number:>{len(str(max(groups)))}}: {format_cpu_list(cpus)}"


def _nic_lines(ports: Sequence[Port]) -> Iterator[str]:
    yield "NICs:" if ports else "NICs: no physical port is shown"
    for port in ports:
        yield f"  {port.name}: " + ", ".join(filter(None, (port.driver, port.bus_address, port.link)))
        local = f" ({name_cpus(port.local_cpus)})" if port.local_cpus else ""
        yield "    NUMA node: " + ("none in particular" if port.numa_node is None else f"{port.numa_node}{local}")
        if port.pcie:
            yield f"    PCIe: {port.pcie}, {int(port.pcie.gbits)} Gbit/s"
        yield f"    IRQs: {format_cpu_list(irq.number for irq in port.irqs) or 'none shown'}"
        for irq in port.irqs:
            if irq.name:
                cpus = port.irq_cpus.get(irq.number)
                yield f"      {irq.number:>4}  {irq.name}" + (f" -> {name_cpus(cpus)}" if cpus else "")
