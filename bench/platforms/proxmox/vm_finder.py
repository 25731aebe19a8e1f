"""The VM under test: its vCPUs, and its disk as the guest and as the host see it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from glob import escape
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from bench.discovery import Finder, FoundVars, Hosts, Vars
from bench.hosts import Host
from bench.model.arguments import Arguments
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.platforms.proxmox import checks
from bench.platforms.proxmox.node import DiskName, Node, Vm, VmId
from bench.platforms.proxmox.parsing import Drive, parse_properties

_HOST_CACHED_MODES = ("writeback", "writethrough", "unsafe")
_FIRST_VIRTIO_SLOT, _VIRTIO_SLOTS = 0x0A, 6  # Proxmox gives virtio0 to virtio5 these PCI slots


class ProxmoxVmArguments(Arguments):
    vm: VmId
    disk: DiskName
    guest: str  # the scenario's host that is the VM
    vcpus: str  # this and the next two name vars
    guest_path: str
    host_path: str


class ProxmoxVm(Finder[ProxmoxVmArguments]):
    """A Proxmox VM's vCPU count, a path to its disk in the guest that outlives restarts, and the host's path to it."""

    name = "proxmox_vm"
    arguments = ProxmoxVmArguments

    def find(self, host: Host, arguments: ProxmoxVmArguments, known: Vars, hosts: Hosts) -> FoundVars:
        node = Node(host)
        vm = node.vm(arguments.vm)
        drive = vm.disk(arguments.disk)
        findings = list(checks.refusals(node, vm))
        if vm.status != "running":
            return FoundVars(findings=findings)
        if arguments.guest not in hosts:
            text = f"VM {vm.id} is running, but no host '{arguments.guest}' answers for it. Check that host's `ssh`."
            return FoundVars(findings=[*findings, Finding(text, blocks=True)])
        guest, storage = hosts[arguments.guest], node.storage(drive)
        _refuse_other_machine(guest, vm)

        values, why = {arguments.vcpus: str(vm.config.vcpus)}, {arguments.vcpus: f"those of VM {vm.id}"}
        if known.get(arguments.guest_path, "auto") == "auto":
            values[arguments.guest_path] = _guest_path(guest, vm, arguments)
            why[arguments.guest_path] = f"{arguments.disk} in the guest, by a name that outlives restarts"
        findings += _guest_path_findings(
            guest, str(values.get(arguments.guest_path) or known[arguments.guest_path]), drive, arguments.disk
        )

        path = drive.volume if not drive.storage else host.run(["pvesm", "path", drive.volume]).stdout.strip()
        path = path.rpartition("\n")[2]
        cache = _host_cache(host, drive, storage, path)
        if cache:
            findings.append(
                Finding(
                    f"VM {vm.id}'s {arguments.disk} is read through {cache}: the trials will measure the host's "
                    "memory more than the storage."
                )
            )
        unavailable = {}
        if reason := _why_not_comparable(drive, storage, path, cache):
            unavailable[arguments.host_path] = f"the host has no comparable path to {drive.volume}: {reason}"
        else:
            values[arguments.host_path], why[arguments.host_path] = path, f"{drive.volume} on the host"

        facts = {
            "storage type": str(storage["type"]),
            "disk format": drive.image_format,
            "disk cache mode": drive.options.get("cache", "default"),
            "VM vCPUs": str(vm.config.vcpus),
            "VM CPU type": vm.config.current.get("cpu", "default"),
            "Proxmox": host.run("pveversion", check=False).stdout.partition(" ")[0].strip() or "unknown",
        }
        findings += _throttle_warning(vm, arguments.disk)
        return FoundVars(values, why, unavailable, findings, facts)


def _refuse_other_machine(guest: Host, vm: Vm) -> None:
    """Another VM of the same shape has the same disk names, and would be measured or filled in its place."""
    wanted = parse_properties(vm.config.current.get("smbios1", ""), "").get("uuid", "").lower()
    found = (guest.read("/sys/class/dmi/id/product_uuid") or "").strip().lower()
    is_overridden = "uuid" in vm.config.current.get("args", "")
    if wanted and found and wanted != found and not is_overridden:
        raise BenchError(
            f"`ssh {guest.spec.ssh or 'localhost'}` does not lead to VM {vm.id}: that machine's UUID is {found}, and "
            f"the VM's is {wanted}. Give the VM's own login."
        )


def _guest_path(guest: Host, vm: Vm, arguments: ProxmoxVmArguments) -> str:
    """Never /dev/sdX, nor a SCSI disk's by-path name: both can change with the controller."""
    disk, options = arguments.disk, vm.disk(arguments.disk).options
    patterns = [f"/dev/disk/by-id/scsi-*_drive-{disk}"]
    if serial := escape(unquote(options.get("serial", "")).replace(" ", "_")):
        patterns += [f"/dev/disk/by-id/{bus}{serial}" for bus in ("scsi-*_", "virtio-", "ata-*_")]
    if wwn := options.get("wwn"):
        patterns.append(f"/dev/disk/by-id/wwn-{escape(wwn.lower())}")
    if disk.startswith("virtio") and (index := int(disk.removeprefix("virtio"))) < _VIRTIO_SLOTS:
        patterns.append(f"/dev/disk/by-path/pci-0000:??:{_FIRST_VIRTIO_SLOT + index:02x}.0")
    for pattern in patterns:
        if len(paths := guest.glob(pattern)) == 1:
            return paths[0]
    raise BenchError(
        f"VM {vm.id}'s {disk} was not found in the guest under /dev/disk/. Give the disk a `serial=` and restart the "
        f"VM, or name a path that outlives restarts with --set {arguments.guest_path}=PATH."
    )


def _guest_path_findings(guest: Host, path: str, drive: Drive, disk: str) -> Iterator[Finding]:
    if re.fullmatch(r"/dev/[sv]d[a-z]+[0-9]*", path):
        yield Finding(
            f"{path} may be another disk, even the boot disk, after the VM restarts. Name it by a link under "
            "/dev/disk/by-id/, or leave it to bench.",
            blocks=True,
        )
    device = PurePosixPath(guest.resolve(path).get(path, path))
    sectors = guest.read(f"/sys/block/{device.name}/size") if device.is_relative_to("/dev") else None
    if sectors and drive.size and abs(int(sectors) * 512 / drive.size - 1) > 0.01:
        yield Finding(
            f"{path} holds {int(sectors) * 512} bytes in the guest, but the VM's configuration gives {disk} "
            f"{drive.size}. Check that it is the same disk; `qm disk rescan` corrects a stale size."
        )


def _host_cache(host: Host, drive: Drive, storage: Mapping[str, Any], path: str) -> str | None:
    """The cache of the host that answers the guest's direct reads, if there is one."""
    if (mode := drive.options.get("cache")) in _HOST_CACHED_MODES:
        return f"the host's cache (cache={mode})"
    if storage["type"] == "btrfs" and not mode and not storage.get("nocow"):
        return "the host's cache (the default on btrfs)"
    if storage["type"] == "zfspool":
        dataset = path.removeprefix("/dev/zvol/")
    elif path.startswith("/") and host.run(["stat", "-f", "-c", "%T", path], check=False).stdout.strip() == "zfs":
        dataset = path
    else:
        return None
    cached = host.run(["zfs", "get", "-H", "-o", "value", "primarycache", dataset], check=False).stdout.strip()
    return None if cached in ("metadata", "none") else f"ZFS's cache (primarycache={cached or 'unknown'})"


def _why_not_comparable(drive: Drive, storage: Mapping[str, Any], path: str, cache: str | None) -> str | None:
    if drive.image_format != "raw":
        return f"it is a {drive.image_format} image, whose blocks only QEMU can find"
    if not path.startswith("/"):
        how = "RBD without krbd" if storage["type"] == "rbd" else f"{storage['type']} storage"
        return f"on {how}, QEMU talks to the storage itself and the host has no device"
    return f"the guest reads it through {cache}" if cache else None


def _throttle_warning(vm: Vm, disk: str) -> Iterator[Finding]:
    options = vm.disk(disk).options.items()
    if limits := [f"{key}={value}" for key, value in options if re.fullmatch(r"(m?bps|iops)(_rd)?", key)]:
        yield Finding(f"VM {vm.id}'s {disk} is throttled ({', '.join(limits)}), which hides any gain. Lift the limit.")
