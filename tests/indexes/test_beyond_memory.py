"""Under `ivf` the vectors stay on disk: in imports, builds, starts and the memory limit."""

import os
import sys
import threading
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

import vicino
from tests import oracle
from tests.indexes.kinds import installed
from tests.servers import eventually
from vicino.engine.engine import Engine
from vicino.engine.operations import OPERATIONS
from vicino.engine.scrubber import Scrubber
from vicino.errors import MemoryFullError
from vicino.messages.queries import NeighborsRequest
from vicino.settings import ServerSettings
from vicino.steps import advance, finish

POINTS, QUERIES = (oracle.clustered(count, 128, seed, dtype=np.float32) for seed, count in enumerate([22_000, 50]))
FEW = POINTS[:4_000]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """So that a few megabytes are as a few gigabytes."""
    installed("ivf")
    monkeypatch.setattr("vicino.snapshot.segment_set._CHUNK_VALUES", 1 << 16)
    monkeypatch.setattr("vicino.snapshot.segment_set._DISK_CHUNK_VALUES", 1 << 19)
    monkeypatch.setattr("vicino.builds.segment_builder._VALUES_IN_MEMORY", 1 << 16)
    monkeypatch.setattr("vicino.store.sql.writer.BLOCK_BYTES", 1 << 18)
    monkeypatch.setattr("vicino.indexes.auto.EXACT_BELOW", 3_000)
    monkeypatch.setattr("vicino.builds.lanes._QUICK_SECONDS", 100)


def saved(folder, points):
    np.save(folder / "points.npy", points)
    return folder / "points.npy"


def recall(db, points, queries=QUERIES):
    return oracle.recall(db.neighbors_batch("d", QUERIES, k=10), oracle.nearest(queries, points, 10)[0])


@pytest.mark.parametrize("scaler", ["none", "standard"])
def test_points_that_await_their_index_take_no_memory(tmp_path, monkeypatch, scaler):
    monkeypatch.setattr("vicino.builds.scheduler.BuildScheduler.step", lambda _: None)
    center, scale = (0, 1) if scaler == "none" else (POINTS.mean(axis=0, dtype=float), POINTS.std(axis=0, dtype=float))
    points, queries = (POINTS - center) / scale, (QUERIES - center) / scale
    with vicino.open(tmp_path / "data", max_memory_mb=5) as db:
        db.import_file("d", saved(tmp_path, POINTS), index="ivf", scaler=scaler)
        assert db.stats("d").memory_bytes < POINTS.nbytes / 4
        assert recall(db, points, queries) == 1

    tracemalloc.start()
    try:
        with vicino.open(tmp_path / "data") as db:
            held = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
            assert db.describe("d").index_in_use.unindexed == len(POINTS)
            assert recall(db, points, queries) == 1
            np.testing.assert_array_equal(np.float32(db.get("d", [21_999])[0]["vector"]), POINTS[21_999])
    finally:
        tracemalloc.stop()
    assert held < POINTS.nbytes / 3


def test_a_tail_stays_in_memory_when_the_disk_has_no_room_for_it(db, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("vicino.builds.scheduler.BuildScheduler.step", lambda _: None)
    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    db.create("d", index={"kind": "ivf"})
    for start in range(0, 3_000, 1_000):
        db.upsert("d", POINTS[start : start + 1_000])
    assert recall(db, POINTS[:3_000]) == 1
    assert db.stats("d").memory_bytes > POINTS[:3_000].nbytes


def test_auto_picks_ivf_when_a_graph_would_not_fit_and_keeps_to_it(tmp_path):
    file = saved(tmp_path, FEW)
    with vicino.open(tmp_path / "data", max_memory_mb=1) as db:
        for refused in ({"index": "hnsw"}, {"metric": "manhattan"}):
            with pytest.raises(MemoryFullError):
                db.import_file("d", file, **refused)
        db.import_file("d", file)
        info = db.build("d")
        assert (info.index.kind, info.index_in_use.kind) == ("auto", "ivf")
        assert db.stats("d").memory_bytes < FEW.nbytes / 3
        assert recall(db, FEW) >= 0.96
        with pytest.raises(MemoryFullError, match="these settings need"):
            db.change("d", metric="manhattan")
        with pytest.raises(MemoryFullError):
            db.import_file("d", file, mode="append")
        # With too few points left for `auto` to want any index, the vectors still would not fit.
        db.delete("d", range(len(FEW) // 3))
        assert db.change("d", defaults={"k": 4}).defaults.k == 4

    with vicino.open(tmp_path / "data") as db:
        assert db.change("d", defaults={"k": 3}).index_in_use.kind == "ivf"
        assert db.change("d", index={"kind": "auto"}).index_in_use.kind != "ivf"


def test_writes_that_outgrow_the_limit_move_auto_to_ivf_only_with_faiss(monkeypatch):
    with vicino.open(max_memory_mb=2) as db:
        db.create("d")
        db.upsert("d", FEW[:2_000])
        with monkeypatch.context() as without:
            without.setitem(sys.modules, "faiss", None)
            with pytest.raises(MemoryFullError):
                db.upsert("d", FEW[2_000:])
        db.upsert("d", FEW[2_000:])
        eventually(lambda: db.describe("d").index_in_use.kind == "ivf")
        assert recall(db, FEW) >= 0.96


@pytest.fixture
def stored(tmp_path):
    """The file of a built dataset in the data folder `tmp_path`."""
    with vicino.open(tmp_path) as db:
        db.create("d", index={"kind": "ivf", "effort": 20})
        db.upsert("d", POINTS[:2_000])
        db.build("d")
    (file,) = tmp_path.rglob("*.seg")
    return file


def test_a_start_does_not_read_the_vectors_and_the_scrubber_finds_what_has_rotted(tmp_path, stored):
    before = stored.stat()
    with stored.open("r+b") as content:
        content.seek(stored.read_bytes().index(POINTS[1_234].tobytes()))
        content.write(np.float32(7).tobytes())
    os.utime(stored, ns=(before.st_atime_ns, before.st_mtime_ns))

    with vicino.open(tmp_path) as db:
        assert db.get("d", [1_234])[0]["vector"][0] == 7
        Scrubber(db._engine.catalog, threading.Event()).step()
        eventually(lambda: db.get("d", [1_234])[0]["vector"][0] == POINTS[1_234, 0] and not stored.exists())
        db.build("d")
        (sound,) = tmp_path.rglob("*.seg")
        changed_at = sound.stat().st_mtime_ns
        Scrubber(db._engine.catalog, threading.Event()).step()
        assert sound.stat().st_mtime_ns == changed_at


@pytest.mark.parametrize("query", [{"id": 5}, {"vector": POINTS[5].tolist()}], ids=["id", "vector"])
def test_a_query_leaves_the_event_loop_before_it_reads_the_disk(tmp_path, stored, query):
    with closing(Engine(ServerSettings(data_dir=tmp_path))) as engine:
        engine.catalog.open()
        steps = OPERATIONS["neighbors"].query(engine.state, "d", NeighborsRequest(**query))
        assert advance(steps, 1e18) is None
        assert finish(steps)["search"]["strategy"] == "ivf"
