"""Starting a fleet from its inventory, and going on with one that is stored."""

from __future__ import annotations

import contextlib
import os
import uuid
from dataclasses import dataclass, replace

from bench.fleet import members
from bench.fleet.controller import Controller
from bench.fleet.inventory import Inventory, read_inventory
from bench.fleet.patterns import limited
from bench.fleet.recovery import FleetOutcome, outcome_of, put_back, taking_over
from bench.model.errors import BenchError
from bench.model.findings import Consent
from bench.model.fleet import FleetRecord
from bench.model.inputs import Inputs
from bench.model.labels import as_label
from bench.runner.request import Request
from bench.runner.user import User
from bench.scenario.build import build_scenario
from bench.scenario.discover import undecided
from bench.scenario.document import Document, parse_document
from bench.scenario.given import GivenVars, answers_path, gather_vars, saved_answers, with_derived_defaults
from bench.store import fleets, open_store, why_unwritable
from bench.store.location import parse_location


@dataclass(frozen=True)
class Limits:
    """The flags that `resume` may give anew. None keeps what the fleet has."""

    parallel: int | None = None
    max_failed: int | None = None
    cluster: str | None = None

    def applied_to(self, fleet: FleetRecord) -> FleetRecord:
        fleet = replace(fleet, **{name: value for name, value in vars(self).items() if value is not None})
        return replace(fleet, cluster=None) if fleet.cluster == "none" else fleet


def run(
    document: Document,
    given: GivenVars,
    request: Request,
    source: str,
    pattern: str | None,
    var: str | None,
    limits: Limits,
    db: str | None,
    user: User,
    *,
    yes: bool,
) -> FleetOutcome:
    var, inventory = members.host_var(document, var), read_inventory(source)
    names = list(inventory.hosts) if pattern is None else limited(inventory, pattern)
    typed = members.typed_vars(document, given, var)
    hosts = members.members_of(inventory, names, document, var, typed)
    if saved := [each for each in saved_answers(document) if each not in (var, *typed)]:
        user.warn(f"{answers_path(document)} gives {', '.join(saved)} to every host for which the inventory does not.")
    if outranked := [each for each in typed if any(each in inventory.hosts[name] for name in names)]:
        user.warn(f"--set or --vars gives {', '.join(outranked)} for all hosts, in place of the inventory's values.")
    # A fault in the file is said once, before any host is asked.
    variables = with_derived_defaults(gather_vars(document, GivenVars(earlier=hosts[0].vars)))
    name = build_scenario(document, undecided(document, variables)).name
    db = _from_any_folder(db)
    if unwritable := why_unwritable(db):
        raise BenchError(unwritable)
    fleet = FleetRecord(
        uuid.uuid4().hex,
        request.label or as_label(name),
        name,
        hosts,
        scenario_text=document.text,
        source=document.source,
        folder=os.getcwd(),
        inputs=Inputs(options={key: value for key, value in request.options.items() if key != "label"}),
        inventory=source,
        host_var=var,
    )
    with Controller(limits.applied_to(fleet), document, inventory, request.allowed, db, user) as controller:
        return controller.go(controller.agreed_plan([each.name for each in hosts], yes), is_new=True)


def resume(
    fleet: FleetRecord,
    more_rounds: int,
    allowed: frozenset[Consent],
    limits: Limits,
    db: str | None,
    user: User,
    *,
    yes: bool,
) -> FleetOutcome:
    """Dead members' hosts are put back first, so that one plan can show every host as it is found."""
    db = _from_any_folder(db)
    with open_store(db) as store, taking_over(store, fleet):
        restored = put_back(store, limits.applied_to(fleet), db, user, allowed)
        runs = fleets.member_runs(store, fleet)
        names = [
            it.name for it in fleet.members if it.name not in runs or runs[it.name].status != "done" or more_rounds
        ]
        if not names:
            user.say(f"Fleet {fleet.label} is complete. `bench resume {fleet.label} --rounds N` adds rounds to it.")
            return outcome_of(store, db, fleet, restored)
        with contextlib.suppress(OSError):  # its relative paths were meant from there
            os.chdir(fleet.folder)
        document = parse_document(fleet.scenario_text, fleet.source, fleet.inputs)
        inventory = (
            read_inventory(fleet.inventory) if any(each.secrets for each in fleet.members) else Inventory({}, {})
        )
        with Controller(limits.applied_to(fleet), document, inventory, allowed, db, user) as controller:
            controller.take_up(store, runs, restored, more_rounds)
            return controller.go(controller.agreed_plan(names, yes), is_new=False)


def _from_any_folder(db: str | None) -> str:
    path = parse_location(db).path
    return str(path or db or os.environ["BENCH_DB"])
