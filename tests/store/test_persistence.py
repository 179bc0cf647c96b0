import numpy as np
import psycopg

from tests.postgres import flags_for
from tests.servers import eventually
from tests.store.filling import everything, fill, segment_files


def stored_bytes(server, database_url):
    if database_url is None:
        return sum(path.stat().st_size for path in server.data_dir.glob("store.db*"))
    # PostgreSQL's own vacuum reuses the space of deleted rows, so the live ones are what can grow without bound.
    contents = "SELECT sum(length(vectors) + length(ids)) FROM vicino_contents"
    edits = "SELECT sum(length(deleted)) FROM vicino_edits"
    with psycopg.connect(database_url) as connection:
        return sum(connection.execute(query).fetchone()[0] or 0 for query in (contents, edits))


def test_a_restart_keeps_everything_and_maps_the_segments(launch, database_url):
    server = launch(*flags_for(database_url))
    fill(server)
    before, files = everything(server), segment_files(server)

    server.kill()
    server.fresh = True
    server.start()

    assert server.dataset("graph").get()["index_in_use"]["kind"] == "hnsw"
    assert everything(server) == before
    assert server.dataset("graph").get()["status"] == "ready"
    assert len(files) == 1
    assert segment_files(server) == files
    assert server.dataset("table").call("points", points=[{"features": {"size": 1, "kind": "b"}}])["ids"] == [3]


def test_adding_and_deleting_fresh_ids_levels_off_and_a_drop_frees_the_files(launch, database_url):
    server = launch(*flags_for(database_url))
    dataset, vectors = server.create(), np.random.default_rng(0).normal(size=(1_000, 16))
    dataset.add(vectors[:10], id=range(-10, 0))
    empty, memory = stored_bytes(server, database_url), []

    for round_ in range(100):
        ids = range(1_000 * round_, 1_000 * (round_ + 1))
        dataset.add(vectors, id=ids)
        dataset.delete(ids)
        memory.append(dataset.get("stats")["memory_bytes"])

    assert max(memory[50:]) < 1.5 * max(memory[:50]) < 20 * 1_000 * (16 * 8 + 80)
    # A hundred times this much was written.
    eventually(lambda: stored_bytes(server, database_url) < empty + 2 * vectors.nbytes)
    assert [point["id"] for point in dataset.all_points()] == list(range(-10, 0))
    dataset.drop()
    eventually(lambda: not list(server.data_dir.glob("cache/*")))
    assert stored_bytes(server, database_url) <= (0 if database_url else empty)
    assert "Traceback" not in server.log.read_text()
