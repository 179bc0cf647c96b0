"""Bringing a store to the current format, or refusing it untouched."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from vicino.errors import StartupError
from vicino.store.sql.database import Database
from vicino.store.sql.schema import FORMAT_VERSION

_VERSION_TABLE = "vicino_format"
_POSTGRES_MIGRATION_LOCK = 0x766963696E6F


def _format_of(connection: Connection) -> int:
    if not inspect(connection).has_table(_VERSION_TABLE):
        return 0
    found = int(connection.execute(text(f"SELECT version_num FROM {_VERSION_TABLE}")).scalar_one())
    if found > FORMAT_VERSION:
        raise StartupError(
            f"the store has format {found}, and this release reads up to format {FORMAT_VERSION}; "
            "nothing was changed, so start a newer release on it"
        )
    return found


def require_current_format(database: Database) -> None:
    """For a reader that must not migrate a store from under the release that serves it."""
    with database.reading() as connection:
        found = _format_of(connection)
    if not found:
        raise StartupError("the database holds no Vicino store")
    if found < FORMAT_VERSION:
        raise StartupError(f"the store has format {found}, not {FORMAT_VERSION}; use the release that serves it")


def _prepare_postgres(connection: Connection) -> None:
    encoding = connection.scalar(text("SHOW server_encoding"))
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise StartupError(f"the database has the encoding {encoding}, which cannot hold all text; create it as UTF8")
    # Replicas that start together take turns.
    connection.execute(text(f"SELECT pg_advisory_xact_lock({_POSTGRES_MIGRATION_LOCK})"))


def upgrade(database: Database, wanted: int = FORMAT_VERSION) -> None:
    """In one transaction, so a migration that is cut short leaves the store as it was."""
    with database.reading() as connection:
        if _format_of(connection) == wanted:
            return
    # Imported here, since most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config

    with database.exclusive() as connection:
        if not database.embedded:
            _prepare_postgres(connection)
        config = Config(attributes={"connection": connection, "version_table": _VERSION_TABLE})
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        command.upgrade(config, str(wanted))
        connection.commit()
