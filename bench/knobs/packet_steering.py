"""RPS and XPS: which CPUs work on a receive queue's packets, and which CPUs send on a transmit queue."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from pydantic import Field, field_validator

from bench.hosts import Host
from bench.knobs import Change
from bench.knobs.cpu import online_cpus
from bench.knobs.kernel_files import KernelFileKnob, kernel_setting
from bench.model.arguments import Arguments, CpuList, Interfaces
from bench.model.cpusets import format_cpu_list, format_cpu_mask
from bench.model.errors import BenchError
from bench.system.nic_queues import carrying_ports, mask_path, read_masks


class SteeringArguments(Arguments):
    interface: Interfaces
    cpus: CpuList | None = Field(description="A CPU list, or `none` to turn it off.")
    spread: bool = Field(False, description="Deal the CPUs out to the queues, in the order written.")
    queues: CpuList | None = Field(None, description="Only these queues, counted from 0.")
    spellings: ClassVar = {"cpu": "cpus", "queue": "queues"}

    @field_validator("cpus", mode="before")
    @classmethod
    def _none(cls, given: object) -> object:
        return None if str(given).lower() in ("none", "off") else given


def mask_changes(host: Host, kind: str, port: str, cpus: Mapping[int, Iterable[int]]) -> list[Change]:
    """`kind` is rps or xps, and `cpus` are by queue. They are transient, since a change of channels removes queues."""
    masks = {mask_path(port, kind, queue): format_cpu_mask(own) for queue, own in cpus.items()}
    return [
        Change(kernel_setting(kind, path, real, transient=True), masks[path])
        for path, real in host.resolve(*masks).items()
    ]


class _Steering(KernelFileKnob[SteeringArguments]):
    arguments = SteeringArguments
    cpu_arguments = ("cpus",)
    lacking: ClassVar[str]

    @abstractmethod
    def share(self, cpus: Sequence[int], position: int, queues: int) -> Sequence[int]:
        """What `spread` gives the queue at that position."""

    def find(self, host: Host, arguments: SteeringArguments) -> list[Change]:
        cpus = online_cpus(host, arguments.cpus) if arguments.cpus else []
        changes = []
        for port in carrying_ports(host, *arguments.interface):
            present = sorted(getattr(read_masks(host, port), self.name))
            if not present:
                raise BenchError(f"{port} has no {self.name.upper()}: {self.lacking}. Skip this step.")
            queues = arguments.queues or present
            if missing := set(queues) - set(present):
                raise BenchError(f"{port} has no queue {format_cpu_list(missing)}. It has {format_cpu_list(present)}.")
            dealt = arguments.spread and cpus
            shares = {queue: self.share(cpus, at, len(queues)) if dealt else cpus for at, queue in enumerate(queues)}
            changes += mask_changes(host, self.name, port, shares)
        return changes


class Rps(_Steering):
    """Choose the CPUs that work on the packets of each receive queue (RPS).

    Every queue gets the whole list, unless `spread` gives each one CPU, in turn. The kernel drops isolated CPUs from a
    mask in silence, which ends the run when the mask is read back.
    """

    name = "rps"
    example = "{interface: $nic, cpus: 0-31, spread: true}"
    lacking = "the kernel is built without it"

    def share(self, cpus: Sequence[int], position: int, queues: int) -> Sequence[int]:
        return [cpus[position % len(cpus)]]


class Xps(_Steering):
    """Choose the CPUs that send on each transmit queue (XPS).

    Every queue gets the whole list, unless `spread` gives each CPU one queue, in turn. Put it after `nic_channels`,
    which resets the masks.
    """

    name = "xps"
    example = "{interface: $nic, cpus: 0-71, spread: true}"
    lacking = "it needs more than one transmit queue"

    def share(self, cpus: Sequence[int], position: int, queues: int) -> Sequence[int]:
        return cpus[position::queues]
