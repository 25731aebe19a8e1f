from __future__ import annotations

import click

from bench.cli.completion import complete_run
from bench.cli.options import db_option
from bench.model.errors import BenchError


@click.command("note")
@click.argument("run", shell_complete=complete_run)
@click.argument("words", metavar="[TEXT]", nargs=-1)
@click.option("--replace", is_flag=True, help="Put the text in place of the earlier notes.")
@click.option("--remove", is_flag=True, help="Remove all of the run's notes.")
@db_option
def command(run: str, words: tuple[str, ...], replace: bool, remove: bool, db: str | None) -> None:
    """Add a line to a run's notes, and print them."""
    from bench.model.characters import printable
    from bench.store import open_store
    from bench.store.housekeeping import add_note

    if (remove and words) or (replace and not words):
        raise BenchError("--replace needs a text, and --remove takes none.")
    with open_store(db) as store:
        record = add_note(store, run, " ".join(words), afresh=replace or remove) if words or remove else store.run(run)
    for line in record.notes.splitlines():
        click.echo(printable(line))
    if not record.notes:
        click.echo(f"Run {record.number} has no notes.", err=True)
