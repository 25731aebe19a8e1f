"""The commands that help a user to start: the shipped scenarios, the references and shell completion."""

from __future__ import annotations

from pathlib import Path

import click

from bench.cli.completion import script

markdown_option = click.option("--markdown", is_flag=True, help="Print the whole reference as Markdown.")


@click.command()
def init() -> None:
    """Copy the shipped scenarios to ./scenarios/. A file that is there already is kept.

    \b
    bench init
    bench plan scenarios/local-qd1.yaml
    """
    from bench.scenario.shipped import shipped_scenarios

    folder = Path("scenarios")
    folder.mkdir(exist_ok=True)
    for source in shipped_scenarios():
        target = folder / source.name
        try:
            with target.open("xb") as file:
                file.write(source.read_bytes())
            click.echo(f"wrote {target}")
        except FileExistsError:
            click.echo(f"kept  {target}")
    click.echo("Try: bench run scenarios/demo-disk.yaml --budget 45s", err=True)


@click.command()
@click.argument("name", required=False)
@markdown_option
def knobs(name: str | None, markdown: bool) -> None:
    from bench.knobs import knob_named, reference

    if name:
        click.echo(reference.entry(knob_named(name)))
    elif markdown:
        click.echo(reference.page())
    else:
        click.echo(f"{reference.listing()}\n\n`bench knobs NAME` explains one.")


@click.command()
@click.argument("name", required=False)
@markdown_option
def workloads(name: str | None, markdown: bool) -> None:
    from bench.workloads import reference

    if name:
        click.echo(reference.entry(name))
    elif markdown:
        click.echo(reference.page())
    else:
        click.echo(f"{reference.listing()}\n\n`bench workloads NAME` explains one.")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, runs and states.

    \b
    In ~/.bashrc:    eval "$(bench completion bash)"
    In ~/.zshrc:     eval "$(bench completion zsh)"
    In config.fish:  bench completion fish | source
    """
    click.echo(script(ctx.find_root().command, shell))
