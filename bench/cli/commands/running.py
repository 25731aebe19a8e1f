"""The commands that plan a run and start one."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bench.cli import terminal
from bench.cli.completion import complete_run
from bench.cli.options import (
    all_of,
    allow_option,
    db_option,
    detach_option,
    fleet_options,
    goal_options,
    json_option,
    label_option,
    tag_option,
    yes_option,
)
from bench.model.errors import BenchError

if TYPE_CHECKING:
    from bench.runner.request import Request
    from bench.scenario.document import Document
    from bench.scenario.given import GivenVars

_set = click.option("--set", "assignments", metavar="K=V", multiple=True, help="Give a var its value.")
_TIMING_OPTIONS = (
    click.option("--rounds", metavar="N", help="Rounds, in place of the scenario's. `auto` takes many short ones."),
    click.option("--warmup", metavar="T", help="Every warm-up: 30s, 5m, or auto."),
    click.option("--measure", metavar="T", help="Every measurement window."),
    click.option("--budget", metavar="T", help="Fit windows and rounds into this time."),
    click.option("--precision", metavar="P%", help="Add rounds until the intervals are this narrow."),
)
_SCENARIO = (
    click.argument("scenario", type=click.Path(path_type=Path, readable=False)),
    _set,
    click.option("--vars", "files", type=click.Path(path_type=Path), multiple=True, help="A YAML file of vars."),
)
_SCENARIO_OPTIONS = (
    *_SCENARIO,
    *_TIMING_OPTIONS,
    click.option("--quick", is_flag=True, help="A rehearsal: one round, of seconds per trial."),
    click.option("--max-rounds", metavar="N", help="The most that --precision or `--rounds auto` may come to."),
    click.option("--leave-one-out", is_flag=True, help="Measure all steps against all but one, for each."),
    click.option("--skip", metavar="STEP", multiple=True, help="Leave out a step, and those that need it."),
    label_option,
    tag_option,
    goal_options,
    allow_option,
)


def _parsed(
    scenario: Path, files: list[Path], assignments: list[str], **flags: Any
) -> tuple[Document, GivenVars, Request]:
    from bench.runner.request import parse_request
    from bench.scenario.document import read_document
    from bench.scenario.given import GivenVars

    request = parse_request(**flags)
    return read_document(scenario), GivenVars(files, assignments), request


@click.command()
@all_of(*_SCENARIO_OPTIONS)
# So that `run` can be swapped for `plan` in any command line.
@click.option("--db", hidden=True, expose_value=False)
@click.option("--yes", "-y", "--detach", is_flag=True, hidden=True, expose_value=False)
def plan(**options: Any) -> None:
    """Show every change of SCENARIO as old -> new, the restarts and the total time. Nothing is changed.

    Exits 2 with everything that would block the run. With a `search:`, this is the plan of `bench tune`, unless
    --rounds, --quick or --leave-one-out asks for that of `bench run`.

    \b
    bench plan scenarios/local-qd1.yaml
    bench plan scenarios/tune-tcp.yaml --set client=local --set server=root@box --set server_nic=eth0
    """
    from bench.cli.layout import echo_warnings
    from bench.cli.terminal_user import TerminalUser
    from bench.runner import running
    from bench.runner.plan_text import plan_lines

    document, given, request = _parsed(**options)
    if not request.options.keys() & {"rounds", "quick", "leave_one_out"}:
        request = replace(request, tune=None)
    user = TerminalUser()
    checked = running.plan(document, given, request, user)
    lacking = (str(need) for need in checked.needs if need.consent not in request.allowed)
    click.echo(user.without_secrets("\n".join([*plan_lines(checked), *lacking])))
    echo_warnings(checked.warnings)
    checked.refuse_if_blocked()


@click.command()
@all_of(*_SCENARIO_OPTIONS)
@yes_option
@detach_option
@json_option
@db_option
def run(yes: bool, detach: bool, as_json: bool, db: str | None, **options: Any) -> None:
    """Show the plan for SCENARIO, confirm it, run it, put the hosts back, and print the ladder.

    `bench init` writes the shipped scenarios to ./scenarios/.

    \b
    bench run scenarios/local-qd1.yaml
    bench run scenarios/local-qd1.yaml --budget 10m --label nightly --yes
    """
    from bench.cli.terminal_user import TerminalUser
    from bench.runner import running

    terminal.outlive_the_terminal()
    user = TerminalUser(detach=detach, as_json=as_json)
    with terminal.answering(as_json):
        user.leave_with(running.run(*_parsed(**options), db, user, yes=yes))


@click.command()
@all_of(*_SCENARIO)
@click.option("--budget", metavar="T", help="The time for the search and its proof together. It must be given.")
@all_of(*_TIMING_OPTIONS[1:3])
@click.option("--max-rounds", metavar="N", help="The most trials for each value, and the most fresh rounds.")
@click.option("--skip", metavar="NAME", multiple=True, help="Leave out a var of the search, or a step.")
@label_option
@tag_option
@goal_options
@allow_option
@yes_option
@detach_option
@json_option
@db_option
def tune(yes: bool, detach: bool, as_json: bool, db: str | None, **options: Any) -> None:
    """Search the `search:` of SCENARIO for its goal, measure the best find afresh as a ladder, and put the hosts back.

    The result is an ordinary run. Only its fresh rounds give the gain and the verdicts.

    \b
    bench tune scenarios/tune-local.yaml --budget 3m
    """
    from bench.cli.terminal_user import TerminalUser
    from bench.runner import running

    terminal.outlive_the_terminal()
    user = TerminalUser(detach=detach, as_json=as_json, searches=True)
    with terminal.answering(as_json, winner=None):
        if options["budget"] is None:
            raise BenchError("A search needs its time: add --budget, as in --budget 10m. `bench plan` suggests one.")
        user.leave_with(running.run(*_parsed(**options, tune=True), db, user, yes=yes))


@click.command()
@click.argument("run", shell_complete=complete_run)
@_set
@all_of(*_TIMING_OPTIONS)
@goal_options
@label_option
@tag_option
@allow_option
@yes_option
@detach_option
@json_option
@db_option
def rerun(
    run: str, assignments: list[str], yes: bool, detach: bool, as_json: bool, db: str | None, **flags: Any
) -> None:
    """Run the scenario text, vars and options of RUN again, as a new run. A flag given here replaces the stored one.

    --yes and --allow are never inherited. An imported run's commands are shown first, and need your consent.
    """
    from bench.cli.brief_user import BriefUser
    from bench.cli.terminal_user import TerminalUser
    from bench.runner import rerunning

    terminal.outlive_the_terminal()
    with terminal.answering(as_json) as more:
        if as_json and rerunning.was_a_search(run, db):
            more["winner"] = None
        prepared = rerunning.prepare(run, db, flags)
        user = TerminalUser(detach=detach, as_json=as_json, searches=bool(prepared.request.tune))
        if prepared.request.brief and prepared.record.checkpoint:
            user = BriefUser(prepared.request, detach=detach, as_json=as_json)
        user.leave_with(rerunning.rerun(prepared, assignments, user, yes=yes))


@click.command()
@click.option("--inventory", "-i", metavar="FILE", required=True, multiple=True, help="Ansible's, its JSON, or a list.")
@click.option("--limit", "-l", metavar="PATTERN", help="Only the hosts and groups that match, as in Ansible.")
@click.option("--as", "var", metavar="VAR", help="The var that takes each host's SSH destination.")
@fleet_options
@all_of(*_SCENARIO_OPTIONS)
@yes_option
@json_option
@db_option
def fleet(
    inventory: list[str], limit: str | None, var: str | None, yes: bool, as_json: bool, db: str | None, **options: Any
) -> None:
    """Run SCENARIO on every host of an inventory, put them back, and print the pooled ladder.

    It checks every host, shows one plan and asks once. One canary is done and restored before the rest begin.

    \b
    bench fleet disks.yaml -i hosts.ini --limit databases --label march
    bench compare march:baseline march:tuned
    """
    from bench.cli import fleet_status
    from bench.cli.terminal_user import TerminalUser
    from bench.fleet import starting

    limits = starting.Limits(*map(options.pop, ("parallel", "max_failed", "cluster")))
    terminal.outlive_the_terminal()
    with terminal.answering(as_json, runs=[]):
        if len(inventory) > 1:
            raise BenchError("Give one inventory. Ansible reads a folder that holds several as one.")
        outcome = starting.run(*_parsed(**options), inventory[0], limit, var, limits, db, TerminalUser(), yes=yes)
    fleet_status.leave_with(outcome, as_json=as_json)
