"""Making the index that a dataset's settings ask for, and opening a saved one."""

import time

import numpy as np

from vicino.arrays import Floats
from vicino.indexes.base import NO_EFFORT, Index, Progress, Saved
from vicino.indexes.flat import FlatIndex
from vicino.indexes.hnsw.index import HnswIndex
from vicino.indexes.quantizers.sq8 import sample_of
from vicino.indexes.trees import TreeIndex
from vicino.metrics import Metric
from vicino.spec import AutoSpec, HnswSpec, IndexSpec, TreeSpec

AUTO_EXACT_BELOW = 20_000
# No walk is quick enough to be worth its errors beside an exact search that takes less than this.
_QUICK_ENOUGH_SECONDS = 40e-6
_TREE_TRIAL_ROWS = 20_000
_TRIAL_QUERIES, _TRIAL_K = 30, 10
_KINDS: dict[str, type[FlatIndex]] = {
    "brute": FlatIndex,
    "kd_tree": TreeIndex,
    "ball_tree": TreeIndex,
    "hnsw": HnswIndex,
}


def load_index(vectors: Floats, metric: Metric, saved: Saved) -> Index:
    return _KINDS[saved.facts["kind"]].load(vectors, metric, saved)


def seconds_per_query(index: Index) -> float:
    """The CPU time of an exact index on single queries, sampled from its own rows."""
    queries = sample_of(index.vectors, _TRIAL_QUERIES).astype(np.float64)
    started = time.thread_time()
    for query in queries:
        index.search(query[None], _TRIAL_K, None, NO_EFFORT)
    return (time.thread_time() - started) / len(queries)


def _quickest_exact(flat: FlatIndex) -> Index:
    if not flat.metric.is_distance:
        return flat
    # A tree that is hopeless on a sample is not worth building whole.
    spec = TreeSpec(kind="kd_tree")
    sample = FlatIndex.coded(
        sample_of(flat.vectors, min(_TREE_TRIAL_ROWS, 2**21 // flat.vectors.shape[1])), flat.metric
    )
    if seconds_per_query(TreeIndex.build(sample, spec)) > 1.5 * seconds_per_query(sample):
        return flat
    return min(flat, TreeIndex.build(flat, spec), key=seconds_per_query)


def _quickest(flat: FlatIndex, spec: AutoSpec, progress: Progress) -> Index:
    """The scan, a tree or a graph, whichever is measured quickest at the target recall."""
    if len(flat.vectors) < AUTO_EXACT_BELOW:
        return flat
    exact = _quickest_exact(flat)
    exact_seconds = seconds_per_query(exact)
    if exact_seconds < _QUICK_ENOUGH_SECONDS:
        return exact
    graph = _graph(flat, HnswSpec(kind="hnsw"), progress, None)
    if exact is flat:
        # A graph can scan as well, and the planner makes that choice for each request's own target.
        return graph
    ef = graph.calibration and graph.calibration.ef_for(spec.target_recall, _TRIAL_K)
    return graph if graph.calibration and ef and graph.calibration.seconds_at(ef) < exact_seconds else exact


def _graph(flat: FlatIndex, spec: HnswSpec, progress: Progress, base: Index | None) -> HnswIndex:
    # Imported here, so that a process that only serves never loads hnswlib.
    from vicino.indexes.hnsw.build import build_hnsw

    return build_hnsw(flat, spec, progress, base if isinstance(base, HnswIndex) else None)


def build_index(
    vectors: Floats, metric: Metric, spec: IndexSpec, progress: Progress, base: Index | None = None
) -> Index:
    """Index the vectors. `base` is a graph of the first of them, to extend instead of starting anew."""
    flat = FlatIndex.coded(vectors, metric)
    if isinstance(spec, TreeSpec):
        return TreeIndex.build(flat, spec)
    if isinstance(spec, HnswSpec):
        return _graph(flat, spec, progress, base)
    if isinstance(spec, AutoSpec):
        return _quickest(flat, spec, progress) if base is None else _graph(flat, HnswSpec(kind="hnsw"), progress, base)
    return flat
