"""Going on after a reboot of the machine that bench runs on."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Sequence

from bench.changes import units
from bench.changes.journal import Journal

_UNIT = "bench-resume"
_KEPT_VARIABLES = (
    *("PATH", "HOME", "PYTHONPATH", "XDG_STATE_HOME", "PGPASSFILE"),
    *("BENCH_STATE_DIR", "BENCH_HOST_TIMEOUT", "BENCH_UNDO_TIMEOUT", "BENCH_HANG_MARGIN", "BENCH_LEASE"),
)


def can_come_back(journal: Journal) -> bool:
    # As another user, the unit would hand root to whoever can write this installation.
    return os.geteuid() == 0 and journal.host.run("[ -d /run/systemd/system ]", check=False).ok


def arrange_return(journal: Journal, arguments: Sequence[str]) -> None:
    """Have the next boot run `bench ARGUMENTS`, once."""
    journal.last_commands = [shlex.join(units.removal(_UNIT))]
    journal.save()
    environment = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    units.install(journal.host, _UNIT, unit_text([sys.executable, "-m", "bench", *arguments], os.getcwd(), environment))


def unit_text(command: Sequence[str], folder: str, environment: dict[str, str]) -> str:
    words = ["/usr/bin/env", "-C", folder, *(f"{name}={value}" for name, value in environment.items()), *command]
    once = f"ExecStartPre={shlex.join(units.removal(_UNIT))}"
    ending = ("SuccessExitStatus=4", "KillMode=mixed", "TimeoutStopSec=20min")
    return units.unit("Go on with a bench run after a reboot", words, once, *ending)
