from __future__ import annotations

import click

from bench.cli.completion import complete_run
from bench.cli.options import db_option
from bench.model.errors import BenchError


@click.command("label")
@click.argument("run", shell_complete=complete_run)
@click.argument("label", required=False)
@click.option("--remove", is_flag=True, help="Take the run's label off.")
@db_option
def command(run: str, label: str | None, remove: bool, db: str | None) -> None:
    """Give a run a label, which names it wherever its number does."""
    from bench.store import open_store

    if remove == (label is not None):
        raise BenchError("Give either a label or --remove, as in: bench label 3 before-upgrade")
    with open_store(db) as store:
        number = store.run(run).number
        store.update_run(number, label=label)
        click.echo(f"Run {number} is labelled '{label}'." if label else f"Run {number} has no label.")
        sharing = [each.number for each in store.summaries() if label and each.label == label]
    if len(sharing) > 1:
        click.echo(f"warning: {len(sharing)} runs have that label. It names the newest, {sharing[-1]}.", err=True)
