"""The commands that look at a host, and change nothing: this machine, one over SSH, or a saved tree."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from bench.cli.options import json_option, ssh_option, sudo_option
from bench.model.characters import printable
from bench.model.cpusets import parse_cpu_list
from bench.model.errors import BenchError
from bench.model.quantities import format_duration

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
def _connected(ssh: str | None, sudo: bool = False) -> Iterator[Host]:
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


def _open_target(ssh: str | None, sudo: bool, sysroot: str | None) -> AbstractContextManager[Files]:
    from bench.hosts.sysroot import Sysroot

    if sysroot is None:
        return _connected(ssh, sudo)
    if ssh or sudo:
        raise BenchError("--sysroot reads a folder on this machine. Leave out --ssh and --sudo, or --sysroot.")
    return nullcontext(Sysroot(sysroot))


def _print_lines(lines: Iterable[str]) -> None:
    """The lines hold names that come from the host, and must not steer the terminal."""
    for line in lines:
        click.echo(printable(line, "?"))


@click.command()
@ssh_option
@sudo_option
@sysroot_option
@json_option
def inspect(ssh: str | None, sudo: bool, sysroot: str | None, as_json: bool) -> None:
    from bench.system import inspection

    with _open_target(ssh, sudo, sysroot) as files:
        sections = inspection.inspect_host(files)
    if as_json:
        click.echo(json.dumps(inspection.as_json(sections)))
    else:
        _print_lines(line for section in sections for line in section.lines)


@click.command()
@ssh_option
@sudo_option
@sysroot_option
@click.option("--interface", "interfaces", metavar="NAME", multiple=True, help="Only this NIC, bond or bridge.")
@cpus_option("The workload's CPUs, to check against the NIC's node and interrupts.")
@click.option("--peer", metavar="DEST", help="The other end of the traffic, as ssh names it, to compare MTUs with.")
@json_option
def doctor(
    ssh: str | None,
    sudo: bool,
    sysroot: str | None,
    interfaces: tuple[str, ...],
    cpus: list[int],
    peer: str | None,
    as_json: bool,
) -> None:
    """Find what will spoil a measurement on a host. It changes nothing."""
    from bench.system.doctor import examine, lines

    if peer and sysroot:
        raise click.UsageError("--peer needs a live host. Leave out --peer or --sysroot.")
    with _open_target(ssh, sudo, sysroot) as files, _connected(peer) if peer else nullcontext() as other:
        diagnoses = examine(files, interfaces, cpus, other)
    if as_json:
        click.echo(json.dumps(list(map(asdict, diagnoses)), indent=2))
    else:
        _print_lines(lines(diagnoses))


@click.command()
@click.argument("file", type=click.File("rb"), required=False)
@ssh_option
@sysroot_option
@cpus_option("The CPUs to measure, or those that a CSV's rows stand for.")
@click.option("--samples", type=click.IntRange(2, 100_000), default=300, help="For each pair of CPUs. Default: 300.")
@click.option("--chart", type=click.Path(dir_okay=False, path_type=Path), help="Draw the matrix in this SVG or PNG.")
@json_option
def core_latency(
    file: BinaryIO | None,
    ssh: str | None,
    sysroot: str | None,
    cpus: list[int],
    samples: int,
    chart: Path | None,
    as_json: bool,
) -> None:
    """Group CPUs by core-to-core latency, and check the groups against L3.

    Runs core-to-core-latency, or reads its text or CSV from FILE. With FILE, --ssh or --sysroot names the host to
    check against; `--ssh local` is this machine.
    """
    from bench.analysis.core_latency import find_groups
    from bench.cli.layout import echo_warnings
    from bench.system import core_latency as sources
    from bench.system.topology import read_topology

    if chart and chart.suffix.lower() not in (".svg", ".png"):
        raise click.BadParameter("End its name with .svg or .png.", param_hint="--chart")
    topology = None
    if file:
        if ssh is not None or sysroot is not None:
            with _open_target(ssh, False, sysroot) as files:
                topology = read_topology(files)
        first, *others = sources.read_matrices(file, getattr(file, "name", "The input"))
        if others:
            echo_warnings([f"the file holds {len(others) + 1} matrices; this is the first."])
        matrix = sources.with_cpus(first, cpus, topology)
        if matrix.spare_column and not cpus and topology is None:
            doubt = "the CSV has one more column than it has CPUs. If its last row was cut off, a CPU is missing"
            echo_warnings([f"{doubt}; --cpus checks their number."])
    elif sysroot is not None:
        raise click.UsageError("Nothing can be measured in a saved tree. Give a FILE, or leave out --sysroot.")
    else:
        with _connected(ssh) as host:
            topology = read_topology(host)
            chosen = sources.cpus_to_measure(host, topology, cpus)
            duration = format_duration(max(sources.expected_seconds(chosen, samples), 1))
            click.echo(f"Measuring {len(chosen)} CPUs on {host.name}: about {duration}.", err=True)
            matrix = sources.measure(host, topology, chosen, samples)
    grouping = find_groups(matrix, topology)
    if as_json:
        click.echo(json.dumps(grouping.as_json()))
    else:
        _print_lines(grouping.lines())
    if chart:
        from bench.report.charts.core_latency import matrix_chart
        from bench.report.style import save

        save(matrix_chart(grouping), chart)
        click.echo(f"Drawn in {chart}", err=True)
