"""The host that `inspect` and `doctor` look at: this machine, one over SSH, or a saved tree."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from bench.errors import BenchError

if TYPE_CHECKING:
    from bench.hosts import Files

sysroot_option = click.option("--sysroot", metavar="DIR", help="A saved tree that holds a host's sys/ and proc/.")


@contextmanager
def open_target(ssh: str | None, sudo: bool, sysroot: str | None) -> Iterator[Files]:
    from bench.hosts import HostSpec, open_host
    from bench.hosts.sysroot import Sysroot

    if "" in (ssh, sysroot):
        raise BenchError("--ssh or --sysroot is empty. Give it a value, or leave it out to look at this machine.")
    if sysroot:
        if ssh or sudo:
            raise BenchError("--sysroot reads a folder on this machine. Leave out --ssh and --sudo, or --sysroot.")
        yield Sysroot(sysroot)
        return
    host = open_host(HostSpec(name=ssh or "local", ssh=None if ssh == "local" else ssh, sudo=sudo))
    try:
        host.run("true")
        yield host
    finally:
        host.close()


def print_lines(lines: Iterable[str]) -> None:
    """Names come from the host, and must not steer the terminal."""
    for line in lines:
        click.echo(re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", line))
