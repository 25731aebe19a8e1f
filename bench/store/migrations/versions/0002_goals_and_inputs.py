"""A run's goal, declared metrics, inputs, kind of rounds and search, and its states' sides. Older runs have NULL."""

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
