from __future__ import annotations

import json

import click

from bench.cli.completion import complete_state
from bench.cli.options import db_option, json_option
from bench.cli.result_options import format_option, metric_option, tolerance_option
from bench.model.errors import ExitCode


@click.command()
@click.argument("base", shell_complete=complete_state)
@click.argument("new", shell_complete=complete_state)
@metric_option
@tolerance_option
@click.option(
    "--fail-on",
    type=click.Choice(["worse"]),
    help="Exit 1 if a headline metric or the work done is worse at any point, by more than the tolerance.",
)
@format_option
@json_option
@db_option
def command(
    base: str,
    new: str,
    metrics: list[str],
    tolerance: float,
    fail_on: str | None,
    form: str,
    as_json: bool,
    db: str | None,
) -> None:
    """Show how NEW differs from BASE at each point, with a 95% interval and a verdict.

    \b
    bench compare baseline tuned     the newest states of those names
    bench compare 3:tuned 7:tuned    RUN:STATE, where RUN is a number or a label
    bench compare before after       the labels of two imports
    """
    from bench.analysis.gate import judge
    from bench.cli.layout import echo_warnings
    from bench.cli.tables import print_comparison
    from bench.model.characters import printable
    from bench.results.analyses import Analyses
    from bench.store import open_store

    with open_store(db) as store:
        review = Analyses(store, tolerance)
        comparison = review.compare(*review.resolve(base, new)).only(metrics)
    if as_json:
        click.echo(json.dumps(comparison.as_json(), indent=2, allow_nan=False))
    else:
        print_comparison(comparison, markdown=form == "markdown")
    if fail_on:
        failure, warnings = judge(comparison)
        echo_warnings(warnings)
        if failure:
            click.echo(printable(failure), err=True)
            raise click.exceptions.Exit(ExitCode.FAILED)
