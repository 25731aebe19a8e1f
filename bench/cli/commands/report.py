from __future__ import annotations

from pathlib import Path

import click

from bench.cli.completion import complete_run
from bench.cli.options import db_option


@click.command("report")
@click.argument("first", metavar="[RUN]", required=False, shell_complete=complete_run)
@click.argument("second", metavar="[OTHER]", required=False, shell_complete=complete_run)
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Default: reports/RUN-NAME/.")
@click.option("--redact", is_flag=True, help="Take out host names, addresses and serial numbers, for publishing.")
@db_option
def command(first: str | None, second: str | None, out: Path | None, redact: bool, db: str | None) -> None:
    """Write a run's charts, page and notebook.

    RUN is a number or a label; the default is the newest run. With two runs, labels or states, as in
    `bench report 3 7` or `bench report baseline tuned`, the report compares them.
    """
    from bench import open_results
    from bench.report.publish import write_report

    with open_results(db) as results:
        written = write_report(results, [word for word in (first, second) if word is not None], out, redact=redact)
    for line in written.headlines:
        click.echo(line)
    click.echo(f"Wrote {written.page}, with report.md, report.ipynb and the charts beside it.")
