"""Exact search of a k-d tree or a ball tree."""

from typing import NamedTuple

import numpy as np
from numba import types

from vicino.arrays import Floats, Ints
from vicino.kernels.bits import MASK, Mask, allows
from vicino.kernels.distances import METRIC, SLACK, distance, geometric_reach, norm_between, placed, unit_factor
from vicino.kernels.jit import QUERIES, ROWS, VECTOR_TYPES, inlined, kernel, reads
from vicino.kernels.topk import VACANT, offer, sort_heaps
from vicino.metrics import Metric

_MAX_DEPTH = 64


class Tree(NamedTuple):
    """Node i has children 2i + 1 and 2i + 2, and holds `order[spans[i, 0] : spans[i, 1]]`.

    Its rows lie within `radii[i]` of the box from `low[i]` to `high[i]`: a box has no radius, and a ball no extent.
    """

    order: Ints
    spans: Ints
    low: Floats
    high: Floats
    radii: Floats


TREE = types.NamedTuple([ROWS, reads(types.int32, 2), QUERIES, QUERIES, reads(types.float64)], Tree)


@inlined
def _gap_to_node(metric: Metric, tree: Tree, node: int, work: Floats) -> float:
    """A lower bound on the distance from `work[0]` to the node's rows; negative inside a ball."""
    for axis in range(work.shape[1]):
        work[1, axis] = min(max(work[0, axis], tree.low[node, axis]), tree.high[node, axis])
    return norm_between(metric, work) - float(tree.radii[node]) * (1 + SLACK)


@kernel(*[(METRIC, vectors, TREE, MASK, QUERIES, types.int64) for vectors in VECTOR_TYPES])
def descend(metric: Metric, vectors: Floats, tree: Tree, mask: Mask, queries: Floats, k: int) -> tuple[Ints, Floats]:
    rows, distances = np.full((len(queries), k), VACANT), np.full((len(queries), k), np.inf)
    nodes, gaps, work = np.empty(_MAX_DEPTH, np.int64), np.empty(_MAX_DEPTH), np.empty((2, queries.shape[1]))
    for query in range(len(queries)):
        factor = unit_factor(metric, queries, query)
        for axis in range(queries.shape[1]):
            work[0, axis] = placed(metric, queries[query, axis], factor)
        nodes[0], gaps[0], depth = 0, 0.0, 1
        while depth:
            depth -= 1
            node = nodes[depth]
            if gaps[depth] > geometric_reach(metric, distances[query, 0]):
                continue
            if 2 * node + 1 >= len(tree.spans):
                for position in range(tree.spans[node, 0], tree.spans[node, 1]):
                    row = tree.order[position]
                    if allows(mask, row):
                        offer(rows, distances, query, row, distance(metric, queries, query, vectors, row))
                continue
            for side in range(2):
                nodes[depth + side] = 2 * node + 1 + side
                gaps[depth + side] = _gap_to_node(metric, tree, nodes[depth + side], work)
            if gaps[depth] < gaps[depth + 1]:
                nodes[depth], nodes[depth + 1] = nodes[depth + 1], nodes[depth]
                gaps[depth], gaps[depth + 1] = gaps[depth + 1], gaps[depth]
            depth += 2
    sort_heaps(rows, distances)
    return rows, distances
