import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, inspect, text

import vicino
from tests.postgres import flags_for
from tests.servers import STARTUP_SECONDS, ok
from vicino.errors import StartupError, StoreUnavailableError
from vicino.spec import DatasetSettings
from vicino.store import backup
from vicino.store.disk.folder import DataFolder
from vicino.store.sql import schema
from vicino.store.sql.database import Database
from vicino.store.sql.upgrade import upgrade
from vicino.writes import datasets


def test_the_migrations_make_the_tables_of_the_schema(open_catalog):
    with open_catalog().database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "vicino_format"})

        assert compare_metadata(context, schema.tables) == []
        assert context.get_current_revision() == str(schema.FORMAT_VERSION)
        for name, table in schema.tables.tables.items():
            assert (
                inspect(connection).get_pk_constraint(name)["constrained_columns"] == table.primary_key.columns.keys()
            )


def test_a_newer_format_is_refused_untouched(open_catalog, database_url, launch, tmp_path):
    catalog, newer = open_catalog(), schema.FORMAT_VERSION + 1
    datasets.create(catalog, "d", DatasetSettings(), [{"vector": [1.0]}])
    with catalog.database.exclusive() as connection:
        connection.execute(text(f"UPDATE vicino_format SET version_num = '{newer}'"))
        connection.commit()

    def contents():
        with catalog.database.reading() as connection:
            rows = [connection.execute(table.select()).all() for table in schema.tables.sorted_tables]
        catalog.database.close()
        return rows, database_url or catalog.folder.database.read_bytes()

    before = contents()
    server = launch(*flags_for(database_url), data_dir=catalog.folder.root, wait=False)

    assert server.process.wait(STARTUP_SECONDS) == 1
    assert f"the store has format {newer}" in server.log.read_text()
    with pytest.raises(StartupError, match=f"the store has format {newer}"):
        backup.back_up(catalog.folder.root, database_url, tmp_path / "backup")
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


def old_store(format, database_url, folder):
    """A data folder with the committed store, which PostgreSQL gets in the tables of that same format."""
    shutil.copytree(Path(__file__).with_name(f"format_{format}"), folder)
    if database_url:
        with (
            closing(Database(DataFolder(folder))) as source,
            closing(Database(DataFolder(folder), database_url)) as target,
        ):
            upgrade(target, format)
            with source.reading() as old, target.exclusive() as new:
                (tables := MetaData()).reflect(old)
                for table in tables.sorted_tables:
                    new.execute(table.delete())
                    for row in old.execute(table.select()):
                        new.execute(
                            text(f"INSERT INTO {table.name} VALUES (:{', :'.join(row._fields)})"), row._asdict()
                        )
                new.commit()
    return folder


# Dies once the migration has added its first column.
KILLED_MIGRATION = """
import os, pathlib, signal, sys
from sqlalchemy import Engine, event
from vicino.store.disk.folder import DataFolder
from vicino.store.sql.database import Database
from vicino.store.sql.upgrade import upgrade

@event.listens_for(Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if "ADD COLUMN" in statement:
        os.kill(os.getpid(), signal.SIGKILL)

upgrade(Database(DataFolder(pathlib.Path(sys.argv[1])), sys.argv[2] or None))
"""


def kill_a_migration(data_dir, database_url):
    assert subprocess.run([sys.executable, "-c", KILLED_MIGRATION, data_dir, database_url or ""]).returncode == -9
    with closing(Database(DataFolder(data_dir), database_url)) as database, database.reading() as connection:
        assert connection.scalar(text("SELECT version_num FROM vicino_format")) == "1"
        assert "sparse" not in {column["name"] for column in inspect(connection).get_columns("vicino_contents")}


def check_sparse_datasets(server):
    notes, both, topics = map(server.dataset, ["notes", "both", "topics"])
    assert notes.all_points() == [
        {"id": 0, "text": "Running läte", "expires_at": "2999-01-01T00:00:00Z"},
        {"id": 1, "text": "lunch"},
        {"id": 2, "text": "runs to lunch", "expires_at": "2998-01-01T00:00:00Z"},
    ]
    # The vocabulary is that of the first two texts: run, läte, run läte and lunch, all equally rare.
    found = notes.call("neighbors", text="run")["neighbors"]
    assert [(each["id"], 1 - each["distance"]) for each in found] == [
        (2, pytest.approx(0.5**0.5)),
        (0, pytest.approx(3**-0.5)),
        (1, 0),
    ]
    assert both.all_points() == [
        {"id": 0, "vector": [1, 2], "sparse": {"indices": [3, 2**32 - 1], "values": [-2, 0.1]}}
    ]
    # The one component is the first axis, which a fit of all three points would not have chosen.
    found = topics.call("neighbors", id=0)["neighbors"]
    assert [each["distance"] for each in found] == [pytest.approx(3), pytest.approx(3)]


def test_a_folder_of_format_1_moves_to_postgresql(postgres, tmp_path):
    url = postgres.new_database()

    assert backup.move_to_postgres(old_store(1, None, tmp_path / "old"), url).datasets == 4
    with vicino.open(tmp_path / "replica", database_url=url) as db:
        assert [point["id"] for point in db.get("current")] == [1, "007", 2637283987631399372, -5]


@pytest.mark.parametrize("format", [1, 2])
def test_a_folder_of_each_format_opens_whole_even_after_a_killed_migration(launch, database_url, tmp_path, format):
    data_dir = old_store(format, database_url, tmp_path / "old")
    if format == 1:
        kill_a_migration(data_dir, database_url)
    server = launch(*flags_for(database_url), data_dir=data_dir)
    songs, flats, imported = map(server.dataset, ["current", "flats", "imported"])

    def stated(dataset):
        return [{key: value for key, value in point.items() if value is not None} for point in dataset.all_points()]

    counts = {info["name"]: info["count"] for info in ok(server.http.get("/v1/datasets"))["datasets"]}
    added = {"notes": 3, "both": 1, "topics": 3} if format > 1 else {}
    assert counts == {"empty": 0, "flats": 4, "imported": 3, "songs": 4} | added
    if added:
        check_sparse_datasets(server)
    assert stated(songs) == [
        {"id": 1, "vector": [1, 0], "label": "jazz", "metadata": {"tags": ["modal", "è"], "live": True}},
        {"id": "007", "vector": [0, 3], "label": "film"},
        {"id": 2637283987631399372, "vector": [4, 4], "metadata": {"artist": {"name": "x"}}},
        {"id": -5, "vector": [-1, -1], "label": "rock", "target": -0.1},
    ]
    info = songs.build()
    assert (info["name"], info["dtype"], info["index"]["ef_search"]) == ("songs", "float32", 100)
    assert [each["distance"] for each in songs.neighbors([0.0, 0.0])["neighbors"]] == [1, 2, 3, 8]

    assert stated(flats) == [
        {"id": 0, "features": {"area": 40, "town": "Pisa"}, "target": 100},
        {"id": 1, "features": {"area": 80, "town": "Forlì"}, "target": 300},
        {"id": 2, "features": {"area": None, "town": "Pisa"}, "target": 150},
        {"id": 3, "features": {"area": 200, "town": "Forlì"}, "target": 900},
    ]
    # The fit is that of the first two points, and so can only have come from the store.
    fitted = flats.get()["fitted"]
    assert (fitted["count"], fitted["center"], fitted["scale"], fitted["medians"]) == (2, [60], [20], [60])
    found = flats.call("neighbors", features={"area": 45, "town": "Pisa"})["neighbors"]
    assert [(each["id"], each["distance"]) for each in found] == [(0, 0.25), (2, 0.75)]
    assert flats.call("points", points=[{"features": {"area": 1, "town": "Pisa"}}])["ids"] == [4]

    assert stated(imported) == [
        {"id": 0, "features": {"x": 0.1, "y": 1}, "label": 0},
        {"id": 1, "features": {"x": 0.2, "y": 3}, "label": 1},
        {"id": 2, "features": {"x": 0.9, "y": 5}, "label": 1},
    ]
