"""What bench needs from a hypervisor. A platform fills this contract in its module `hypervisor`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

from bench.hosts import Completed, Host
from bench.model.findings import Finding
from bench.model.registry import platform_parts

Write = Callable[[str], Completed]  # runs shell text on the host, to its end, if the run still holds that host


@dataclass(frozen=True)
class StartHook:
    """A script that the hypervisor runs each time a VM has started, and the shell text that installs it."""

    file_name: str
    script: str
    precondition: str  # install.sh runs it before any change; it may call `refuse MESSAGE`
    install: str
    remove: str


class Hypervisor(ABC):
    """`vms` are always the scenario's own VMs on that host."""

    name: ClassVar[str]
    guests_unit: ClassVar[str]  # the systemd unit that starts guests at boot

    @abstractmethod
    def runs_on(self, host: Host) -> bool: ...

    @abstractmethod
    def reboot_blockers(self, host: Host, vms: Sequence[str]) -> Iterable[str]:
        """Each reason why the host must not reboot now, with its remedy. Not being able to tell is a reason."""

    @abstractmethod
    def stop_guests(self, host: Host, vms: Sequence[str], write: Write) -> None:
        """Shut down cleanly those that run, and wait for that."""

    @abstractmethod
    def start_guests(self, host: Host, vms: Sequence[str], write: Write) -> None:
        """Start those that do not run. The host may only just have booted."""

    @abstractmethod
    def start_commands(self, vms: Sequence[str]) -> list[str]:
        """The same as shell text, for the undo script."""

    @abstractmethod
    def vm_id(self, text: str) -> str:
        """The text, if it can name one of this hypervisor's VMs. Otherwise it raises ValueError."""

    @abstractmethod
    def iothread_of(self, disk: str) -> str:
        """QEMU's id for the IOThread that serves a disk. It raises ValueError if no disk can have that name."""

    @abstractmethod
    def qmp_socket(self, host: Host, vm: str) -> str:
        """The path of a running VM's QMP socket. Otherwise it raises BenchError."""

    @abstractmethod
    def start_hook(self, vm: str, commands: Mapping[str, str], heading: str, home: str) -> StartHook:
        """A hook that runs the commands, each under the comment that is its key. It may keep notes in `home`."""


@cache
def all_hypervisors() -> list[Hypervisor]:
    return platform_parts(Hypervisor, "hypervisor")


def hypervisor_on(host: Host) -> Hypervisor | None:
    return next((each for each in all_hypervisors() if each.runs_on(host)), None)


def first_accepting(check: Callable[[Hypervisor], object]) -> Hypervisor:
    """The hypervisor that a name belongs to, where no host can be asked. Raises ValueError with every refusal."""
    refusals = []
    for hypervisor in all_hypervisors():
        try:
            check(hypervisor)
            return hypervisor
        except ValueError as error:
            refusals.append(str(error))
    raise ValueError(" ".join(refusals))


def hypervisor_of(vm: str) -> Hypervisor:
    return first_accepting(lambda each: each.vm_id(vm))


def reboot_findings(host: Host, vms: Sequence[str]) -> list[Finding]:
    reasons = hypervisor.reboot_blockers(host, vms) if (hypervisor := hypervisor_on(host)) else ()
    ending = "or leave out the step that reboots with --skip."
    return [Finding(f"bench will not reboot {host.name}: {reason}, {ending}", blocks=True) for reason in reasons]
