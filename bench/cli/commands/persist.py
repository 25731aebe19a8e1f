from __future__ import annotations

from pathlib import Path

import click

from bench.cli.completion import complete_run
from bench.cli.options import db_option
from bench.model.errors import BenchError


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
@click.option("--yes", "-y", is_flag=True, help="Take an imported run's settings and commands without asking.")
@db_option
def command(
    run: str | None,
    state: str | None,
    drop: tuple[str, ...],
    keep: tuple[str, ...],
    out: Path | None,
    yes: bool,
    db: str | None,
) -> None:
    """Write the scripts and files that make a state of RUN permanent, with their undo. It installs nothing.

    RUN is the newest by default. RUN:STATE, or a state's name alone, names the state too.
    """
    from bench.persist import untrusted
    from bench.persist.choice import choose, run_and_state
    from bench.persist.folder import write_folder
    from bench.persist.text import one_line
    from bench.results.analyses import Analyses
    from bench.store import open_store

    with open_store(db) as store:
        review = Analyses(store)
        choice = choose(review, *run_and_state(store, run, state), keep, drop)
        if choice.run.status == "imported" and (lines := untrusted.review(choice)):
            head = f"Run {choice.run.number} was imported. The scripts would set and run this from it, as root:"
            click.echo("\n".join([head, *lines]), err=True)
            if not yes:
                _ask()
        click.echo(write_folder(choice, out))
        for warning in review.warnings(choice.run.number):
            click.echo(f"warning: {one_line(warning)}", err=True)


def _ask() -> None:
    from bench.cli.terminal import confirm, is_interactive

    if not (is_interactive() and confirm("Write the scripts?")):
        raise BenchError("Nothing was written. If you trust all of the above, add --yes.")
