import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from tests.forks import run_vicino
from tests.postgres import flags_for
from tests.servers import eventually
from tests.store.filling import everything, fill, segment_files
from vicino.errors import ConflictError, InvalidError, NotFoundError, StartupError, StoreUnavailableError
from vicino.spec import DatasetSettings
from vicino.store.backup import back_up, move_to_postgres, restore
from vicino.store.disk.folder import DataFolder
from vicino.store.sql.database import Database
from vicino.store.sql.reader import Reader
from vicino.writes import datasets


def vicino(*arguments):
    result = run_vicino(*arguments)
    return result.returncode, result.stdout + result.stderr


def succeeds(*arguments):
    status, output = vicino(*arguments)
    assert status == 0, output
    return output


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def uid_of(data_dir, url=None):
    with closing(Database(DataFolder(data_dir), url)) as database, database.reading() as connection:
        return Reader(connection).stamp.uid


def test_a_restored_backup_gives_the_same_answers(launch, database_url, tmp_path, request):
    original = launch(*flags_for(database_url))
    fill(original)
    before, backup = everything(original), tmp_path / "backups" / "monday"

    output = succeeds("backup", backup, "--data-dir", original.data_dir, *flags_for(database_url))
    original.dataset("graph").drop()
    saved, new_url = contents(backup), database_url and request.getfixturevalue("postgres").new_database()
    succeeds("restore", backup, "--data-dir", tmp_path / "restored", *flags_for(new_url))

    assert "Backed up 3 datasets" in output
    restored = launch(*flags_for(new_url), data_dir=tmp_path / "restored")
    assert everything(restored) == before
    assert uid_of(restored.data_dir, new_url) != uid_of(original.data_dir, database_url)
    assert restored.dataset("empty").add([[1.0]])["version"] == before["empty"][0]["version"] + 1
    assert contents(backup) == saved


def test_a_backup_under_writes_holds_one_moment(launch, database_url, tmp_path):
    server, stop, versions = launch(*flags_for(database_url)), threading.Event(), {}
    dataset = server.create("d")

    def replace_all_points():
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            versions[dataset.add(np.full((500, 8), float(number)), id=range(500))["version"]] = number

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(replace_all_points)
        try:
            eventually(lambda: len(versions) > 10 or writing.done())
            copied = back_up(server.data_dir, database_url, tmp_path / "backup")
        finally:
            stop.set()
    writing.result()
    restore(tmp_path / "backup", tmp_path / "restored", None)

    points = launch(data_dir=tmp_path / "restored").dataset("d").all_points()
    assert [point["id"] for point in points] == list(range(500))
    assert {value for point in points for value in point["vector"]} == {versions[copied.version]}


def test_nothing_is_overwritten(open_catalog, database_url, tmp_path):
    catalog, backup = open_catalog(), tmp_path / "backup"
    datasets.create(catalog, "kept", DatasetSettings(), [{"vector": [1.0]}])
    data_dir, stamp = catalog.folder.root, catalog.state.stamp
    back_up(data_dir, database_url, backup)

    with pytest.raises(ConflictError, match="exists already"):
        back_up(data_dir, database_url, backup)
    with pytest.raises(ConflictError, match=r"already has the datasets \['kept'\]"):
        restore(backup, data_dir, database_url)
    with pytest.raises(ConflictError, match="the backup itself"):
        restore(backup, backup, None)

    catalog.refresh()
    assert catalog.state.stamp == stamp


def test_a_server_whose_datasets_were_dropped_follows_a_restore(open_catalog, database_url, tmp_path):
    catalog = open_catalog()
    datasets.create(catalog, "d", DatasetSettings(), [{"vector": [1.0]}])
    back_up(catalog.folder.root, database_url, tmp_path / "backup")
    datasets.drop(catalog, "d")
    version = catalog.state.stamp.version

    restore(tmp_path / "backup", catalog.folder.root, database_url)

    catalog.catch_up()
    assert catalog.state.snapshot("d").table.count == 1
    assert catalog.state.stamp.version == version


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_damaged_or_missing_source_is_refused(open_catalog, tmp_path):
    backup, new = tmp_path / "backup", tmp_path / "new"
    back_up(open_catalog().folder.root, None, backup)
    content = bytearray((backup / "store.db").read_bytes())
    content[-100] ^= 1
    (backup / "store.db").write_bytes(content)

    with pytest.raises(InvalidError, match="does not match its checksum"):
        restore(backup, new, None)
    shutil.rmtree(backup)
    with pytest.raises(NotFoundError, match="not a folder that `vicino backup` made"):
        restore(backup, new, None)
    status, output = vicino("backup", backup, "--data-dir", new)

    assert (status, output) == (1, f"error: {new} holds no store.db; name the server's folder with --data-dir\n")
    assert not new.exists()
    assert not backup.exists()


def test_a_backup_that_fails_leaves_nothing(postgres, tmp_path):
    with pytest.raises(StartupError, match="holds no Vicino store"):
        back_up(tmp_path / "cache", postgres.new_database(), tmp_path / "backup")
    with pytest.raises(StoreUnavailableError, match='"absent" does not exist'):
        back_up(tmp_path / "cache", postgres.url("absent"), tmp_path / "backup")

    assert not list(tmp_path.iterdir())


def test_migrate_moves_a_stopped_folder_into_postgres_with_its_indexes(launch, postgres):
    server, url = launch(), postgres.new_database()
    fill(server)
    before, files = everything(server), segment_files(server)
    command = ("migrate", "--data-dir", server.data_dir, "--database-url", url)

    with pytest.raises(ConflictError, match="stop it first"):
        move_to_postgres(server.data_dir, url)
    server.stop()
    assert "Moved 3 datasets" in succeeds(*command)
    with pytest.raises(ConflictError, match="already has the datasets"):
        move_to_postgres(server.data_dir, url)

    assert uid_of(server.data_dir, url) != uid_of(server.data_dir)
    (server.data_dir / "store.db").unlink()
    replica = launch(*flags_for(url), data_dir=server.data_dir)
    assert everything(replica) == before
    eventually(lambda: len(list(server.data_dir.glob("cache/*"))) <= 3)
    assert segment_files(replica).keys() == files.keys()
