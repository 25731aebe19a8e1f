from __future__ import annotations

import json
from pathlib import Path
from typing import BinaryIO

import click

from bench.cli.layout import echo_warnings
from bench.cli.options import json_option, ssh_option
from bench.cli.target import connected, cpus_option, open_target, print_lines, sysroot_option


@click.command()
@click.argument("file", type=click.File("rb"), required=False)
@ssh_option
@sysroot_option
@cpus_option("The CPUs to measure, or those that a CSV's rows stand for.")
@click.option("--samples", type=click.IntRange(2, 100_000), default=300, help="For each pair of CPUs. Default: 300.")
@click.option("--chart", type=click.Path(dir_okay=False, path_type=Path), help="Draw the matrix in this SVG or PNG.")
@json_option
def command(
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
    from bench.model.quantities import format_duration
    from bench.system import core_latency as sources
    from bench.system.topology import read_topology

    if chart and chart.suffix.lower() not in (".svg", ".png"):
        raise click.BadParameter("End its name with .svg or .png.", param_hint="--chart")
    topology = None
    if file:
        if ssh is not None or sysroot is not None:
            with open_target(ssh, False, sysroot) as files:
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
        with connected(ssh) as host:
            topology = read_topology(host)
            chosen = sources.cpus_to_measure(host, topology, cpus)
            duration = format_duration(max(sources.expected_seconds(chosen, samples), 1))
            click.echo(f"Measuring {len(chosen)} CPUs on {host.name}: about {duration}.", err=True)
            matrix = sources.measure(host, topology, chosen, samples)
    grouping = find_groups(matrix, topology)
    if as_json:
        click.echo(json.dumps(grouping.as_json()))
    else:
        print_lines(grouping.lines())
    if chart:
        from bench.report.charts.core_latency import matrix_chart
        from bench.report.style import save

        save(matrix_chart(grouping), chart)
        click.echo(f"Drawn in {chart}", err=True)
