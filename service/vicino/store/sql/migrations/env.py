"""Runs migrations inside the transaction that `upgrade` opened, so that they apply whole or not at all."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table=context.config.attributes["version_table"],
    transactional_ddl=True,
)
context.run_migrations()
