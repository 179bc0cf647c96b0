"""The `auto` setting: which kind of index suits some vectors, decided by measuring."""

import time

import numpy as np

from vicino.indexes.base import BuildCost, CodedVectors, Demand, Index, Progress
from vicino.indexes.flat import FlatIndex
from vicino.indexes.hnsw.index import HnswIndex
from vicino.indexes.quantizers.sq8 import make_codes, sample_of
from vicino.indexes.trees import KdTreeIndex
from vicino.spec import AutoSpec, HnswSpec, TreeSpec

EXACT_BELOW = 20_000
# No walk is quick enough to be worth its errors beside an exact search that takes less than this.
_QUICK_ENOUGH_SECONDS = 40e-6
_TREE_TRIAL_ROWS, _TREE_TRIAL_VALUES = 20_000, 1 << 21
_TRIAL_QUERIES, _TRIAL_K = 30, 10
# What a tree costs in one dimension, in rows of a batch's scan.
_ROWS_A_TREE_VISITS = 500


def seconds_per_query(index: Index) -> float:
    """The CPU time of an exact index on single queries, sampled from its own rows."""
    queries = sample_of(index.vectors, _TRIAL_QUERIES).astype(np.float64)
    plan = index.plan(Demand(_TRIAL_K, len(index.vectors)))
    started = time.thread_time()
    for query in queries:
        index.search(query[None], _TRIAL_K, None, plan)
    return (time.thread_time() - started) / len(queries)


def _tree(source: CodedVectors) -> Index:
    return KdTreeIndex.build(source, TreeSpec(kind="kd_tree"), lambda _: None)


def _quickest_exact(source: CodedVectors) -> Index:
    """The scan or a k-d tree."""
    flat, vectors, metric = FlatIndex(source), source.vectors, source.metric
    if not metric.is_distance:
        return flat
    # A tree that is hopeless on a sample is not worth building whole.
    vectors = sample_of(vectors, min(_TREE_TRIAL_ROWS, _TREE_TRIAL_VALUES // vectors.shape[1]))
    sample = CodedVectors(vectors, metric, make_codes(vectors, metric))
    if seconds_per_query(_tree(sample)) > 1.5 * seconds_per_query(FlatIndex(sample)):
        return flat
    return min(flat, _tree(source), key=seconds_per_query)


def exact_for_batches(source: CodedVectors) -> Index:
    """The scan or a k-d tree, for a caller that waits for the build and then asks in batches.

    A scan serves a batch many times as quickly as it does single queries, so timing those would mislead here.
    """
    rows, width = source.vectors.shape
    # A tree visits about twice as many rows with each further dimension.
    suits_a_tree = source.metric.is_distance and rows > _ROWS_A_TREE_VISITS * 2 ** min(width, 30)
    return _tree(source) if suits_a_tree else FlatIndex(source)


def build_cost(rows: int, width: int) -> BuildCost:
    if rows < EXACT_BELOW:
        return FlatIndex.build_cost(None, rows, width)
    tree = KdTreeIndex.build_cost(TreeSpec(kind="kd_tree"), _TREE_TRIAL_ROWS, width)
    return BuildCost(HnswIndex.build_cost(HnswSpec(kind="hnsw"), rows, width).seconds, tree.locked_seconds)


def quickest(source: CodedVectors, spec: AutoSpec, progress: Progress) -> Index:
    """The scan, a tree or a graph, whichever is measured quickest at the target recall."""
    if len(source.vectors) < EXACT_BELOW:
        return FlatIndex(source)
    exact = _quickest_exact(source)
    exact_seconds = seconds_per_query(exact)
    if exact_seconds < _QUICK_ENOUGH_SECONDS:
        return exact
    graph = HnswIndex.build(source, HnswSpec(kind="hnsw"), progress)
    if exact.only_scans:
        # A graph can scan as well, and makes that choice for each request's own target.
        return graph
    effort = graph.calibration and graph.calibration.effort_for(spec.target_recall, _TRIAL_K)
    return graph if graph.calibration and effort and graph.calibration.seconds_at(effort) < exact_seconds else exact
