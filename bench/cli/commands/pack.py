from __future__ import annotations

from pathlib import Path

import click

from bench.cli.completion import complete_run
from bench.cli.options import db_option


@click.command("pack")
@click.argument("run", required=False, shell_complete=complete_run)
@click.option("--out", metavar="FILE", type=Path, help="Default: run-NUMBER.benchpack.")
@db_option
def command(run: str | None, out: Path | None, db: str | None) -> None:
    """Put a whole run into one file, which `bench import` takes into another database.

    It holds the run's host names, addresses and vars.
    """
    from bench.results.packing import write_pack
    from bench.store import open_store

    with open_store(db) as store:
        record = store.run(run)
        path = out or Path(f"run-{record.number}.benchpack")
        trials = write_pack(store, record, path)
    click.echo(f"Packed run {record.number}, with {trials} trial(s), into {path}.")
