"""The commands that list, name and delete stored runs."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from bench.cli.completion import complete_run
from bench.cli.options import json_option, with_store
from bench.cli.run_filters import filter_options
from bench.model.characters import printable
from bench.model.errors import BenchError

if TYPE_CHECKING:
    from bench.store import Store


@click.command("list")
@filter_options
@json_option
@with_store
def list_runs(store: Store, as_json: bool, **filters: Any) -> None:
    from bench.cli import layout, listings
    from bench.store.housekeeping import RunFilter

    every = store.summaries()
    runs = RunFilter(**filters).apply(every)
    if as_json:
        click.echo(listings.runs_json(runs))
    elif runs:
        layout.echo_blocks([listings.runs_table(runs, f"Runs in {store.location}")])
    else:
        click.echo("No run passes those filters." if every else f"{store.location} has no runs.", err=True)


@click.command("label")
@click.argument("run", shell_complete=complete_run)
@click.argument("label", required=False)
@click.option("--remove", is_flag=True, help="Take the run's label off.")
@with_store
def label_run(store: Store, run: str, label: str | None, remove: bool) -> None:
    from bench.store import fleets

    if remove == (label is not None):
        raise BenchError("Give either a label or --remove, as in: bench label 3 before-upgrade")
    if label and (fleet := fleets.named(store, run)):
        fleets.relabel(store, fleet, label)
        click.echo(f"The fleet and its runs are labelled '{label}'.")
        return
    number = store.run(run).number
    store.update_run(number, label=label)
    click.echo(f"Run {number} is labelled '{label}'." if label else f"Run {number} has no label.")
    sharing = [each.number for each in store.summaries() if label and each.label == label]
    if len(sharing) > 1:
        newest = f"It names the newest, {sharing[-1]}, and '{label}~1' names the one before."
        click.echo(f"{len(sharing)} runs have that label. {newest}", err=True)


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.argument("words", metavar="[TEXT]", nargs=-1)
@click.option("--replace", is_flag=True, help="Put the text in place of the earlier notes.")
@click.option("--remove", is_flag=True, help="Remove all of the run's notes.")
@with_store
def note(store: Store, run: str, words: tuple[str, ...], replace: bool, remove: bool) -> None:
    from bench.store.housekeeping import add_note

    if (remove and words) or (replace and not words):
        raise BenchError("--replace needs a text, and --remove takes none.")
    record = add_note(store, run, " ".join(words), afresh=replace or remove) if words or remove else store.run(run)
    for line in record.notes.splitlines():
        click.echo(printable(line))
    if not record.notes:
        click.echo(f"Run {record.number} has no notes.", err=True)


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.argument("tags", metavar="TAG...", nargs=-1, required=True)
@click.option("--remove", is_flag=True, help="Take these tags off.")
@with_store
def tag(store: Store, run: str, tags: tuple[str, ...], remove: bool) -> None:
    from bench.store.housekeeping import change_tags

    record = change_tags(store, run, tags, remove=remove)
    click.echo(f"Tags of run {record.number}: {', '.join(map(printable, record.tags)) or 'none'}")


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=complete_run)
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@with_store
def delete(store: Store, runs: tuple[str, ...], yes: bool) -> None:
    """Delete runs for good, with all their trials. Their numbers are not used again."""
    from bench.cli import layout, listings
    from bench.store import fleets, housekeeping

    doomed = housekeeping.deletable(store, runs)
    layout.echo_blocks([listings.runs_table(doomed, "To be deleted")])
    if not yes and not sys.stdin.isatty():
        raise BenchError("Nothing was deleted: there is no terminal to ask on. Add --yes.")
    if not yes and not click.confirm(f"Delete from {store.location} for good?", err=True):
        raise BenchError("Nothing was deleted.")
    housekeeping.delete(
        store, [run.number for run in doomed], [it.uid for name in runs if (it := fleets.named(store, name))]
    )
    for run in doomed:
        click.echo(f"Deleted run {run.number}.")
