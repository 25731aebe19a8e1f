"""Options that several commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import click

from bench.model.findings import Consent

F = TypeVar("F", bound=Callable[..., Any])


def all_of(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """One decorator for several options, which the help lists in this order."""
    return lambda command: functools.reduce(lambda decorated, option: option(decorated), reversed(options), command)


db_option = click.option(
    "--db", metavar="PATH_OR_URL", help="The results database. Default: $BENCH_DB, else results/bench.db."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")
ssh_option = click.option("--ssh", metavar="DEST", help="A host as ssh names it, in place of this machine.")
sudo_option = click.option("--sudo", is_flag=True, help="Use sudo on that host.")
allow_option = click.option("--allow", metavar="WHAT", multiple=True, help=f"Consent to: {', '.join(Consent)}.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask before changing a host.")
detach_option = click.option("--detach", is_flag=True, help="Go on in the background once the run has started.")
label_option = click.option("--label", metavar="NAME", help="A name for the run.")
tag_option = click.option("--tag", metavar="TAG", multiple=True, help="Tag the run, for `bench list --tag`.")


# Adds `minimize`, `maximize` and `require`, which `parse_goal` takes.
goal_options = all_of(
    click.option("--minimize", metavar="METRIC", help="Judge by this metric; lower is better."),
    click.option("--maximize", metavar="METRIC", help="Judge by this metric; higher is better."),
    click.option("--require", metavar="EXPRESSION", multiple=True, help="A limit, like 'latency_p99 < 5ms'."),
)
# Adds the fields of `bench.fleet.starting.Limits`.
fleet_options = all_of(
    click.option("--parallel", type=click.IntRange(1), metavar="N", help="The most hosts of a fleet at once."),
    click.option("--max-failed", type=click.IntRange(0), metavar="N", help="Past N failed hosts, start no more."),
    click.option("--cluster", metavar="ADDRESS", help="Drive the hosts from this Dask scheduler's workers."),
)


def with_goal(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `goal_options`, and gives the command their `goal`."""

    @functools.wraps(command)
    def parsing(minimize: str | None, maximize: str | None, require: list[str], **options: Any) -> None:
        from bench.model.goal import parse_goal

        command(goal=parse_goal(minimize, maximize, require), **options)

    return goal_options(parsing)


def with_store(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--db`, and gives the command that database as its first argument, open until it returns."""

    @functools.wraps(command)
    def opening(db: str | None, **options: Any) -> None:
        from bench.store import open_store

        with open_store(db) as store:
            command(store, **options)

    return db_option(opening)
