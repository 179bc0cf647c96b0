"""Graph libraries called in process. Each builds on every usable core, and searches on one."""

import time
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import hnswlib

from loadtest.curves import Search, measure_curves, seconds_of, speed_at
from loadtest.peers.builds import FOR_SEARCH, LIKE_OURS, RESCORED_PER_NEIGHBOR, Built, Make, built_once
from loadtest.peers.qdrant import qdrant_search
from loadtest.peers.vamana import narrowest_type, svs_search
from loadtest.sets import Truth, VectorSet
from vicino.arrays import Array, Floats
from vicino.settings import usable_cores

_SYMPHONY_DEGREES = (32, 64)
# On 20,000 points of minilm at recall 0.98, Qdrant was no quicker at M 16, and SVS was slower at degree 64.
_QDRANT_MAKE, _SVS_DEGREE = Make(32, 300), 32

Settings = dict[str, Search]
"""One library's indexes, by a short description of how each was built."""


def hnswlib_index(vectors: VectorSet, make: Make = LIKE_OURS) -> Any:
    index = hnswlib.Index("l2", vectors.points.shape[1])
    index.init_index(len(vectors.points), M=make.m, ef_construction=make.ef_construction)
    index.add_items(vectors.points, num_threads=usable_cores())
    return index


def hnswlib_build(vectors: VectorSet, make: Make = LIKE_OURS) -> Built:
    def build(path: Path) -> float:
        started = time.perf_counter()
        index = hnswlib_index(vectors, make)
        seconds = time.perf_counter() - started
        index.save_index(str(path))
        return seconds

    return built_once(f"hnswlib-{version('hnswlib')}-{make.tag}", vectors, build)


def hnswlib_search(vectors: VectorSet, make: Make = LIKE_OURS) -> Search:
    index = hnswlib.Index("l2", vectors.points.shape[1])
    index.load_index(str(hnswlib_build(vectors, make).path))

    def search(queries: Floats, k: int, ef: int) -> Array:
        index.set_ef(ef)
        rows: Array = index.knn_query(queries, k, num_threads=1)[0]
        return rows

    return search


def quickest_make(truth: Truth, recall: float, rounds: int) -> Make:
    """The graph on which hnswlib answers soonest at this recall."""
    curves = measure_curves({make: hnswlib_search(truth.vectors, make) for make in FOR_SEARCH}, truth, rounds)
    return max(curves, key=lambda make: speed_at(curves[make], recall))


def faiss_search(vectors: VectorSet, make: Make, coded: bool) -> Search:
    """FAISS's HNSW on floats, or the same graph over 8-bit codes with the best candidates rescored."""
    # FAISS's own type stubs do not match its SWIG classes.
    faiss: Any = import_module("faiss")
    width = vectors.points.shape[1]

    def build(path: Path) -> float:
        faiss.omp_set_num_threads(usable_cores())
        index = faiss.IndexHNSWFlat(width, make.m)
        index.hnsw.efConstruction = make.ef_construction
        seconds = seconds_of(lambda: index.add(vectors.points))
        faiss.write_index(index, str(path))
        return seconds

    built = built_once(f"faiss-{faiss.__version__}-{make.tag}", vectors, build)
    walker = searched = faiss.read_index(str(built.path))
    if coded:
        floats, walker = walker, faiss.IndexHNSWSQ(width, faiss.ScalarQuantizer.QT_8bit, make.m)
        walker.train(vectors.points)
        walker.storage.add(vectors.points)
        walker.hnsw, walker.ntotal = floats.hnsw, floats.ntotal
        searched = faiss.IndexRefineFlat(walker, faiss.swig_ptr(vectors.points))
        searched.k_factor = RESCORED_PER_NEIGHBOR

    def search(queries: Floats, k: int, ef: int) -> Array:
        faiss.omp_set_num_threads(1)
        walker.hnsw.efSearch = ef
        rows: Array = searched.search(queries, k)[1]
        return rows

    return search


def symphonyqg_search(vectors: VectorSet, degree: int) -> Search:
    from rabitqlib import SymqgIndex

    def build(path: Path) -> float:
        index = SymqgIndex(vectors.points.shape[1], max_degree=degree, seed=0)
        seconds = seconds_of(lambda: index.add(vectors.points, num_threads=usable_cores()))
        index.save(path)
        return seconds

    index = SymqgIndex.load(built_once(f"symphonyqg-{version('rabitqlib')}-degree{degree}", vectors, build).path)
    return lambda queries, k, ef: index.search(queries, k, ef, num_threads=1)[0]


def hnswlib_settings(vectors: VectorSet) -> Settings:
    return {f"M {make.m}": hnswlib_search(vectors, make) for make in FOR_SEARCH}


def _faiss_settings(vectors: VectorSet, coded: bool) -> Settings:
    return {f"M {make.m}": faiss_search(vectors, make, coded) for make in FOR_SEARCH}


def _symphonyqg_settings(vectors: VectorSet) -> Settings:
    return {f"degree {degree}": symphonyqg_search(vectors, degree) for degree in _SYMPHONY_DEGREES}


def _qdrant_settings(vectors: VectorSet) -> Settings:
    return {f"M {_QDRANT_MAKE.m}": qdrant_search(vectors, _QDRANT_MAKE)}


def _svs_settings(vectors: VectorSet) -> Settings:
    stored = narrowest_type(vectors)
    return {f"degree {_SVS_DEGREE}, {stored}": svs_search(vectors, _SVS_DEGREE, stored)}


OPTIONAL: dict[str, tuple[str, Callable[[VectorSet], Settings]]] = {
    "FAISS HNSW": ("faiss", lambda vectors: _faiss_settings(vectors, coded=False)),
    "FAISS HNSW SQ8": ("faiss", lambda vectors: _faiss_settings(vectors, coded=True)),
    "SymphonyQG": ("rabitqlib", _symphonyqg_settings),
    "Qdrant": ("qdrant_edge", _qdrant_settings),
    "Intel SVS": ("svs", _svs_settings),
}
"""By name: the module that a peer needs, and its indexes."""
