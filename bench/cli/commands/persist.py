from __future__ import annotations

from pathlib import Path

import click

from bench.cli.completion import complete_run
from bench.cli.options import db_option


@click.command()
@click.argument("run", required=False, shell_complete=complete_run)
@click.option("--state", metavar="NAME", help="The state to keep. Default: the best rung of the ladder.")
@click.option("--drop", "--skip", "drop", metavar="STEP", multiple=True, help="Leave out a step of that state.")
@click.option(
    "--keep",
    "--include",
    "keep",
    metavar="STEP",
    multiple=True,
    help="Have a step that weakens security, or one that leave-one-out trials would drop.",
)
@click.option(
    "--out", metavar="DIR", type=click.Path(file_okay=False, path_type=Path), help="Default: persist/RUN-NAME."
)
@db_option
def command(
    run: str | None, state: str | None, drop: tuple[str, ...], keep: tuple[str, ...], out: Path | None, db: str | None
) -> None:
    """Write the scripts and files that make a state of RUN permanent, with their undo. It installs nothing.

    RUN is the newest by default. RUN:STATE, or a state's name alone, names the state too.
    """
    from bench.persist.choice import choose, run_and_state
    from bench.persist.folder import write_folder
    from bench.persist.text import one_line
    from bench.review import Review
    from bench.store import open_store

    with open_store(db) as store:
        review = Review(store)
        choice = choose(review, *run_and_state(store, run, state), keep, drop)
        click.echo(write_folder(choice, out))
        for warning in review.warnings(choice.run.number):
            click.echo(f"warning: {one_line(warning)}", err=True)
