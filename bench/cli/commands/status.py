from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import click

from bench.changes.receipt import Receipt
from bench.cli.options import db_option, json_option
from bench.model.quantities import format_duration


@click.command()
@json_option
@db_option
def command(as_json: bool, db: str | None) -> None:
    """Show the runs that are running, paused or not restored; without any, the newest."""
    from bench.runner.watching import receipts_of, runs_to_watch, status_of
    from bench.store import open_store

    with open_store(db) as store:
        statuses = [status_of(store, run, receipts_of(run)) for run in runs_to_watch(store)]
    if as_json:
        click.echo(json.dumps(statuses, indent=2))
        return
    if not any(status["status"] == "running" for status in statuses):
        click.echo("No run is in progress.")
    for status in statuses:
        click.echo("\n  ".join(_lines(status)))


def _lines(status: dict[str, Any]) -> Iterator[str]:
    yield "Run {run}, {name}: {status}, {trials_done} of {trials_planned} trials done".format(**status)
    if status["state"]:
        left = format_duration(round(status["seconds_left"]))
        yield "round {round}, {state}, {point}; about {0} left (process {pid})".format(left, **status)
    if status["status"] not in ("running", "done"):
        yield f"`bench resume {status['run']}` goes on with it."
    for host, receipt in status["receipts"].items():
        yield from Receipt(**receipt).lines(host)
    if status["receipts"]:
        yield "`bench restore` reads the settings back, and releases the hosts."
    elif status["status"] != "running" and not status["restored"]:
        yield "Its hosts are not restored: `bench restore` puts them back."
    if status["log"]:
        yield f"log: {status['log']}"
