"""Qdrant's engine in process: one indexed segment of 8-bit codes, with the best candidates rescored."""

from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from loadtest.curves import Search, seconds_of
from loadtest.peers.builds import RESCORED_PER_NEIGHBOR, Make, built_once
from loadtest.servers import split_cores
from loadtest.sets import VectorSet
from vicino.arrays import Array, Floats, row_slices
from vicino.settings import usable_cores

# Qdrant counts these limits in kilobytes of vectors. They make it index any set as one segment, and never scan it.
_TINY, _HUGE = 10, 10**9


def qdrant_search(vectors: VectorSet, make: Make) -> Search:
    edge: Any = import_module("qdrant_edge")
    (core,), _ = split_cores()
    config = edge.EdgeConfig(
        edge.EdgeVectorParams(vectors.points.shape[1], edge.Distance.Euclid),
        hnsw_config=edge.HnswIndexConfig(make.m, make.ef_construction, _TINY, usable_cores()),
        quantization_config=edge.ScalarQuantizationConfig(edge.ScalarType.Int8, always_ram=True),
        optimizers=edge.EdgeOptimizersConfig(
            default_segment_number=1, indexing_threshold=_TINY, max_segment_size=_HUGE
        ),
        wal_enabled=False,
        # It searches in a thread of its own, which goes on the core where searches are timed.
        max_search_threads=1,
        search_pool_core=core,
    )

    def build(path: Path) -> float:
        path.mkdir()
        shard = edge.EdgeShard.create(str(path), config)
        for rows in row_slices(*vectors.points.shape):
            points = [edge.Point(row, point) for row, point in enumerate(vectors.points[rows].tolist(), rows.start)]
            shard.update(edge.UpdateOperation.upsert_points(points))
        seconds = seconds_of(shard.optimize)
        shard.close()
        return seconds

    path = built_once(f"qdrant-edge-{version('qdrant-edge-py')}-int8-{make.tag}", vectors, build).path
    shard = edge.EdgeShard.load(str(path), config)
    if (indexed := shard.info().indexed_vectors_count) != len(vectors.points):
        raise RuntimeError(f"Qdrant indexed only {indexed} points of {vectors.name}")
    rescoring = edge.QuantizationSearchParams(rescore=True, oversampling=RESCORED_PER_NEIGHBOR)

    def search(queries: Floats, k: int, ef: int) -> Array:
        options = {"params": edge.SearchParams(ef, quantization=rescoring), "with_payload": False, "with_vector": False}
        requests = [edge.QueryRequest(k, query=edge.Query.Nearest(query), **options) for query in queries.tolist()]
        return np.array(
            [[point.id for point in found] for found in shard.query_batch(edge.QueryBatchRequest(requests))]
        )

    return search
