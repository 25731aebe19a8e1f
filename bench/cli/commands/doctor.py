from __future__ import annotations

import contextlib
import json
from dataclasses import asdict

import click

from bench.cli.options import json_option, ssh_option, sudo_option
from bench.cli.target import connected, cpus_option, open_target, print_lines, sysroot_option


@click.command()
@ssh_option
@sudo_option
@sysroot_option
@click.option("--interface", "interfaces", metavar="NAME", multiple=True, help="Only this NIC, bond or bridge.")
@cpus_option("The workload's CPUs, to check against the NIC's node and interrupts.")
@click.option("--peer", metavar="DEST", help="The other end of the traffic, as ssh names it, to compare MTUs with.")
@json_option
def command(
    ssh: str | None,
    sudo: bool,
    sysroot: str | None,
    interfaces: tuple[str, ...],
    cpus: list[int],
    peer: str | None,
    as_json: bool,
) -> None:
    """Find what will spoil a measurement on a host. It changes nothing."""
    from bench.system import doctor

    if peer and sysroot:
        raise click.UsageError("--peer needs a live host. Leave out --peer or --sysroot.")
    with open_target(ssh, sudo, sysroot) as files, connected(peer) if peer else contextlib.nullcontext() as other:
        diagnoses = doctor.examine(files, interfaces, cpus, other)
    if as_json:
        click.echo(json.dumps(list(map(asdict, diagnoses)), indent=2))
    else:
        print_lines(doctor.lines(diagnoses))
