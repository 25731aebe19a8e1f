"""What stands in the way of restarting a VM, and what will disturb its measurement."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from bench.hosts import CommandFailed
from bench.model.findings import Finding
from bench.model.quantities import format_duration
from bench.platforms.proxmox.node import Node, Vm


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
    return (Finding(f"VM {vm.id} {reason}.", blocks=True) for reason in reasons)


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
