"""The machine that bench runs on."""

from __future__ import annotations

import os

from bench.hosts.base import Host, HostSpec
from bench.hosts.process import Process


class LocalHost(Host):
    def __init__(self, spec: HostSpec | None = None) -> None:
        super().__init__(spec or HostSpec())

    @property
    def address(self) -> str | None:
        return self.spec.address

    def _launch(self, script: str, *, stdin: bytes, limit: float | None, lifeline: bool = False) -> Process:
        sudo = ["sudo", "-n"] if self.spec.sudo and os.geteuid() != 0 else []
        return Process([*sudo, "sh", "-c", script], stdin=stdin, limit=limit, lifeline=lifeline)
