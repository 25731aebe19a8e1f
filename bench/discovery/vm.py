"""What the finders of all hypervisors ask and say about the VM under test."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from glob import escape
from pathlib import PurePosixPath

from bench.discovery import FoundVars, Hosts, Vars
from bench.hosts import Host
from bench.model.arguments import Arguments
from bench.model.cpusets import format_cpu_list, parse_cpu_list
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.system.qemu import Thread
from bench.system.topology import read_topology


class VmArguments(Arguments):
    vm: str
    disk: str
    guest: str  # the scenario's host that is the VM
    vcpus: str  # this and the next three name vars
    guest_path: str
    host_path: str
    other_cpus: str | None = None  # the host's CPUs that the VM's owner has kept it off


@dataclass(frozen=True)
class RunningVm:
    """A VM and its disk under test, as its hypervisor has them."""

    uuid: str
    vcpus: int
    cpus: str  # of the host, if it is held to some
    volume: str
    size: int | None  # in bytes
    image_format: str
    links: list[str]  # globs for the disk's lasting names in the guest, the best first
    host_path: str
    no_host_path: str  # why the host cannot read the volume itself
    host_cache: str | None  # the one that answers the guest's direct reads
    limits: list[str]
    facts: Mapping[str, str]


def found_vars(
    host: Host,
    arguments: VmArguments,
    known: Vars,
    hosts: Hosts,
    describe: Callable[[Host], RunningVm],
    findings: Iterable[Finding],
) -> FoundVars:
    """`describe` gets the guest. An error joins the hypervisor's own `findings`, so that the user hears all at once."""
    try:
        if (guest := hosts.get(arguments.guest)) is None:
            raise BenchError(
                f"VM {arguments.vm} is running, but no host '{arguments.guest}' answers for it. "
                "Check that host's `ssh`."
            )
        found = _vars_of(host, guest, describe(guest), arguments, known)
    except BenchError as error:
        found = FoundVars(findings=[Finding(str(error), blocks=True)])
    return replace(found, findings=[*findings, *found.findings])


def _vars_of(host: Host, guest: Host, vm: RunningVm, arguments: VmArguments, known: Vars) -> FoundVars:
    _refuse_other_machine(guest, vm, arguments)
    disk = f"VM {arguments.vm}'s {arguments.disk}"
    values, why = {arguments.vcpus: str(vm.vcpus)}, {arguments.vcpus: f"those of VM {arguments.vm}"}
    if known.get(arguments.guest_path, "auto") == "auto":
        values[arguments.guest_path] = _guest_path(guest, vm, arguments)
        why[arguments.guest_path] = f"{arguments.disk} in the guest, by a name that outlives restarts"
    path = str(values.get(arguments.guest_path) or known[arguments.guest_path])
    findings, unavailable = list(_guest_path_findings(guest, path, vm, arguments.disk)), {}
    if vm.host_cache:
        text = "the trials will measure the host's memory more than the storage"
        findings.append(Finding(f"{disk} is read through {vm.host_cache}: {text}."))
    if vm.limits:
        findings.append(Finding(f"{disk} is throttled ({', '.join(vm.limits)}), which hides any gain. Lift the limit."))
    if reason := _why_not_comparable(vm):
        unavailable[arguments.host_path] = f"the host has no comparable path to {vm.volume}: {reason}"
    else:
        values[arguments.host_path], why[arguments.host_path] = vm.host_path, f"{vm.volume} on the host"
    if others := vm.cpus and set(read_topology(host).cpus).difference(parse_cpu_list(vm.cpus)):
        text = "The baseline is then not untuned. CPUs that are left auto are chosen among those."
        findings.append(Finding(f"VM {arguments.vm} is held to CPUs {vm.cpus} of its host. {text}"))
    if arguments.other_cpus and others:
        values[arguments.other_cpus] = format_cpu_list(others)
    elif arguments.other_cpus:
        unavailable[arguments.other_cpus] = "the VM may use every CPU"
    facts = {"disk format": vm.image_format, "VM vCPUs": str(vm.vcpus), **vm.facts}
    return FoundVars(values, why, unavailable, findings, facts)


def links_by_identity(serial: str, wwn: str) -> list[str]:
    """Never a SCSI disk's by-path name, which can change with the controller."""
    links = [f"{bus}{escape(serial.replace(' ', '_'))}" for bus in ("scsi-*_", "virtio-", "ata-*_") if serial]
    links += [f"wwn-0x{escape(wwn.lower().removeprefix('0x'))}"] * bool(wwn)
    return [f"/dev/disk/by-id/{link}" for link in links]


def zfs_cache(host: Host, path: str) -> str | None:
    """ZFS answers from its own cache, whatever the disk's cache mode."""
    dataset = path.removeprefix("/dev/zvol/")
    if dataset == path and host.run(["stat", "-f", "-c", "%T", "--", path], check=False).stdout.strip() != "zfs":
        return None
    cached = host.run(["zfs", "get", "-H", "-o", "value", "primarycache", dataset], check=False).stdout.strip()
    return None if cached in ("metadata", "none") else f"ZFS's cache (primarycache={cached or 'unknown'})"


def cpus_of_process(host: Host, pid: int | None) -> str:
    """Where any of its threads may run. Empty where that cannot be told."""
    statuses = "\n".join(host.read_all(f"/proc/{pid}/task/*/status").values())
    return ",".join(set(re.findall(r"^Cpus_allowed_list:\s*(\S+)", statuses, re.MULTILINE)))


def shared_cores(host: Host, guests: Mapping[str, str], cpus: Iterable[int]) -> Iterator[Finding]:
    """`guests` are the others that run, each with its CPUs."""
    if not guests:
        return
    chosen = {cpu for core in read_topology(host).cores if set(core) & set(cpus) for cpu in core}
    if sharing := [guest for guest, own in guests.items() if not own or chosen.intersection(parse_cpu_list(own))]:
        yield Finding(
            f"Other guests may run on the chosen cores (CPUs {format_cpu_list(chosen)}): {', '.join(sharing)}. They "
            "and the test will slow each other. Move them, or give them a CPU affinity without those cores."
        )


def pinned_already(vm: str, threads: Mapping[str, Thread], remedy: str) -> Iterator[Finding]:
    if len({thread.cpus for thread in threads.values()}) > 1:
        pins = ", ".join(f"{name} on {thread.cpus}" for name, thread in threads.items())
        yield Finding(f"{vm} has pinned threads already ({pins}). The baseline is then not untuned. {remedy}")


def logins(user: str, addresses: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Each with the first source that knows its address. A guest may report anything as one."""
    found: dict[str, str] = {}
    for source, own in addresses.items():
        for address in filter(_is_reachable, own):
            found.setdefault(f"{user}@{address}", source)
    return found


def _is_reachable(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_link_local or "%" in text)


def _refuse_other_machine(guest: Host, vm: RunningVm, arguments: VmArguments) -> None:
    """Another VM of the same shape has the same disk names, and would be measured or filled in its place."""
    found = (guest.read("/sys/class/dmi/id/product_uuid") or "").strip().lower()
    if vm.uuid and found and vm.uuid.lower() != found:
        raise BenchError(
            f"`ssh {guest.spec.ssh or 'localhost'}` does not lead to VM {arguments.vm}: that machine's UUID is "
            f"{found}, and the VM's is {vm.uuid.lower()}. Give the VM's own login."
        )


def _guest_path(guest: Host, vm: RunningVm, arguments: VmArguments) -> str:
    for pattern in vm.links:
        paths = guest.glob(pattern)
        if len(set(guest.resolve(*paths).values())) == 1:  # udev's rules may give one disk two such names
            return paths[0]
    raise BenchError(
        f"VM {arguments.vm}'s {arguments.disk} was not found in the guest under /dev/disk/. Give the disk a serial "
        f"number of its own and restart the VM, or name a path that outlives restarts with "
        f"--set {arguments.guest_path}=PATH."
    )


def _guest_path_findings(guest: Host, path: str, vm: RunningVm, disk: str) -> Iterator[Finding]:
    if re.fullmatch(r"/dev/[sv]d[a-z]+[0-9]*", path):
        yield Finding(
            f"{path} may be another disk, even the boot disk, after the VM restarts. Name it by a link under "
            "/dev/disk/by-id/, or leave it to bench.",
            blocks=True,
        )
    device = PurePosixPath(guest.resolve(path).get(path, path))
    sectors = guest.read(f"/sys/block/{device.name}/size") if device.is_relative_to("/dev") else None
    if sectors and vm.size and abs(int(sectors) * 512 / vm.size - 1) > 0.01:
        yield Finding(
            f"{path} holds {int(sectors) * 512} bytes in the guest, but the hypervisor gives {disk} {vm.size}. "
            "Check that it is the same disk."
        )


def _why_not_comparable(vm: RunningVm) -> str | None:
    if vm.image_format != "raw":
        return f"it is a {vm.image_format} image, whose blocks only QEMU can find"
    return vm.no_host_path or (vm.host_cache and f"the guest reads it through {vm.host_cache}")
