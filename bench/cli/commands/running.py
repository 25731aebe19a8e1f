"""The commands that plan, run, watch and put back."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from bench.cli import terminal
from bench.cli.completion import complete_run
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
from bench.model.errors import BenchError, NotRestored
from bench.model.findings import Consent, parse_consents
from bench.model.quantities import format_duration

if TYPE_CHECKING:
    from bench.runner.request import Request
    from bench.runner.watching import RunState
    from bench.scenario.document import Document
    from bench.scenario.given import GivenVars

F = TypeVar("F", bound=Callable[..., Any])

_detach = click.option("--detach", is_flag=True, help="Go on in the background once the run has started.")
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


def _all_of(options: Sequence[Callable[[Any], Any]]) -> Callable[[F], F]:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def _parsed(
    scenario: Path, files: list[Path], assignments: list[str], **flags: Any
) -> tuple[Document, GivenVars, Request]:
    from bench.runner.request import parse_request
    from bench.scenario.document import read_document
    from bench.scenario.given import GivenVars

    request = parse_request(**flags)
    return read_document(scenario), GivenVars(files, assignments), request


@click.command()
@_all_of(_SCENARIO_OPTIONS)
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
    from bench.runner.plan_text import plan_lines
    from bench.cli.terminal_user import TerminalUser
    from bench.runner import running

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
@_all_of(_SCENARIO_OPTIONS)
@yes_option
@_detach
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
@_all_of(_SCENARIO)
@click.option("--budget", metavar="T", help="The time for the search and its proof together. It must be given.")
@_all_of(_TIMING_OPTIONS[1:3])
@click.option("--max-rounds", metavar="N", help="The most trials for each value, and the most fresh rounds.")
@click.option("--skip", metavar="NAME", multiple=True, help="Leave out a var of the search, or a step.")
@label_option
@tag_option
@goal_options
@allow_option
@yes_option
@_detach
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
@_all_of(_TIMING_OPTIONS)
@goal_options
@label_option
@tag_option
@allow_option
@yes_option
@_detach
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
    with terminal.answering(as_json):
        prepared = rerunning.prepare(run, db, flags)
        user = TerminalUser(detach=detach, as_json=as_json, searches=bool(prepared.request.tune))
        if prepared.request.brief and prepared.record.checkpoint:
            user = BriefUser(prepared.request, detach=detach, as_json=as_json)
        user.leave_with(rerunning.rerun(prepared, assignments, user, yes=yes))


@click.command()
@click.argument("run", required=False, shell_complete=complete_run)
@click.option("--rounds", metavar="N", help="Add N rounds. The run is marked as extended.")
@allow_option
@yes_option
@_detach
@db_option
def resume(run: str | None, rounds: str | None, allow: list[str], yes: bool, detach: bool, db: str | None) -> None:
    """Go on with RUN from its first unfinished trial. The default is the newest unfinished run."""
    from bench.cli.terminal_user import TerminalUser
    from bench.runner import running
    from bench.runner.request import parse_request

    request, user = parse_request(rounds=rounds, allow=allow), TerminalUser(detach=detach)
    if request.rounds == "auto":
        raise BenchError("--rounds: give the number of rounds to add. `bench rerun RUN --rounds auto` starts anew.")
    terminal.outlive_the_terminal()
    terminal.leave_with(running.resume(run, request.rounds or 0, request.allowed, db, user, yes=yes))


@click.command()
@ssh_option
@sudo_option
@allow_option
@click.option(
    "--force",
    is_flag=True,
    help="Take over from a run that you know to be dead. Without its journal, write the stored old values.",
)
@click.option("--accept", is_flag=True, help="Put back what can be, and release the hosts with the rest as it is.")
@click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False)
@db_option
def restore(ssh: str | None, sudo: bool, allow: list[str], force: bool, accept: bool, db: str | None) -> None:
    """Put back what a dead run left changed: on the database's hosts, and on this machine.

    With --ssh, work from that host's own journal, without a database. A reboot is asked for, or needs --allow reboots.
    """
    from bench.cli.terminal_user import TerminalUser
    from bench.hosts import HostSpec
    from bench.runner import restoring

    host = HostSpec(ssh.split()[-1] if ssh and ssh.strip() else "local", ssh, sudo)
    reboots = Consent.REBOOTS in parse_consents(allow)
    terminal.outlive_the_terminal()
    terminal.leave_with(restoring.restore(host, db, TerminalUser(), reboots=reboots, force=force, accept=accept))


@click.command()
@json_option
@db_option
def status(as_json: bool, db: str | None) -> None:
    """Show the runs that are running, paused or not restored; without any, the newest."""
    from bench.runner.watching import runs_to_watch, state_of
    from bench.store import open_store

    with open_store(db) as store:
        runs = [state_of(store, run) for run in runs_to_watch(store)]
    if as_json:
        click.echo(json.dumps(list(map(asdict, runs)), indent=2))
        return
    if not any(each.status == "running" for each in runs):
        click.echo("No run is in progress.")
    for each in runs:
        click.echo("\n  ".join(_status_lines(each)))


def _status_lines(it: RunState) -> Iterator[str]:
    yield f"Run {it.run}, {it.name}: {it.status}, {it.trials_done} of {it.trials_planned} trials done"
    if it.state:
        left = format_duration(round(it.seconds_left or 0))
        yield f"round {it.round}, {it.state}, {it.point}; about {left} left (process {it.pid})"
    if it.leader:
        yield f"leader: {it.leader}"
    if it.status not in ("running", "done"):
        yield f"`bench resume {it.run}` goes on with it."
    for host, receipt in it.receipts.items():
        yield from receipt.lines(host)
    if it.receipts:
        yield "`bench restore` reads the settings back, and releases the hosts."
    elif it.status != "running" and not it.restored:
        yield "Its hosts are not restored: `bench restore` puts them back."
    if it.log:
        yield f"log: {it.log}"


@click.command()
@click.argument("run", required=False, shell_complete=complete_run)
@db_option
def stop(run: str | None, db: str | None) -> None:
    """End RUN (default: the one that is running) and wait until its hosts are back. Finished trials are kept."""
    from bench.runner import watching
    from bench.store import open_store

    with open_store(db) as store:
        runs = [store.run(run)] if run else watching.runs_to_watch(store)
        numbers = [each.number for each in runs if each.status == "running"]
        if len(numbers) > 1:
            raise BenchError(f"Runs {', '.join(map(str, numbers))} are running. Name the one to stop.")
        if numbers:
            click.echo(f"Stopping run {numbers[0]}.", err=True)
            runs = [watching.stop(store, numbers[0])]
    for each in runs:
        if not each.restored:
            raise NotRestored(f"Run {each.number} has ended, but its hosts are not restored. Run `bench restore`.")
    stopped = (f"Run {number} has stopped. `bench resume {number}` goes on with it." for number in numbers)
    click.echo(next(stopped, "No run is in progress."))
