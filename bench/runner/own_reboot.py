"""Going on after a reboot of the machine that bench runs on."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Sequence

from bench.runner.journal import Journal

_UNIT = "bench-resume.service"
_UNIT_PATH = f"/etc/systemd/system/{_UNIT}"
_LINK_PATH = f"/etc/systemd/system/multi-user.target.wants/{_UNIT}"
_KEPT_VARIABLES = (
    *("PATH", "HOME", "PYTHONPATH", "XDG_STATE_HOME", "PGPASSFILE"),
    *("BENCH_STATE_DIR", "BENCH_HOST_TIMEOUT", "BENCH_UNDO_TIMEOUT", "BENCH_HANG_MARGIN"),
)


def can_come_back(journal: Journal) -> bool:
    # As another user, the unit would hand root to whoever can write this installation.
    return os.geteuid() == 0 and journal.host.run("[ -d /run/systemd/system ]", check=False).ok


def arrange_return(journal: Journal, arguments: Sequence[str]) -> None:
    """Have the next boot run `bench ARGUMENTS`, once."""
    journal.last_commands = [shlex.join(["rm", "-f", _UNIT_PATH, _LINK_PATH])]
    journal.save()
    environment = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    text = unit_text([sys.executable, "-m", "bench", *arguments], os.getcwd(), environment)
    folder = os.path.dirname(_LINK_PATH)
    journal.host.run(f"cat > {_UNIT_PATH} && mkdir -p {folder} && ln -sf {_UNIT_PATH} {_LINK_PATH} && sync", stdin=text)


def unit_text(command: Sequence[str], folder: str, environment: dict[str, str]) -> str:
    words = ["/usr/bin/env", "-C", folder, *(f"{name}={value}" for name, value in environment.items()), *command]
    return f"""[Unit]
Description=Go on with a bench run after a reboot
Wants=network-online.target
After=network-online.target remote-fs.target multi-user.target

[Service]
ExecStartPre=/bin/rm -f {_UNIT_PATH} {_LINK_PATH}
ExecStart={" ".join(map(_quoted, words))}
SuccessExitStatus=4
KillMode=mixed
TimeoutStopSec=20min
"""


def _quoted(word: str) -> str:
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%"), ("$", "$$")):
        word = word.replace(special, escaped)
    return f'"{word}"'
