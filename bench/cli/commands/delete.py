from __future__ import annotations

import sys

import click

from bench.cli.completion import complete_run
from bench.cli.options import db_option
from bench.model.errors import BenchError


@click.command("delete")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=complete_run)
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@db_option
def command(runs: tuple[str, ...], yes: bool, db: str | None) -> None:
    """Delete runs for good, with all their trials. Their numbers are not used again."""
    from bench.cli.layout import echo_blocks
    from bench.cli.listings import runs_table
    from bench.store import housekeeping, open_store

    with open_store(db) as store:
        doomed = housekeeping.deletable(store, runs)
        echo_blocks([runs_table(doomed, "To be deleted")])
        if not yes and not sys.stdin.isatty():
            raise BenchError("Nothing was deleted: there is no terminal to ask on. Add --yes.")
        if not yes and not click.confirm(f"Delete from {store.location} for good?", err=True):
            raise BenchError("Nothing was deleted.")
        housekeeping.delete(store, [run.number for run in doomed])
    for run in doomed:
        click.echo(f"Deleted run {run.number}.")
