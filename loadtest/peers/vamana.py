"""Intel SVS's Vamana graph in process. Its LVQ and LeanVec codes are left out: they run only on Intel's CPUs."""

import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from loadtest.curves import Search
from loadtest.peers.builds import built_once
from loadtest.sets import VectorSet
from vicino.arrays import Array, Floats
from vicino.settings import usable_cores


def narrowest_type(vectors: VectorSet) -> str:
    """Bytes where they lose nothing, as for pixels and SIFT descriptors."""
    are_bytes = all(np.array_equal(array, array.clip(0, 255).round()) for array in (vectors.points, vectors.queries))
    return "uint8" if are_bytes else "float16"


def svs_search(vectors: VectorSet, degree: int, stored: str) -> Search:
    svs: Any = import_module("svs")

    def build(path: Path) -> float:
        settings, points = svs.VamanaBuildParameters(graph_max_degree=degree), vectors.points.astype(stored)
        started = time.perf_counter()
        index = svs.Vamana.build(settings, points, svs.DistanceType.L2, num_threads=usable_cores())
        seconds = time.perf_counter() - started
        path.mkdir()
        index.save(*(str(path / part) for part in ("config", "graph", "data")))
        return seconds

    path = built_once(f"svs-{version('scalable-vs')}-{stored}-degree{degree}", vectors, build).path
    points = svs.VectorDataLoader(str(path / "data"), getattr(svs, stored), dims=vectors.points.shape[1])
    index = svs.Vamana(str(path / "config"), svs.GraphLoader(str(path / "graph")), points, num_threads=1)
    asked = "uint8" if stored == "uint8" else "float32"

    def search(queries: Floats, k: int, ef: int) -> Array:
        index.search_window_size = ef
        rows: Array = index.search(queries.astype(asked, copy=False), k)[0]
        return rows

    return search
