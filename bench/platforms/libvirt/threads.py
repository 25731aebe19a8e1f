"""A domain's threads. libvirt keeps the QMP socket to itself, but has QEMU name them in /proc."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from shlex import quote

from bench.platforms.libvirt.commands import script
from bench.system.hypervisor import StartHook
from bench.system.qemu import NOT_RUNNING, Qemu

# A thread that another has started may bear its name, so the oldest counts.
_NAMED_THREADS = r"""/^[0-9]/ { id = $1; sub(/.*\) /, ""); born[id] = $20 }
/^Name:/ { name = "" }
/^Name:\tCPU [0-9]+\// { name = "vcpu:" $3 + 0 }
/^Name:\tIO iothread[0-9]+$/ { name = "iothread:" $3 }
/^Pid:/ { id = $2 }
/^Cpus_allowed_list:/ && name && id in born && (!(name in line) || born[id] < oldest[name]) {
  oldest[name] = born[id]; line[name] = name " " id " " born[id] " " $2
}
END { for (name in line) print line[name] | "sort -V" }"""


def process_command(uuid: str) -> str:
    """Shell text that prints the id of a domain's QEMU, if it runs."""
    return f"""for comm in $(grep -lsE '^(qemu|kvm)' /proc/[0-9]*/comm); do
  ! grep -qszxF -- {quote(uuid)} "${{comm%/*}}/cmdline" || {{ echo "$comm" | tr -cd 0-9; break; }}
done"""


@dataclass(frozen=True)
class DomainQemu(Qemu):
    vm: str
    uri: str

    @staticmethod
    def at(where: Mapping[str, str]) -> DomainQemu:
        listing = f"""pid=$({process_command(where["uuid"])})
[ -n "$pid" ] || {{ echo 'The VM does not run.' >&2; exit {NOT_RUNNING}; }}
cat /proc/$pid/task/*/stat /proc/$pid/task/*/status 2>/dev/null | awk {quote(_NAMED_THREADS)}"""
        return DomainQemu(f"QEMU of VM {where['vm']}", listing, where["vm"], where["uri"])

    def pin_by_id(self, thread: str, cpus: str) -> str:
        """libvirt cannot forget a pin of its own, so it is asked only where its cgroup or its user stand in the way."""
        held = f"grep -qx 'Cpus_allowed_list:.'{quote(cpus)} /proc/$id/status"
        return f"{super().pin_by_id(thread, cpus)} 2>&1 && {held} || {self._by_virsh(thread, cpus, '--live')}"

    def permanent_command(self, thread: str, cpus: str, mark: str = "") -> str:
        return self._by_virsh(thread, cpus, "--config")

    def _by_virsh(self, thread: str, cpus: str, when: str) -> str:
        kind, _, name = thread.partition(":")
        words = f"{quote(f'{kind}pin')} {quote(self.vm)} {quote(name.removeprefix('iothread'))} {quote(cpus)} {when}"
        return f"virsh -q -c {quote(self.uri)} {words}"


def start_hook(vm: str, commands: Mapping[str, str], heading: str, home: str) -> StartHook:
    """libvirt pins at each start by itself, so the script runs once. The removal brings back the earlier pins."""
    name, record, is_pin = f"bench-pins-{vm}.sh", f"{home}/pins-{vm}", r"^    <\(vcpu\|iothread\)pin "
    lines = "\n".join(f"{comment}\n{command}" for comment, command in commands.items())
    stored = 'stored=$(v dumpxml "$vm" --inactive --security-info) || exit'
    install = f"""printf '%s\\n' "$stored" | sed -n '/{is_pin}/p' > {record} && sh {name}"""
    remove = f"""case $stored in *'<cputune>'*) ;; *) exit 0 ;; esac
printf '%s\\n' "$stored" | sed -e '/{is_pin}/d' -e '/^  <cputune>/r {record}' | v define /dev/stdin"""
    return StartHook(
        name,
        f"#!/bin/sh\n{heading}\n# Stores the pins of VM {vm} in its definition.\nset -e\n{lines}\n",
        script({"vm": vm}, 'v domuuid "$vm" >/dev/null') + f' || refuse "libvirt has no VM {vm} here."',
        script({"vm": vm}, stored, install),
        script({"vm": vm}, f"[ -e {record} ] || exit 0", stored, remove),
    )
