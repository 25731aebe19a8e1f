"""Whether a program is installed on a host, and what to say if it is not."""

from __future__ import annotations

from bench.hosts import Host
from bench.model.errors import BenchError
from bench.model.findings import Finding


def missing_program(host: Host, program: str, package: str = "") -> Finding | None:
    if host.has(program):
        return None
    how = f"apt install {package or program}" if host.system == "Linux" else f"dnf install {package or program}"
    return Finding(f"{host.name}: {program} is not installed. Install it there, for example with `{how}`.", blocks=True)


def require_program(host: Host, program: str, package: str = "") -> None:
    if missing := missing_program(host, program, package):
        raise BenchError(missing.text)
