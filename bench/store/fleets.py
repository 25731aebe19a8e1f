"""Fleets: storing them, and finding them and their members' runs."""

from __future__ import annotations

from dataclasses import asdict

from sqlalchemy import func, select

from bench.model.errors import BenchError
from bench.model.fleet import FleetRecord
from bench.model.labels import check_label
from bench.model.owner import is_alive
from bench.store import queries, rows
from bench.store.queries import RunSummary
from bench.store.schema import fleets, runs
from bench.store.store import RunName, Store


def add(store: Store, fleet: FleetRecord) -> None:
    with store.database.writing() as connection:
        newest = connection.scalar(select(func.max(runs.c.number))) or 0
        row = {"uid": fleet.uid, "label": check_label(fleet.label), "after_run": newest, "control": asdict(fleet)}
        connection.execute(fleets.insert(), row)


def update(store: Store, fleet: FleetRecord) -> None:
    """Everything but its label."""
    with store.database.writing() as connection:
        connection.execute(fleets.update().where(fleets.c.uid == fleet.uid), {"control": asdict(fleet)})


def refuse_if_owned(fleet: FleetRecord) -> None:
    if is_alive(fleet.owner):
        raise BenchError(f"Fleet {fleet.label} is running. Wait for it, or end it with `bench stop {fleet.label}`.")


def relabel(store: Store, fleet: FleetRecord, label: str) -> None:
    refuse_if_owned(fleet)
    with store.database.writing() as connection:
        connection.execute(fleets.update().where(fleets.c.uid == fleet.uid), {"label": check_label(label)})
        connection.execute(runs.update().where(runs.c.fleet == fleet.uid), {"label": label})


def every(store: Store) -> list[FleetRecord]:
    """Oldest first."""
    with store.database.reading() as connection:
        return [*map(rows.fleet_record, connection.execute(select(fleets).order_by(fleets.c.number)).mappings())]


def named(store: Store, name: RunName) -> FleetRecord | None:
    """The fleet that a label names, or None if it names none. Without a name, the fleet of the newest run."""
    with store.database.reading() as connection:
        if name is None:
            uid = connection.scalar(select(runs.c.fleet).order_by(runs.c.number.desc()).limit(1))
        else:
            uid = queries.labelled(connection, str(name).strip())
        found = connection.execute(select(fleets).where(fleets.c.uid == uid)) if isinstance(uid, str) else None
        return next(map(rows.fleet_record, found.mappings() if found else ()), None)


def member_runs(store: Store, fleet: FleetRecord) -> dict[str, RunSummary]:
    """By member, in the inventory's order. Those that have not begun are left out."""
    with store.database.reading() as connection:
        found = {run.member: run for run in queries.summaries(connection, fleet.uid)}
    return {member.name: found[member.name] for member in fleet.members if member.name in found}


def run_of(store: Store, fleet: str, member: str) -> int | None:
    with store.database.reading() as connection:
        number: int | None = connection.scalar(select(runs.c.number).filter_by(fleet=fleet, member=member))
    return number
