"""Graph libraries called in process. Each builds on every usable core, and searches on one."""

import time
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import hnswlib

from loadtest.curves import Search, seconds_of
from loadtest.peers.builds import EF_CONSTRUCTION, Built, M, built_once
from loadtest.sets import VectorSet
from vicino.arrays import Array, Floats
from vicino.settings import usable_cores

_RESCORED_PER_NEIGHBOR = 1.5


def hnswlib_build(vectors: VectorSet) -> Built:
    def build(path: Path) -> float:
        started = time.perf_counter()
        index = hnswlib.Index("l2", vectors.points.shape[1])
        index.init_index(len(vectors.points), M=M, ef_construction=EF_CONSTRUCTION)
        index.add_items(vectors.points, num_threads=usable_cores())
        seconds = time.perf_counter() - started
        index.save_index(str(path))
        return seconds

    return built_once(f"hnswlib-{version('hnswlib')}", vectors, build)


def hnswlib_search(vectors: VectorSet) -> Search:
    index = hnswlib.Index("l2", vectors.points.shape[1])
    index.load_index(str(hnswlib_build(vectors).path))

    def search(queries: Floats, k: int, ef: int) -> Array:
        index.set_ef(ef)
        rows: Array = index.knn_query(queries, k, num_threads=1)[0]
        return rows

    return search


def faiss_search(vectors: VectorSet, coded: bool) -> Search:
    """FAISS's HNSW on floats, or the same graph over 8-bit codes with the best candidates rescored."""
    # FAISS's own type stubs do not match its SWIG classes.
    faiss: Any = import_module("faiss")
    width = vectors.points.shape[1]

    def build(path: Path) -> float:
        faiss.omp_set_num_threads(usable_cores())
        index = faiss.IndexHNSWFlat(width, M)
        index.hnsw.efConstruction = EF_CONSTRUCTION
        seconds = seconds_of(lambda: index.add(vectors.points))
        faiss.write_index(index, str(path))
        return seconds

    walker = searched = faiss.read_index(str(built_once(f"faiss-{faiss.__version__}", vectors, build).path))
    if coded:
        floats, walker = walker, faiss.IndexHNSWSQ(width, faiss.ScalarQuantizer.QT_8bit, M)
        walker.train(vectors.points)
        walker.storage.add(vectors.points)
        walker.hnsw, walker.ntotal = floats.hnsw, floats.ntotal
        searched = faiss.IndexRefineFlat(walker, faiss.swig_ptr(vectors.points))
        searched.k_factor = _RESCORED_PER_NEIGHBOR

    def search(queries: Floats, k: int, ef: int) -> Array:
        faiss.omp_set_num_threads(1)
        walker.hnsw.efSearch = ef
        rows: Array = searched.search(queries, k)[1]
        return rows

    return search


def symphonyqg_search(vectors: VectorSet) -> Search:
    from rabitqlib import SymqgIndex

    def build(path: Path) -> float:
        index = SymqgIndex(vectors.points.shape[1], seed=0)
        seconds = seconds_of(lambda: index.add(vectors.points, num_threads=usable_cores()))
        index.save(path)
        return seconds

    index = SymqgIndex.load(built_once(f"symphonyqg-{version('rabitqlib')}", vectors, build).path)
    return lambda queries, k, ef: index.search(queries, k, ef, num_threads=1)[0]


OPTIONAL: dict[str, tuple[str, Callable[[VectorSet], Search]]] = {
    "FAISS HNSW": ("faiss", lambda vectors: faiss_search(vectors, coded=False)),
    "FAISS HNSW SQ8": ("faiss", lambda vectors: faiss_search(vectors, coded=True)),
    "SymphonyQG": ("rabitqlib", symphonyqg_search),
}
"""By name: the module that a peer needs, and its search."""
