"""Approximate search: a best-first walk of an HNSW graph, ranked by codes and rescored by floats."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from vicino.arrays import Array, Bits, Floats, Ints
from vicino.kernels.bits import MASK, Mask, allows, bit
from vicino.kernels.distances import METRIC, distance, geometric_reach
from vicino.kernels.jit import QUERIES, ROWS, VECTOR_TYPES, inlined, kernel, reads
from vicino.kernels.machine import ordered_bits, prefetch_row
from vicino.kernels.sketches import SKETCH, Sketch, sketch_query
from vicino.kernels.sq8 import CODES, ERROR, TERMS, Codes, code_score, encode_query
from vicino.kernels.topk import VACANT, offer, sort_heaps
from vicino.metrics import EUCLIDEAN, PRODUCTS, SQUARES, Metric

# A pool entry is one integer, so that keeping the pool sorted moves one array: score, node, then these two flags.
_ALLOWED, _EXPANDED, _NODE_SHIFT, _SCORE_SHIFT = 1, 2, 2, 32
# Rounding moves a Euclidean code distance by about 0.4 steps, whatever the dimension.
_ROUNDING_STEPS = 1.5
# A walk that finds nothing allowed within this fraction of its largest pool would most likely give up in the end.
_PATIENCE_DIVISOR, _LEAST_PATIENCE = 20, 32


class Graph(NamedTuple):
    """Nodes are rows. Of equal rows only the first is a node, and `next_copy` leads from it through the others.

    `links` is the bottom layer, padded with -1. On layer l > 0 a node has `upper_links[upper_start[node] + l - 1]`.
    `unit` brings float distances near 1, and `on_codes` says whether the codes rank well enough to walk on.
    """

    links: Ints
    upper_links: Ints
    upper_start: Ints
    next_copy: Ints
    entry: int
    top_layer: int
    unit: float
    on_codes: bool


class WalkLimits(NamedTuple):
    """Keep the best `ef` nodes, and more until `keep` of them are allowed. Give up when that takes `max_pool` nodes."""

    ef: int
    keep: int
    max_pool: int


class _Probe(NamedTuple):
    """One query, and all that scoring a row against it takes."""

    metric: Metric
    vectors: Floats
    codes: Array
    queries: Floats
    coded: Array
    query: int
    unit: float
    on_codes: bool


_LINKS = reads(types.int32, 2)
GRAPH = types.NamedTuple([_LINKS, _LINKS, ROWS, ROWS, types.int64, types.int64, types.float64, types.boolean], Graph)
WALK_LIMITS = types.NamedUniTuple(types.int64, 3, WalkLimits)


@inlined
def _entry_for(probe: _Probe, node: int) -> int:
    if probe.on_codes:
        score = code_score(probe.metric, probe.coded, probe.query, probe.codes, node)
    else:
        score = ordered_bits(distance(probe.metric, probe.queries, probe.query, probe.vectors, node) * probe.unit)
    return (score << _SCORE_SHIFT) | (node << _NODE_SHIFT)


@inlined
def _node_of(entry: int) -> int:
    return (entry & 0xFFFFFFFF) >> _NODE_SHIFT


@inlined
def _unvisited_neighbors(probe: _Probe, links: Ints, at: int, visited: Bits, fresh: Ints) -> int:
    """List them in `fresh`, and start all their memory loads before any is scored."""
    count = 0
    for slot in range(links.shape[1]):
        node = links[at, slot]
        if node < 0:
            break
        word = visited[node >> 6]
        visited[node >> 6] = word | bit(node)
        # No branch here: whether a neighbour is new cannot be predicted.
        fresh[count] = node
        count += word & bit(node) == 0
    for position in range(count):
        if probe.on_codes:
            prefetch_row(probe.codes, fresh[position])
        else:
            prefetch_row(probe.vectors, fresh[position])
    return count


@inlined
def _descend_layers(probe: _Probe, graph: Graph, hidden: int) -> int:
    """The node at which a greedy descent of the upper layers ends."""
    best = _entry_for(probe, graph.entry)
    for layer in range(graph.top_layer, 0, -1):
        current = -1
        while current != _node_of(best):
            current = _node_of(best)
            at = graph.upper_start[current] + layer - 1
            count = 0
            while count < graph.upper_links.shape[1] and graph.upper_links[at, count] >= 0:
                if probe.on_codes:
                    prefetch_row(probe.codes, graph.upper_links[at, count])
                count += 1
            for slot in range(count):
                if graph.upper_links[at, slot] != hidden:
                    best = min(best, _entry_for(probe, graph.upper_links[at, slot]))
    return _node_of(best)


@inlined
def _has_allowed_copy(graph: Graph, mask: Mask, row: int) -> bool:
    while row >= 0 and not allows(mask, row):
        row = graph.next_copy[row]
    return row >= 0


@inlined
def _insert(pool: Ints, size: int, entry: int) -> int:
    at = size
    while at > 0 and pool[at - 1] > entry:
        pool[at] = pool[at - 1]
        at -= 1
    pool[at] = entry
    return at


@inlined
def _any_allowed(pool: Ints, count: int) -> bool:
    flags = 0
    for position in range(count):
        flags |= pool[position]
    return bool(flags & _ALLOWED)


@inlined
def _fill_pool(
    probe: _Probe, graph: Graph, mask: Mask, limits: WalkLimits, hidden: int, pool: Ints, visited: Bits, fresh: Ints
) -> int:
    """Walk the bottom layer. Returns the size of the sorted pool, or 0 on giving up."""
    # Every node can be reached from the graph's entry, but not always from where the descent ends.
    fresh[0], fresh[1] = _descend_layers(probe, graph, hidden), graph.entry
    count = 1 if fresh[0] == fresh[1] else 2
    for node in (np.int64(fresh[0]), graph.entry, hidden):
        if node >= 0:
            visited[node >> 6] |= bit(int(node))
    size = allowed = cursor = 0
    patience = max(_LEAST_PATIENCE, limits.max_pool // _PATIENCE_DIVISOR)
    while True:
        for position in range(count):
            entry = _entry_for(probe, fresh[position])
            if size >= limits.ef and allowed >= limits.keep and entry > pool[size - 1]:
                continue
            if _has_allowed_copy(graph, mask, fresh[position]):
                entry |= _ALLOWED
                allowed += 1
            prefetch_row(graph.links, fresh[position])
            cursor = min(cursor, _insert(pool, size, entry))
            size += 1
            while size > limits.ef and allowed - (pool[size - 1] & _ALLOWED) >= limits.keep:
                size -= 1
                allowed -= pool[size] & _ALLOWED
            if size > limits.max_pool:
                size -= 1
                allowed -= pool[size] & _ALLOWED
        while cursor < size and pool[cursor] & _EXPANDED:
            cursor += 1
        if cursor >= size:
            return 0 if size == limits.max_pool and allowed < limits.keep else size
        if cursor >= patience:
            if not _any_allowed(pool, cursor):
                return 0
            patience = limits.max_pool
        pool[cursor] |= _EXPANDED
        count = _unvisited_neighbors(probe, graph.links, _node_of(pool[cursor]), visited, fresh)


@inlined
def _rank_again(probe: _Probe, pool: Ints, size: int) -> int:
    """Cut the pool to its allowed nodes, and sort those by this probe. Returns how many there are."""
    count = 0
    for position in range(size):
        if pool[position] & _ALLOWED:
            pool[count] = pool[position]
            prefetch_row(probe.codes, _node_of(pool[count]))
            count += 1
    for position in range(count):
        _insert(pool, position, _entry_for(probe, _node_of(pool[position])) | _ALLOWED)
    return count


@inlined
def _rescore(
    probe: _Probe,
    graph: Graph,
    codes: Codes,
    mask: Mask,
    pool: Ints,
    size: int,
    query_error: float,
    rows: Ints,
    distances: Floats,
) -> None:
    """Offer the pool's allowed rows at their true distances, until the codes say that the rest are too far."""
    metric, query, k = probe.metric, probe.query, rows.shape[1]
    squared = probe.on_codes and metric.code_score == SQUARES
    # Whole-numbered data, such as pixels, is coded without loss, and its floats need not be read.
    lossless = squared and metric.formula == EUCLIDEAN and query_error == 0
    if not lossless:
        for position in range(min(size, k + 2) if squared else size):
            if pool[position] & _ALLOWED:
                prefetch_row(probe.vectors, _node_of(pool[position]))
    offered = 0
    for position in range(size):
        score, row = pool[position] >> _SCORE_SHIFT, _node_of(pool[position])
        if not pool[position] & _ALLOWED:
            continue
        if squared:
            limit = geometric_reach(metric, distances[query, 0]) / codes.step + _ROUNDING_STEPS
            if score > limit * limit + 2 * query_error * query_error:
                break
        elif not probe.on_codes and offered >= k + 4:
            break
        copies = 0
        while row >= 0 and copies < k:
            if allows(mask, row):
                if lossless and copies == 0 and row == _node_of(pool[position]) and codes.errors[row] == 0:
                    true_distance = math.sqrt(score) * codes.step
                else:
                    true_distance = distance(metric, probe.queries, query, probe.vectors, row)
                offer(rows, distances, query, row, true_distance)
                copies += 1
            row = graph.next_copy[row]
        offered += 1


@kernel(
    *[
        (METRIC, vectors, CODES, SKETCH, GRAPH, MASK, QUERIES, types.int64, WALK_LIMITS, ROWS)
        for vectors in VECTOR_TYPES
    ]
)
def walk(
    metric: Metric,
    vectors: Floats,
    codes: Codes,
    sketch: Sketch,
    graph: Graph,
    mask: Mask,
    queries: Floats,
    k: int,
    limits: WalkLimits,
    hidden: Ints,
) -> tuple[Ints, Floats]:
    """Each query's k nearest allowed rows, or fewer. Query i may not pass through node `hidden[i]`, if given."""
    rows, distances = np.full((len(queries), k), VACANT), np.full((len(queries), k), np.inf)
    coded, terms = np.zeros((len(queries), codes.rows.shape[1]), np.int16), np.zeros((len(queries), TERMS))
    sketched = np.empty((len(queries), sketch.rows.shape[1]), np.int16)
    work, pool = np.empty((2, queries.shape[1])), np.empty(limits.max_pool + 1, np.int64)
    visited, fresh = np.empty((len(vectors) + 63) >> 6, np.uint64), np.empty(graph.links.shape[1] + 1, np.int64)
    for query in range(len(queries)):
        on_codes = graph.on_codes and metric.codes_rank
        if on_codes:
            encode_query(metric, codes, queries, query, coded, terms, work)
            # An error beyond rounding means that the query was clipped, and its code points somewhere else.
            on_codes = metric.code_score == PRODUCTS or terms[query, ERROR] <= queries.shape[1]
        probe = _Probe(metric, vectors, codes.rows, queries, coded, query, graph.unit, on_codes)
        visited.fill(0)
        guide, by_sketch = probe, on_codes and len(sketch.rows) > 0
        if by_sketch:
            sketch_query(sketch, coded, query, sketched)
            guide = _Probe(metric, vectors, sketch.rows, queries, sketched, query, graph.unit, on_codes)
        size = _fill_pool(guide, graph, mask, limits, hidden[query] if len(hidden) else -1, pool, visited, fresh)
        if by_sketch:
            size = _rank_again(probe, pool, size)
        _rescore(probe, graph, codes, mask, pool, size, terms[query, ERROR], rows, distances)
    sort_heaps(rows, distances)
    return rows, distances
