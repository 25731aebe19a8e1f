from __future__ import annotations

from typing import Any

import click

from bench.cli.options import db_option, json_option
from bench.cli.run_filters import filter_options


@click.command("list")
@filter_options
@json_option
@db_option
def command(as_json: bool, db: str | None, **filters: Any) -> None:
    """List the runs, oldest first."""
    from bench.cli.layout import echo_blocks
    from bench.cli.listings import runs_json, runs_table
    from bench.store import open_store
    from bench.store.housekeeping import RunFilter

    with open_store(db) as store:
        every = store.summaries()
    runs = RunFilter(**filters).apply(every)
    if as_json:
        click.echo(runs_json(runs))
    elif runs:
        echo_blocks([runs_table(runs, f"Runs in {store.location}")])
    else:
        click.echo("No run passes those filters." if every else f"{store.location} has no runs.", err=True)
