from __future__ import annotations

import click

from bench.cli.completion import complete_run
from bench.cli.options import db_option
from bench.cli.run_options import allow_option, detach_option, rounds_callback, yes_option
from bench.model.findings import Consent


@click.command()
@click.argument("run", required=False, shell_complete=complete_run)
@click.option("--rounds", metavar="N", callback=rounds_callback, help="Add N rounds. The run is marked as extended.")
@allow_option
@yes_option
@detach_option
@db_option
def command(
    run: str | None, rounds: int | None, allowed: frozenset[Consent], yes: bool, detach: bool, db: str | None
) -> None:
    """Go on with RUN from its first unfinished trial. The default is the newest unfinished run."""
    from bench.cli.running import resume_run

    resume_run(db, run, rounds or 0, allowed, yes=yes, detach=detach)
