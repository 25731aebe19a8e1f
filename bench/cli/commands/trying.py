"""`bench try`: a run without a scenario file."""

from __future__ import annotations

import contextlib
import os
import re
from functools import cache, partial
from pathlib import Path
from typing import Any

import click

from bench.cli import terminal
from bench.cli.options import (
    allow_option,
    db_option,
    goal_options,
    json_option,
    label_option,
    ssh_option,
    sudo_option,
    tag_option,
    yes_option,
)
from bench.model.errors import BenchError

_STEP_FLAGS = ("sysctl", "file", "apply")
_SOURCE = "try"


class _InOrder(click.Command):
    """Gives the command its step flags as `steps`, in the order typed. click itself keeps one list for each flag."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            values, _, order = self.make_parser(ctx).parse_args(list(args))
        except click.NoSuchOption as error:
            ctx.fail(f"{error.format_message().rstrip('.')}. If it belongs to COMMAND, put -- before COMMAND.")
        rest = super().parse_args(ctx, args)
        ctx.params["steps"] = [(each.name, values[each.name].pop(0)) for each in order if each.name in _STEP_FLAGS]
        return rest


@click.command("try", cls=_InOrder)
@click.option("--sysctl", metavar="K=V", multiple=True, expose_value=False, help="A step that sets a sysctl.")
@click.option("--file", metavar="PATH=VALUE", multiple=True, expose_value=False, help="A step that writes a file.")
@click.option(
    "--apply", metavar="YAML", multiple=True, expose_value=False, help="A step of any knob, or a list of knobs."
)
@ssh_option
@sudo_option
@click.option("--budget", metavar="T", default="1m", show_default=True, help="How long to measure.")
@click.option("--save", metavar="FILE", type=click.Path(path_type=Path), help="Write the scenario to this new file.")
@goal_options
@label_option
@tag_option
@allow_option
@yes_option
@json_option
@db_option
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
def try_it(
    steps: list[tuple[str, str]],
    command: tuple[str, ...],
    ssh: str | None,
    sudo: bool,
    save: Path | None,
    yes: bool,
    as_json: bool,
    db: str | None,
    **flags: Any,
) -> None:
    """Measure COMMAND with and without some settings, put them back, and say what they did.

    Each of --sysctl, --file and --apply is a step on top of those before it. COMMAND may print JSON on its last line,
    or be a tool that `bench import` reads. Otherwise it is timed.

    \b
    bench try --sysctl vm.swappiness=10 -- ./my-benchmark
    bench try --file /sys/block/sda/queue/scheduler=none -- fio read.fio
    """
    from bench.cli.brief_user import BriefUser
    from bench.runner import running
    from bench.runner.request import parse_request
    from bench.scenario.build import build_scenario
    from bench.scenario.document import parse_document
    from bench.scenario.from_flags import scenario_text
    from bench.scenario.given import GivenVars
    from bench.scenario.variables import Variables

    with terminal.answering(as_json):
        request = parse_request(brief=True, **flags)
        document = parse_document(scenario_text(steps, command, ssh, sudo, flags["budget"], request.goal), _SOURCE)
        try:
            build_scenario(document, Variables())
        except BenchError as error:  # the lines are of a text that the user has not seen
            raise BenchError(re.sub(rf"(?m)^{_SOURCE}:\d+: ", "", str(error))) from None
        user = BriefUser(request, as_json=as_json)
        if save:
            _refuse_to_replace(document.text, save)
            user.when_planned = cache(partial(_save, document.text, save))
        terminal.outlive_the_terminal()
        user.leave_with(running.run(document, GivenVars(earlier={}), request, db, user, yes=yes))


def _refuse_to_replace(text: str, path: Path) -> None:
    """The same text may be there already, from a try that was declined or lacked --yes."""
    if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == text.encode()):
        raise BenchError(f"{path} exists. Remove it, or name another file with --save.")


def _save(text: str, path: Path) -> None:
    _refuse_to_replace(text, path)
    with contextlib.suppress(FileExistsError), path.open("xb") as file:
        file.write(text.encode())
    click.echo(f"The scenario is saved as {path}, for `bench run`.", err=True)
