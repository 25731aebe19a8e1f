"""Run a command or read a file, locally or over OpenSSH."""

from bench.hosts.base import Files, Host, HostLost, LocalHost
from bench.hosts.process import CommandFailed, Completed, Process
from bench.hosts.ssh import SshHost
from bench.model.checkpoint import HostSpec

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
