"""The commands that bring results into a database, and take them out."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bench.cli.completion import complete_run
from bench.cli.options import db_option, with_store
from bench.model.errors import BenchError

if TYPE_CHECKING:
    from bench.store import Store


@click.command("import")
@click.argument("paths", metavar="FILE...", nargs=-1, type=click.Path(allow_dash=True, readable=False))
@click.option("--label", metavar="NAME", help="Names the run and its state. Default: the file's or folder's name.")
@click.option("--skip-bad", is_flag=True, help="Leave out the files that are refused, and import the rest.")
@click.option("--again", is_flag=True, help="Take files that were imported before.")
@db_option
def import_files(paths: tuple[str, ...], label: str | None, skip_bad: bool, again: bool, db: str | None) -> None:
    """Import fio, iperf3, netperf or sockperf output, tidy CSV, or a packed run.

    A FILE may be gzipped, a folder, or - for standard input. The format is found from the content. All tool output
    of one command becomes one run, in which repeats of a load are the rounds.
    """
    from bench.results.importing.importer import import_paths

    if not paths and sys.stdin.isatty():
        raise click.UsageError("Name the files or folders to import, or pipe a tool's output in.")
    imported = import_paths(paths or ("-",), db, label=label, skip_bad=skip_bad, again=again)
    for warning in imported.warnings:
        click.echo(f"warning: {warning}", err=True)
    click.echo("\n".join(imported.summaries))


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1, shell_complete=complete_run)
@click.option("--all", "everything", is_flag=True, help="Every run, in one file.")
@click.option("--samples", is_flag=True, help="One run's samples, in place of its trials.")
@click.option("--telemetry", is_flag=True, help="One run's telemetry, in place of its trials.")
@click.option("--raw", metavar="DIR", type=Path, help="Write one run's tool output there, a file for each trial.")
@with_store
def export(
    store: Store, runs: tuple[str, ...], everything: bool, samples: bool, telemetry: bool, raw: Path | None
) -> None:
    """Print runs as tidy CSV: one row per trial and metric. The default is the newest run, or its whole fleet."""
    from bench.results.export import write_raw, write_series, write_tidy
    from bench.results.fleets import runs_named

    others = samples + telemetry + (raw is not None)
    if everything and runs:
        raise BenchError("Give either runs or --all.")
    if others > 1 or (others and (everything or len(runs) > 1)):
        raise BenchError("Give one of --samples, --telemetry and --raw, and one run.")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")
    words = [each for run in runs or [None] for each in ([run] if others or everything else runs_named(store, run))]
    named = store.run_records() if everything else [store.run(word) for word in words]
    chosen = list({run.number: run for run in named}.values())
    if raw is not None:
        click.echo(f"Wrote {write_raw(store, chosen[0], raw)} file(s) to {raw}.", err=True)
    elif others:
        write_series(store, chosen[0], "samples" if samples else "telemetry", sys.stdout)
    else:
        write_tidy(store, chosen, sys.stdout)


@click.command()
@click.argument("run", required=False, shell_complete=complete_run)
@click.option("--out", metavar="FILE", type=Path, help="Default: run-NUMBER.benchpack.")
@with_store
def pack(store: Store, run: str | None, out: Path | None) -> None:
    """Put a whole run into one file, which `bench import` takes into another database.

    It holds the run's host names, addresses and vars.
    """
    from bench.results.packing import write_pack

    record = store.run(run)
    path = out or Path(f"run-{record.number}.benchpack")
    trials = write_pack(store, record, path)
    click.echo(f"Packed run {record.number}, with {trials} trial(s), into {path}.")
