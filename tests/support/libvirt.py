"""A real libvirtd of the test's own. It is an ordinary user's, and keeps everything in a temporary folder."""

import contextlib
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

from tests.support.waiting import wait_until

SCENARIO = Path(__file__).parents[2] / "scenarios" / "libvirt-qd1.yaml"
# A boot sector that is a whole guest. It arms the ACPI power button, halts until that is pressed, and powers off.
POWER_BUTTON = bytes.fromhex(
    "ba0206 b80001 ef"  # out 0x602, 0x100
    "fb f4 ba0006 ed f6c401 74f5"  # sti; hlt; until in 0x600 has 0x100
    "ba0406 b80020 ef ebfe"  # out 0x604, 0x2000
)
DEAF = bytes.fromhex("fa f4")
DOMAIN = """<domain type='qemu' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <name>{name}</name><uuid>{uuid}</uuid><memory unit='MiB'>{memory}</memory>{vcpu}{more}
  <os><type arch='x86_64' machine='{machine}'>hvm</type></os><features><acpi/></features>
  <devices>
    <controller type='usb' model='none'/><memballoon model='none'/>
    <disk type='file' device='disk'>
      <driver name='qemu' type='raw' cache='unsafe'/><source file='{boot}'/>
      <target dev='vda' bus='virtio'/><boot order='1'/>
    </disk>
    {devices}
  </devices>
</domain>"""
_CAPABILITIES = {}  # what one daemon has learnt of QEMU, which would take each of the others seconds


def boot_sector(code):
    return code.ljust(510, b"\0") + b"\x55\xaa"


def domain_xml(name, **parts):
    """`parts` fill the fields of DOMAIN."""
    usual = {"memory": 16, "vcpu": "<vcpu>2</vcpu>", "more": "", "machine": "pc"}
    return DOMAIN.format(name=name, uuid=uuid.uuid4(), **usual | parts)


class Daemon:
    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "bin"
        self.user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        (folder / "libvirt").mkdir()
        (folder / "libvirt/qemu.conf").write_text('stdio_handler = "file"\nsecurity_driver = "none"\nmax_core = 0\n')
        self.uri = f"qemu+unix:///session?socket={folder}/libvirt/libvirt-sock"
        self.bin.mkdir()
        # The domains of other tests are no guests of this host.
        (self.bin / "ps").write_text(
            f'#!/bin/sh\n{shutil.which("ps")} "$@" | awk \'!/guest=/ || index($0, "{folder}")\''
        )
        (self.bin / "ps").chmod(0o755)
        self._cache = folder / "libvirt/qemu/cache/capabilities"
        self._cache.mkdir(parents=True)
        for name, content in _CAPABILITIES.items():
            (self._cache / name).write_bytes(content)
        self.own(folder, *folder.rglob("*"))
        self.start()

    def own(self, *paths):
        for path in paths:
            os.chown(path, self.user.pw_uid, self.user.pw_gid)

    def start(self):
        folders = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"), self.folder)
        as_user = {"user": self.user.pw_uid, "group": self.user.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        with (self.folder / "daemon.log").open("a") as log:
            environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", **folders}
            self.process = subprocess.Popen(["libvirtd"], env=environment, cwd="/", stderr=log, **as_user)
        wait_until(lambda: self.try_virsh("uri").returncode == 0, "libvirtd to answer")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def file(self, name, content):
        (path := self.folder / name).write_bytes(content)
        self.own(path)
        return path

    def disk(self, target="vdb", bus="virtio", driver="cache='none'", more="", content=bytes(65536)):
        path = self.file(f"{target}.img", content)
        return (
            f"<disk type='file' device='disk'><driver name='qemu' type='raw' {driver}/><source file='{path}'/>"
            f"<target dev='{target}' bus='{bus}'/>{more}</disk>"
        )

    def add_vm(self, name="test", *, code=POWER_BUTTON, start=True, **parts):
        boot = self.file(f"{name}-boot.img", boot_sector(code).ljust(1 << 20, b"\0"))
        devices = "" if "devices" in parts or name != "test" else self.disk()
        self.virsh("define", "/dev/stdin", stdin=domain_xml(name, **{"boot": boot, "devices": devices} | parts))
        if start:
            self.virsh("start", name)

    def try_virsh(self, *words, stdin=None):
        return subprocess.run(["virsh", "-q", "-c", self.uri, *words], input=stdin, capture_output=True, text=True)

    def virsh(self, *words, stdin=None):
        done = self.try_virsh(*words, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def stored(self, name="test"):
        """As libvirt has it on disk."""
        return (self.folder / f"libvirt/qemu/{name}.xml").read_text()

    def running(self, name="test"):
        """The live XML's lines, without what differs at each start. libvirt may also reorder its controllers."""
        xml = re.sub(r"<domain .*|domain-[0-9]+| state='(dis)?connected'", "", self.virsh("dumpxml", name))
        return sorted(xml.splitlines())

    def pid(self, name="test"):
        with contextlib.suppress(OSError):
            return int((self.folder / f"libvirt/qemu/run/{name}.pid").read_text())
        return None

    def arguments(self, name="test"):
        return Path(f"/proc/{self.pid(name)}/cmdline").read_text()

    def affinities(self, name="test"):
        """Of the main thread, the vCPUs and the IOThreads, asked of the kernel."""
        found = {"main": os.sched_getaffinity(pid := self.pid(name))}
        for task in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                if (title := (task / "comm").read_text().strip()).startswith(("CPU ", "IO iothread")):
                    found[title] = os.sched_getaffinity(int(task.name))
        return found

    @contextlib.contextmanager
    def held_at_the_restart(self):
        """A one-off boot waits, with the VM down. Gives a function for the waiting process group, or None."""
        held, shim = self.folder / "held", self.bin / "virsh"
        wait = f"echo $(ps -o pgid= $$) > {held}; while [ -e {held} ]; do sleep 0.05; done"
        shim.write_text(f'#!/bin/sh\n[ "$4" != create ] || {{ {wait}; }}\nexec {shutil.which("virsh")} "$@"\n')
        shim.chmod(0o755)
        try:
            yield lambda: int(held.read_text() or 0) if held.exists() else None
        finally:
            held.unlink(missing_ok=True)

    def close(self):
        self.stop()
        _CAPABILITIES.update((path.name, path.read_bytes()) for path in self._cache.glob("*.xml"))
        for path in self.folder.glob("libvirt/qemu/run/*.pid"):
            with contextlib.suppress(OSError, ValueError):
                if str(self.folder) in Path(f"/proc/{(pid := int(path.read_text()))}/cmdline").read_text():
                    os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def temporary_libvirt(monkeypatch):
    """pytest's folders are too long for a socket, and /tmp may be a tmpfs, which has no direct I/O."""
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir="/var/tmp", ignore_cleanup_errors=True) as folder,
        contextlib.closing(Daemon(Path(folder).resolve())) as daemon,
    ):
        monkeypatch.setenv("LIBVIRT_DEFAULT_URI", daemon.uri)
        monkeypatch.setenv("PATH", f"{daemon.bin}:{os.environ['PATH']}")
        yield daemon
