"""Vicino's indexes, called without the server."""

import numpy as np
import orjson

from loadtest.curves import Search
from loadtest.sets import VectorSet, cache_folder, fingerprint, written_whole
from vicino.arrays import Array, aligned_empty, frozen
from vicino.indexes.base import Demand, Index, Saved, SearchTarget
from vicino.indexes.registry import build_index, load_index, save_index
from vicino.metrics import METRICS
from vicino.spec import HnswSpec, IndexSpec

EUCLIDEAN = METRICS["euclidean"]


def index_of(vectors: VectorSet, spec: IndexSpec) -> Index:
    return build_index(frozen(vectors.points), EUCLIDEAN, spec)


def graph_of(vectors: VectorSet, reuse: bool) -> Index:
    """A graph at the default settings: a new one, or with `reuse` the last one built, to time a change of the walk."""
    path = cache_folder("graphs") / f"{vectors.name}-{fingerprint(vectors.points)}.npz"
    if reuse and path.exists():
        with np.load(path) as kept:
            arrays = {name: kept[name] for name in kept if name != "facts"}
            return restored(vectors, Saved(arrays, orjson.loads(kept["facts"].item())))
    index = index_of(vectors, HnswSpec(kind="hnsw"))
    saved = save_index(index)
    del saved.arrays["vectors"]
    with written_whole(path) as draft:
        np.savez(draft, allow_pickle=False, facts=orjson.dumps(saved.facts), **saved.arrays)
    return index


def restored(vectors: VectorSet, saved: Saved) -> Index:
    """An index that was saved without its vectors, with its arrays aligned as a segment's are."""
    arrays = {name: _aligned(array) for name, array in saved.arrays.items()}
    return load_index(Saved(arrays | {"vectors": frozen(vectors.points)}, saved.facts), EUCLIDEAN)


def _aligned(array: Array) -> Array:
    copy = aligned_empty(array.shape, array.dtype)
    copy[...] = array
    return frozen(copy)


def search_of(index: Index) -> Search:
    """It takes the same float32 queries as the peers, so widening them counts toward its time."""

    def search(queries: Array, k: int, ef: int) -> Array:
        plan = index.plan(Demand(k, len(index.vectors), target=SearchTarget(ef)))
        return index.search(queries.astype(np.float64), k, None, plan)[0]

    return search
