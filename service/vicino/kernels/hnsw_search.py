"""Approximate search: a best-first walk of an HNSW graph, ranked by codes and rescored by floats.

One walk spends most of its time waiting for memory, since each step's nodes follow from the step before. So several
queries walk side by side, each in a *lane*, and one's nodes are loaded while another's are scored. A query's answer
does not depend on the others.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from vicino.arrays import Array, Bits, Floats, Ints
from vicino.kernels.bits import MASK, Mask, allows, bit
from vicino.kernels.distances import METRIC, distance, geometric_reach
from vicino.kernels.jit import QUERIES, ROWS, VECTOR_TYPES, inlined, kernel, reads
from vicino.kernels.machine import prefetch_row
from vicino.kernels.probes import (
    SCORE_SHIFT,
    WORST_ENTRY,
    Probe,
    insert,
    node_of,
    prefetch_nodes,
    score_nodes,
    scores_squares,
)
from vicino.kernels.sketches import QUERY_REACH, SKETCH, Sketch, sketch_query
from vicino.kernels.sq8 import CODES, ERROR, TERMS, Codes, encode_query, is_lossless
from vicino.kernels.topk import VACANT, offer, sort_heaps
from vicino.metrics import PRODUCTS, Metric

_LANES = 8
# The flags of an entry in a pool.
_ALLOWED, _EXPANDED = 1, 2
# A lane's counts. NEXT is the node to expand, or DONE.
_SIZE, _ALLOWED_COUNT, _CURSOR, _FRESH_COUNT, _PATIENCE, _NEXT = range(6)
_COUNTS, _DONE = 6, -1
# A node is a close rival when its squared distance is at most this many times that of the node a quarter down the pool.
_RIVAL_RATIO = 1.2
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
    """Keep the best `ef` nodes, and more until `keep` of them are allowed. Give up when that takes `max_pool` nodes.

    Close rivals are kept too, until the pool holds `with_rivals`. A query has many where its neighbours hardly stand
    out from the rest, and those are the queries that miss.
    """

    ef: int
    with_rivals: int
    keep: int
    max_pool: int


class _Lanes(NamedTuple):
    """A row for each lane: its sorted entries, the nodes that it has seen, those yet to be scored, and its counts."""

    pools: Ints
    visited: Bits
    fresh: Ints
    counts: Ints


_LINKS = reads(types.int32, 2)
GRAPH = types.NamedTuple([_LINKS, _LINKS, ROWS, ROWS, types.int64, types.int64, types.float64, types.boolean], Graph)
WALK_LIMITS = types.NamedUniTuple(types.int64, 4, WalkLimits)


@inlined
def _descend_layers(probe: Probe, graph: Graph, hidden: int, fresh: Ints) -> int:
    """The node at which a greedy descent of the upper layers ends."""
    fresh[0], count, best, layer = graph.entry, 1, WORST_ENTRY, graph.top_layer
    while True:
        nearer = score_nodes(probe, fresh, count, best, fresh[:0])
        for at in range(nearer):
            best = min(best, fresh[at])
        if not nearer:
            layer -= 1
        if layer <= 0:
            return node_of(best)
        links, count = graph.upper_links[graph.upper_start[node_of(best)] + layer - 1], 0
        for node in links:
            fresh[np.uint64(count)] = node
            count += (node >= 0) & (node != hidden)
        prefetch_nodes(probe, fresh[:count])


@inlined
def _begin(probe: Probe, graph: Graph, limits: WalkLimits, hidden: int, lanes: _Lanes) -> None:
    fresh, visited, counts = lanes.fresh[probe.query], lanes.visited[probe.query], lanes.counts[probe.query]
    start = _descend_layers(probe, graph, hidden, fresh)
    for word in range(len(visited)):
        visited[word] = 0
    for node in (start, graph.entry, np.int64(hidden)):
        if node >= 0:
            visited[node >> 6] |= bit(int(node))
    # Every node can be reached from the graph's entry, but not always from where the descent ends.
    fresh[0], fresh[1], counts[_FRESH_COUNT] = start, graph.entry, 1 + (start != graph.entry)
    counts[_SIZE] = counts[_ALLOWED_COUNT] = counts[_CURSOR] = counts[_NEXT] = 0
    counts[_PATIENCE] = max(_LEAST_PATIENCE, limits.max_pool // _PATIENCE_DIVISOR)


@inlined
def _expand(graph: Graph, lanes: _Lanes, lane: int) -> int:
    """List the unvisited neighbours of the lane's next node, if it has one. Returns how many they are."""
    fresh, visited, counts, count = lanes.fresh[lane], lanes.visited[lane], lanes.counts[lane], 0
    if counts[_NEXT] == _DONE or not counts[_SIZE]:
        return 0
    for slot in range(graph.links.shape[1]):
        node = graph.links[np.uint64(counts[_NEXT]), slot]
        if node < 0:
            break
        word = visited[np.uint64(node >> 6)]
        visited[np.uint64(node >> 6)] = word | bit(node)
        # No branch here: whether a neighbour is new cannot be predicted.
        fresh[np.uint64(count)] = node
        count += word & bit(node) == 0
    counts[_FRESH_COUNT] = count
    return count


@inlined
def _has_allowed_copy(graph: Graph, mask: Mask, row: int) -> bool:
    while row >= 0 and not allows(mask, row):
        row = graph.next_copy[row]
    return row >= 0


@inlined
def _any_allowed(pool: Ints, count: int) -> bool:
    flags = 0
    for position in range(count):
        flags |= pool[position]
    return bool(flags & _ALLOWED)


@inlined
def _last_rival(probe: Probe, limits: WalkLimits, pool: Ints) -> int:
    """The entries below this are close rivals. The pool must hold `ef` entries."""
    if not scores_squares(probe):
        return -WORST_ENTRY
    return min(int((pool[limits.ef >> 2] >> SCORE_SHIFT) * _RIVAL_RATIO), WORST_ENTRY >> SCORE_SHIFT) << SCORE_SHIFT


@inlined
def _take_in(probe: Probe, graph: Graph, mask: Mask, limits: WalkLimits, lanes: _Lanes, upcoming: Ints) -> None:
    """Score the lane's fresh nodes, add the good ones to its pool, and cut that to its limits."""
    pool, fresh, counts = lanes.pools[probe.query], lanes.fresh[probe.query], lanes.counts[probe.query]
    size, allowed, cursor, worst = counts[_SIZE], counts[_ALLOWED_COUNT], counts[_CURSOR], WORST_ENTRY
    if size >= limits.ef and allowed >= limits.keep:
        worst = pool[np.uint64(size - 1)]
        if size < limits.with_rivals:
            worst = max(worst, _last_rival(probe, limits, pool))
    count = score_nodes(probe, fresh, counts[_FRESH_COUNT], worst, upcoming)
    # In a loop of its own, so that its reads from memory overlap.
    for position in range(count):
        fresh[position] |= _ALLOWED * _has_allowed_copy(graph, mask, node_of(fresh[position]))
    for position in range(count):
        cursor = min(cursor, insert(pool, size, fresh[position]))
        size, allowed = size + 1, allowed + (fresh[position] & _ALLOWED)
    last_rival = _last_rival(probe, limits, pool) if size > limits.ef else 0
    while size > limits.ef:
        last = pool[np.uint64(size - 1)]
        is_wanted = allowed - (last & _ALLOWED) < limits.keep or (size <= limits.with_rivals and last < last_rival)
        if is_wanted and size <= limits.max_pool:
            break
        size, allowed = size - 1, allowed - (last & _ALLOWED)
    counts[_SIZE], counts[_ALLOWED_COUNT], counts[_CURSOR] = size, allowed, cursor


@inlined
def _choose_next(graph: Graph, limits: WalkLimits, lanes: _Lanes, lane: int) -> None:
    """The best node that is not expanded yet. A walk that gives up is left with an empty pool."""
    pool, counts = lanes.pools[lane], lanes.counts[lane]
    size, cursor = counts[_SIZE], counts[_CURSOR]
    while cursor < size and pool[np.uint64(cursor)] & _EXPANDED:
        cursor += 1
    counts[_CURSOR], counts[_NEXT] = cursor, _DONE
    if cursor >= size:
        counts[_SIZE] = 0 if size == limits.max_pool and counts[_ALLOWED_COUNT] < limits.keep else size
        return
    if cursor >= counts[_PATIENCE]:
        if not _any_allowed(pool, cursor):
            counts[_SIZE] = 0
            return
        counts[_PATIENCE] = limits.max_pool
    pool[np.uint64(cursor)] |= _EXPANDED
    counts[_NEXT] = node_of(pool[np.uint64(cursor)])
    prefetch_row(graph.links, counts[_NEXT])
    # A walk that is alone cannot wait for its links, so it also asks for those of the likely node after that.
    if len(lanes.pools) == 1:
        prefetch_row(graph.links, node_of(pool[min(cursor + 1, size - 1)]))


@inlined
def _cut_to_allowed(lanes: _Lanes, lane: int, as_nodes: bool) -> None:
    """`as_nodes` also strips the entries to bare nodes, to be scored again."""
    pool, count = lanes.pools[lane], 0
    for entry in pool[: lanes.counts[lane, _SIZE]]:
        pool[np.uint64(count)] = node_of(entry) if as_nodes else entry
        count += entry & _ALLOWED
    lanes.counts[lane, _SIZE] = count


@inlined
def _rescore(
    probe: Probe, graph: Graph, codes: Codes, mask: Mask, pool: Ints, terms: Floats, rows: Ints, distances: Floats
) -> None:
    """Offer the pool's allowed rows at their true distances, until the codes say that the rest are too far."""
    metric, query, k = probe.metric, probe.query, rows.shape[1]
    lossless = scores_squares(probe) and is_lossless(metric, terms, query)
    for position in range(len(pool)):
        score, node = pool[position] >> SCORE_SHIFT, node_of(pool[position])
        if scores_squares(probe):
            limit = geometric_reach(metric, distances[query, 0]) / codes.step + _ROUNDING_STEPS
            if score > limit * limit + 2 * terms[query, ERROR] ** 2:
                break
        elif not probe.on_codes and position >= k + 4:
            break
        row, copies = node, 0
        while row >= 0 and copies < k:
            if allows(mask, row):
                if lossless and row == node and codes.errors[row] == 0:
                    true_distance = math.sqrt(score) * codes.step
                else:
                    true_distance = distance(metric, probe.queries, query, probe.vectors, row)
                offer(rows, distances, query, row, true_distance)
                copies += 1
            row = graph.next_copy[row]


@inlined
def _walk_lanes(
    first: Probe, on_codes: Array, graph: Graph, mask: Mask, limits: WalkLimits, hidden: Ints, lanes: _Lanes
) -> None:
    """Fill a pool for each of the queries in `first`, which is the first lane's probe. `on_codes` goes by lane."""
    metric, vectors, codes, queries, coded, _, unit, _ = first
    count = walking = len(queries)
    for lane in range(count):
        probe = Probe(metric, vectors, codes, queries, coded, lane, unit, on_codes[lane])
        _begin(probe, graph, limits, hidden[lane] if len(hidden) else -1, lanes)
    while walking:
        for lane in range(count):
            probe = Probe(metric, vectors, codes, queries, coded, lane, unit, on_codes[lane])
            # Half a round before its own turn, a lane's links have arrived and its nodes have time to.
            other = lane - count // 2
            if other < 0:
                other += count
            upcoming = lanes.fresh[other, : _expand(graph, lanes, other)]
            if other == lane or lanes.counts[lane, _NEXT] == _DONE:
                prefetch_nodes(probe, upcoming)
                upcoming = upcoming[:0]
            if lanes.counts[lane, _NEXT] != _DONE:
                _take_in(probe, graph, mask, limits, lanes, upcoming)
                _choose_next(graph, limits, lanes, lane)
                walking -= lanes.counts[lane, _NEXT] == _DONE


@inlined
def _rank_again(probe: Probe, lanes: _Lanes) -> None:
    """Sort the lane's pool of bare nodes by this probe, and start loading the next lane's."""
    lane, sizes = probe.query, lanes.counts[:, _SIZE]
    pool = lanes.pools[lane]
    if lane == 0:
        prefetch_nodes(probe, pool[: sizes[lane]])
    upcoming = lanes.pools[lane + 1, : sizes[lane + 1]] if lane + 1 < len(probe.queries) else pool[:0]
    for position in range(score_nodes(probe, pool, sizes[lane], WORST_ENTRY, upcoming)):
        insert(pool, position, pool[position])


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
    height, room = min(len(queries), _LANES), graph.links.shape[1] + 1
    coded, terms = np.zeros((height, codes.rows.shape[1]), np.int16), np.zeros((height, TERMS))
    sketched, work = np.empty((height, sketch.rows.shape[1]), np.int16), np.empty((2, queries.shape[1]))
    on_codes, uses_codes = np.zeros(height, np.bool_), graph.on_codes and metric.codes_rank
    by_sketch = uses_codes and len(sketch.rows) > 0
    lanes = _Lanes(
        np.empty((height, limits.max_pool + room), np.int64),
        np.empty((height, (len(vectors) + 63) >> 6), np.uint64),
        np.empty((height, room), np.int64),
        np.empty((height, _COUNTS), np.int64),
    )
    for start in range(0, len(queries), _LANES):
        group = queries[start : start + _LANES]
        for lane in range(len(group) if uses_codes else 0):
            encode_query(metric, codes, group, lane, coded, terms, work)
            # An error beyond rounding means that the query was clipped, and its code points somewhere else.
            on_codes[lane] = metric.code_score == PRODUCTS or terms[lane, ERROR] <= queries.shape[1]
            if by_sketch:
                sketch_query(sketch, coded, lane, -QUERY_REACH, QUERY_REACH, sketched)
        guide_rows, guide_queries = (sketch.rows, sketched) if by_sketch else (codes.rows, coded)
        guide = Probe(metric, vectors, guide_rows, group, guide_queries, 0, graph.unit, uses_codes)
        _walk_lanes(guide, on_codes, graph, mask, limits, hidden[start:], lanes)
        for lane in range(len(group)):
            _cut_to_allowed(lanes, lane, by_sketch)
        for lane in range(len(group)):
            probe = Probe(metric, vectors, codes.rows, group, coded, lane, graph.unit, on_codes[lane])
            if by_sketch:
                _rank_again(probe, lanes)
            if not (scores_squares(probe) and is_lossless(metric, terms, lane)):
                for entry in lanes.pools[lane, : min(lanes.counts[lane, _SIZE], k + 2)]:
                    prefetch_row(vectors, node_of(entry))
        for lane in range(len(group)):
            probe = Probe(metric, vectors, codes.rows, group, coded, lane, graph.unit, on_codes[lane])
            pool = lanes.pools[lane, : lanes.counts[lane, _SIZE]]
            _rescore(probe, graph, codes, mask, pool, terms, rows[start:], distances[start:])
    sort_heaps(rows, distances)
    return rows, distances
