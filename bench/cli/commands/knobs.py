from __future__ import annotations

import click


@click.command("knobs")
@click.argument("name", required=False)
@click.option("--markdown", is_flag=True, help="Print the whole reference as Markdown.")
def command(name: str | None, markdown: bool) -> None:
    """List the settings that a step can apply, or explain one."""
    from bench.knobs import knob_named, reference

    if name:
        click.echo(reference.entry(knob_named(name)))
    elif markdown:
        click.echo(reference.page())
    else:
        click.echo(f"{reference.listing()}\n\n`bench knobs NAME` explains one.")
