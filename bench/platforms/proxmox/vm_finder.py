"""The VM under test: its vCPUs, and its disk as the guest and as the host see it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import unquote

from bench.discovery import Finder, FoundVars, Hosts, Vars
from bench.discovery.vm import RunningVm, VmArguments, found_vars, links_by_identity, zfs_cache
from bench.hosts import Host
from bench.knobs.vm_disk import DEFAULT, DIRECT_CACHE_MODES
from bench.platforms.proxmox import checks
from bench.platforms.proxmox.node import DiskName, Node, Vm, VmId
from bench.platforms.proxmox.parsing import Drive, cache_mode, default_aio, parse_properties

_FIRST_VIRTIO_SLOT, _VIRTIO_SLOTS = 0x0A, 6  # Proxmox gives virtio0 to virtio5 these PCI slots


class ProxmoxVmArguments(VmArguments):
    vm: VmId
    disk: DiskName


class ProxmoxVm(Finder[ProxmoxVmArguments]):
    """A Proxmox VM's vCPU count, a path to its disk in the guest that outlives restarts, and the host's path to it."""

    name = "proxmox_vm"
    arguments = ProxmoxVmArguments

    def find(self, host: Host, arguments: ProxmoxVmArguments, known: Vars, hosts: Hosts) -> FoundVars:
        node = Node(host)
        vm = node.vm(arguments.vm)
        vm.disk(arguments.disk)
        refusals = list(checks.refusals(node, vm))
        if vm.status != "running":
            return FoundVars(findings=refusals)
        return found_vars(host, arguments, known, hosts, lambda _: _described(node, vm, arguments.disk), refusals)


def _described(node: Node, vm: Vm, disk: str) -> RunningVm:
    host, config, drive = node.host, vm.config.current, vm.disk(disk)
    storage = node.storage(drive)
    path = (
        host.run(["pvesm", "path", drive.volume]).stdout.strip().rpartition("\n")[2] if drive.storage else drive.volume
    )
    how = "RBD without krbd" if storage["type"] == "rbd" else f"{storage['type']} storage"
    cache = cache_mode(drive.options, storage)
    return RunningVm(
        uuid=""
        if "uuid" in config.get("args", "")
        else parse_properties(config.get("smbios1", ""), "").get("uuid", ""),
        vcpus=vm.config.vcpus,
        cpus=config.get("affinity", ""),
        volume=drive.volume,
        size=drive.size,
        image_format=drive.image_format,
        links=list(_links(disk, drive)),
        host_path=path,
        no_host_path=""
        if path[:1] == "/"
        else f"on {how}, QEMU talks to the storage itself and the host has no device",
        host_cache=zfs_cache(host, path) if cache in DIRECT_CACHE_MODES else f"the host's cache (cache={cache})",
        limits=[f"{key}={value}" for key, value in drive.options.items() if re.fullmatch(r"(m?bps|iops)(_rd)?", key)],
        facts={
            "storage type": str(storage["type"]),
            "disk cache mode": drive.options.get("cache", DEFAULT),
            "disk aio by default": default_aio(drive, storage),
            "VM CPU type": config.get("cpu", "default"),
            "Proxmox": host.run("pveversion", check=False).stdout.partition(" ")[0].strip() or "unknown",
        },
    )


def _links(disk: str, drive: Drive) -> Iterator[str]:
    yield f"/dev/disk/by-id/scsi-*_drive-{disk}"
    yield from links_by_identity(unquote(drive.options.get("serial", "")), drive.options.get("wwn", ""))
    if disk.startswith("virtio") and (index := int(disk.removeprefix("virtio"))) < _VIRTIO_SLOTS:
        yield f"/dev/disk/by-path/pci-0000:??:{_FIRST_VIRTIO_SLOT + index:02x}.0"
