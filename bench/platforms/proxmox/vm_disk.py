"""A Proxmox VM's disk options and SCSI controller."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bench.hosts import Host
from bench.knobs import Change, Knob, Reading, Setting
from bench.model.arguments import Arguments
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.model.quantities import parse_switch
from bench.platforms.proxmox import checks, commands
from bench.platforms.proxmox.commands import DEFAULT
from bench.platforms.proxmox.node import DiskName, Node, Vm, VmId
from bench.platforms.proxmox.parsing import parse_drive

_DIRECT_CACHE_MODES = ("none", "directsync")
_IOTHREAD_CONTROLLER = "virtio-scsi-single"
_BUSES = {"iothread": ("scsi", "virtio"), "ssd": ("scsi", "sata", "ide"), "queues": ("scsi",)}  # others fit any


def _switch(value: object) -> str:
    return DEFAULT if value == DEFAULT else str(int(parse_switch(str(value))))


Switch = Annotated[Literal["0", "1", "default"], BeforeValidator(_switch)]
Controller = Literal["lsi", "lsi53c810", "virtio-scsi-pci", "virtio-scsi-single", "megasas", "pvscsi", "default"]


class VmDiskArguments(Arguments):
    vm: VmId = Field(description="Its id.")
    disk: DiskName = Field(description="Its name in `qm config`, such as scsi1.")
    controller: Controller | None = Field(None, description="Proxmox's `scsihw`, such as virtio-scsi-single.")
    iothread: Switch | None = Field(None, description="1 or 0.")
    aio: Literal["native", "io_uring", "threads", "default"] | None = Field(
        None, description="native, io_uring or threads. native needs the cache mode none or directsync."
    )
    cache: Literal["none", "directsync", "writethrough", "writeback", "unsafe", "default"] | None = Field(
        None, description="none, directsync, writethrough, writeback or unsafe."
    )
    discard: Literal["on", "ignore", "default"] | None = Field(None, description="on or ignore.")
    ssd: Switch | None = Field(None, description="1 or 0.")
    queues: str | None = Field(None, pattern=r"^([2-9]|[1-9][0-9]{1,3}|default)$", description="2 or more.")

    @property
    def options(self) -> dict[str, str]:
        return self.model_dump(exclude={"vm", "disk", "controller"}, exclude_none=True)

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.options and not self.controller:
            raise ValueError("Name what to set: controller, iothread, aio, cache, discard, ssd or queues.")
        return self


class VmDisk(Knob[VmDiskArguments]):
    """Set a Proxmox VM's disk options and SCSI controller.

    It restarts the VM, by a clean shutdown, and waits out a backup's lock. The disk's other options are kept, and
    `default` takes one away. `controller` is that of all the VM's SCSI disks, and is left alone where `disk` is not
    one of them.
    """

    name = "vm_disk"
    machine_wide = True
    arguments = VmDiskArguments
    lasts = True
    example = "{vm: $vm, disk: $disk, controller: virtio-scsi-single, iothread: 1, aio: native}"

    def find(self, host: Host, arguments: VmDiskArguments) -> Sequence[Change]:
        node = Node(host)
        vm = node.vm(arguments.vm)
        _refuse_impossible(node, vm, arguments)
        wanted = [(arguments.disk, option, value) for option, value in arguments.options.items()]
        if arguments.controller and arguments.disk.startswith("scsi"):
            wanted.insert(0, ("", "scsihw", arguments.controller))
        return [Change(self._setting(vm.id, disk, option), value) for disk, option, value in wanted]

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        vms = {vm: Node(host).find_vm(vm) for vm in {setting.where["vm"] for setting in settings}}
        readings = {}
        for setting in settings:
            vm = vms[setting.where["vm"]]
            if vm and (configured := _value(vm.config.next, setting)):
                # Nothing is in force in a VM that is down, so a restore after a kill in mid-restart starts it.
                running = _value(vm.config.current, setting) if vm.status == "running" else None
                why = "the running VM lacks the disk" if vm.status == "running" else f"the VM is {vm.status}"
                readings[setting] = Reading(configured, running, inactive="" if running else why)
        return readings

    def write_command(self, setting: Setting, value: str) -> str:
        vm, disk, option = (setting.where[name] for name in ("vm", "disk", "option"))
        return commands.set_drive_option(vm, disk, option, value) if disk else commands.set_option(vm, option, value)

    def restart_command(self, setting: Setting) -> str:
        return commands.restart(setting.where["vm"])

    def check(self, host: Host, arguments: VmDiskArguments, run_seconds: float) -> Iterator[Finding]:
        node = Node(host)
        if not node.exists() or not (vm := node.find_vm(arguments.vm)):
            return
        yield from checks.refusals(node, vm)
        yield from checks.job_warnings(node, vm, run_seconds)
        old, new = vm.config.next.get("scsihw", "lsi"), arguments.controller
        others = [disk for disk in vm.config.disks if disk.startswith("scsi") and disk != arguments.disk]
        if new and others and arguments.disk.startswith("scsi") and _driver(old) != _driver(new):
            yield Finding(
                f"VM {vm.id}: {', '.join(others)} will also move from the {old} controller to {new}. If the guest "
                "boots from one of them, see that its initramfs has the new driver, or it will not come back."
            )

    def _setting(self, vm: str, disk: str, option: str) -> Setting:
        key = " ".join(filter(None, ("VM", vm, disk, option)))
        return Setting(self.name, key, {"vm": vm, "disk": disk, "option": option}, restart=f"VM {vm}")


def _driver(controller: str) -> str:
    return controller.replace(DEFAULT, "lsi")[:3]


def _value(config: Mapping[str, str], setting: Setting) -> str | None:
    disk, option = setting.where["disk"], setting.where["option"]
    if not disk:
        return config.get(option, DEFAULT)
    return parse_drive(config[disk]).options.get(option, DEFAULT) if disk in config else None


def _refuse_impossible(node: Node, vm: Vm, arguments: VmDiskArguments) -> None:
    """Proxmox would refuse these in mid-run, ignore them, or be unable to start the VM."""
    drive, disk = vm.disk(arguments.disk), f"VM {vm.id}'s {arguments.disk}"
    for option, buses in _BUSES.items():
        if arguments.options.get(option, DEFAULT) != DEFAULT and not arguments.disk.startswith(buses):
            raise BenchError(f"{disk} cannot have the option {option}. Attach the disk as {' or '.join(buses)}.")
    controller = arguments.controller or vm.config.next.get("scsihw")
    if arguments.iothread == "1" and arguments.disk.startswith("scsi") and controller != _IOTHREAD_CONTROLLER:
        raise BenchError(f"{disk} gets an IOThread only with `controller: {_IOTHREAD_CONTROLLER}`. Add that.")
    options = {**drive.options, **arguments.options}
    if options.get("aio") == "native" and (arguments.aio or arguments.cache):
        cache = options.get("cache", DEFAULT)
        if cache == DEFAULT:
            storage = node.storage(drive)
            cache = "writeback" if storage["type"] == "btrfs" and not storage.get("nocow") else "none"
        if cache not in _DIRECT_CACHE_MODES:
            raise BenchError(
                f"{disk} has cache={cache}, with which QEMU refuses to start under aio=native. Set the disk's cache "
                "to 'No cache' (cache=none) and restart the VM, or choose aio=io_uring (in proxmox-qd1.yaml: "
                "--set aio=io_uring)."
            )
