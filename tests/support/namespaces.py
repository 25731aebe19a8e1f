"""Two hosts of our own: network namespaces joined by a veth pair, each with its own /sys, host name and SSH login.

Nothing is added to this machine's own network, and no route leads out. They share its CPUs, IRQs, services and
files, so a scenario must leave those alone here.
"""

import contextlib
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.sshd import Sshd

INTERFACE = "test0"
_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
# `cat` holds the namespaces, and ends with whoever made them.
_HOLD = """mount -t sysfs sysfs /sys && mount -o bind,ro /proc/irq /proc/irq && echo "$0" >/proc/sys/kernel/hostname &&
ip link set lo up && echo ready && exec cat"""


class NoNamespaces(Exception):
    pass


class NamespaceHost:
    """`destination` is what a scenario's `ssh:` takes; `address` is also its SSH address."""

    interface = INTERFACE

    def __init__(self, folder, name, address):
        self.name, self.address = name, address
        self._folder, self._server = Path(folder, name), None
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "--uts", "sh", "-c", _HOLD, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env={**os.environ, "PATH": _PATH},
        )
        if (answer := self._holder.stdout.readline().strip()) != "ready":
            self.close()
            raise NoNamespaces(f"network namespaces cannot be made here (root is needed): {answer}")
        self.pid = self._holder.pid
        self._enter = ["nsenter", "--target", str(self.pid), "--net", "--mount", "--uts"]
        # The client starts an sshd inside for each connection, so that no link to this machine is needed.
        login = Sshd(Path(folder, name), address=address)
        os.makedirs("/run/sshd", exist_ok=True)
        server = [shutil.which("sshd", path=_PATH), "-i", "-f", f"{login.folder}/sshd_config"]
        with (login.folder / "ssh_config").open("a") as config:
            config.write(f"ProxyCommand {shlex.join([*self._enter, *server, '-E', f'{login.folder}/log'])}\n")
        self.destination, self.state_dir = login.destination, login.state_dir

    def run(self, script):
        """The output of shell text run inside, without going through bench or SSH."""
        command = [*self._enter, "sh", "-c", script]
        done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PATH": _PATH})
        assert done.returncode == 0, f"{script}: {done.stderr}"
        return done.stdout.strip()

    def listen_for(self, other):
        """A destination whose login really crosses the link from `other`, so that a change can cut it."""
        self._server = Sshd(self._folder / "over-the-link", address=self.address, wrapper=self._enter).start()
        relay = "exec 3<>/dev/tcp/%h/%p; cat <&3 & exec cat >&3"
        with (self._server.folder / "ssh_config").open("a") as config:
            config.write(f"ProxyCommand {shlex.join([*other._enter, 'bash', '-c', relay])}\n")
        return self._server.destination

    def close(self):
        if self._server:
            self._server.stop()
        self._holder.communicate()


@contextlib.contextmanager
def joined_namespaces(folder, queues=4):
    with contextlib.ExitStack() as stack:
        client, server = (
            stack.enter_context(contextlib.closing(NamespaceHost(folder, name, f"198.18.0.{number}")))
            for number, name in enumerate(("sender", "receiver"), 1)
        )
        end = f"{INTERFACE} numrxqueues {queues} numtxqueues {queues}"
        client.run(f"ip link add {end} type veth peer name {end} netns {server.pid}")
        for host in (client, server):
            host.run(f"ip address add {host.address}/24 dev {INTERFACE} && ip link set {INTERFACE} up")
        yield client, server


@pytest.fixture
def two_hosts(tmp_path):
    """`client, server = two_hosts`."""
    try:
        with joined_namespaces(tmp_path / "hosts") as hosts:
            yield hosts
    except NoNamespaces as reason:
        pytest.skip(str(reason))
