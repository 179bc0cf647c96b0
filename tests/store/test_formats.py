from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

from tests.postgres import flags_for
from tests.servers import STARTUP_SECONDS
from vicino.datasets import lifecycle
from vicino.errors import StartupError, StoreUnavailableError
from vicino.spec import DatasetSettings
from vicino.store import backups, schema
from vicino.store.database import Database
from vicino.store.folder import DataFolder
from vicino.store.upgrade import upgrade


def test_the_migrations_make_the_tables_of_the_schema(open_catalog):
    with open_catalog().database.snapshot() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "vicino_format"})

        assert compare_metadata(context, schema.tables) == []
        assert context.get_current_revision() == str(schema.FORMAT_VERSION)
        for name, table in schema.tables.tables.items():
            assert (
                inspect(connection).get_pk_constraint(name)["constrained_columns"] == table.primary_key.columns.keys()
            )


def test_a_newer_format_is_refused_untouched(open_catalog, database_url, launch, tmp_path):
    catalog, newer = open_catalog(), schema.FORMAT_VERSION + 1
    lifecycle.create(catalog, "d", DatasetSettings(), [{"vector": [1.0]}])
    with catalog.database.exclusive() as connection:
        connection.execute(text(f"UPDATE vicino_format SET version_num = '{newer}'"))
        connection.commit()

    def contents():
        with catalog.database.snapshot() as connection:
            rows = [connection.execute(table.select()).all() for table in schema.tables.sorted_tables]
        catalog.database.close()
        return rows, database_url or catalog.folder.database.read_bytes()

    before = contents()
    server = launch(*flags_for(database_url), data_dir=catalog.folder.root, wait=False)

    assert server.process.wait(STARTUP_SECONDS) == 1
    assert f"the store has format {newer}" in server.log.read_text()
    with pytest.raises(StartupError, match=f"the store has format {newer}"):
        backups.back_up(catalog.folder.root, database_url, tmp_path / "backup")
    assert contents() == before


def test_a_database_that_cannot_hold_the_store_says_why(postgres, tmp_path):
    postgres.execute("CREATE ROLE visitor LOGIN")
    latin = postgres.new_database("ENCODING LATIN1 TEMPLATE template0")
    closed = postgres.new_database()
    with closing(Database(DataFolder(tmp_path), closed)) as database, database.exclusive() as connection:
        connection.execute(text("REVOKE CREATE ON SCHEMA public FROM PUBLIC"))
        connection.commit()

    for url, error, cause in [
        (latin, StartupError, "create it as UTF8"),
        (closed.replace("vicino@", "visitor@"), StoreUnavailableError, "permission denied for schema public"),
    ]:
        with closing(Database(DataFolder(tmp_path), url)) as database, pytest.raises(error, match=cause):
            upgrade(database)
    with pytest.raises(StartupError, match="must look like postgresql://"):
        Database(DataFolder(tmp_path), "mysql://127.0.0.1/other")
