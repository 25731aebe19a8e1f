"""A VM's disk options. Each hypervisor fills `DiskOptions` in its platform's module `vm_disk`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bench.hosts import Host
from bench.knobs import Change, Knob, Persistence, Reading, Setting
from bench.model.arguments import Arguments
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.model.quantities import parse_switch
from bench.model.registry import platform_parts
from bench.system.hypervisor import STORED_FORMS, VmName, hypervisor_for, hypervisor_of, restart_name

DEFAULT = "default"  # the value of an option that the configuration does not name
DIRECT_CACHE_MODES = ("none", "directsync")


def _switch(value: object) -> str:
    return DEFAULT if value == DEFAULT else str(int(parse_switch(str(value))))


Switch = Annotated[Literal["0", "1", "default"], BeforeValidator(_switch)]
Controller = Literal["lsi", "lsi53c810", "virtio-scsi-pci", "virtio-scsi-single", "megasas", "pvscsi", "default"]
CacheMode = Literal["none", "directsync", "writethrough", "writeback", "unsafe", "default"]


class VmDiskArguments(Arguments):
    vm: VmName = Field(description="Its id or name on its hypervisor.")
    disk: str = Field(description="The hypervisor's name for it, such as scsi1 or vdb.")
    controller: Controller | None = Field(None, description="The SCSI controller, such as virtio-scsi-single.")
    iothread: Switch | None = Field(None, description="1 or 0.")
    aio: Literal["native", "io_uring", "threads", "default"] | None = Field(
        None, description="native, io_uring or threads. native needs the cache mode none or directsync."
    )
    cache: CacheMode | None = Field(None, description="none, directsync, writethrough, writeback or unsafe.")
    discard: Literal["on", "ignore", "default"] | None = Field(None, description="on or ignore.")
    ssd: Switch | None = Field(None, description="1 or 0.")
    queues: str | None = Field(None, pattern=r"^([2-9]|[1-9][0-9]{1,3}|default)$", description="2 or more.")

    @property
    def disk_name(self) -> str:
        return hypervisor_of(self.vm).disk_name(self.disk)

    @property
    def options(self) -> dict[str, str]:
        return self.model_dump(exclude={"vm", "disk", "controller"}, exclude_none=True)

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.disk_name and not self.options and not self.controller:
            raise ValueError("Name what to set: controller, iothread, aio, cache, discard, ssd or queues.")
        return self


class DiskOptions(ABC):
    """The methods are those of a knob. Every setting comes from `option_setting`."""

    name: ClassVar[str]  # its hypervisor's

    @abstractmethod
    def find(self, host: Host, arguments: VmDiskArguments) -> Sequence[Change]: ...

    @abstractmethod
    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        """They are all of one VM."""

    @abstractmethod
    def write_command(self, where: Mapping[str, str], value: str) -> str: ...

    def permanent_command(self, where: Mapping[str, str], value: str) -> str:
        return self.write_command(where, value)

    @abstractmethod
    def restart_command(self, where: Mapping[str, str]) -> str: ...

    @abstractmethod
    def check(self, host: Host, arguments: VmDiskArguments, run_seconds: float) -> Iterable[Finding]: ...


class VmDisk(Knob[VmDiskArguments]):
    """Set a VM's disk options, on Proxmox or libvirt.

    It restarts the VM, by a clean shutdown. The disk's other options are kept, and `default` takes one away.

    On Proxmox it waits out a backup's lock. `controller` is that of all the VM's SCSI disks, and is left alone where
    `disk` is not one of them. On libvirt the options hold for one boot, and the stored definition is left alone; there
    `controller` only checks that a SCSI disk is on virtio-scsi, and `ssd` is refused.
    """

    name = "vm_disk"
    needs_root = False  # a user may have VMs of their own
    machine_wide = True
    arguments = VmDiskArguments
    lasts = True
    stored_forms: ClassVar = STORED_FORMS
    example = "{vm: $vm, disk: $disk, controller: virtio-scsi-single, iothread: 1, aio: native}"

    def find(self, host: Host, arguments: VmDiskArguments) -> Sequence[Change]:
        hypervisor_for(host, arguments.vm)
        return _options_of(arguments.vm).find(host, arguments)

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        readings: dict[Setting, Reading] = {}
        for vm in {setting.where["vm"] for setting in settings}:
            readings |= _options_of(vm).read(host, [setting for setting in settings if setting.where["vm"] == vm])
        return readings

    def write_command(self, setting: Setting, value: str) -> str:
        return _options_of(setting.where["vm"]).write_command(setting.where, value)

    def permanent_command(self, setting: Setting, value: str) -> str:
        return _options_of(setting.where["vm"]).permanent_command(setting.where, value)

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        return Persistence(restart_with=hypervisor_of(vm := setting.where["vm"]).how_to_restart(vm))

    def restart_command(self, setting: Setting) -> str:
        return _options_of(setting.where["vm"]).restart_command(setting.where)

    def check(self, host: Host, arguments: VmDiskArguments, run_seconds: float) -> Iterable[Finding]:
        return _options_of(arguments.vm).check(host, arguments, run_seconds)


def option_setting(title: str, where: Mapping[str, str]) -> Setting:
    vm = restart_name(where["vm"])
    return Setting(VmDisk.name, f"{vm} {title}", where, restart=vm)


def option_reading(configured: str, running: str | None, status: str) -> Reading:
    """Nothing is in force in a VM that is down, so a restore after a kill in mid-restart starts it."""
    if status != "running":
        return Reading(configured, inactive=f"the VM is {status}")
    return Reading(configured, running, inactive="" if running else "the running VM lacks the disk")


def refuse_cached_native_aio(disk: str, cache: str) -> None:
    if cache not in DIRECT_CACHE_MODES:
        raise BenchError(
            f"{disk} has cache={cache}, with which QEMU refuses to start under aio=native. Give the disk cache=none, "
            "or choose aio=io_uring (in the shipped scenarios: --set aio=io_uring)."
        )


@cache
def _options_of(vm: str) -> DiskOptions:
    return next(each for each in platform_parts(DiskOptions, "vm_disk") if each.name == hypervisor_of(vm).name)
