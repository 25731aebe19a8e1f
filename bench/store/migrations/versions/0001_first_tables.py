"""The first tables, and the views that docs/export.md describes."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

VIEWS = {
    "run_list": """
        SELECT r.number AS run, r.label, r.name, r.status, r.quick, r.rounds, r.started_at, r.finished_at, r.tags,
               r.notes, (SELECT count(*) FROM trials t WHERE t.run = r.number AND t.status = 'ok') AS trials
        FROM runs r""",
    "results": """
        SELECT t.run, r.label, t.state, s.kind, s.position, t.round, t.workload, t.tool, t.point, t.load,
               m.direction, m.host, m.name AS metric, m.value, m.unit, r.quick, t.started_at, t.id AS trial
        FROM trials t
        JOIN runs r ON r.number = t.run
        JOIN metrics m ON m.trial = t.id
        LEFT JOIN states s ON s.run = t.run AND s.name = t.state
        WHERE t.status = 'ok'""",
    "state_means": """
        SELECT run, label, state, kind, position, workload, point, load, direction, host, metric, unit, quick,
               count(value) AS trials, avg(value) AS mean, min(value) AS lowest, max(value) AS highest
        FROM results
        GROUP BY run, label, state, kind, position, workload, point, load, direction, host, metric, unit, quick""",
    "uncounted_trials": """
        SELECT run, state, round, workload, point, status, reason, started_at, command, id AS trial
        FROM trials WHERE status <> 'ok'""",
}


def _columns(kind: Any, names: str, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, **{"nullable": False, **options}) for name in names.split()]


def _child(name: str, parent: str, **options: Any) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, sa.ForeignKey(parent, ondelete="CASCADE"), nullable=False, **options)


def upgrade() -> None:
    op.create_table(
        "runs",
        *_columns(sa.Integer, "number", primary_key=True),
        *_columns(sa.Text, "uid", unique=True),
        *_columns(sa.Text, "label", nullable=True, index=True),
        *_columns(sa.Text, "name status"),
        *_columns(sa.Boolean, "quick extended restored"),
        *_columns(sa.Integer, "rounds planned_trials"),
        *_columns(sa.Double, "precision", nullable=True),
        *_columns(sa.DateTime, "started_at finished_at", nullable=True),
        *_columns(sa.Text, "bench_version description notes seed tags owner warnings vars"),
        *_columns(sa.Text, "scenario_text environment control"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "states",
        _child("run", "runs.number", primary_key=True),
        *_columns(sa.Text, "name", primary_key=True),
        *_columns(sa.Integer, "position boot_side"),
        *_columns(sa.Text, "kind skipped description"),
        *_columns(sa.Text, "parent leaves_out", nullable=True),
        *_columns(sa.Text, "steps swept options settings"),
    )
    op.create_table(
        "trials",
        *_columns(sa.Integer, "id", primary_key=True),
        _child("run", "runs.number"),
        *_columns(sa.Integer, "round boot"),
        *_columns(sa.Text, "state workload tool point load status reason"),
        *_columns(sa.DateTime, "started_at", nullable=True),
        *_columns(sa.Double, "warmup measure", nullable=True),
        *_columns(sa.Text, "tool_version error command warnings"),
        sa.Index("ix_trials_run", "run", "status"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "metrics",
        _child("trial", "trials.id", primary_key=True),
        *_columns(sa.Integer, "position", primary_key=True),
        *_columns(sa.Text, "name direction host unit"),
        *_columns(sa.Double, "value", nullable=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "attachments",
        _child("trial", "trials.id", primary_key=True),
        *_columns(sa.Text, "kind", primary_key=True),
        *_columns(sa.LargeBinary, "data"),
    )
    op.create_table(
        "sources",
        _child("run", "runs.number", primary_key=True),
        *_columns(sa.Text, "digest", primary_key=True, index=True),
        *_columns(sa.Text, "name"),
    )
    op.create_table(
        "writers",
        _child("run", "runs.number", primary_key=True),
        *_columns(sa.Text, "id", primary_key=True),
        *_columns(sa.Integer, "written"),
    )
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")
