"""What the reboot of a Proxmox node takes. On any other host, each of these does nothing."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence

from bench.hosts.base import CommandFailed, Completed, Host
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.platforms.proxmox import commands
from bench.platforms.proxmox.node import Node
from bench.platforms.proxmox.parsing import parse_votes

READY_SECONDS = 600  # for quorum and storage after a boot
POLL_SECONDS = 5.0
_START_TRIES = 6  # a storage counts as active a moment before its devices appear

Write = Callable[[str], Completed]  # runs shell text on the host, to its end, if the run still holds that host


def reboot_findings(host: Host, vms: Sequence[str]) -> list[Finding]:
    """Why the host must not reboot now. `vms` are the scenario's own."""
    node = Node(host)
    if not node.exists():
        return []
    checks: dict[str, Callable[[], Iterator[str]]] = {
        "other guests run on it": lambda: _other_guests(node, vms),
        "HA services run on it": lambda: _ha_services(node),
        "Ceph daemons run on it": lambda: _ceph_daemons(host),
        "the cluster would keep its quorum": lambda: _quorum(node),
    }
    reasons = []
    for question, check in checks.items():
        try:
            reasons += list(check())
        except CommandFailed as error:
            reasons.append(f"it cannot tell whether {question} ({error}). Repair that")
    ending = "or leave out the step that reboots with --skip."
    return [Finding(f"bench will not reboot {host.name}: {reason}, {ending}", blocks=True) for reason in reasons]


def start_commands(host: Host, vms: Sequence[str]) -> list[str]:
    """Shell text for the undo script, which may run just after a boot, before there is quorum or storage."""
    again = f"tries=0; until %s; do [ $((tries += 1)) -lt {READY_SECONDS // 10} ] || exit 1; sleep 10; done"
    return [again % commands.start(vm) for vm in vms] if vms and Node(host).exists() else []


def stop_guests(host: Host, vms: Sequence[str], write: Write) -> None:
    """Shut them down cleanly: the node's own shutdown would cut the power of a slow one."""
    if vms and Node(host).exists():
        for vm in vms:
            done = write(commands.shut_down(vm))
            if not done.ok:
                raise CommandFailed(f"{host.name}: {done.reason}")


def start_guests(host: Host, vms: Sequence[str], write: Write) -> None:
    """Wait for quorum and storage, then start those that are not running."""
    node = Node(host)
    if not vms or not node.exists():
        return
    for vm in vms:
        deadline, failures = time.monotonic() + READY_SECONDS, 0
        while obstacle := _obstacle_to_start(node, vm) or _try_start(write, vm):
            failures += "did not start" in obstacle
            if time.monotonic() >= deadline or failures >= _START_TRIES:
                raise BenchError(
                    f"{host.name}: VM {vm} cannot be started: {obstacle.rstrip('.')}. "
                    "Once that is repaired, `bench restore` puts the host back and `bench resume` goes on."
                )
            time.sleep(POLL_SECONDS)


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


def _other_guests(node: Node, vms: Sequence[str]) -> Iterator[str]:
    others = [guest for guest in node.guests() if guest.id not in vms and not guest.template]
    if running := [str(guest) for guest in others if guest.running]:
        yield f"other guests run on it: {', '.join(running)}. Migrate them or shut them down"
    # The reboot would start these, and they would then stand in the way of the reboot that restores the host.
    if waking := [str(guest) for guest in others if not guest.running and node.starts_at_boot(guest)]:
        yield f"that would start other guests: {', '.join(waking)}. Turn off their 'Start at boot' (--onboot 0)"


def _ha_services(node: Node) -> Iterator[str]:
    services = [service for service in node.ha_services() if service.get("state") not in ("stopped", "disabled")]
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
