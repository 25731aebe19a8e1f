"""NVMe/TCP as storage: its section of `bench inspect`, and the disk behind `nvme:NQN/NAMESPACE`.

The section shows the chain flow -> NIC queue -> IRQ -> CPU -> NVMe queue, and where it is broken or unknown.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import ClassVar

from bench.hosts import Files, Host
from bench.model.cpusets import format_cpu_list, name_cpus
from bench.platforms.nvme.connections import Connection, read_connections
from bench.platforms.nvme.queues import Queue, Trace, trace_queues
from bench.system.flows import Rule, steered_to
from bench.system.nic_queues import Masks, carrying_ports, irqs_by_queue, read_masks, read_rules
from bench.system.ports import Port, read_ports
from bench.system.routing import egress_to
from bench.system.storage import RemoteDisk, Section, Storage


@dataclass(frozen=True)
class Nic:
    port: Port
    masks: Masks
    rules: Sequence[Rule]


@dataclass
class Chain:
    """One I/O queue's. What is not known is None or empty, and `unknown` says why."""

    queue: int
    flow: str | None
    worker_cpu: int | None
    submitting_cpus: Sequence[int]
    nic_queue: int | None = None
    irq: int | None = None
    irq_cpus: Sequence[int] = ()
    broken: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)

    @property
    def status(self) -> str:
        return "broken" if self.broken else "unknown" if self.unknown else "aligned"

    def __str__(self) -> str:
        def shown(value: object) -> str:
            return "?" if value is None else str(value)

        return (
            f"{self.flow or 'flow ?'} -> NIC queue {shown(self.nic_queue)} -> IRQ {shown(self.irq)} -> "
            f"CPU {format_cpu_list(self.irq_cpus) or '?'} -> NVMe queue {self.queue} "
            f"(worker on CPU {shown(self.worker_cpu)}): {self.status}"
        )


class NvmeTcp(Storage):
    name = "nvme"
    prefix = "nvme:"
    tcp_ports: ClassVar = {"4420": "NVMe/TCP"}

    def inspect(self, files: Files) -> Section:
        described = []
        lines: list[str] = []
        for connection in read_connections(files):
            if connection.is_tcp and connection.io_queues:
                nic, trace = _nic_of(files, connection), trace_queues(files, connection)
                chains = [_chain_of(queue, trace, nic) for queue in trace.queues]
                port = nic.port.name if isinstance(nic, Nic) else None
                described.append(_as_json(connection, port, chains))
                lines += _lines(connection, port, chains)
        return Section({"nvme_tcp": described}, ["NVMe/TCP:", *lines] if lines else [])

    def find_disk(self, files: Files, name: str) -> RemoteDisk | None:
        if not (named := re.fullmatch(r"nvme:(nqn\.[^/]+)(?:/([0-9]{1,10}))?", name)):
            return None
        paths = [each for each in read_connections(files) if each.subsystem == named[1]]
        disks = (f"/dev/{it.disk}" for each in paths for it in each.namespaces if it.number == int(named[2] or 1))
        return RemoteDisk(bool(paths), next(disks, None), "Connect it, or let the knob `nvme_connection` do so.")


def _as_json(connection: Connection, nic: str | None, chains: Sequence[Chain]) -> dict[str, object]:
    return {
        **{name: getattr(connection, name) for name in ("controller", "subsystem", "address", "port", "state")},
        "disks": [namespace.disk for namespace in connection.namespaces],
        "nic": nic,
        "io_queues": connection.io_queues,
        "queues": [asdict(chain) | {"status": chain.status} for chain in chains],
    }


def _lines(each: Connection, nic: str | None, chains: Sequence[Chain]) -> Iterator[str]:
    way = f"at {each.address} port {each.port}" + (f" over {nic}" if nic else "")
    yield f"  {each.controller}: {each.subsystem} {way}, {each.state}, I/O queues: {each.io_queues}"
    for chain in chains:
        yield f"    {chain}"
        yield from (f"      broken: {text}" for text in chain.broken)
    yield from dict.fromkeys(f"    unknown: {text}" for chain in chains for text in chain.unknown)


def _chain_of(queue: Queue, trace: Trace, nic: Nic | str) -> Chain:
    """`nic` may be the reason why there is none to look at."""
    chain = Chain(queue.number, queue.incoming and str(queue.incoming), queue.worker, queue.submitting)
    if queue.incoming is None:
        chain.unknown.append(f"a queue's flow, since {trace.why_no_flow}")
    if queue.worker is None:
        chain.unknown.append(f"a worker's CPU, since {trace.why_no_worker}")
    if isinstance(nic, str):
        chain.unknown.append(f"the NIC queue, since {nic}")
        return chain
    name, irqs = nic.port.name, irqs_by_queue(nic.port.irqs)
    chain.nic_queue = 0 if len(nic.masks.rps) == 1 else queue.incoming and steered_to(nic.rules, queue.incoming)
    if chain.nic_queue is None:
        chain.unknown.append(f"the NIC queue, since no ntuple rule settles it and {name} picks one by a hash")
        return chain
    if chain.nic_queue < len(irqs):
        chain.irq = irqs[chain.nic_queue][0].number  # where a queue has two, the receiving one comes first
        chain.irq_cpus = nic.port.irq_cpus.get(chain.irq, ())
    if not chain.irq_cpus:
        chain.unknown.append(f"the IRQ's CPU, since {name} shows none for that queue")
    if queue.worker is not None:
        chain.broken += _breaks(queue.worker, chain.nic_queue, chain.irq_cpus, nic.masks)
    return chain


def _breaks(worker: int, nic_queue: int, irq_cpus: Sequence[int], masks: Masks) -> Iterator[str]:
    if irq_cpus and list(irq_cpus) != [worker]:
        yield f"the IRQ goes to {name_cpus(irq_cpus)}, but the worker runs on CPU {worker}"
    if (rps := masks.rps.get(nic_queue)) and rps != [worker]:
        yield f"RPS hands the packets to {name_cpus(rps)}"
    sending = [queue for queue, cpus in masks.xps.items() if worker in cpus]
    if len(masks.xps) > 1 and sending != [nic_queue]:
        yield f"XPS lets the worker send on NIC queue {format_cpu_list(sending or masks.xps)}"


def _nic_of(files: Files, connection: Connection) -> Nic | str:
    if not isinstance(files, Host):
        return "a saved tree has no routes"
    egress = egress_to(files, connection.address)
    interface = connection.endpoint.get("host_iface") or (egress and egress.interface)
    if not interface or interface == "lo":
        return "the target is this host, so no NIC carries the traffic" if interface else "no route is shown"
    port, *others = carrying_ports(files, interface)
    if others:
        return f"{interface} spreads its flows over several ports"
    return Nic(read_ports(files, [port])[0], read_masks(files, port), read_rules(files, port))
