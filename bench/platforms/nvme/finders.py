"""Finders for an NVMe/TCP connection: its path, and the queue counts to try."""

from __future__ import annotations

import re
from itertools import pairwise

from pydantic import Field

from bench.discovery import Choices, Finder, FoundVars, Hosts, Offer, Vars, VarValue, given_value
from bench.hosts import Host
from bench.model.arguments import Arguments
from bench.model.cpusets import format_cpu_list
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.platforms.nvme.connection_knob import Nqn
from bench.platforms.nvme.connections import connection_to, read_connections
from bench.system.flows import plain_address
from bench.system.nic_queues import count_queues, doubling
from bench.system.nics import read_links
from bench.system.routing import egress_to
from bench.system.topology import Topology, read_topology


def job_cpus(topology: Topology, jobs: int, kernel: tuple[int, ...]) -> list[int]:
    """A CPU of each of `jobs` I/O queues. Linux gave the first CPUs a queue each; from 6.3 it groups neighbours."""
    if kernel < (6, 3):
        return list(topology.allowed[:jobs])
    cpus = sorted(topology.allowed, key=lambda cpu: (topology.node_of(cpu) or 0, topology.core_of(cpu)[0], cpu))
    nodes = [[cpu for cpu in cpus if cpu in node] for node in topology.numa_nodes]
    even = len(set(map(len, nodes))) == 1 and sum(map(len, nodes)) == len(cpus) and jobs % len(nodes) == 0
    chosen = []
    for part in nodes if even else [cpus]:
        groups = jobs * len(part) // len(cpus)
        size, larger = divmod(len(part), groups)
        starts = [group * size + min(group, larger) for group in range(groups + 1)]
        chosen += [min(part[start:end]) for start, end in pairwise(starts)]
    return sorted(chosen)


class NvmePathArguments(Arguments):
    subsystem: Nqn
    address: str = Field(description="This and `interface` name vars.")
    interface: str


class NvmePath(Finder[NvmePathArguments]):
    """A subsystem's address, if it is connected, and the NIC towards it."""

    name = "nvme_path"
    arguments = NvmePathArguments

    def find(self, host: Host, arguments: NvmePathArguments, known: Vars, hosts: Hosts) -> FoundVars:
        connection, var = connection_to(host, arguments.subsystem), arguments.interface
        if not (address := given_value(known, arguments.address) or (connection.address if connection else "")):
            raise BenchError(
                f"{host.name} is not connected to {arguments.subsystem}. To have bench connect it for the run, give "
                f"the target's IP address: --set {arguments.address}=ADDRESS."
            )
        try:
            egress = egress_to(host, plain_address(address))
        except ValueError:
            raise BenchError(
                f"{arguments.address}: {address[:80]!r} is not an IP address. Give the target's."
            ) from None
        used = (connection and connection.endpoint.get("host_iface")) or (egress.interface if egress else "")
        nic = given_value(known, var) or used
        if nic in ("", "lo"):
            why = f"{address} is {host.name}'s own address" if nic else f"{host.name} has no route to {address}"
            raise BenchError(f"{why}, so no NIC leads to the target. Correct it, or name a NIC: --set {var}=NAME.")
        links, findings = read_links(host), []
        links.below(nic)
        if used == "lo":
            findings = [Finding(f"The target is {host.name} itself: its traffic does not cross {nic}, which is tuned.")]
        elif used and nic not in links.below(used):
            findings = [Finding(f"{host.name} reaches the target over {used}, not {nic}. Name {used}.", blocks=True)]
        why_each = {arguments.address: "of the existing connection", var: f"{host.name}'s route to {address}"}
        return FoundVars({arguments.address: address, var: nic}, why_each, findings=findings)


class NvmeCountsArguments(Arguments):
    """All but `interface` name vars."""

    interface: str
    nic_queues: str
    channels: str  # as `nic_queues`, but only where the NIC has another number now
    jobs: str
    job_cpus: str
    counts: str


class NvmeCounts(Finder[NvmeCountsArguments]):
    """The NIC's queues, a job for each with its CPU, and the numbers of I/O queues to try."""

    name = "nvme_counts"
    arguments = NvmeCountsArguments

    def find(self, host: Host, arguments: NvmeCountsArguments, known: Vars, hosts: Hosts) -> FoundVars:
        nic, topology = arguments.interface, read_topology(host)
        present = count_queues(host, nic)
        queues = _number(known, arguments.nic_queues) or present
        matched = min(queues, len(topology.cpus))
        jobs = _number(known, arguments.jobs) or min(matched, len(topology.allowed))
        kernel = tuple(map(int, re.findall("[0-9]+", host.run("uname -r").stdout)[:2]))
        values: dict[str, VarValue] = {
            arguments.nic_queues: str(queues),
            arguments.jobs: str(jobs),
            arguments.job_cpus: format_cpu_list(job_cpus(topology, min(jobs, len(topology.allowed)), kernel)),
            arguments.counts: list(map(str, doubling(matched))),
        }
        why = {
            arguments.nic_queues: f"as {nic} has now",
            arguments.jobs: "one per NIC queue, and at most one per CPU",
            arguments.job_cpus: "one of each matched I/O queue",
            arguments.counts: "doubling up to the matched count",
        }
        if queues == present:
            return FoundVars(values, why, {arguments.channels: f"{nic} needs no change"})
        return FoundVars(
            values | {arguments.channels: str(queues)}, why | {arguments.channels: f"{nic} has {present} now"}
        )


def _number(known: Vars, var: str) -> int | None:
    if (text := given_value(known, var)) and not re.fullmatch("[1-9][0-9]{0,3}", text):
        raise BenchError(f"{var} must be a number from 1, not {text[:40]!r}. Correct it, or leave it `auto`.")
    return int(text) if text else None


class NvmeSubsystems(Offer):
    name = "nvme_subsystems"

    def choices(self, host: Host, known: Vars) -> Choices:
        connected = [each for each in read_connections(host) if each.is_tcp and each.namespaces]
        return Choices(
            {each.subsystem: f"/dev/{each.namespaces[0].disk} at {each.address}" for each in connected},
            "For a spare subsystem that is not connected, also give --set address=ADDRESS.",
        )
