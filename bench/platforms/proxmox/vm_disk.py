"""A Proxmox VM's disk options and SCSI controller."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from bench.hosts import Host
from bench.knobs import Change, Reading, Setting
from bench.knobs.vm_disk import (
    DEFAULT,
    DiskOptions,
    VmDiskArguments,
    option_reading,
    option_setting,
    refuse_cached_native_aio,
)
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.platforms.proxmox import checks, commands
from bench.platforms.proxmox.node import Node, Vm
from bench.platforms.proxmox.parsing import cache_mode, default_aio, parse_drive

_IOTHREAD_CONTROLLER = "virtio-scsi-single"
_BUSES = {"iothread": ("scsi", "virtio"), "ssd": ("scsi", "sata", "ide"), "queues": ("scsi",)}  # others fit any


class ProxmoxDiskOptions(DiskOptions):
    name = "proxmox"

    def find(self, host: Host, arguments: VmDiskArguments) -> Sequence[Change]:
        node = Node(host)
        vm = node.vm(arguments.vm)
        _refuse_impossible(node, vm, arguments)
        wanted = [(arguments.disk_name, option, value) for option, value in arguments.options.items()]
        if arguments.controller and arguments.disk_name.startswith("scsi"):
            wanted.insert(0, ("", "scsihw", arguments.controller))
        return [
            Change(option_setting(f"{disk} {option}".strip(), {"vm": vm.id, "disk": disk, "option": option}), value)
            for disk, option, value in wanted
        ]

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        if not (vm := Node(host).find_vm(settings[0].where["vm"])):
            return {}
        return {
            setting: option_reading(configured, _value(vm.config.current, setting), vm.status)
            for setting in settings
            if (configured := _value(vm.config.next, setting))
        }

    def write_command(self, where: Mapping[str, str], value: str) -> str:
        vm, disk, option = (where[name] for name in ("vm", "disk", "option"))
        return commands.set_drive_option(vm, disk, option, value) if disk else commands.set_option(vm, option, value)

    def restart_command(self, where: Mapping[str, str]) -> str:
        return commands.restart(where["vm"])

    def check(self, host: Host, arguments: VmDiskArguments, run_seconds: float) -> Iterator[Finding]:
        node, name = Node(host), arguments.disk_name
        if not node.exists() or not (vm := node.find_vm(arguments.vm)):
            return
        yield from checks.refusals(node, vm)
        yield from checks.job_warnings(node, vm, run_seconds)
        old, new = vm.config.next.get("scsihw", "lsi"), arguments.controller
        others = [disk for disk in vm.config.disks if disk.startswith("scsi") and disk != name]
        if new and others and name.startswith("scsi") and _driver(old) != _driver(new):
            yield Finding(
                f"VM {vm.id}: {', '.join(others)} will also move from the {old} controller to {new}. If the guest "
                "boots from one of them, see that its initramfs has the new driver, or it will not come back."
            )
        drive = vm.config.disks.get(name)
        if drive and arguments.aio and default_aio(drive, storage := node.storage(drive)) == arguments.aio:
            yield Finding(
                f"On {storage['type']} storage, Proxmox gives VM {vm.id}'s {name} aio={arguments.aio} by default. "
                "Against a state with the default, no gain is due to that option."
            )


def _driver(controller: str) -> str:
    return controller.replace(DEFAULT, "lsi")[:3]


def _value(config: Mapping[str, str], setting: Setting) -> str | None:
    disk, option = setting.where["disk"], setting.where["option"]
    if not disk:
        return config.get(option, DEFAULT)
    return parse_drive(config[disk]).options.get(option, DEFAULT) if disk in config else None


def _refuse_impossible(node: Node, vm: Vm, arguments: VmDiskArguments) -> None:
    """Proxmox would refuse these in mid-run, ignore them, or be unable to start the VM."""
    name = arguments.disk_name
    drive, disk = vm.disk(name), f"VM {vm.id}'s {name}"
    for option, buses in _BUSES.items():
        if arguments.options.get(option, DEFAULT) != DEFAULT and not name.startswith(buses):
            raise BenchError(f"{disk} cannot have the option {option}. Attach the disk as {' or '.join(buses)}.")
    controller = arguments.controller or vm.config.next.get("scsihw")
    if arguments.iothread == "1" and name.startswith("scsi") and controller != _IOTHREAD_CONTROLLER:
        raise BenchError(f"{disk} gets an IOThread only with `controller: {_IOTHREAD_CONTROLLER}`. Add that.")
    options = {**drive.options, **arguments.options}
    if options.get("aio") == "native" and (arguments.aio or arguments.cache):
        refuse_cached_native_aio(disk, cache_mode(options, node.storage(drive)))
