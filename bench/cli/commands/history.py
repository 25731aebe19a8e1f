from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from bench.cli.completion import complete_metric, complete_state
from bench.cli.options import db_option, json_option
from bench.cli.run_filters import filter_options


@click.command("history")
@click.argument("metric", shell_complete=complete_metric)
@click.option("--state", default="tuned", metavar="NAME", shell_complete=complete_state, help="Default: tuned.")
@click.option("--workload", metavar="NAME", help="Only this workload.")
@click.option("--point", metavar="OPTIONS", help="Only points with these options, such as bs=4k.")
@click.option("--direction", metavar="NAME", help="Only this direction, such as read.")
@click.option("--chart", metavar="FILE", type=Path, help="Draw it too, as .svg or .png.")
@filter_options
@json_option
@db_option
def command(metric: str, state: str, chart: Path | None, as_json: bool, db: str | None, **filters: Any) -> None:
    """Follow one metric, such as latency_mean, from run to run. Rehearsals count only when there is nothing else."""
    from bench.cli import layout, listings
    from bench.results.history import CAVEAT, history
    from bench.store import open_store
    from bench.store.housekeeping import RunFilter

    only = {name: filters.pop(name) for name in ("workload", "point", "direction")}
    with open_store(db) as store:
        lines = history(store, RunFilter(**filters).apply_preferring_full(store.summaries()), metric, state, **only)
    if chart:
        from bench.report.history import history_chart
        from bench.report.style import save

        save(history_chart(lines), chart)
        click.echo(f"Wrote {chart}.", err=True)
    if as_json:
        click.echo(listings.as_json([vars(level) for line in lines for level in line.levels]))
    else:
        layout.echo_blocks([*map(listings.history_table, lines), [CAVEAT]])
