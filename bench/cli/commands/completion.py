from __future__ import annotations

import click


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, runs and states.

    \b
    In ~/.bashrc:    eval "$(bench completion bash)"
    In ~/.zshrc:     eval "$(bench completion zsh)"
    In config.fish:  bench completion fish | source
    """
    from bench.cli.completion import script

    click.echo(script(ctx.find_root().command, shell))
