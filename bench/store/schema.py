"""The tables. A change here needs a migration in migrations/versions, and a new REVISION."""

from __future__ import annotations

from typing import Any

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, LargeBinary, MetaData, Table

from bench.store.column_types import AnyText, Json, UtcTime

REVISION = "0002"
VERSION_TABLE = "bench_version"  # not Alembic's default, which any other program's database may have
LARGEST_KEY = 2**31 - 1  # the most that an Integer column holds in PostgreSQL

metadata = MetaData()


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _part_of(key: str, name: str, **options: Any) -> Column[int]:
    return Column(name, Integer, ForeignKey(key, ondelete="CASCADE"), nullable=False, **options)


runs = Table(
    "runs",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("uid", AnyText, nullable=False, unique=True),  # a number may recur in another database
    Column("label", AnyText, index=True),
    *_required(AnyText, "name", "status"),
    *_required(Boolean, "quick", "extended", "restored"),
    *_required(Integer, "rounds", "planned_trials"),
    Column("precision", Double),
    Column("started_at", UtcTime),
    Column("finished_at", UtcTime),
    *_required(AnyText, "bench_version", "description", "notes"),
    *_required(Json, "seed", "tags", "owner", "warnings", "vars"),  # a seed may be wider than any integer column
    # The bulky ones come last, where SQLite need not read past them for a list of runs.
    *_required(AnyText, "scenario_text"),
    *_required(Json, "environment", "control"),
    *(Column(name, Json) for name in ("goal", "metrics", "inputs")),
    Column("auto_rounds", Boolean),
    Column("search", Json),
    Column("fleet", AnyText),
    Column("member", AnyText),
    Index("ix_runs_fleet", "fleet", "member", unique=True),  # so a member that is started twice gets one run
    sqlite_autoincrement=True,
)

fleets = Table(
    "fleets",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("uid", AnyText, nullable=False, unique=True),
    *_required(AnyText, "label"),
    *_required(Integer, "after_run"),  # the newest run when it began, which orders it among the runs with its label
    *_required(Json, "control"),
)

states = Table(
    "states",
    metadata,
    _part_of("runs.number", "run", primary_key=True),
    Column("name", AnyText, primary_key=True),
    *_required(Integer, "position", "boot_side"),
    *_required(AnyText, "kind", "skipped", "description"),
    Column("parent", AnyText),
    Column("leaves_out", AnyText),
    *_required(Json, "steps", "swept", "options", "settings"),
    Column("sides", Json),
)

trials = Table(
    "trials",
    metadata,
    Column("id", Integer, primary_key=True),
    _part_of("runs.number", "run"),
    *_required(Integer, "round", "boot"),
    *_required(AnyText, "state", "workload", "tool", "point", "load", "status", "reason"),
    Column("started_at", UtcTime),
    Column("warmup", Double),
    Column("measure", Double),
    *_required(AnyText, "tool_version", "error", "command"),
    *_required(Json, "warnings"),
    Index("ix_trials_run", "run", "status"),  # `bench list` counts trials from this index alone
    sqlite_autoincrement=True,
)

metrics = Table(
    "metrics",
    metadata,
    _part_of("trials.id", "trial", primary_key=True),
    Column("position", Integer, primary_key=True),
    *_required(AnyText, "name", "direction", "host", "unit"),
    Column("value", Double),
    sqlite_with_rowid=False,
)

# A trial's samples, telemetry and raw output: one compressed value each (see series.py), read only when asked for.
attachments = Table(
    "attachments",
    metadata,
    _part_of("trials.id", "trial", primary_key=True),
    Column("kind", AnyText, primary_key=True),
    *_required(LargeBinary, "data"),
)

sources = Table(
    "sources",
    metadata,
    _part_of("runs.number", "run", primary_key=True),
    Column("digest", AnyText, primary_key=True, index=True),
    *_required(AnyText, "name"),
)

# This counts the writes that have arrived from each RunWriter, so that none is made twice.
writers = Table(
    "writers",
    metadata,
    _part_of("runs.number", "run", primary_key=True),
    Column("id", AnyText, primary_key=True),
    *_required(Integer, "written"),
)

# This table keeps a spool on any machine from bringing a deleted run back. The first delete creates it. It is no part
# of the versioned format, so a bench that does not know the table still opens the database.
deleted_runs = Table(
    "deleted_runs",
    MetaData(),
    Column("uid", AnyText, primary_key=True),
    *_required(Integer, "number"),
)
