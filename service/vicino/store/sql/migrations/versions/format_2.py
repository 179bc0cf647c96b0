"""Sparse parts and the fits of their terms get columns. An attribute record may now begin with a line of expiries."""

from alembic import op
from sqlalchemy import Column, LargeBinary

revision, down_revision = "2", "1"


def upgrade() -> None:
    op.add_column("vicino_contents", Column("sparse", LargeBinary))
    op.add_column("vicino_definitions", Column("term_fit", LargeBinary))
