"""What keeps a test's runs apart from every other run on this machine."""

import contextlib
import os
import signal
from pathlib import Path


def claims_folder(tmp_path):
    """Beside the test's folder, which some tests expect to stay empty."""
    folder = tmp_path.with_name(f"{tmp_path.name}-claims")
    folder.mkdir(exist_ok=True)
    return folder


def end_leases(folder):
    """The watchers that a test's killed runs have left. Each is known by its file and its command line."""
    for mark in folder.rglob("bench-*.watcher.*"):
        pid = int(mark.name.partition(".watcher.")[2].partition(".")[0])
        with contextlib.suppress(OSError):
            if bytes(folder) in Path(f"/proc/{pid}/cmdline").read_bytes():
                children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
                for each in (pid, *map(int, children)):
                    os.kill(each, signal.SIGKILL)
