"""The writes behind the committed data folders, one for each format: python -m tests.store.history

Run that once when a format is introduced. A folder that was committed is never made again.
"""

import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from tests.servers import Server, ok
from vicino.store.disk.folder import DataFolder
from vicino.store.sql.database import Database
from vicino.store.sql.reader import Reader
from vicino.store.sql.schema import FORMAT_VERSION
from vicino.store.sql.vacuum import vacuum


def write_early(server):
    """Vacuumed afterwards, which leaves a block with gaps and folded patches."""
    songs = server.create("songs", dtype="float32", metric="manhattan", index={"kind": "hnsw", "ef_search": 100})
    points = [
        {"id": 1, "vector": [1, 0], "label": "jazz", "metadata": {"year": 1959, "tags": ["modal", "è"]}},
        {"id": "gone", "vector": [2, 0], "label": "jazz"},
        {"id": "007", "vector": [0, 3], "label": "pop", "target": 2.5},
        {"id": 2637283987631399372, "vector": [4, 4], "metadata": {"artist": {"name": "x"}}},
        {"id": -5, "vector": [0.5, 0.25], "label": "pop"},
        {"id": "late", "vector": [9, 9]},
    ]
    songs.call("points", points=points)
    songs.delete(["gone"])
    songs.patch([{"id": 1, "metadata": {"year": None, "live": True}}])


def write_late(server):
    """Left as edits and small blocks."""
    songs = server.dataset("songs")
    songs.delete(["late"])
    songs.patch([{"id": "007", "label": "film", "target": None}])
    songs.call("points", points=[{"id": -5, "vector": [-1, -1], "label": "rock", "target": -0.1}])
    features = [{"name": "area"}, {"name": "town", "type": "category"}]
    settings = {"scaler": "standard", "refit": "manual", "missing": "median", "defaults": {"k": 2}}
    flats = server.create("flats", features=features, **settings)
    for rows in ([(40, "Pisa", 100), (80, "Forlì", 300)], [(None, "Pisa", 150), (200, "Forlì", 900)]):
        points = [{"features": {"area": area, "town": town}, "target": price} for area, town, price in rows]
        flats.call("points", points=points)
    table, options = "x,y,kind\n0.1,1,0\n0.2,3,1\n0.9,5,1\n", {"format": "csv", "label": "kind"}
    ok(server.http.post("/v1/datasets/imported/import", params=options, content=table))
    server.create("empty")
    ok(server.http.put("/v1/aliases/current", json={"dataset": "songs"}))


def write_sparse(server):
    """What format 2 added."""
    notes = server.create("notes", text={"ngrams": 2, "language": "english"}, refit="manual", ttl_seconds=3e9)
    notes.call("points", points=[{"text": text, "expires_at": "2999-01-01"} for text in ("Running läte", "lunch")])
    notes.call("points", points=[{"text": "runs to lunch", "expires_at": "2998-01-01"}])
    notes.patch([{"id": 1, "expires_at": None}])
    both = server.create("both", sparse={"metric": "dot"})
    both.call("points", points=[{"vector": [1, 2], "sparse": {"indices": [2**32 - 1, 3], "values": [0.1, -2]}}])
    topics = server.create("topics", sparse={"metric": "euclidean"}, svd=1, refit="manual")
    for rows in ([(0, 3), (1, 1)], [(1, 50)]):
        topics.call("points", points=[{"sparse": {"indices": [at], "values": [value]}} for at, value in rows])


def main():
    destination = Path(__file__).with_name(f"format_{FORMAT_VERSION}")
    with tempfile.TemporaryDirectory() as scratch, closing(Server(Path(scratch, "data"))) as server:
        write_early(server.start())
        with closing(Database(DataFolder(server.data_dir))) as database:
            with database.reading() as connection:
                [head] = Reader(connection).heads()
            vacuum(database, head)
        write_late(server)
        write_sparse(server)
        server.stop()
        assert not (server.data_dir / "store.db-wal").exists()
        destination.mkdir()
        shutil.copy(server.data_dir / "store.db", destination)


if __name__ == "__main__":
    main()
