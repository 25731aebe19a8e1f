from __future__ import annotations

import json

import click

from bench.cli.completion import complete_run
from bench.cli.options import db_option, json_option
from bench.cli.result_options import format_option, metric_option, tolerance_option


@click.command()
@click.argument("run", required=False, shell_complete=complete_run)
@metric_option
@tolerance_option
@format_option
@json_option
@db_option
def command(run: str | None, metrics: list[str], tolerance: float, form: str, as_json: bool, db: str | None) -> None:
    """Show each state of RUN against the one before it and against the baseline. RUN is the newest by default."""
    from bench.cli.tables import print_run, run_as_json
    from bench.results.analyses import Analyses
    from bench.store import open_store

    with open_store(db) as store:
        review = Analyses(store, tolerance)
        if as_json:
            click.echo(json.dumps(run_as_json(review, run, metrics), indent=2, allow_nan=False))
        else:
            print_run(review, run, metrics, markdown=form == "markdown")
