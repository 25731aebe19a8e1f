"""A fleet's status and its ending, as text and as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import Any

import click

from bench.cli import layout, terminal
from bench.fleet.plan import grouped, hosts_named
from bench.fleet.recovery import FleetOutcome, is_at_work, member_states, not_restored
from bench.model.fleet import FleetRecord
from bench.report.document import Table
from bench.runner.watching import RunState, state_of
from bench.store import Store, open_store


def leave_with(outcome: FleetOutcome, *, as_json: bool = False) -> None:
    result: dict[str, Any] = {}
    try:
        if any(each.trials_done for each in outcome.members):
            from bench.cli.fleet_tables import fleet_as_json, print_fleet

            with open_store(outcome.db) as store:
                if as_json:
                    result = fleet_as_json(store, outcome.fleet)
                else:
                    print_fleet(store, outcome.fleet)
    except Exception as error:  # nothing may hide a host that is not restored
        layout.echo_warnings([f"The pooled ladder cannot be shown now: {error}"])
    if as_json:
        runs, members = [each.run for each in outcome.members if each.run], [*map(asdict, outcome.members)]
        own = {"label": outcome.fleet.label, "runs": runs, "members": members}
        terminal.echo_json(None, outcome.code, outcome.problems, {**result, **own})
    terminal.leave_with(outcome)


def status_rows(store: Store, fleet: FleetRecord) -> Iterator[dict[str, Any]]:
    """Each member as `bench status --json` gives a run, also one that has not begun."""
    for each in member_states(store, fleet):
        own = asdict(state_of(store, store.run(each.run))) if each.run else {"name": fleet.name, "receipts": {}}
        yield {**dict.fromkeys(field.name for field in fields(RunState)), **asdict(each), **own}


def print_status(store: Store, fleet: FleetRecord) -> None:
    members, at_work = member_states(store, fleet), is_at_work(store, fleet)
    counts = ", ".join(f"{count} {status}" for status, count in Counter(each.status for each in members).items())
    changed = [each.member for each in members if not each.restored and each.status != "running"]
    rows = [
        [
            it.member,
            str(it.run),
            it.status + ", NOT RESTORED" * (it.member in changed),
            f"{it.trials_done}/{it.trials_planned}",
        ]
        for it in members
        if it.run and (it.status != "done" or not it.restored)
    ]
    problems = grouped((each.member, each.problem) for each in members if each.problem and each.status != "running")
    advice = [f"{hosts_named(names)}: {text}" for text, names in problems.items()]
    advice += [not_restored(fleet, changed)] * bool(changed)
    if not at_work and any(each.status != "done" for each in members):
        advice.append(f"`bench resume {fleet.label}` goes on with it.")
    click.echo(f"Fleet {fleet.label}, {fleet.name}: {'running' if at_work else 'not running'}; {counts}")
    if rows or advice:
        layout.echo_blocks([Table(("host", "run", "status", "trials"), rows, "lrlr"), advice])
