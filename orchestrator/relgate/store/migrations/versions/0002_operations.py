"""Tallies for the metrics, and the marks that retention and a restore leave."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("removed_at", sa.Double()))
    op.add_column("candidates", sa.Column("in_doubt_since", sa.Double()))
    op.create_table(
        "tallies",
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("labels", sa.Text(), nullable=False),
        sa.Column("up_to", sa.Integer(), nullable=False),
        sa.Column("times", sa.BigInteger(), nullable=False),
        sa.Column("total", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("measure", "labels", "up_to"),
    )
