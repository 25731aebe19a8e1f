"""Read-only questions to a Proxmox node."""

from __future__ import annotations

import json
import re
import shlex
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator

from bench.hosts import CommandFailed, Host
from bench.model.errors import BenchError, did_you_mean
from bench.platforms.proxmox.parsing import DISK_NAME, Drive, VmConfig, parse_pending

VM_ID = r"[1-9][0-9]{2,8}"
NO_PROXMOX = (
    "{host} is not a Proxmox node: it has no `qm`. Run bench on the node, or name the node's SSH login. Without "
    "Proxmox, scenarios/libvirt-qd1.yaml is the same study on libvirt, and scenarios/local-qd1.yaml measures this "
    "machine."
)


def vm_id(text: str) -> str:
    if not re.fullmatch(VM_ID, text):
        raise ValueError(f"'{text}' is not a VM id. Give the number that `qm list` shows.")
    return text


def disk_name(text: str) -> str:
    if not re.fullmatch(DISK_NAME, text.lower()):
        raise ValueError(f"'{text}' is not a VM's disk. Give its name in `qm config`, such as scsi1 or virtio1.")
    return text.lower()


VmId = Annotated[str, AfterValidator(vm_id)]
DiskName = Annotated[str, AfterValidator(disk_name)]


@dataclass(frozen=True)
class Guest:
    """A line of the node's list of VMs and containers."""

    id: str
    name: str
    is_vm: bool
    running: bool
    template: bool
    pid: int | None

    def __str__(self) -> str:
        return f"{'VM' if self.is_vm else 'container'} {self.id}" + (f" ({self.name})" if self.name else "")


@dataclass(frozen=True)
class Vm:
    id: str
    status: str  # `running`, `stopped`, or one of QEMU's states, such as `paused`
    config: VmConfig

    def disk(self, name: str) -> Drive:
        if name not in self.config.disks:
            raise BenchError(f"VM {self.id} has no disk {name}. {did_you_mean(name, self.config.disks)}")
        return self.config.disks[name]


class Node:
    def __init__(self, host: Host) -> None:
        self.host = host

    def exists(self) -> bool:
        return self.host.has("qm")

    def require(self) -> None:
        if not self.exists():
            raise BenchError(NO_PROXMOX.format(host="This machine" if self.host.is_local else self.host.spec.ssh))

    def get(self, path: str) -> Any:
        """The API's answer."""
        answer = self.host.run(["pvesh", "get", path, "--output-format", "json"]).stdout
        try:
            # A third party's storage plugin may print before the answer.
            return json.loads(answer.strip().rpartition("\n")[2])
        except ValueError:
            raise CommandFailed(f"{self.host.name}: `pvesh get {path}` gave no JSON: {answer[:100]!r}") from None

    def vms(self) -> list[Guest]:
        return self._guests("qemu")

    def guests(self) -> list[Guest]:
        return [*self.vms(), *self._guests("lxc")]

    def starts_at_boot(self, guest: Guest) -> bool:
        config = self.get(f"/nodes/localhost/{'qemu' if guest.is_vm else 'lxc'}/{guest.id}/config")
        return str(config.get("onboot")) == "1"

    def qmp_socket(self, guest: Guest) -> str | None:
        """Where Proxmox told a running VM's QEMU to listen."""
        words = guest.pid and self.host.read(f"/proc/{guest.pid}/cmdline")
        match = re.search(r"\0socket,id=qmp,path=([^,\0]+)", words or "")
        return match[1] if match else None

    def find_vm(self, vm: str) -> Vm | None:
        done = self.host.run(f"qm status {shlex.quote(vm)} && qm pending {shlex.quote(vm)}", check=False)
        if done.ok and (status := re.search(r"^status: (\S+)", done.stdout, re.MULTILINE)):
            return Vm(vm, status[1], parse_pending(done.stdout))
        if re.search(r"Configuration file .* does not exist", done.stderr):
            return None
        self.require()
        raise CommandFailed(f"{self.host.name}: qm cannot read VM {vm}: {done.reason}. It needs root and a quorum.")

    def vm(self, vm: str) -> Vm:
        if found := self.find_vm(vm):
            return found
        known = ", ".join(map(str, self.vms())) or "none"
        raise BenchError(f"There is no VM {vm} on this node. Name the node that has it, or one of its VMs: {known}.")

    def cluster(self) -> dict[str, Any] | None:
        """None for a node that stands alone."""
        return next((entry for entry in self.get("/cluster/status") if entry["type"] == "cluster"), None)

    def name(self) -> str:
        return next(str(entry["name"]) for entry in self.get("/cluster/status") if entry.get("local"))

    def ha_services(self) -> list[dict[str, Any]]:
        """Those of the whole cluster that HA manages."""
        entries = self.get("/cluster/ha/status/current")
        return [entry for entry in entries if entry["type"] == "service" and entry.get("request_state") != "ignored"]

    def is_in_maintenance(self) -> bool:
        name, entries = self.name(), self.get("/cluster/ha/status/current")
        return any(it["type"] == "lrm" and it["node"] == name and "(maintenance" in it["status"] for it in entries)

    def storage(self, drive: Drive) -> dict[str, Any]:
        """The definition of a drive's storage."""
        return dict(self.get(f"/storage/{drive.storage}")) if drive.storage else {"type": "passthrough"}

    def _guests(self, kind: str) -> list[Guest]:
        return [
            Guest(
                id=str(entry["vmid"]),
                name=entry.get("name", ""),
                is_vm=kind == "qemu",
                running=entry["status"] != "stopped",
                template=str(entry.get("template")) == "1",
                pid=int(entry["pid"]) if entry.get("pid") else None,
            )
            for entry in sorted(self.get(f"/nodes/localhost/{kind}"), key=lambda entry: int(entry["vmid"]))
        ]
