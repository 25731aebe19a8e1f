"""What bench needs from a hypervisor. A platform fills this contract in its module `hypervisor`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, ClassVar

from pydantic import AfterValidator

from bench.hosts import CommandFailed, Completed, Host
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.model.registry import platform_parts
from bench.system.qemu import Qemu

Write = Callable[[str], Completed]  # runs shell text on the host, to its end, if the run still holds that host
# For `Knob.stored_forms`: the fields of a VM's settings that are more than a plain word.
STORED_FORMS = {"uri": r"qemu(\+unix)?:///\w+(\?socket=[\w/.-]+)?", "pins": r"([a-z]+(:[0-9,-]+)+ ?)*"}


@dataclass(frozen=True)
class StartHook:
    """A script by which a VM's threads are pinned each time that it starts, and the shell text that installs it."""

    file_name: str
    script: str
    precondition: str  # install.sh runs it before any change; it may call `refuse MESSAGE`
    install: str
    remove: str


class Hypervisor(ABC):
    """`vms` are always the scenario's own VMs on that host. No two hypervisors accept the same name for a VM."""

    name: ClassVar[str]
    guests_unit: ClassVar[str]  # the systemd units that start guests at boot

    @abstractmethod
    def runs_on(self, host: Host) -> bool: ...

    @abstractmethod
    def other_guests(self, host: Host, vms: Sequence[str]) -> list[str]:
        """The running guests, other than `vms`."""

    @abstractmethod
    def reboot_blockers(self, host: Host, vms: Sequence[str]) -> Iterable[str]:
        """Each further reason why the host must not reboot now, with its remedy. Not being able to tell is one."""

    def reboot_warnings(self, host: Host) -> Iterable[str]:
        return ()

    @abstractmethod
    def stop_command(self, vm: str) -> str:
        """Shell text that shuts a VM down cleanly if it runs, and waits for that."""

    @abstractmethod
    def start_guest(self, host: Host, vm: str, write: Write) -> None:
        """Start a VM unless it runs, or raise `start_failure`. The host may only just have booted."""

    @abstractmethod
    def start_command(self, vm: str) -> str:
        """`start_guest` as shell text, for the undo script."""

    @abstractmethod
    def ends_at_reboot(self, host: Host, vm: str) -> str | None:
        """The option by which a VM stays off when its guest reboots, if it has one."""

    @abstractmethod
    def how_to_restart(self, vm: str) -> str:
        """What the user types for a new QEMU process, which a reboot inside the guest does not give."""

    @abstractmethod
    def vm_id(self, text: str) -> str:
        """The text, if it can name one of this hypervisor's VMs. Otherwise it raises ValueError."""

    @abstractmethod
    def disk_name(self, text: str) -> str:
        """Likewise for a VM's disk."""

    @abstractmethod
    def process(self, host: Host, vm: str) -> int | None:
        """The id of a VM's QEMU, if it runs."""

    @abstractmethod
    def iothread_of(self, host: Host, vm: str, disk: str) -> str | None:
        """QEMU's id for the IOThread that serves a disk, or would. None if the disk has none."""

    @abstractmethod
    def locate(self, host: Host, vm: str) -> dict[str, str]:
        """What leads to a running VM's QEMU, also after a restart. It raises BenchError for one that is down."""

    def qemu(self, where: Mapping[str, str]) -> Qemu:
        """The QEMU that `locate` has found."""
        return Qemu.on_socket(where["qmp"])

    @abstractmethod
    def start_hook(self, vm: str, commands: Mapping[str, str], heading: str, home: str) -> StartHook:
        """`commands` are the permanent pins, each under its comment. The hook may keep notes in the folder `home`."""

    def stop_guest(self, host: Host, vm: str, write: Write) -> None:
        """Called before a reboot, since the host's own shutdown would cut the power of a slow guest, or suspend it."""
        if not (done := write(self.stop_command(vm))).ok:
            raise CommandFailed(f"{host.name}: {done.reason}")


def start_failure(host: Host, vm: str, reason: str) -> BenchError:
    return BenchError(
        f"{host.name}: VM {vm} cannot be started: {reason.rstrip('.')}. "
        "Once that is repaired, `bench restore` puts the host back and `bench resume` goes on."
    )


def restart_name(vm: str) -> str:
    """The `Setting.restart` of the settings that a restart of this VM brings into force."""
    return f"VM {vm}"


@cache
def all_hypervisors() -> list[Hypervisor]:
    return platform_parts(Hypervisor, "hypervisor")


def hypervisors_on(host: Host) -> list[Hypervisor]:
    return [each for each in all_hypervisors() if each.runs_on(host)]


def hypervisor_on(host: Host) -> Hypervisor | None:
    return next(iter(hypervisors_on(host)), None)


def hypervisor_of(vm: str) -> Hypervisor:
    """The hypervisor that a name belongs to, where no host can be asked. Raises ValueError with every refusal."""
    refusals = []
    for hypervisor in all_hypervisors():
        try:
            hypervisor.vm_id(vm)
            return hypervisor
        except ValueError as error:
            refusals.append(str(error))
    raise ValueError(" ".join(refusals))


def hypervisor_for(host: Host, vm: str) -> Hypervisor:
    """As `hypervisor_of`. A name of the wrong kind gets the refusal of the hypervisor that the host has."""
    if not (hypervisor := hypervisor_of(vm)).runs_on(host) and (present := hypervisor_on(host)):
        try:
            present.vm_id(vm)
        except ValueError as error:
            raise BenchError(str(error)) from None
    return hypervisor


VmName = Annotated[str, AfterValidator(lambda text: hypervisor_of(text).vm_id(text))]


def reboot_findings(host: Host, vms: Sequence[str]) -> list[Finding]:
    reasons, warnings = [], list[str]()
    for hypervisor in hypervisors_on(host):
        try:
            if others := hypervisor.other_guests(host, vms):
                reasons.append(f"other guests run on it: {', '.join(others)}. Migrate them or shut them down")
        except CommandFailed as error:
            reasons.append(f"it cannot tell whether other guests run on it ({error}). Repair that")
        reasons += hypervisor.reboot_blockers(host, vms)
        warnings += hypervisor.reboot_warnings(host)
    ending = "or leave out the step that reboots with --skip."
    refusals = [Finding(f"bench will not reboot {host.name}: {reason}, {ending}", blocks=True) for reason in reasons]
    return [*refusals, *map(Finding, warnings)]


def outdated_qemu(host: Host, vm: str) -> str | None:
    """Why a restart would start another QEMU than the one that runs."""
    hypervisor = hypervisor_of(vm)
    pid = hypervisor.process(host, vm)
    if pid and host.run(f"readlink /proc/{pid}/exe", check=False).stdout.strip().endswith(" (deleted)"):
        return (
            "runs a QEMU that has been upgraded since, so the steps would be credited with the difference. "
            f"Restart it first, with {hypervisor.how_to_restart(vm)}"
        )
    return None
