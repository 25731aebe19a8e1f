"""Proxmox as a hypervisor: what the reboot of a node takes, and where a VM's threads are."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

from bench.hosts import CommandFailed, Host
from bench.model.errors import BenchError
from bench.platforms.proxmox import commands
from bench.platforms.proxmox.hook import start_hook
from bench.platforms.proxmox.node import Node, disk_name, vm_id
from bench.platforms.proxmox.parsing import parse_votes
from bench.system.hypervisor import Hypervisor, Write, start_failure

READY_SECONDS = 600  # for quorum and storage after a boot
POLL_SECONDS = 5.0
_START_TRIES = 6  # a storage counts as active a moment before its devices appear


class Proxmox(Hypervisor):
    name = "proxmox"
    guests_unit = "pve-guests.service"
    vm_id = staticmethod(vm_id)
    disk_name = staticmethod(disk_name)
    stop_command = staticmethod(commands.shut_down)
    start_hook = staticmethod(start_hook)

    def runs_on(self, host: Host) -> bool:
        return Node(host).exists()

    def other_guests(self, host: Host, vms: Sequence[str]) -> list[str]:
        return [str(guest) for guest in Node(host).guests() if guest.running and guest.id not in vms]

    def reboot_blockers(self, host: Host, vms: Sequence[str]) -> Iterator[str]:
        node = Node(host)
        checks = {
            "that would start other guests": _waking_guests(node, vms),
            "HA services run on it": _ha_services(node),
            "Ceph daemons run on it": _ceph_daemons(host),
            "the cluster would keep its quorum": _quorum(node),
        }
        for question, reasons in checks.items():
            try:
                yield from reasons
            except CommandFailed as error:
                yield f"it cannot tell whether {question} ({error}). Repair that"

    def reboot_warnings(self, host: Host) -> Iterator[str]:
        node = Node(host)
        with contextlib.suppress(CommandFailed):  # `reboot_blockers` says that
            if _active_ha_services(node) and not node.is_in_maintenance():
                yield (
                    f"HA may move guests onto {host.name} while it is tuned, which ends the run and keeps bench from "
                    "rebooting it back. Prevent that with "
                    f"`ha-manager crm-command node-maintenance enable {node.name()}`."
                )

    def start_guest(self, host: Host, vm: str, write: Write) -> None:
        deadline, failures = time.monotonic() + READY_SECONDS, 0
        while obstacle := _obstacle_to_start(Node(host), vm) or _try_start(write, vm):
            failures += "did not start" in obstacle
            if time.monotonic() >= deadline or failures >= _START_TRIES:
                raise start_failure(host, vm, obstacle)
            time.sleep(POLL_SECONDS)

    def start_command(self, vm: str) -> str:
        again = f"tries=0; until %s; do [ $((tries += 1)) -lt {READY_SECONDS // 10} ] || exit 1; sleep 10; done"
        return again % commands.start(vm)

    def ends_at_reboot(self, host: Host, vm: str) -> str | None:
        return "reboot: 0" if Node(host).vm(vm).config.current.get("reboot") == "0" else None

    def how_to_restart(self, vm: str) -> str:
        return f"`qm reboot {vm}`"

    def process(self, host: Host, vm: str) -> int | None:
        return next((guest.pid for guest in Node(host).vms() if guest.id == vm), None)

    def iothread_of(self, host: Host, vm: str, disk: str) -> str:
        disk = disk_name(disk)
        return f"iothread-{'virtio' if disk.startswith('scsi') else ''}{disk}"

    def locate(self, host: Host, vm: str) -> dict[str, str]:
        node = Node(host)
        node.require()
        if socket := next((node.qmp_socket(guest) for guest in node.vms() if guest.id == vm), None):
            return {"qmp": socket}
        raise BenchError(f"VM {vm} is {node.vm(vm).status}. Bring it up with `qm start {vm}`, and run again.")


def _try_start(write: Write, vm: str) -> str | None:
    done = write(commands.start(vm))
    return None if done.ok else done.reason


def _obstacle_to_start(node: Node, vm: str) -> str | None:
    try:
        found = node.vm(vm)
        if found.status != "stopped":
            return None
        if (cluster := node.cluster()) and not cluster.get("quorate"):
            return "the cluster has no quorum (see `pvecm status`)"
        active = {entry["storage"] for entry in node.get("/nodes/localhost/storage") if entry.get("active")}
    except CommandFailed as error:  # Proxmox's services come up after sshd
        return str(error)
    missing = {drive.storage for drive in found.config.drives.values() if drive.storage} - active
    return f"storage {', '.join(sorted(missing))} is not active (see `pvesm status`)" if missing else None


def _waking_guests(node: Node, vms: Sequence[str]) -> Iterator[str]:
    others = [guest for guest in node.guests() if guest.id not in vms and not guest.template]
    # The reboot would start these, and they would then stand in the way of the reboot that restores the host.
    if waking := [str(guest) for guest in others if not guest.running and node.starts_at_boot(guest)]:
        yield f"that would start other guests: {', '.join(waking)}. Turn off their 'Start at boot' (--onboot 0)"


def _active_ha_services(node: Node) -> list[dict[str, Any]]:
    return [service for service in node.ha_services() if service.get("state") not in ("stopped", "disabled")]


def _ha_services(node: Node) -> Iterator[str]:
    services = _active_ha_services(node)
    name = node.name() if services else None
    if here := [service["sid"] for service in services if service.get("node") == name]:
        yield f"HA services run on it: {', '.join(here)}. Move them (`ha-manager migrate {here[0]} NODE`)"


def _ceph_daemons(host: Host) -> Iterator[str]:
    processes = host.run("ps -e -ww -o args=").stdout
    daemon = r"^(?:\S*/)?(ceph-(?:mon|osd|mgr|mds)|radosgw)(?= |$)(?:.* (?:--id|-i) (\S+))?"
    if names := sorted(" ".join(found).strip() for found in re.findall(daemon, processes, re.MULTILINE)):
        yield f"Ceph daemons run on it: {', '.join(names)}. Use a node without them"


def _quorum(node: Node) -> Iterator[str]:
    if not (cluster := node.cluster()):
        return
    status = node.host.run("pvecm status", check=False)  # it fails without quorum, but prints the votes all the same
    if not (votes := parse_votes(status.stdout)):
        raise CommandFailed(f"`pvecm status` gave no votes: {status.reason}")
    left = votes.total - votes.own
    is_only_node = int(cluster.get("nodes", 0)) == 1 and cluster.get("quorate")
    if left < votes.needed and not is_only_node:
        yield (
            f"cluster {cluster['name']} would lose its quorum, with {left} of the {votes.needed} votes that it needs. "
            "Bring up its other nodes or add a QDevice"
        )
