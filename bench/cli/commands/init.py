from __future__ import annotations

from pathlib import Path

import click

from bench.scenario.shipped import shipped_scenarios


@click.command()
def command() -> None:
    """Copy the shipped scenarios to ./scenarios/. A file that is there already is kept."""
    folder = Path("scenarios")
    folder.mkdir(exist_ok=True)
    for source in shipped_scenarios():
        target = folder / source.name
        try:
            with target.open("xb") as file:
                file.write(source.read_bytes())
            click.echo(f"wrote {target}")
        except FileExistsError:
            click.echo(f"kept  {target}")
    click.echo("Try: bench run scenarios/local-qd1.yaml", err=True)
