"""For indexes that propose a shortlist of rows: which rows to propose, and their true distances."""

import heapq
from typing import NamedTuple

import numpy as np
from numba import types

from vicino.arrays import Bits, Floats, Ints
from vicino.kernels.bits import MASK, Mask, allows, bit, is_set
from vicino.kernels.distances import METRIC, distance
from vicino.kernels.jit import BITS, QUERIES, ROWS, VECTOR_TYPES, kernel, reads
from vicino.kernels.machine import prefetch_row
from vicino.kernels.simd import sum_of_products
from vicino.kernels.topk import VACANT, offer, sort_heaps
from vicino.metrics import Metric

_PREFETCH_ROWS = 3
_WORDS, _TABLE = reads(types.int64), reads(types.int64, 2)


@kernel(*[(METRIC, vectors, _TABLE, QUERIES, types.int64) for vectors in VECTOR_TYPES])
def rescore(metric: Metric, vectors: Floats, shortlists: Ints, queries: Floats, k: int) -> tuple[Ints, Floats]:
    """Each query's k nearest among its own shortlist, which is distinct rows padded with -1."""
    rows, distances = np.full((len(queries), k), VACANT), np.full((len(queries), k), np.inf)
    length = shortlists.shape[1]
    for query in range(len(queries)):
        for at in range(length):
            prefetch_row(vectors, max(0, shortlists[query, min(at + _PREFETCH_ROWS, length - 1)]))
            row = shortlists[query, at]
            if row >= 0:
                offer(rows, distances, query, row, distance(metric, queries, query, vectors, row))
    sort_heaps(rows, distances)
    return rows, distances


@kernel((MASK,))
def local_bits(mask: Mask) -> Bits:
    """A bit for each of the index's own rows, which is the form of filter that FAISS reads."""
    size = len(mask.bit_of_row)
    bits = np.zeros((size + 63) >> 6, np.uint64)
    for start in range(0, size, 64):
        word = np.uint64(0)
        for row in range(start, min(start + 64, size)):
            word |= bit(row) * np.uint64(is_set(mask.bits, mask.bit_of_row[row]))
        bits[start >> 6] = word
    return bits


@kernel((_TABLE, _WORDS, _WORDS, _WORDS, BITS, types.int64, _WORDS))
def count_probes(nearest: Ints, words: Ints, starts: Ints, sizes: Ints, bits: Bits, fewest: int, wanted: Ints) -> Ints:
    """How many of each query's `nearest` lists hold its `wanted` number of allowed rows; 0 if all are too few.

    List i has `sizes[i]` rows, from `words[starts[i]]` on. Empty `bits` allow every row.
    """
    probes = np.zeros(len(nearest), np.int64)
    for query in range(len(nearest)):
        seen = 0
        for rank, chosen in enumerate(nearest[query]):
            if len(bits):
                for at in range(starts[chosen], starts[chosen] + sizes[chosen]):
                    seen += is_set(bits, words[at])
            else:
                seen += sizes[chosen]
            if seen >= wanted[query]:
                probes[query] = max(fewest, rank + 1)
                break
    return probes


class Forest(NamedTuple):
    """Trees of splitting planes. A node n >= 0 is a split, and n < 0 is the leaf ~n.

    A point goes to `children[n, 1]` if `normals[n] @ point + offsets[n]` is positive, and else to `children[n, 0]`.
    Leaf i holds `members[bounds[i]:bounds[i + 1]]`.
    """

    roots: Ints
    children: Ints
    normals: Floats
    offsets: Floats
    bounds: Ints
    members: Ints


_POINTS = reads(types.float32, 2)
_FOREST = types.NamedTuple([ROWS, reads(types.int32, 2), _POINTS, reads(types.float32), _WORDS, ROWS], Forest)


@kernel((_FOREST, MASK, _POINTS, types.int64, types.int64, types.int64))
def gather_leaves(forest: Forest, mask: Mask, queries: Floats, query: int, size: int, wanted: int) -> Ints:
    """Up to `wanted` distinct allowed rows of `size`, from the leaves that the query lies deepest inside."""
    rows, count = np.empty(wanted, np.int32), 0
    seen = np.zeros((size + 63) >> 6, np.uint64)
    # Each node with how far the query is on the wrong side of the worst plane above it.
    waiting = [(-np.inf, np.int64(root)) for root in forest.roots]
    heapq.heapify(waiting)
    while len(waiting) and count < wanted:
        outside, node = heapq.heappop(waiting)
        if node >= 0:
            margin = sum_of_products(queries, query, forest.normals, node) + forest.offsets[node]
            heapq.heappush(waiting, (max(outside, margin), np.int64(forest.children[node, 0])))
            heapq.heappush(waiting, (max(outside, -margin), np.int64(forest.children[node, 1])))
            continue
        for at in range(forest.bounds[~node], forest.bounds[~node + 1]):
            row = forest.members[at]
            if count < wanted and not is_set(seen, row) and allows(mask, row):
                seen[row >> 6] |= bit(row)
                rows[count] = row
                count += 1
    return rows[:count]
