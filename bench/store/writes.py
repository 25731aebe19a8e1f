"""Every change to the tables. Each function works inside its caller's transaction, on rows from rows.py."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, Table, func, select

from bench.store.rows import Row
from bench.store.schema import attachments, deleted_runs, fleets, metrics, runs, sources, states, trials, writers


def add_runs(connection: Connection, rows: Sequence[Row]) -> list[int]:
    numbers = _insert_numbered(connection, runs, rows)
    _add_states_and_sources(connection, dict(zip(numbers, rows, strict=True)))
    return numbers


def add_numbered_run(connection: Connection, row: Row) -> None:
    _insert(connection, runs, [row])
    _add_states_and_sources(connection, {row["number"]: row})


def _add_states_and_sources(connection: Connection, by_run: Mapping[int, Row]) -> None:
    state_rows, source_rows = [], []
    for run, row in by_run.items():
        state_rows += [{**state, "run": run, "position": i} for i, state in enumerate(row.get("states", ()))]
        source_rows += [{"run": run, "digest": digest, "name": name} for digest, name in row.get("sources", {}).items()]
    _insert(connection, states, state_rows)
    _insert(connection, sources, source_rows)


def update_run(connection: Connection, run: int, row: Row) -> None:
    if values := {name: value for name, value in row.items() if name in runs.c}:
        connection.execute(runs.update().where(runs.c.number == run), values)
    for table in (states, sources):
        if table.name in row:
            connection.execute(table.delete().where(table.c.run == run))
    _add_states_and_sources(connection, {run: row})


def update_state(connection: Connection, run: int, row: Row) -> None:
    """A state that the run does not have yet goes last."""
    if not connection.execute(states.update().where(states.c.run == run, states.c.name == row["name"]), row).rowcount:
        position = connection.scalar(select(func.count()).where(states.c.run == run))
        _insert(connection, states, [{**row, "run": run, "position": position}])


def add_trials(connection: Connection, by_run: Mapping[int, Sequence[Row]]) -> None:
    rows = [{**row, "run": run} for run, own in by_run.items() for row in own]
    ids = _insert_numbered(connection, trials, rows)
    metric_rows, attachment_rows = [], []
    for trial, row in zip(ids, rows, strict=True):
        metric_rows += [{**metric, "trial": trial, "position": i} for i, metric in enumerate(row["metrics"])]
        attachment_rows += [{"trial": trial, "kind": kind, "data": data} for kind, data in row["attachments"].items()]
    _insert(connection, metrics, metric_rows)
    _insert(connection, attachments, attachment_rows)


def delete_run(connection: Connection, run: int) -> None:
    deleted_runs.create(connection, checkfirst=True)
    named = select(*runs.c["uid", "number"]).where(runs.c.number == run)
    connection.execute(deleted_runs.insert().from_select(["uid", "number"], named))
    connection.execute(runs.delete().where(runs.c.number == run))


def delete_fleet_if_empty(connection: Connection, uid: str) -> None:
    connection.execute(fleets.delete().where(fleets.c.uid == uid, ~select(runs).where(runs.c.fleet == uid).exists()))


def claim_write(connection: Connection, run: int, writer: str, sequence: int) -> bool:
    """Records that a RunWriter's writes up to `sequence` are made. Gives False if that was recorded already."""
    mine = (writers.c.run == run, writers.c.id == writer)
    written = connection.scalar(select(writers.c.written).where(*mine))
    if written is None:
        connection.execute(writers.insert(), {"run": run, "id": writer, "written": sequence})
    elif written < sequence:
        connection.execute(writers.update().where(*mine), {"written": sequence})
    else:
        return False
    return True


def _insert(connection: Connection, table: Table, rows: Sequence[Row]) -> None:
    if rows:
        connection.execute(table.insert(), rows)


def _insert_numbered(connection: Connection, table: Table, rows: Sequence[Row]) -> list[int]:
    """Inserts the rows, and gives the keys that the database chose for them, in the same order."""
    if not rows:
        return []
    (key,) = table.primary_key
    if connection.dialect.name == "postgresql":
        return list(connection.scalars(table.insert().returning(key, sort_by_parameter_order=True), rows))
    # SQLite has one writer at a time, so the newest keys are these rows', and one statement will do for all.
    _insert(connection, table, rows)
    return sorted(connection.scalars(select(key).order_by(key.desc()).limit(len(rows))))
