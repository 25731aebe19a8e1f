"""Options of the commands that print results."""

from __future__ import annotations

import click

from bench.model.quantities import parse_percent


def _fraction(ctx: click.Context, param: click.Parameter, text: str) -> float:
    try:
        return parse_percent(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _names(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


metric_option = click.option(
    "--metric",
    "metrics",
    metavar="NAME",
    multiple=True,
    callback=_names,
    help="Show this metric in place of each workload's headline. Repeat it for more, or give `all`.",
)
format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown"], case_sensitive=False),
    default="text",
    help="markdown suits a forum or a pull request.",
)
tolerance_option = click.option(
    "--tolerance",
    metavar="PERCENT",
    default="2%",
    show_default=True,
    callback=_fraction,
    help="A change within this is too small to matter.",
)
