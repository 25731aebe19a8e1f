"""Whether the process that owns a run still lives. A process id alone will not do: ids are reused."""

from __future__ import annotations

import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def this_process() -> dict[str, Any]:
    return {"machine": socket.gethostname(), "boot": _boot_id(), "pid": os.getpid(), "since": _start_time(os.getpid())}


def is_alive(owner: Mapping[str, Any]) -> bool | None:
    """None for a process on another machine, of which nothing can be said from here."""
    if not owner:
        return False
    if owner["boot"] != _boot_id():
        return False if owner["machine"] == socket.gethostname() else None
    return bool(_start_time(owner["pid"]) == owner["since"])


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
