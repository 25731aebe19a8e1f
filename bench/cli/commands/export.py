from __future__ import annotations

import sys
from pathlib import Path

import click

from bench.cli.completion import complete_run
from bench.cli.options import db_option
from bench.model.errors import BenchError


@click.command("export")
@click.argument("runs", metavar="[RUN]...", nargs=-1, shell_complete=complete_run)
@click.option("--all", "everything", is_flag=True, help="Every run, in one file.")
@click.option("--samples", is_flag=True, help="One run's samples, in place of its trials.")
@click.option("--telemetry", is_flag=True, help="One run's telemetry, in place of its trials.")
@click.option("--raw", metavar="DIR", type=Path, help="Write one run's tool output there, a file for each trial.")
@db_option
def command(
    runs: tuple[str, ...], everything: bool, samples: bool, telemetry: bool, raw: Path | None, db: str | None
) -> None:
    """Print runs as tidy CSV: one row per trial and metric. The default is the newest run."""
    from bench.results import export
    from bench.store import open_store

    others = samples + telemetry + (raw is not None)
    if everything and runs:
        raise BenchError("Give either runs or --all.")
    if others > 1 or (others and (everything or len(runs) > 1)):
        raise BenchError("Give one of --samples, --telemetry and --raw, and one run.")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")
    with open_store(db) as store:
        named = store.run_records() if everything else [store.run(run) for run in runs or [None]]
        chosen = list({run.number: run for run in named}.values())
        if raw is not None:
            click.echo(f"Wrote {export.write_raw(store, chosen[0], raw)} file(s) to {raw}.", err=True)
        elif others:
            export.write_series(store, chosen[0], "samples" if samples else "telemetry", sys.stdout)
        else:
            export.write_tidy(store, chosen, sys.stdout)
