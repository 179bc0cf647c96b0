import shutil
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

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


def test_a_folder_of_format_1_opens_whole(launch, database_url, tmp_path):
    data_dir = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "old")
    if database_url:
        backup.move_to_postgres(data_dir, database_url)
    server = launch(*flags_for(database_url), data_dir=data_dir)
    songs, flats, imported = map(server.dataset, ["current", "flats", "imported"])

    def stated(dataset):
        return [{key: value for key, value in point.items() if value is not None} for point in dataset.all_points()]

    counts = {info["name"]: info["count"] for info in ok(server.http.get("/v1/datasets"))["datasets"]}
    assert counts == {"empty": 0, "flats": 4, "imported": 3, "songs": 4}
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
