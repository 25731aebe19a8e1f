from __future__ import annotations

import json

import click

from bench.cli.options import json_option, ssh_option, sudo_option
from bench.cli.target import open_target, print_lines, sysroot_option


@click.command()
@ssh_option
@sudo_option
@sysroot_option
@json_option
def command(ssh: str | None, sudo: bool, sysroot: str | None, as_json: bool) -> None:
    """Show a host's sockets, NUMA nodes, L3 groups, SMT siblings, NICs and NVMe/TCP queues."""
    from bench.system import inspection

    with open_target(ssh, sudo, sysroot) as files:
        sections = inspection.inspect_host(files)
    if as_json:
        click.echo(json.dumps(inspection.as_json(sections)))
    else:
        print_lines(line for section in sections for line in section.lines())
