"""Where a workload runs, against its NIC and the CPUs that take that NIC's interrupts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bench.model.cpusets import name_cpus
from bench.system.doctor.diagnosis import Diagnosis, HostView, Status
from bench.system.ports import Port
from bench.system.topology import Topology

_Verdict = tuple[Status, str, str]  # with the text and the remedy
_STEER = "Steer the interrupts to other cores of the workload's L3 group (the irq_affinity knob)."


def check_locality(view: HostView) -> Iterator[Diagnosis]:
    ports = [port for port in view.active_ports if port.device]
    if not ports or not view.pinned:
        lacking = "it is not pinned" if ports else "no physical NIC is known to carry its traffic"
        remedy = "Pin it, and name its CPUs: bench doctor --cpus LIST." if ports else ""
        text = f"Whether a workload runs near its NIC cannot be told: {lacking}."
        yield Diagnosis("placement", "unknown", text, remedy=remedy)
    for workload, cpus in view.pinned.items():
        who = f"{workload} on {name_cpus(cpus)}"
        for port in ports:
            status, text, remedy = _numa(view.topology, port, who, cpus)
            yield Diagnosis("numa", status, text, f"{port.device}/numa_node", remedy, port.name)
            for status, text, remedy in _interrupts(view.topology, port, who, set(cpus)):
                yield Diagnosis("placement", status, text, "/proc/irq/*/effective_affinity_list", remedy, port.name)


def _numa(topology: Topology, port: Port, who: str, cpus: Sequence[int]) -> _Verdict:
    if port.numa_node is None:
        if topology.numa_nodes == (topology.cpus,):
            return "fine", f"{who} and {port.name} are on the only NUMA node.", ""
        return "unknown", f"{port.name} names no NUMA node.", ""
    local = topology.nodes.get(port.numa_node) or port.local_cpus
    if not local:
        return "unknown", f"The CPUs of {port.name}'s NUMA node {port.numa_node} are not shown.", ""
    if set(cpus).issubset(local):
        return "fine", f"{who} is on {port.name}'s NUMA node {port.numa_node}.", ""
    text = f"{who} runs on another NUMA node than {port.name}, which is on node {port.numa_node}."
    return "problem", text, f"Pin it within {name_cpus(local)}, or leave its CPUs as auto."


def _interrupts(topology: Topology, port: Port, who: str, cpus: set[int]) -> list[_Verdict]:
    taking = port.interrupt_cpus.intersection(topology.cpus)
    siblings = {sibling for cpu in cpus for sibling in topology.core_of(cpu)} - cpus
    group = {member for cpu in cpus for member in topology.l3_group_of(cpu)}
    faults = (
        (taking & cpus, "shares a CPU with"),
        (taking & siblings, "is on the SMT sibling of"),
        (taking - group if group else set(), "is in another L3 group than"),
    )
    problems: list[_Verdict] = [
        ("problem", f"{who} {fault} {port.name}'s interrupts (now on {name_cpus(where)}).", _STEER)
        for where, fault in faults
        if where
    ]
    if problems:
        return problems
    if not taking or not all(port.irq_cpus.get(irq.number) for irq in port.irqs if irq.queue is not None):
        return [("unknown", f"Which CPUs take {port.name}'s interrupts is not shown.", "")]
    if not group or not topology.cores:
        lacking = "SMT siblings are" if group else "L3 group is"
        return [("unknown", f"{who} takes none of {port.name}'s interrupts, but its {lacking} not shown.", "")]
    return [("fine", f"{who} has {port.name}'s interrupts on other cores of its L3 group ({name_cpus(taking)}).", "")]
