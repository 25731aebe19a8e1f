"""Fleets; a run's goal, metrics, inputs, kind of rounds and search; its states' sides. Older runs have NULL."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("goal", "metrics", "inputs"):
        op.add_column("runs", sa.Column(name, sa.Text))
    op.add_column("runs", sa.Column("auto_rounds", sa.Boolean))
    op.add_column("runs", sa.Column("search", sa.Text))
    op.add_column("states", sa.Column("sides", sa.Text))
    for name in ("fleet", "member"):
        op.add_column("runs", sa.Column(name, sa.Text))
    op.create_index("ix_runs_fleet", "runs", ["fleet", "member"], unique=True)
    op.create_table(
        "fleets",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("uid", sa.Text, nullable=False, unique=True),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("after_run", sa.Integer, nullable=False),
        sa.Column("control", sa.Text, nullable=False),
    )
