"""libvirt as a hypervisor: what the reboot of its host takes, and where a domain's threads are."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from bench.hosts import CommandFailed, Host
from bench.knobs.vm_disk import DEFAULT
from bench.model.errors import BenchError
from bench.platforms.libvirt import commands, threads
from bench.platforms.libvirt.domain import Connection, disk_name, vm_name
from bench.system.hypervisor import Hypervisor, Write, start_failure
from bench.system.qemu import Qemu

_START_TRIES, _POLL_SECONDS = 60, 10  # the daemon, its networks and its storage come up after sshd


class Libvirt(Hypervisor):
    name = "libvirt"
    guests_unit = "libvirtd.service virtqemud.service libvirt-guests.service"
    runs_on = staticmethod(Connection.exists_on)
    vm_id = staticmethod(vm_name)
    disk_name = staticmethod(disk_name)
    stop_command = staticmethod(commands.shut_down)
    start_hook = staticmethod(threads.start_hook)

    def other_guests(self, host: Host, vms: Sequence[str]) -> list[str]:
        """Users have daemons of their own, whose domains show only as processes."""
        processes = host.run("ps -e -ww -o args=").stdout
        seen = re.findall(r"^\S*(?:qemu|kvm)\S* -name guest=([^,]+),.* -uuid (\S+)", processes, re.MULTILINE)
        running = {uuid: name for name, uuid in seen} | Connection(host).names()
        containers = re.findall(r"^\S*libvirt_lxc --name (\S+)", processes, re.MULTILINE)
        return [*_others(running, vms), *(f"container {name}" for name in containers)]

    def reboot_blockers(self, host: Host, vms: Sequence[str]) -> Iterator[str]:
        connection = Connection(host)
        try:
            # The reboot would start these, and they would then stand in the way of the reboot that restores the host.
            if waking := _others(connection.names("--inactive", "--autostart"), vms):
                yield f"that would start other guests: {', '.join(waking)}. Use `virsh autostart --disable` on them"
            if passing := [it for uuid, it in connection.names("--transient").items() if {uuid, it} & set(vms)]:
                yield f"VM {passing[0]} has no stored definition, and would vanish. Store one with `virsh define`"
        except CommandFailed as error:
            yield f"it cannot tell whether that would start other guests ({error}). Repair that"

    def start_guest(self, host: Host, vm: str, write: Write) -> None:
        if not (done := write(self.start_command(vm))).ok:
            raise start_failure(host, vm, done.reason)

    def start_command(self, vm: str) -> str:
        again = f"""tries=0; until said=$(%s 2>&1); do
  [ $((tries += 1)) -lt {_START_TRIES} ] || {{ echo "$said" >&2; exit 1; }}; sleep {_POLL_SECONDS}
done"""
        return again % f" {commands.start(vm)}"

    def ends_at_reboot(self, host: Host, vm: str) -> str | None:
        action = Connection(host).domain(vm).live.xml.findtext("on_reboot", "restart")
        return None if action == "restart" else f"on_reboot: {action}"

    def how_to_restart(self, vm: str) -> str:
        return f"`virsh shutdown {vm}` and then `virsh start {vm}`"

    def process(self, host: Host, vm: str) -> int | None:
        pid = host.run(threads.process_command(Connection(host).ask("domuuid", vm).strip())).stdout
        return int(pid) if pid else None

    def iothread_of(self, host: Host, vm: str, disk: str) -> str | None:
        if not vm:
            return None
        domain, disk = Connection(host).domain(vm), disk_name(disk)
        domain.disk(disk)
        number = domain.live.option(domain.stored.queue_owner(disk), "iothread")
        return None if number in (None, DEFAULT) else f"iothread{number}"

    def locate(self, host: Host, vm: str) -> dict[str, str]:
        domain = Connection.to(host).domain(vm)
        if domain.state == "shut off":
            raise BenchError(f"VM {vm} is shut off. Bring it up with `virsh start {vm}`, and run again.")
        return {"uri": domain.uri, "uuid": domain.info["UUID"]}

    def qemu(self, where: Mapping[str, str]) -> Qemu:
        return threads.DomainQemu.at(where)


def _others(names: Mapping[str, str], vms: Sequence[str]) -> list[str]:
    return [f"VM {name}" for uuid, name in names.items() if name not in vms and uuid not in vms]
