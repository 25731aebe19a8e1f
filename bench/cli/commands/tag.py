from __future__ import annotations

import click

from bench.cli.completion import complete_run
from bench.cli.options import db_option


@click.command("tag")
@click.argument("run", shell_complete=complete_run)
@click.argument("tags", metavar="TAG...", nargs=-1, required=True)
@click.option("--remove", is_flag=True, help="Take these tags off.")
@db_option
def command(run: str, tags: tuple[str, ...], remove: bool, db: str | None) -> None:
    """Tag a run, to find it with `bench list --tag`."""
    from bench.model.characters import printable
    from bench.store import open_store
    from bench.store.housekeeping import change_tags

    with open_store(db) as store:
        record = change_tags(store, run, tags, remove=remove)
    click.echo(f"Tags of run {record.number}: {', '.join(map(printable, record.tags)) or 'none'}")
