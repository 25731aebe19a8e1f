"""Whether the process that owns a run still lives. A process id alone will not do: ids are reused."""

from __future__ import annotations

import hashlib
import os
import socket
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any


def this_process() -> dict[str, Any]:
    place = {"machine": socket.gethostname(), "machine_id": _machine_id(), "boot": _boot_id(), "pids": _pid_namespace()}
    return {**place, "pid": os.getpid(), "since": _start_time(os.getpid())}


def is_alive(owner: Mapping[str, Any]) -> bool | None:
    """None where nothing can be said from here: on another machine, or in another pid namespace."""
    if not isinstance(owner.get("pid"), int):
        return False
    if owner.get("boot") != _boot_id():
        here = owner.get("machine") == socket.gethostname() and owner.get("machine_id", _machine_id()) == _machine_id()
        return False if here else None
    if owner.get("pids", _pid_namespace()) != _pid_namespace():
        return None
    started = _start_time(owner["pid"])
    return None if started is None and _is_hidden(owner["pid"]) else started == owner.get("since")


@cache
def _machine_id() -> str:
    try:
        return hashlib.sha256(b"bench " + Path("/etc/machine-id").read_bytes().strip()).hexdigest()[:16]
    except OSError:
        return ""


def _pid_namespace() -> str:
    try:
        return os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""


def _is_hidden(pid: int) -> bool:
    """/proc may be mounted so that it shows no other user's processes."""
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, PermissionError) and not Path(f"/proc/{pid}").exists()
    return False


def _boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()


def _start_time(pid: int) -> str | None:
    try:
        if not Path("/proc/self").exists():
            os.kill(pid, 0)
            return "unknown"
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] in "ZX" else fields[19]
