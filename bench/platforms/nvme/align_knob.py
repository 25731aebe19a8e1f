"""The alignment of an NVMe/TCP connection with a NIC. Its settings are those of the knobs that it is built from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, NoReturn

from pydantic import Field

from bench.hosts import Host
from bench.knobs import Change, Knob, NotYet, Setting
from bench.knobs.irq import IrqAffinity, IrqArguments
from bench.knobs.ntuple import rule_changes
from bench.knobs.packet_steering import mask_changes
from bench.model.arguments import Arguments
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.platforms.nvme.connection_knob import Nqn
from bench.platforms.nvme.connections import connection_to
from bench.platforms.nvme.queues import Queue, trace_queues
from bench.system.nic_queues import carrying_ports, count_queues, has_ntuple, irqs_by_queue, read_masks
from bench.system.nics import port_irqs


class AlignArguments(Arguments):
    subsystem: Nqn = Field(description="The NQN of a connected subsystem.")
    interface: str = Field(description="The NIC towards the target. A bridge, bond or VLAN stands for its ports.")
    spellings: ClassVar = {"nqn": "subsystem"}


class NvmeAlign(Knob[AlignArguments]):
    """Put each NVMe/TCP queue's flow, NIC queue and IRQ on the CPU of its worker.

    I/O queue 1 gets NIC queue 0, and so on: an ntuple rule sends its flow there, and that NIC queue's IRQs, RPS and XPS
    get the worker's CPU. Transmit queues that are left over get no CPU. With more I/O queues than NIC queues, several
    share one, whose IRQ stays with the first. It is worked out again after every reconnect. The plan says what the NIC
    cannot do, and the rest is still done. Stop irqbalance first.
    """

    name = "nvme_align"
    arguments = AlignArguments
    example = "{subsystem: $subsystem, interface: $nic}"

    def find(self, host: Host, arguments: AlignArguments) -> list[Change]:
        ports = carrying_ports(host, arguments.interface)
        connection = connection_to(host, arguments.subsystem)
        if connection is None:
            raise NotYet(f"its settings follow from the queues of {arguments.subsystem}, which is not connected.")
        trace = trace_queues(host, connection)
        changes = []
        for port in ports:
            steers = has_ntuple(host, port)
            if any(queue.worker is None for queue in trace.queues):
                raise BenchError(f"The workers' CPUs are not known, since {trace.why_no_worker}. Skip this step.")
            if steers and any(queue.incoming is None for queue in trace.queues):
                raise BenchError(f"A queue's flow is not known, since {trace.why_no_flow}. Skip this step.")
            changes += alignment(host, port, trace.queues, steers=steers)
        return changes

    def read(self, host: Host, settings: Sequence[Setting]) -> NoReturn:
        raise AssertionError("each setting is read by the knob that it names")

    def write_command(self, setting: Setting, value: str) -> NoReturn:
        raise AssertionError("each setting is written by the knob that it names")

    def check(self, host: Host, arguments: AlignArguments, run_seconds: float) -> Iterator[Finding]:
        for port in carrying_ports(host, arguments.interface):
            masks, irqs = read_masks(host, port), irqs_by_queue(port_irqs(host, port))
            parts = {"ntuple steering": has_ntuple(host, port), "IRQs per queue": irqs, "RPS": masks.rps}
            if text := _shortfall(port, {**parts, "XPS": masks.xps}):
                yield Finding(f"{host.name}: {text}")


def alignment(host: Host, port: str, queues: Sequence[Queue], *, steers: bool) -> list[Change]:
    masks = read_masks(host, port)
    count = min(len(masks.rps), len(masks.xps)) or count_queues(host, port)
    sharing = {at: [it.worker for it in queues[at::count] if it.worker is not None] for at in range(count)}
    first = {at: cpus[:1] for at, cpus in sharing.items() if cpus}
    flows = {queue.incoming: at % count for at, queue in enumerate(queues) if queue.incoming}
    changes = rule_changes(host, port, flows, open_now=True) if steers else []
    if irqs := irqs_by_queue(port_irqs(host, port))[: len(first)]:
        given = {"cpus": [cpus[0] for cpus in first.values()], "queues": [own[0].queue for own in irqs]}
        changes += IrqAffinity().find(host, IrqArguments.model_validate({"interface": port, "spread": True, **given}))
    changes += mask_changes(host, "rps", port, {at: sharing[at] for at in first if at in masks.rps})
    return changes + mask_changes(host, "xps", port, {at: sharing.get(at, []) for at in sorted(masks.xps)})


def _shortfall(port: str, parts: Mapping[str, object]) -> str:
    if not (missing := [name for name, present in parts.items() if not present]):
        return ""
    hashed = ", so a hash picks each flow's receive queue" if "ntuple steering" in missing else ""
    left = ", ".join(name for name in parts if name not in missing) or "nothing"
    return f"{port} has no {' and no '.join(missing)}{hashed}. What remains of the alignment: {left}."
