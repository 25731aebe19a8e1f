"""The commands that watch, stop, continue and put back a run or a fleet."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from bench.cli import terminal
from bench.cli.completion import complete_run
from bench.cli.options import (
    allow_option,
    db_option,
    detach_option,
    fleet_options,
    json_option,
    ssh_option,
    sudo_option,
    with_store,
    yes_option,
)
from bench.model.errors import BenchError, NotRestored
from bench.model.findings import Consent, parse_consents
from bench.model.quantities import format_duration

if TYPE_CHECKING:
    from bench.runner.watching import RunState
    from bench.store import Store


@click.command()
@click.argument("run", required=False, shell_complete=complete_run)
@click.option("--rounds", metavar="N", help="Add N rounds. The run is marked as extended.")
@allow_option
@yes_option
@detach_option
@fleet_options
@db_option
def resume(
    run: str | None, rounds: str | None, allow: list[str], yes: bool, detach: bool, db: str | None, **limits: Any
) -> None:
    """Go on with RUN from its first unfinished trial. The default is the newest unfinished run.

    A fleet's label goes on with all its unfinished members. `--cluster none` drives them from this machine.
    """
    from bench.cli import fleet_status
    from bench.cli.terminal_user import TerminalUser
    from bench.fleet import recovery, starting
    from bench.runner import running
    from bench.runner.request import parse_request
    from bench.store import open_store

    request, user = parse_request(rounds=rounds, allow=allow), TerminalUser(detach=detach)
    if request.rounds == "auto":
        raise BenchError("--rounds: give the number of rounds to add. `bench rerun RUN --rounds auto` starts anew.")
    with open_store(db) as store:
        fleet = recovery.fleet_to_resume(store, run, request.rounds or 0)
    if fleet and detach:
        raise BenchError("A fleet cannot be detached. It outlives its terminal as it is: leave out --detach.")
    if not fleet and any(each is not None for each in limits.values()):
        raise BenchError("--parallel, --max-failed and --cluster are for a fleet. Give its label, or leave them out.")
    terminal.outlive_the_terminal()
    if fleet:
        anew = starting.Limits(**limits)
        fleet_status.leave_with(starting.resume(fleet, request.rounds or 0, request.allowed, anew, db, user, yes=yes))
    terminal.leave_with(running.resume(run, request.rounds or 0, request.allowed, db, user, yes=yes))


@click.command()
@click.argument("run", required=False, shell_complete=complete_run)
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
def restore(
    run: str | None, ssh: str | None, sudo: bool, allow: list[str], force: bool, accept: bool, db: str | None
) -> None:
    """Put back what a dead run left changed: on the database's hosts, and on this machine.

    With RUN, or a fleet's label, put back only its hosts.

    With --ssh, work from that host's own journal, without a database. A reboot is asked for, or needs --allow reboots.
    """
    from bench.cli.terminal_user import TerminalUser
    from bench.fleet import recovery
    from bench.hosts import HostSpec
    from bench.runner import restoring
    from bench.store import fleets, open_store

    if run and (ssh or sudo):
        raise BenchError("A run knows its hosts and their logins. Leave out RUN, or --ssh and --sudo.")
    host, user, record = HostSpec(ssh.split()[-1] if ssh and ssh.strip() else "local", ssh, sudo), TerminalUser(), None
    allowed = parse_consents(allow)
    terminal.outlive_the_terminal()
    if run:
        with open_store(db) as store:
            if fleet := fleets.named(store, run):
                terminal.leave_with(recovery.restore(store, fleet, user, db, allowed, force=force, accept=accept))
            record = store.run(run)
    reboots = Consent.REBOOTS in allowed
    terminal.leave_with(restoring.restore(host, db, user, reboots=reboots, force=force, accept=accept, run=record))


@click.command()
@click.argument("run", required=False, shell_complete=complete_run)
@json_option
@with_store
def status(store: Store, run: str | None, as_json: bool) -> None:
    """Show RUN or a fleet. The default is all that is running, paused or not restored, or else the newest run."""
    from bench.cli import fleet_status
    from bench.fleet import recovery
    from bench.runner.watching import state_of

    own, runs = recovery.to_watch(store, run)
    if as_json:
        members = [each for fleet in own for each in fleet_status.status_rows(store, fleet)]
        click.echo(json.dumps([*(asdict(state_of(store, each)) for each in runs), *members], indent=2))
        return
    if not any(each.status == "running" for each in runs) and not own and not run:
        click.echo("No run is in progress.")
    for each in runs:
        click.echo("\n  ".join(_status_lines(state_of(store, each))))
    for fleet in own:
        fleet_status.print_status(store, fleet)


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
@with_store
def stop(store: Store, run: str | None) -> None:
    """End RUN or a fleet (default: the one that is running) and wait until its hosts are back. Its trials are kept."""
    from bench.fleet import recovery
    from bench.runner import watching
    from bench.runner.user import User

    own, runs = recovery.to_watch(store, run)
    numbers = [each.number for each in runs if each.status == "running"]
    busy = [fleet for fleet in own if recovery.is_at_work(store, fleet)]
    if len(names := [*map(str, numbers), *(fleet.label for fleet in busy)]) > 1:
        raise BenchError(f"Runs {', '.join(names)} are running. Name the one to stop.")
    if names:
        click.echo(f"Stopping {'run' if numbers else 'fleet'} {names[0]}.", err=True)
        own, runs = busy, [watching.stop(store, number) for number in numbers]
    for fleet in own:
        recovery.stop(store, fleet, User())
    for each in runs:
        if not each.restored:
            raise NotRestored(f"Run {each.number} has ended, but its hosts are not restored. Run `bench restore`.")
    stopped = (
        f"{'Run' if numbers else 'Fleet'} {it} has stopped. `bench resume {it}` goes on with it." for it in names
    )
    click.echo(next(stopped, "No run is in progress."))
