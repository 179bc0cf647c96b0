"""Datasets that use every part of the store, and all that a server says of them."""

import numpy as np

from tests.oracle import clustered
from tests.servers import ok

QUERIES = clustered(20, 24, seed=1)
# A graph this poor, searched this shallowly, answers the same only if it is the very same graph.
POOR_GRAPH = {"kind": "hnsw", "m": 3, "ef_construction": 8, "ef_search": 5}


def fill(server):
    graph = server.create("graph", index=POOR_GRAPH, scaler="standard", refit="manual")
    ids = [row if row % 2 else f"p{row}" for row in range(1_500)]
    graph.add(clustered(1_500, 24), id=ids, label=np.arange(1_500) % 3, metadata=[{"row": row} for row in range(1_500)])
    graph.build()
    graph.delete(ids[:40])
    graph.patch([{"id": 41, "label": 7, "target": 0.1, "metadata": {"row": None, "note": "caffè\n\u0000"}}])
    graph.add(clustered(5, 24, seed=2), id=[43, "new", -(2**63), 2**63 - 1, "007"])
    table = server.create("table", features=[{"name": "size"}, {"name": "kind", "type": "category"}], missing="median")
    rows = [{"size": 1.5, "kind": "città"}, {"size": None, "kind": "b"}, {"size": 4.0, "kind": None}]
    table.call("points", points=[{"features": row, "target": at} for at, row in enumerate(rows)])
    server.create("empty", defaults={"k": 9})


def everything(server):
    """Settings, fits, points and answers, without what may rightly differ between two servers."""
    found = {}
    for info in ok(server.http.get("/v1/datasets"))["datasets"]:
        settings = {key: value for key, value in info.items() if key not in ("status", "progress", "index_in_use")}
        found[info["name"]] = (settings, server.dataset(info["name"]).all_points())
    for options in ({}, {"exact": True}):
        results = server.dataset("graph").batch("neighbors", QUERIES, k=5, **options)
        found[str(options)] = [(result["neighbors"], result["search"]["strategy"]) for result in results]
    found["by features"] = server.dataset("table").call("neighbors", features={"size": 2, "kind": "b"})["neighbors"]
    return found


def segment_files(server):
    """Of the dataset with a graph; the others are too small to matter."""
    paths = [path for path in server.data_dir.glob("cache/*/segment-*.seg") if path.stat().st_size > 100_000]
    return {path.name: path.stat().st_mtime_ns for path in paths}
