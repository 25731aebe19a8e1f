"""The process that is at work on a run, and whether it still lives. A process id alone will not do: ids are reused."""

from __future__ import annotations

import hashlib
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Owner:
    machine: str = ""
    boot: str = ""
    pid: int = 0
    since: str | None = None
    machine_id: str | None = None  # release 0.1.0 stored neither this nor `pids`
    pids: str | None = None  # the pid namespace

    def __str__(self) -> str:
        return f"process {self.pid} on {self.machine}"

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> Owner | None:
        return cls(**{name: stored[name] for name in cls.__dataclass_fields__ if name in stored}) if stored else None


def this_process() -> Owner:
    return Owner(
        socket.gethostname(), _boot_id(), os.getpid(), _start_time(os.getpid()), _machine_id(), _pid_namespace()
    )


def is_alive(owner: Owner | None) -> bool | None:
    """Gives None if this process cannot tell, as for an owner on another machine or in another pid namespace."""
    if owner is None:
        return False
    if owner.boot != _boot_id():
        return False if owner.machine == socket.gethostname() and owner.machine_id in (None, _machine_id()) else None
    if owner.pids not in (None, _pid_namespace()):
        return None
    started = _start_time(owner.pid)
    return None if started is None and _is_hidden(owner.pid) else started == owner.since


def machine_digest(machine_id: str) -> str:
    """bench stores a digest, because the machine id itself is confidential."""
    return machine_id and hashlib.sha256(f"bench {machine_id}".encode()).hexdigest()[:16]


@cache
def _machine_id() -> str:
    return machine_digest(_read_or_empty("/etc/machine-id"))


def _boot_id() -> str:
    return _read_or_empty("/proc/sys/kernel/random/boot_id") or socket.gethostname()


def _pid_namespace() -> str:
    return os.path.basename(os.path.realpath("/proc/self/ns/pid"))


def _start_time(pid: int) -> str | None:
    if not os.path.exists("/proc/self"):
        return None if _signal_error(pid) else "unknown"
    fields = _read_or_empty(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return fields[19] if fields and fields[0] not in "ZX" else None


def _is_hidden(pid: int) -> bool:
    """/proc may be mounted so that it shows no other user's processes."""
    return isinstance(_signal_error(pid), PermissionError) and not os.path.exists(f"/proc/{pid}")


def _signal_error(pid: int) -> Exception | None:
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return error
    return None


def _read_or_empty(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""
