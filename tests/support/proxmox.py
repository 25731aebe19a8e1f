"""A stand-in for a Proxmox node, which cannot be installed here: a folder, and the programs in tests/support/pve."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.waiting import wait_until

PROGRAMS = ("qm", "pvesh", "pvesm", "pvecm", "pveversion")
SCENARIO = Path(__file__).parents[2] / "scenarios" / "proxmox-qd1.yaml"
EMPTY_QEMU = "qemu-system-x86_64 -accel tcg,thread=multi,tb-size=8 -nodefaults -display none -m 16 -S".split()  # noqa: SIM905
IDLE_PROCESS = ["sleep", "3600"]
CONFIG = {
    "boot": "order=scsi0;net0",
    "cores": "2",
    "ide2": "none,media=cdrom",
    "name": "test",
    "net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0",
    "scsi0": "fast:vm-101-disk-0,iothread=1,size=8G",
    "scsi1": "fast:vm-101-disk-1,backup=0,discard=on,iothread=1,size=4M",
    "scsihw": "virtio-scsi-single",
}


class StandIn:
    """A node that stands alone, with one LVM storage, `fast`. Its programs are in `bin`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.bin = self.folder / "bin"
        shutil.copytree(Path(__file__).parent / "pve", self.folder / "lib")
        for name in ("bin", "qemu-server", "machines", "run", "answers", "paths", "faults"):
            (self.folder / name).mkdir()
        for program in PROGRAMS:
            (self.bin / program).symlink_to("../lib/pve.pl")
        self.answer("/cluster/status", [{"type": "node", "name": "node1", "local": 1, "online": 1}])
        self.answer("/cluster/ha/status/current", [{"type": "quorum", "node": "node1", "quorate": 1}])
        self.answer("/nodes/localhost/storage", [{"storage": "fast", "active": 1}])
        self.answer("/storage/fast", {"storage": "fast", "type": "lvm"})
        self.answer("versions", "pve-manager: 9.0.3\nqemu-server: 9.0.16\n")
        for path in ("/cluster/backup", "/nodes/localhost/replication", "/nodes/localhost/lxc"):
            self.answer(path, [])

    def add_vm(self, vm="101", *, kind="process", command=None, text=None, start=True, **options):
        """`options` replace those of CONFIG, and None takes one away. Machine.pm describes the kinds."""
        config = sorted({**CONFIG, **options}.items())
        self.config_file(vm).write_text(text or "".join(f"{key}: {value}\n" for key, value in config if value))
        command = command or {"process": IDLE_PROCESS, "empty": EMPTY_QEMU}[kind]
        (self.folder / "machines" / vm).write_text("\n".join([kind, *map(str, command)]))
        if start:
            self.qm("start", vm)

    def add_volume(self, volume, path):
        (self.folder / "paths" / volume.replace("/", "_")).write_text(str(path))

    def add_program(self, name, script):
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def answer(self, path, reply):
        text = reply if isinstance(reply, str) else json.dumps(reply)
        (self.folder / "answers" / path.replace("/", "_")).write_text(text)

    def join_cluster(self, *, nodes, online, qdevice=False, link="192.0.2.1"):
        extra = int(qdevice)
        needed = (nodes + extra) // 2 + 1
        quorate = online + extra >= needed
        cluster = {"type": "cluster", "name": "farm", "nodes": nodes, "quorate": int(quorate)}
        members = [{"type": "node", "name": f"node{n}", "local": int(n == 1)} for n in range(nodes, 0, -1)]
        self.answer("/cluster/status", [cluster, *members])
        self.answer("/cluster/config/nodes", [{"name": "node1", "ring0_addr": link}])
        flags = "    A,V,NMW" if qdevice else ""
        rows = [f"0x{n:08x}          1{flags} 192.0.2.{n}{' (local)' * (n == 1)}\n" for n in range(1, online + 1)]
        self.answer(
            "pvecm",
            f"Votequorum information\n----------------------\nExpected votes:   {nodes + extra}\n"
            f"Total votes:      {online + extra}\nQuorum:           {needed} {'' if quorate else 'Activity blocked'}\n"
            f"\nMembership information\n----------------------\n    Nodeid      Votes Name\n{''.join(rows)}"
            + "0x00000000          1            Qdevice\n"
            * extra,
        )

    def manage_by_ha(self, sid, *, node="node1", state="started", mode="idle"):
        service = {"type": "service", "sid": sid, "node": node, "state": state, "request_state": state}
        manager = {
            "type": "lrm",
            "node": "node1",
            "status": f"node1 ({mode}, watchdog standby, Thu Jan  1 00:00:00 2026)",
        }
        self.answer("/cluster/ha/status/current", [{"type": "quorum", "node": "node1"}, manager, service])

    def fault(self, name, times=10_000):
        """`backup`, `deaf`, `start`, `hold-start`, `paused`, `storage` or `api`: see pve.pl."""
        (self.folder / "faults" / name).write_text(str(times))

    def refuse_to_start_with(self, option):
        self.answer("refused_option", option)

    def kill_at_the_restart(self, arguments):
        """Run bench until the VM is down, then kill it, and the restart too, which would finish by itself."""
        self.fault("hold-start", 1)
        held = self.folder / "held"
        with subprocess.Popen([sys.executable, "-m", "bench", *arguments], stdin=subprocess.DEVNULL) as run:
            wait_until(lambda: run.poll() is not None or (held.exists() and held.read_text()), "the restart", 1800)
            run.kill()
        os.killpg(int(held.read_text()), signal.SIGKILL)

    def qm(self, *arguments):
        done = subprocess.run([self.bin / "qm", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def config_file(self, vm="101"):
        return self.folder / "qemu-server" / f"{vm}.conf"

    def calls(self, prefix=""):
        return [line for line in (self.folder / "calls").read_text().splitlines() if line.startswith(prefix)]

    def pid(self, vm="101"):
        with contextlib.suppress(OSError, ValueError):
            pid, birth = (self.folder / "run" / f"{vm}.born").read_text().split()
            stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            if stat[0] != "Z" and stat[19] == birth:
                return int(pid)
        return None

    def affinities(self, vm="101"):
        """The CPU sets that the VM's threads have, asked of the kernel."""
        found = set()
        for thread in os.listdir(f"/proc/{self.pid(vm)}/task"):
            with contextlib.suppress(ProcessLookupError):
                found.add(frozenset(os.sched_getaffinity(int(thread))))
        return found

    def close(self):
        (self.folder / "held").unlink(missing_ok=True)
        for machine in (self.folder / "machines").iterdir():
            if pid := self.pid(machine.name):
                os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def temporary_node():
    """pytest's folders are too long for a socket, and /tmp may be a tmpfs, which has no direct I/O."""
    with (
        tempfile.TemporaryDirectory(prefix="bench-pve-", dir="/var/tmp") as folder,
        contextlib.closing(StandIn(Path(folder).resolve())) as node,
    ):
        yield node
