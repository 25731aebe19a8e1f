from __future__ import annotations

import click

from bench.cli.completion import complete_run
from bench.cli.options import db_option
from bench.model.errors import BenchError, NotRestored


@click.command()
@click.argument("run", required=False, shell_complete=complete_run)
@db_option
def command(run: str | None, db: str | None) -> None:
    """End RUN (default: the one that is running) and wait until its hosts are back. Finished trials are kept."""
    from bench.runner.watching import runs_to_watch, stop
    from bench.store import open_store

    with open_store(db) as store:
        runs = [store.run(run)] if run else runs_to_watch(store)
        running = [each for each in runs if each.status == "running"]
        if len(running) > 1:
            raise BenchError(
                f"Runs {', '.join(str(each.number) for each in running)} are running. Name the one to stop."
            )
        if running:
            click.echo(f"Stopping run {running[0].number}.", err=True)
            runs = [stop(store, running[0])]
    for each in runs:
        if not each.restored:
            raise NotRestored(f"Run {each.number} has ended, but its hosts are not restored. Run `bench restore`.")
    number = running[0].number if running else None
    click.echo(
        f"Run {number} has stopped. `bench resume {number}` goes on with it." if running else "No run is in progress."
    )
