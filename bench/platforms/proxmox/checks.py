"""What stands in the way of restarting a VM, and what will disturb its measurement."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from bench.hosts import CommandFailed
from bench.model.findings import Finding
from bench.model.quantities import format_duration
from bench.platforms.proxmox.node import Node, Vm
from bench.platforms.proxmox.parsing import parse_properties
from bench.system.hypervisor import outdated_qemu

_FALLS_BACK_TO_ACPI = (8, 3, 4)  # from this qemu-server on, where the agent does not answer


def refusals(node: Node, vm: Vm) -> Iterator[Finding]:
    reasons = []
    if lock := vm.config.current.get("lock"):
        reasons.append(f"is locked ({lock}). Wait until that task has ended, and run again")
    elif vm.status != "running":
        verb = "start" if vm.status == "stopped" else "resume"
        reasons.append(f"is {vm.status}. Bring it up with `qm {verb} {vm.id}`, and run again")
    if pending := vm.config.pending:
        reasons.append(
            f"has pending changes to {', '.join(pending)}, which a restart would apply. Apply them with "
            f"`qm reboot {vm.id}`, or drop them with `qm set {vm.id} --revert {','.join(pending)}`"
        )
    if any(service["sid"] == f"vm:{vm.id}" for service in node.ha_services()):
        reasons.append(
            f"is managed by HA, which would move or restart it. Release it with `ha-manager set vm:{vm.id} "
            "--state ignored`, and hand it back after the run with `--state started`"
        )
    if edited := _cloud_init_changes(node, vm):
        reasons.append(
            f"has cloud-init changes to {', '.join(edited)}. At its next start it would be provisioned anew, perhaps "
            f"with new SSH host keys. Apply them with `qm reboot {vm.id}`"
        )
    if vm.status == "running":
        reasons += filter(None, (_silent_agent(node, vm), outdated_qemu(node.host, vm.id)))
    return (Finding(f"VM {vm.id} {reason}.", blocks=True) for reason in reasons)


def _cloud_init_changes(node: Node, vm: Vm) -> list[str]:
    """`qm pending` never shows them, and `qm cloudinit pending` leaves out those that were deleted."""
    if not any(re.search(r"[:/](vm-[0-9]+-)?cloudinit(\.\w+)?$", drive.volume) for drive in vm.config.drives.values()):
        return []
    try:
        entries = node.get(f"/nodes/localhost/qemu/{vm.id}/cloudinit")
    except CommandFailed as error:
        if "No 'get' handler" in str(error):  # before 7.3, `qm pending` has them
            return []
        raise
    return sorted(entry["key"] for entry in entries if "pending" in entry or entry.get("delete"))


def _silent_agent(node: Node, vm: Vm) -> str | None:
    if parse_properties(vm.config.current.get("agent", ""), "enabled").get("enabled") not in ("1", "on", "yes", "true"):
        return None
    versions = node.host.run("pveversion -v", check=False).stdout
    version = re.search(r"^qemu-server: ([0-9]+)\.([0-9]+)[.-]([0-9]+)", versions, re.MULTILINE)
    if version and tuple(map(int, version.groups())) >= _FALLS_BACK_TO_ACPI:
        return None
    if node.host.run(["qm", "guest", "cmd", vm.id, "ping"], check=False).ok:
        return None
    return (
        "has the guest agent turned on, but none answers, and this Proxmox then cannot shut it down. Install and "
        "start qemu-guest-agent in the guest"
    )


def job_warnings(node: Node, vm: Vm, run_seconds: float) -> Iterator[Finding]:
    """Scheduled jobs of this node that fall inside the run."""
    now = int(node.host.run("date +%s").stdout)
    for kind, jobs in (("backup", _backups(node, vm)), ("replication", _replications(node))):
        try:
            for due, text in jobs:
                if due is None or int(due) <= now + run_seconds:
                    when = "may fall inside the run"
                    if due is not None:
                        when = f"is due in {format_duration(max(int(due) - now, 0))}, inside the run"
                    yield Finding(text.replace("{when}", when))
        except CommandFailed as error:
            yield Finding(f"Whether a {kind} job falls inside the run is not known: {error}")


def _backups(node: Node, vm: Vm) -> Iterator[tuple[Any, str]]:
    for job in node.get("/cluster/backup"):
        if str(job.get("enabled", 1)) == "0" or (job.get("node") and job["node"] != node.name()):
            continue
        listed = vm.id in str(job.get("vmid", "")).split(",")
        implied = str(job.get("all")) == "1" and vm.id not in str(job.get("exclude", "")).split(",")
        lock = f" It locks VM {vm.id}, and restarts wait for it." if listed or implied else ""
        text = (
            f"Backup job {job['id']} {{when}}: its I/O will disturb the trials.{lock} "
            f"Pause it with `pvesh set /cluster/backup/{job['id']} --enabled 0`."
        )
        yield job.get("next-run"), text


def _replications(node: Node) -> Iterator[tuple[Any, str]]:
    for job in node.get("/nodes/localhost/replication"):
        if str(job.get("disable")) != "1":
            text = (
                f"Replication job {job['id']} {{when}}: its I/O will disturb the trials. "
                f"Pause it with `pvesr disable {job['id']}`."
            )
            yield job.get("next_sync"), text
