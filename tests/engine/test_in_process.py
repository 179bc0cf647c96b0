"""What only `vicino.open` promises. `tests/client` runs the client's whole suite on it too."""

import inspect
import tempfile
import threading

import numpy as np
import pandas as pd
import pytest

import vicino
from tests import oracle
from tests.servers import eventually
from vicino import errors
from vicino.client import Client, features_of

POINTS = oracle.clustered(300, 5)


def test_it_has_every_method_of_the_client():
    with vicino.open() as engine, Client() as client:
        for name in (name for name in dir(client) if not name.startswith("_")):
            assert inspect.signature(getattr(engine, name)) == inspect.signature(getattr(client, name))


def test_a_folder_goes_back_and_forth_between_it_and_a_server(launch, tmp_path):
    with vicino.open(tmp_path / "shared") as engine:
        engine.create("d")
        engine.upsert("d", POINTS[:200])
        server = launch(data_dir=tmp_path / "shared")
        server.dataset("d").add(POINTS[200:])
        assert engine.describe("d").count == 300
    server.stop()
    with vicino.open(tmp_path / "shared") as engine:
        np.testing.assert_array_equal([point["vector"] for point in engine.get("d")], POINTS)


def test_without_a_path_nothing_is_kept_and_no_thread_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("VICINO_DATA_DIR", str(tmp_path / "a servers"))
    monkeypatch.setenv("VICINO_DATABASE_URL", "postgresql:///a-servers")
    threads = set(threading.enumerate())
    with vicino.open() as engine:
        engine.create("d")
        engine.upsert("d", POINTS)
    assert (list(tmp_path.iterdir()), set(threading.enumerate()) - threads) == ([], set())
    with pytest.raises(errors.UnavailableError, match="closed"):
        engine.datasets()


def test_two_engines_share_nothing():
    with vicino.open() as first, vicino.open() as second:
        for engine, points in ((first, oracle.clustered(1500, 5)), (second, POINTS[:3])):
            engine.create("d", index={"kind": "hnsw"})
            engine.upsert("d", points)
            engine.build("d")
        assert eventually(lambda: first.neighbors("d", POINTS[0]) and first.stats("d").live_recall)
        assert (second.describe("d").count, second.stats("d").live_recall) == (3, None)
        assert second.stats("d").operations["neighbors"].count == 0
        first.close()
        assert second.neighbors("d", POINTS[1], k=1)["neighbors"][0]["id"] == 1


def test_kneighbors_takes_and_gives_arrays():
    with vicino.open() as engine:
        engine.create("d")
        engine.upsert("d", POINTS, metadata=[{"even": row % 2 == 0} for row in range(300)])
        distances, ids = engine.kneighbors("d", POINTS[:7] + 0.1, k=4, filter={"even": True})
        rows, expected = oracle.nearest(POINTS[:7] + 0.1, POINTS, 4, allowed=np.arange(300) % 2 == 0)
        np.testing.assert_array_equal(ids, rows, strict=True)
        np.testing.assert_allclose(distances, expected)
        engine.upsert("d", [[9] * 5], ids=["far"])
        assert engine.kneighbors("d", [[9] * 5], k=1).ids.tolist() == [["far"]]
        assert engine.kneighbors("d", POINTS[:2], filter={"even": 3}).ids.shape == (2, 0)
        with pytest.raises(errors.InvalidError, match=r"vectors\[0\]: got 4 values; expected 5"):
            engine.kneighbors("d", POINTS[:2, :4])


def test_parameters_are_checked_as_a_server_checks_them(tmp_path):
    (table := tmp_path / "t.csv").write_text("a,b,c\n1,2,x\n3,4,y\n")
    with pytest.raises(errors.InvalidError, match="max_memory_mb: got 0"):
        vicino.open(max_memory_mb=0)
    with vicino.open() as engine:
        assert engine.import_file("d", table, label=3, features="a,b", header=True).count == 2
        for attempt, cause in [
            (lambda: engine.import_file("no/name", table), "name: got 'no/name'"),
            (lambda: engine.import_file("e", table, colour="red"), "colour: is not a known field"),
            (lambda: engine.build("d", wait=-1), "wait: got -1"),
            (lambda: engine.export_file("d", tmp_path / "out", format="xml"), "format: got 'xml'"),
            (lambda: engine.neighbors("d", [1, 2], k=0), "k: got 0"),
        ]:
            with pytest.raises(errors.InvalidError, match=cause):
                attempt()


def test_kneighbors_takes_a_frame_by_its_column_names():
    frame = pd.DataFrame(POINTS[:, :3], columns=list("abc")).assign(kind=["x", "y"] * 150)
    with vicino.open() as engine:
        for name, columns in (("numbers", list("abc")), ("mixed", list(frame))):
            engine.create(name, features=features_of(frame[columns]))
            engine.upsert(name, frame[columns])
            assert engine.kneighbors(name, frame[columns[::-1]][:3], k=1).ids.tolist() == [[0], [1], [2]]


def test_a_folder_is_never_mistaken(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    vicino.open("~/kept").close()
    assert (tmp_path / "kept" / "store.db").exists()
    for arguments in ({"path": ""}, {"data_dir": tmp_path}):
        with pytest.raises(errors.InvalidError, match="first argument"):
            vicino.open(**arguments)
