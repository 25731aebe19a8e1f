"""Reads a run with all its trials as one row, and puts that into a database that has lost some or all of it."""

from __future__ import annotations

from sqlalchemy import Connection, select, text

from bench.store import queries, rows, writes
from bench.store.rows import Row
from bench.store.schema import attachments, metrics, runs, trials

REBUILT = "rebuilt"  # a database that got a run from a spool lists this name among the run's writers
_TRIAL_KEY = ("state", "round", "workload", "point", "started_at")
_ANNOTATIONS = ("label", "notes", "tags")


def read(connection: Connection, run: int) -> Row:
    whole = rows.run_row(queries.run_record(connection, run))
    uid = connection.scalar(select(runs.c.uid).where(runs.c.number == run))
    own, by_id = trials.c.run == run, {}
    for row in map(dict, connection.execute(select(trials).where(own).order_by(trials.c.id)).mappings()):
        trial = row.pop("id")
        by_id[trial] = {**row, "metrics": [], "attachments": {}}
    for metric in connection.execute(select(metrics).join(trials).where(own).order_by(metrics.c.position)):
        by_id[metric.trial]["metrics"].append(metric._asdict())
    for part in connection.execute(select(attachments).join(trials).where(own)):
        by_id[part.trial]["attachments"][part.kind] = part.data
    made = {writer: count for writer, count in queries.writes_made(connection, run).items() if writer != REBUILT}
    return {**whole, "number": run, "uid": uid, "trials": list(by_id.values()), "writers": made}


def rebuild(connection: Connection, whole: Row) -> int:
    """Adds the run without its trials, under its old number unless another run has had that."""
    if postgresql := connection.dialect.name == "postgresql":
        connection.exec_driver_sql("LOCK TABLE runs IN SHARE ROW EXCLUSIVE MODE")
    if run := queries.number_of(connection, whole["uid"], lock=True):  # another process was quicker
        return run
    used = {*connection.scalars(select(runs.c.number)), *queries.deleted(connection).values()}
    run = max(used) + 1 if whole["number"] in used else int(whole["number"])
    writes.add_numbered_run(connection, {**whole, "number": run})
    if postgresql:  # PostgreSQL does not advance its counter when a row brings its own number
        counter = "pg_get_serial_sequence('runs', 'number')"
        raised = f"SELECT setval({counter}, :run) WHERE :run > coalesce(pg_sequence_last_value({counter}), 0)"
        connection.execute(text(raised), {"run": run})
    writes.claim_write(connection, run, REBUILT, 0)
    return run


def catch_up(connection: Connection, run: int, whole: Row) -> None:
    """Adds what earlier writers wrote, if this copy of the database is from before that."""
    behind = [writes.claim_write(connection, run, *each) for each in whole["writers"].items()]
    if any(behind):
        writes.update_run(connection, run, {key: whole[key] for key in whole.keys() - {"number", *_ANNOTATIONS}})
    had = set(map(tuple, connection.execute(select(*trials.c[_TRIAL_KEY]).where(trials.c.run == run))))
    lacking = [row for row in whole["trials"] if tuple(row[name] for name in _TRIAL_KEY) not in had]
    writes.add_trials(connection, {run: lacking})
