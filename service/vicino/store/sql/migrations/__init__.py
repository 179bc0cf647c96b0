"""Alembic migrations. A revision is named by the format version that it brings the store to."""
