"""A run's goal, its declared metrics and its inputs. They stay NULL in older runs, which had none."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("goal", "metrics", "inputs"):
        op.add_column("runs", sa.Column(name, sa.Text))
