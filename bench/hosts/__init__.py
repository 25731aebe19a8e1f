"""Run a command or read a file, locally or over OpenSSH; and facts about a host."""

from bench.hosts.base import CommandFailed, Completed, Files, Host, HostLost, HostSpec
from bench.hosts.local import LocalHost
from bench.hosts.process import Process
from bench.hosts.ssh import SshHost

__all__ = [
    "CommandFailed",
    "Completed",
    "Files",
    "Host",
    "HostLost",
    "HostSpec",
    "LocalHost",
    "Process",
    "SshHost",
    "open_host",
]


def open_host(spec: HostSpec) -> Host:
    """The host that `spec` describes. It connects on first use."""
    return SshHost(spec) if spec.ssh else LocalHost(spec)
