"""The host that `inspect`, `doctor` and `core-latency` look at: this machine, one over SSH, or a saved tree."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

import click

from bench.model.characters import printable
from bench.model.cpusets import parse_cpu_list
from bench.model.errors import BenchError

if TYPE_CHECKING:
    from click.decorators import FC

    from bench.hosts import Files, Host

sysroot_option = click.option("--sysroot", metavar="DIR", help="A saved tree that holds a host's sys/ and proc/.")


def cpus_option(help_text: str) -> Callable[[FC], FC]:
    def parse(_context: click.Context, _option: click.Parameter, text: str | None) -> list[int]:
        try:
            return parse_cpu_list(text or "")
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return click.option("--cpus", metavar="LIST", callback=parse, help=help_text)


@contextmanager
def connected(ssh: str | None, sudo: bool = False) -> Iterator[Host]:
    from bench.hosts import HostSpec, open_host

    name = "local" if ssh is None else ssh
    if not name.strip():
        raise BenchError("--ssh is empty. Name a host, or leave it out to look at this machine.")
    host = open_host(HostSpec(name=name, ssh=None if name == "local" else name, sudo=sudo))
    try:
        host.run("true")
        yield host
    finally:
        host.close()


def open_target(ssh: str | None, sudo: bool, sysroot: str | None) -> AbstractContextManager[Files]:
    from bench.hosts.sysroot import Sysroot

    if sysroot is None:
        return connected(ssh, sudo)
    if ssh or sudo:
        raise BenchError("--sysroot reads a folder on this machine. Leave out --ssh and --sudo, or --sysroot.")
    return nullcontext(Sysroot(sysroot))


def print_lines(lines: Iterable[str]) -> None:
    """The lines hold names that come from the host, and must not steer the terminal."""
    for line in lines:
        click.echo(printable(line, "?"))
