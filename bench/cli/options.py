"""Options that several commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

db_option = click.option(
    "--db", metavar="PATH_OR_URL", help="The results database. Default: $BENCH_DB, else results/bench.db."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")
ssh_option = click.option("--ssh", metavar="DEST", help="A host as ssh names it, in place of this machine.")
sudo_option = click.option("--sudo", is_flag=True, help="Use sudo on that host.")


def with_store(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--db`, and gives the command that database as its first argument, open until it returns."""

    @functools.wraps(command)
    def opening(db: str | None, **options: Any) -> None:
        from bench.store import open_store

        with open_store(db) as store:
            command(store, **options)

    return db_option(opening)
