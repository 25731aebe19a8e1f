"""A real OpenSSH server on loopback, with keys, a journal folder and a client configuration of its own."""

import contextlib
import getpass
import itertools
import os
import pty
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.waiting import wait_until

_RANGE = 500


def _own_ports():
    """A range that no other worker or run of the tests uses: this process holds its first port to the end."""
    with socket.socket() as claim:
        for first in range(30_000, 10_000, -_RANGE):
            try:
                claim.bind(("127.0.0.1", first))
            except OSError:
                continue
            yield from itertools.cycle(range(first + 1, first + _RANGE))


_PORTS = _own_ports()


def free_port():
    """It stays free while its server restarts. One that the kernel picks may go to another socket."""
    for port in itertools.islice(_PORTS, _RANGE):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")


class Sshd:
    """`destination` is what a scenario's `ssh:` takes. `wrapper` is a command to start the server under."""

    def __init__(self, folder, *, environment=None, wrapper=(), address="127.0.0.1"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.state_dir = self.folder / "state"
        self.port = free_port()
        self._wrapper = list(wrapper)
        for key in ("host_key", "client_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key], check=True)
        variables = {"BENCH_STATE_DIR": self.state_dir, "HOME": self.folder}
        variables |= {"_BENCH_CLAIMS": os.environ.get("_BENCH_CLAIMS", self.folder), **(environment or {})}
        (self.folder / "sshd_config").write_text(
            f"ListenAddress {address}:{self.port}\nHostKey {self.folder}/host_key\nPidFile {self.folder}/pid\n"
            f"AuthorizedKeysFile {self.folder}/client_key.pub\nStrictModes no\nUsePAM no\nPasswordAuthentication no\n"
            "SetEnv " + " ".join(f'"{name}={value}"' for name, value in variables.items()) + "\n"
        )
        (self.folder / "known_hosts").write_text(f"test-host {(self.folder / 'host_key.pub').read_text()}")
        (self.folder / "ssh_config").write_text(
            f"Host test-host\nHostName {address}\nPort {self.port}\nUser {getpass.getuser()}\nHostKeyAlias test-host\n"
            f"IdentityFile {self.folder}/client_key\nIdentitiesOnly yes\nUserKnownHostsFile {self.folder}/known_hosts\n"
            "KexAlgorithms curve25519-sha256\n"  # the default takes several times the CPU of the rest of a login
        )
        self.destination = f"-F {shlex.quote(str(self.folder / 'ssh_config'))} test-host"

    @property
    def command(self):
        """The server in the foreground, also for a test that has a VM start it."""
        program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        return [program, "-D", "-f", str(self.folder / "sshd_config")]

    def start(self):
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # sshd insists on it when it runs as root
        (self.folder / "pid").unlink(missing_ok=True)
        self._server = subprocess.Popen([*self._wrapper, *self.command, "-E", self.folder / "log"])
        wait_until((self.folder / "pid").exists, "sshd to listen")
        return self

    def cut_connections(self):
        """End every login at once, as a broken link does. Commands under way go on."""
        for pid in _children(self._server.pid):
            for login in (*(child for child in _children(pid) if _name(child).startswith("sshd")), pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(login, signal.SIGKILL)

    def stop(self):
        if self._server.poll() is None:
            self._server.send_signal(signal.SIGSTOP)
            self.cut_connections()
            self._server.kill()
            self._server.wait()


def bench_with_a_password(*arguments):
    """bench on a terminal, where ssh's own helper answers each prompt with `sesame`."""
    typist = Path("typist").absolute()
    typist.write_text("#!/bin/sh\necho sesame\n")
    typist.chmod(0o755)
    typing = {**os.environ, "SSH_ASKPASS": str(typist), "SSH_ASKPASS_REQUIRE": "force"}
    keyboard, terminal = pty.openpty()
    with open(keyboard), open(terminal):
        command = [sys.executable, "-m", "bench", *arguments]
        return subprocess.run(command, stdin=terminal, env=typing, capture_output=True, text=True, timeout=600)


def _children(pid):
    return [int(word) for word in subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()]


def _name(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text()
    return ""


@pytest.fixture
def sshd(tmp_path):
    server = Sshd(tmp_path / "sshd").start()
    yield server
    server.stop()
