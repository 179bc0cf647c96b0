# ruff: noqa: F401, F811
import resource
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from tests import oracle
from tests.files.files import exported, npy, parquet, send
from tests.postgres import database_url, flags_for, postgres, shared_cluster
from tests.servers import ok, refused

# More rows than one staged block holds.
ROWS = 40_000
POINTS = np.random.default_rng(0).normal(size=(ROWS, 3))


def stored(server, query):
    with closing(sqlite3.connect(server.data_dir / "store.db")) as database:
        return database.execute(query).fetchone()[0]


def test_modes_and_ids(fresh):
    assert ok(send(fresh, "id,x\n5,1\n6,2\n"))["count"] == 2
    assert ok(send(fresh, "id,x\n5,3\nseven,4\n"))["count"] == 3
    assert "mode=append" in refused(send(fresh, "x\n8\n"))
    ok(send(fresh, "x\n8\n", mode="append"))
    found = [(point["id"], point["features"]["x"]) for point in fresh.all_points()]
    assert found == [(6, 2), ("5", 3), ("seven", 4), (7, 8)]
    assert ok(send(fresh, "x\n9\n", mode="replace"))["count"] == 1
    assert fresh.all_points() == [{"id": 8, "features": {"x": 9}}]


def test_settings_are_taken_for_a_new_dataset_only(fresh):
    settings = ok(send(fresh, "x,y\n1,2\n", metric="manhattan", index="kd_tree"))["settings"]
    chosen = (settings["metric"], settings["index"]["kind"], settings["scaler"], settings["missing"])
    assert chosen == ("manhattan", "kd_tree", "standard", "median")
    ok(send(fresh, "x,y\n1,2\n", metric="manhattan", mode="append"))
    assert "has manhattan" in refused(send(fresh, "x,y\n1,2\n", metric="cosine", mode="append"), 409)


def test_a_file_must_suit_the_dataset(create):
    dataset = create()
    dataset.add([[1, 2]], label=[1])
    assert "expected 2" in refused(send(dataset, npy(np.ones((1, 3))), mode="append"))
    assert "labels are integers" in refused(send(dataset, "a,b,label\n3,4,x\n", mode="append"))
    ok(send(dataset, "a,b,label\n3,4,x\n", mode="replace"))
    assert dataset.all_points() == [{"id": 1, "label": "x", "vector": [3, 4]}]


def test_imports_last_and_a_late_fault_leaves_nothing(launch, database_url):
    server = launch(*flags_for(database_url))
    dataset = server.create()
    dataset.add([[9, 9, 9]], id=[99])
    ok(send(dataset, npy(POINTS), mode="append"))
    version = ok(send(dataset, parquet(id=[100, 99], vector=[[7, 7, 7], [8, 8, 8]])))["version"]
    spoilt = np.vstack([POINTS, [[0, np.inf, 0]]])
    assert f"row {ROWS + 1}" in refused(send(dataset, npy(spoilt), mode="replace"))
    if database_url is None:
        assert (
            stored(server, "SELECT count(*) FROM vicino_blocks WHERE owner NOT IN (SELECT uid FROM vicino_datasets)")
            == 0
        )
    server.kill()
    server.start()
    assert (dataset.get()["count"], dataset.get()["version"]) == (ROWS + 1, version)
    assert dataset.get(f"points/{99 + ROWS}")["vector"] == POINTS[-1].tolist()
    assert dataset.ids([9, 9, 9], k=2, exact=True) == [99, 100]
    assert dataset.ids([1, 1, 1], exact=True) == (100 + oracle.nearest([1, 1, 1], POINTS, 5)[0][0]).tolist()


@pytest.mark.parametrize("exists", [False, True])
def test_first_points_are_served_as_a_restart_reads_them(launch, exists):
    server = launch()
    dataset = server.create("first", dim=3) if exists else server.dataset("first")
    ok(send(dataset, npy(POINTS), mode="append"))
    expected = [{"id": row, "vector": vector} for row, vector in enumerate(POINTS.tolist())]
    assert dataset.all_points() == expected
    assert dataset.add([[1, 2, 3]])["ids"] == [ROWS]
    server.restart()
    assert dataset.all_points() == [*expected, {"id": ROWS, "vector": [1, 2, 3]}]


def test_writes_during_an_import_keep_their_own_ids(create, fresh):
    dataset = create(dim=3, index={"kind": "brute"})
    with ThreadPoolExecutor(1) as pool:
        importing, written = pool.submit(send, dataset, npy(POINTS), mode="append"), []
        while not written or not importing.done():
            reply = dataset.add([[0, 0, 0]])
            written += reply["ids"]
            assert reply["count"] in (len(written), len(written) + ROWS)
    ok(importing.result())
    ok(send(fresh, exported(dataset, "parquet"), index="brute"))
    points = {point["id"]: point["vector"] for point in fresh.all_points()}
    assert [points.pop(point_id) for point_id in written] == [[0, 0, 0]] * len(written)
    assert list(points.values()) == POINTS.tolist()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_an_upload_that_the_disk_cannot_take_is_507_and_leaves_no_file(launch):
    server = launch()
    dataset, before = server.dataset("big"), set(server.data_dir.iterdir())
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (500_000, resource.RLIM_INFINITY))
    assert "disk is full" in refused(send(dataset, npy(POINTS)), 507)
    assert set(server.data_dir.iterdir()) == before
    assert ok(send(dataset, npy(POINTS[:5])))["count"] == 5
