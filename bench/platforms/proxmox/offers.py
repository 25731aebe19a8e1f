"""What a Proxmox node can suggest at first use. The offers for disk and login read the var `vm`."""

from __future__ import annotations

import json
import re

from bench.discovery import Choices, Offer, Vars
from bench.discovery.vm import logins
from bench.hosts import Host
from bench.model.errors import BenchError
from bench.platforms.proxmox.node import VM_ID, Node, Vm
from bench.platforms.proxmox.parsing import parse_properties


class ProxmoxVms(Offer):
    name = "proxmox_vms"

    def require(self, host: Host) -> None:
        Node(host).require()

    def choices(self, host: Host, known: Vars) -> Choices:
        node = Node(host)
        try:
            node.require()
            vms = [vm for vm in node.vms() if not vm.template]
        except BenchError as error:
            return Choices(note=str(error))
        values = {vm.id: f"{vm.name or 'no name'}, {'running' if vm.running else 'stopped'}" for vm in vms}
        return Choices(values, "" if vms else "This node has no VM. Make one with Linux, fio and a spare disk.")


class ProxmoxDisks(Offer):
    name = "proxmox_disks"

    def choices(self, host: Host, known: Vars) -> Choices:
        if not (vm := _chosen_vm(host, known)):
            return Choices()
        disks = vm.config.disks
        order = parse_properties(vm.config.next.get("boot", ""), "legacy").get("order", "").split(";")
        boot = next((disk for disk in (*order, vm.config.next.get("bootdisk")) if disk in disks), None)
        values = {
            disk: f"{disks[disk].volume}, {disks[disk].options.get('size', 'size unknown')}"
            + (", the boot disk" if disk == boot else "")
            for disk in sorted(disks, key=lambda disk: disk == boot)
        }
        spare = any(disk != boot for disk in disks)
        return Choices(values, "" if spare else f"VM {vm.id} has no spare disk. Add one on the storage to be measured.")


class ProxmoxLogins(Offer):
    name = "proxmox_logins"

    def choices(self, host: Host, known: Vars) -> Choices:
        if not (vm := _chosen_vm(host, known)):
            return Choices()
        sources = {
            "from the guest agent": _agent_addresses(host, vm),
            "from cloud-init": re.findall(r"\bip6?=([0-9a-fA-F.:]+)/", _options(vm, "ipconfig")),
            "seen on the node's network": _neighbour_addresses(host, vm),
        }
        user = vm.config.next.get("ciuser", "root")
        values = logins(user, sources)
        note = "" if user == "root" else "A login other than root needs sudo without a password: --set guest_sudo=true."
        return Choices(values, note if values else "")


def _chosen_vm(host: Host, known: Vars) -> Vm | None:
    node, vm = Node(host), str(known.get("vm", ""))
    return node.find_vm(vm) if re.fullmatch(VM_ID, vm) and node.exists() else None


def _options(vm: Vm, family: str) -> str:
    return ",".join(value for key, value in vm.config.current.items() if re.fullmatch(f"{family}[0-9]+", key))


def _macs(vm: Vm) -> list[str]:
    return re.findall(r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}", _options(vm, "net").lower())


def _agent_addresses(host: Host, vm: Vm) -> list[str]:
    """Those of the VM's own NICs, not of bridges inside it."""
    answer = host.run(["qm", "guest", "cmd", vm.id, "network-get-interfaces"], check=False, timeout=30).stdout
    try:
        nics = [nic for nic in json.loads(answer) if nic.get("hardware-address") in _macs(vm)]
        return [str(entry["ip-address"]) for nic in nics for entry in nic.get("ip-addresses", [])]
    except (ValueError, TypeError, KeyError, AttributeError):  # no agent, or one that talks nonsense
        return []


def _neighbour_addresses(host: Host, vm: Vm) -> list[str]:
    table = host.run("ip neighbour show", check=False).stdout
    return [address for address, mac in re.findall(r"^(\S+) .*lladdr (\S+)", table, re.MULTILINE) if mac in _macs(vm)]
