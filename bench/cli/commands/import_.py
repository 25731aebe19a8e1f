from __future__ import annotations

import sys

import click

from bench.cli.options import db_option


@click.command("import")
@click.argument("paths", metavar="FILE...", nargs=-1, type=click.Path(allow_dash=True, readable=False))
@click.option("--label", metavar="NAME", help="Names the run and its state. Default: the file's or folder's name.")
@click.option("--skip-bad", is_flag=True, help="Leave out the files that are refused, and import the rest.")
@click.option("--again", is_flag=True, help="Take files that were imported before.")
@db_option
def command(paths: tuple[str, ...], label: str | None, skip_bad: bool, again: bool, db: str | None) -> None:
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
