"""The domain under test: its vCPUs, its disk as the guest and as the host see it, and its neighbours."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from xml.etree.ElementTree import Element

from bench.discovery import Finder, FoundVars, Hosts, Vars
from bench.discovery.vm import (
    RunningVm,
    VmArguments,
    cpus_of_process,
    found_vars,
    links_by_identity,
    pinned_already,
    shared_cores,
    zfs_cache,
)
from bench.hosts import Host
from bench.knobs.vm_disk import DEFAULT, DIRECT_CACHE_MODES, CacheMode
from bench.model.arguments import Arguments, CpuList
from bench.model.findings import Finding
from bench.platforms.libvirt import checks
from bench.platforms.libvirt.domain import Connection, Definition, DiskName, Domain, VmName, attribute
from bench.platforms.libvirt.hypervisor import Libvirt


class LibvirtVmArguments(VmArguments):
    vm: VmName
    disk: DiskName
    cache: CacheMode | None = None  # the one that the baseline gives the disk


class LibvirtVm(Finder[LibvirtVmArguments]):
    """A domain's vCPU count, a path to its disk in the guest that outlives restarts, and the host's path to it."""

    name = "libvirt_vm"
    arguments = LibvirtVmArguments

    def find(self, host: Host, arguments: LibvirtVmArguments, known: Vars, hosts: Hosts) -> FoundVars:
        connection = Connection.to(host)
        domain = connection.domain(arguments.vm)
        own = attribute(domain.disk(arguments.disk), "driver", "cache", DEFAULT)
        findings = list(checks.refusals(host, domain))
        if domain.state != "running" or arguments.disk not in domain.live.disks:
            return FoundVars(findings=findings)
        if own not in DIRECT_CACHE_MODES and arguments.cache in DIRECT_CACHE_MODES:
            text = f"As found, VM {domain.name}'s {arguments.disk} is read through the host's cache (cache={own})"
            findings.append(Finding(f"{text}, so that state measures the host's memory, and the others the storage."))
        describe = partial(_described, connection, domain, arguments.disk, arguments.cache or own)
        return found_vars(host, arguments, known, hosts, describe, findings)


class NeighboursArguments(Arguments):
    vm: VmName
    cpus: CpuList


class LibvirtNeighbours(Finder[NeighboursArguments]):
    """Warns of other domains on the cores of `cpus`, and of a domain that is pinned already."""

    name = "libvirt_neighbours"
    arguments = NeighboursArguments

    def find(self, host: Host, arguments: NeighboursArguments, known: Vars, hosts: Hosts) -> FoundVars:
        libvirt, vm = Libvirt(), arguments.vm
        where = {**libvirt.locate(host, vm), "vm": vm}
        others = {
            f"VM {name}": cpus_of_process(host, libvirt.process(host, uuid))
            for uuid, name in Connection(host).names().items()
            if uuid != where["uuid"]
        }
        pinned = pinned_already(
            f"VM {vm}", libvirt.qemu(where).threads(host) or {}, "Unpin them to see the whole gain."
        )
        return FoundVars(findings=[*shared_cores(host, others, arguments.cpus), *pinned])


def _described(connection: Connection, domain: Domain, name: str, cache: str, guest: Host) -> RunningVm:
    host, xml, disk = connection.host, domain.live.xml, domain.live.disks[name]
    path = attribute(disk, "source", "file") or attribute(disk, "source", "dev")
    volume = path or attribute(disk, "source", "volume") or attribute(disk, "source", "name") or name
    if pool := attribute(disk, "source", "pool"):
        path = connection.ask("vol-path", "--pool", pool, "--vol", volume).strip()
    kind = attribute(disk, "source", "protocol") or disk.get("type", "")
    no_path = "" if path[:1] == "/" else f"on {kind} storage, QEMU talks to it itself and the host has no device"
    size = re.search(r"^Capacity: +([0-9]+)", connection.ask("domblkinfo", domain.name, name), re.MULTILINE)
    versions = re.findall(r"^(?:Using library|Running hypervisor): (.*)", connection.ask("version"), re.MULTILINE)
    return RunningVm(
        uuid=domain.info["UUID"],
        vcpus=int(domain.info["CPU(s)"]),
        cpus=attribute(xml, "vcpu", "cpuset"),
        volume=volume,
        size=size and int(size[1]),
        image_format="encrypted"
        if disk.find(".//encryption") is not None
        else attribute(disk, "driver", "type", "raw"),
        links=list(_links(guest, domain.live, disk)),
        host_path=path,
        no_host_path=no_path,
        host_cache=zfs_cache(host, path) if cache in DIRECT_CACHE_MODES else f"the host's cache (cache={cache})",
        limits=[f"{each.tag}={each.text}" for each in disk.iterfind("iotune/*") if re.match("total|read", each.tag)],
        facts={
            "storage type": kind,
            "disk cache mode": attribute(disk, "driver", "cache", DEFAULT),
            "VM CPU type": xml.findtext("cpu/model") or attribute(xml, "cpu", "mode", "default"),
            "libvirt": ", ".join(versions),
        },
    )


def _links(guest: Host, definition: Definition, disk: Element) -> Iterator[str]:
    yield from links_by_identity(disk.findtext("serial", ""), disk.findtext("wwn", ""))
    bus = attribute(disk, "target", "bus")
    if bus == "scsi":
        yield f"/dev/disk/by-id/scsi-*_drive-{attribute(disk, 'alias', 'name')}"
    elif bus == "virtio" and (places := _pci_places(definition, disk)):
        for device in guest.glob(f"/sys/devices/pci0000:00/{'/'.join(f'0000:??:{each}' for each in places)}"):
            yield f"/dev/disk/by-path/pci-{device.rpartition('/')[2]}"


def _pci_places(definition: Definition, device: Element | None) -> list[str]:
    """The slot and function of each bridge down to a device. The guest's firmware numbers the buses, not libvirt."""
    places: list[str] = []
    while device is not None and (address := device.find("address[@type='pci']")) is not None:
        bus, slot, function = (int(address.attrib[name], 16) for name in ("bus", "slot", "function"))
        places.insert(0, f"{slot:02x}.{function}")
        if bus == 0:
            return places
        device = definition.xml.find(f"devices/controller[@type='pci'][@index='{bus}']")
    return []
