"""A PostgreSQL that is paused, and so neither answers nor refuses."""

import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import psycopg
import pytest

from tests import oracle
from tests.postgres import flags_for
from tests.proofs.watching import QUICK_INDEX, build_processes, once, segment_files
from tests.servers import eventually, ok, refused
from vicino.catalog.catalog import Catalog
from vicino.errors import StartupError
from vicino.settings import ServerSettings
from vicino.spec import DatasetSettings
from vicino.store.sql import postgres as driver
from vicino.writes import datasets

POINTS = oracle.clustered(6000, 16)
# Far above the stated 5 seconds, since this tells a bound from a hang and is no measure of speed.
HANG_SECONDS = 20


def store_state(server):
    return ok(server.http.get("/readyz"))["store"]


def read_everything(server, dataset):
    assert dataset.ids(POINTS[7], k=1, exact=True) == [7]
    assert dataset.get()["count"] == len(POINTS)
    assert dataset.get("stats")["disk_bytes"] > POINTS.nbytes
    assert len(dataset.get("points", limit=3)["points"]) == 3
    ok(server.http.get("/v1/datasets"))
    return server.http.get("/metrics").text


def test_reads_go_on_and_writes_fail_while_the_database_is_paused_as_a_build_ends(postgres, launch):
    server = launch(*flags_for(postgres.new_database()))
    server.http.timeout = HANG_SECONDS
    dataset = server.create(index={"kind": "brute"})
    dataset.add(POINTS)
    dataset.build()
    files = segment_files(server)
    ok(server.http.patch(dataset.path, params={"wait": 0}, json={"index": QUICK_INDEX | {"ef_construction": 400}}), 202)
    eventually(lambda: dataset.get()["progress"] > 0, 180)
    [builder] = build_processes(server)
    builder.suspend()

    with postgres.paused(), ThreadPoolExecutor(12) as pool:
        builder.resume()
        assert "vicino_store_up 1" in read_everything(server, dataset)
        writes = [pool.submit(dataset.post, "points", points=[{"vector": [0.0] * 16}] * size) for size in [1, 20] * 6]
        eventually(lambda: read_everything(server, dataset) and segment_files(server) != files, HANG_SECONDS)
        eventually(lambda: "vicino_store_up 0" in read_everything(server, dataset), HANG_SECONDS)
        assert store_state(server) == "down"
        for write in writes:
            assert "store cannot be used" in refused(write.result(), 503)
        refused(server.http.patch(dataset.path, json={"metric": "cosine"}), 503)

    eventually(lambda: store_state(server) == "up")
    assert once(dataset, "ready")["index_in_use"]["kind"] == "hnsw"
    assert dataset.add(POINTS[:1])["ids"] == [len(POINTS)]

    with postgres.paused():
        server.process.terminate()
        server.process.wait(HANG_SECONDS)
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_slow_statement_is_not_taken_for_a_paused_database(open_catalog, database_url, monkeypatch):
    monkeypatch.setattr(driver, "_LATE_SECONDS", 0.05)
    catalog = open_catalog()
    with ThreadPoolExecutor(1) as pool:
        with psycopg.connect(database_url) as rival:
            rival.execute("SELECT * FROM vicino_store FOR UPDATE")
            write = pool.submit(datasets.create, catalog, "d", DatasetSettings())
            time.sleep(1)
            assert not write.done()
        write.result()
    assert list(catalog.state.snapshots) == ["d"]


def test_every_url_that_libpq_takes_opens_the_same_store(postgres, tmp_path):
    name, port = postgres.new_database().rpartition("/")[2], postgres.port
    # The cluster has no socket under the second folder, so libpq goes on to the next host.
    here, nowhere = quote(str(postgres.folder), safe=""), quote(str(tmp_path), safe="")
    urls = [
        f"postgres://vicino@127.0.0.1:{port}/{name}",
        f"postgresql+psycopg://vicino:a/b%@127.0.0.1:{port}/{name}?connect_timeout=5",
        f"postgresql://vicino@{nowhere}:{port},127.0.0.1:{port}/{name}?target_session_attrs=read-write",
        f"postgresql://vicino:p%40ss@{here}:{port}/{name}",
        f"postgresql:///{name}?host={here}&port={port}&user=vicino&options=-c%20search_path%3Dpublic",
        f"host=127.0.0.1 port={port} user=vicino password='a b' dbname={name}",
    ]
    for number, url in enumerate(urls):
        catalog = Catalog(ServerSettings(data_dir=tmp_path / "data", database_url=url))
        catalog.open()
        assert len(catalog.state.snapshots) == number
        datasets.create(catalog, f"d{number}", DatasetSettings())
        catalog.database.close()


@pytest.mark.parametrize("url", ["mysql://me:secret@db/x", "postgresql://me:secret@db/x?colour=red", "secret"])
def test_a_url_that_libpq_refuses_is_not_echoed(url, tmp_path):
    with pytest.raises(StartupError, match="must look like") as refusal:
        Catalog(ServerSettings(data_dir=tmp_path, database_url=url))
    assert "secret" not in refusal.value.detail
