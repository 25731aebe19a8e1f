"""One guest: a folder with a throw-away overlay of the image, a loopback port, and the QEMU that runs it."""

import contextlib
import dataclasses
import json
import os
import select
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Self

from lab import LabError, idle_states
from lab.image import image_folder, tail
from lab.qemu import Hardware, command_line
from lab.supervisor import DIE_WITH_PARENT

BOOT_LIMIT = 900  # seconds; only keeps a broken guest from being awaited for ever
LONGEST_SOCKET_PATH = 107


class Guest:
    """`options` are the fields of Hardware. A Guest made on the folder of a running one attaches to it."""

    def __init__(self, folder: Path | str, **options: Any) -> None:
        self.folder = Path(folder).resolve()
        self.hardware = Hardware(**options)
        self.ssh_config = self.folder / "ssh_config"
        self.qmp_socket = self.folder / "qmp.sock"
        self.agent_socket = self.folder / "qga.sock"
        self.destination = f"-F {shlex.quote(str(self.ssh_config))} lab"
        self.user_destination = f"-F {shlex.quote(str(self.ssh_config))} tester@lab"
        self._supervisor: subprocess.Popen[bytes] | None = None

    @property
    def port(self) -> int:
        return int((self.folder / "port").read_text())

    @property
    def pid(self) -> int | None:
        """QEMU's, which changes when the guest reboots (meanwhile, its supervisor's). None when the guest is off."""
        return self._live_pid("qemu.pid") or self._live_pid("supervisor.pid")

    def _live_pid(self, name: str) -> int | None:
        """Each process has its pid file among its arguments, so a stale file never names another."""
        pid_file = self.folder / name
        with contextlib.suppress(OSError, ValueError):
            pid = int(pid_file.read_text())
            if bytes(pid_file) in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                return pid
        return None

    def prepare(self) -> Self:
        """Make the guest's files and choose its port. A guest that has them keeps them, and so its disk."""
        if self.ssh_config.exists():
            return self
        if len(bytes(self.qmp_socket)) > LONGEST_SOCKET_PATH:
            raise LabError(f"{self.folder} is too long a path to hold a socket. Choose a shorter one.")
        image = image_folder(full=self.hardware.full)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_overlay(self.folder / "root.qcow2", image / "disk.img")
        for name in ("esp", "uefi-code", "uefi-vars") if self.hardware.uefi else ():
            write_overlay(self.folder / f"{name}.qcow2", image / f"{name}.img")
        if self.hardware.nvme_mb:
            write_random_disk(self.folder / "nvme.img", self.hardware.nvme_mb)
        if self.hardware.idle_states:
            idle_states.write_table(self.folder, self.hardware.cpus)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            (self.folder / "port").write_text(str(probe.getsockname()[1]))
        (self.folder / "known_hosts").write_text(f"lab {(image / 'host_key.pub').read_text()}")
        self.ssh_config.write_text(
            f"Host lab\nHostName 127.0.0.1\nPort {self.port}\nUser root\nHostKeyAlias lab\nIdentitiesOnly yes\n"
            f'IdentityFile "{image}/key"\nUserKnownHostsFile "{self.folder}/known_hosts"\nBatchMode yes\n'
        )
        return self

    def command_line(self) -> list[str]:
        """For a caller that starts QEMU itself, after `prepare`. multi0 then has one queue."""
        return command_line(self.hardware, self.folder, self.port)

    def start(self, *, wait: bool = True, outlive: bool = False) -> Self:
        """Boot. Unless `outlive`, the kernel ends QEMU when the calling thread ends, however that comes."""
        if self.pid:
            raise LabError(f"A guest is already running in {self.folder}.")
        self.prepare()
        command = [sys.executable, "-m", "lab.supervisor", str(self.folder / "supervisor.pid"), str(self.port)]
        command.append(json.dumps(dataclasses.asdict(self.hardware), default=str))
        with (self.folder / "qemu.log").open("w") as log:
            self._supervisor = subprocess.Popen(
                command if outlive else [*DIE_WITH_PARENT, *command],
                cwd=Path(__file__).parent.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if wait:
            try:
                self.wait_for_ssh()
            except BaseException:
                self.stop()
                raise
            sys.stderr.write((self.folder / "qemu.log").read_text())
        return self

    def stop(self) -> None:
        """Cut the power. The disk stays, and `start` boots it again."""
        # QEMU goes first, and is awaited, so that its port and disks are free on return.
        for name in ("qemu.pid", "supervisor.pid"):
            if pid := self._live_pid(name):
                with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid), "rb") as process:
                    signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                    select.select([process], [], [])
        if self._supervisor:
            self._supervisor.kill()
            self._supervisor.wait()
            self._supervisor = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def ssh(
        self, command: str, *, user: str = "root", stdin: str = "", timeout: float = 600
    ) -> subprocess.CompletedProcess[str]:
        """Run shell text through plain ssh, whatever its exit code."""
        client = ["ssh", "-F", str(self.ssh_config), "-l", user, "lab", command]
        return subprocess.run(client, input=stdin, capture_output=True, text=True, timeout=timeout)

    def run(self, command: str, *, user: str = "root", stdin: str = "", timeout: float = 600) -> str:
        """The stripped output of shell text that must succeed."""
        done = self.ssh(command, user=user, stdin=stdin, timeout=timeout)
        if done.returncode:
            raise LabError(f"In the guest, `{command}` exited {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout.strip()

    def qmp(self, command: str, **arguments: Any) -> Any:
        """What QEMU returns for one QMP command."""
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile() as lines:
            connection.connect(str(self.qmp_socket))
            replies = (reply for reply in map(json.loads, lines) if "return" in reply or "error" in reply)
            for request in ({"execute": "qmp_capabilities"}, {"execute": command, "arguments": arguments}):
                connection.sendall(json.dumps(request).encode())
                reply = next(replies, {"error": "the connection closed"})
                if "error" in reply:
                    raise LabError(f"QMP {command} failed: {reply['error']}")
        return reply["return"]

    def reboot(self) -> None:
        old_boot = self.wait_for_ssh()
        self.ssh("systemctl reboot")
        self.wait_for_ssh(other_than=old_boot)

    def wait_for_ssh(self, other_than: str = "") -> str:
        """The boot id, once the guest answers with one that is not `other_than`."""
        deadline = time.monotonic() + BOOT_LIMIT
        # QEMU accepts a connection before the guest can, and then retries ever more slowly: a fresh one is quicker.
        probe = ["ssh", "-F", str(self.ssh_config), "-o", "ConnectTimeout=8", "-o", "ServerAliveInterval=10", "lab"]
        while time.monotonic() < deadline:
            if self._supervisor and self._supervisor.poll() is not None:
                raise LabError(f"QEMU has ended:\n{tail(self.folder / 'qemu.log')}")
            answer = subprocess.run([*probe, "cat /proc/sys/kernel/random/boot_id"], input=b"", capture_output=True)
            if (boot := answer.stdout.decode().strip()) not in ("", other_than):
                return boot
            time.sleep(0.5)
        raise LabError(f"The guest did not answer in {BOOT_LIMIT} s. Its console:\n{tail(self.folder / 'console.log')}")


def write_overlay(path: Path, base: Path) -> None:
    subprocess.run(["qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", base, path], check=True)


def write_random_disk(path: Path, megabytes: int) -> None:
    """Real data throughout: a disk of zeros can be read without touching storage."""
    with path.open("wb") as disk:
        for _ in range(megabytes):
            disk.write(os.urandom(1 << 20))
