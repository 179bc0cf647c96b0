"""Scoring a graph's nodes against one query.

A scored node is one integer, an *entry*, so that keeping entries sorted moves one array. From the top it holds the
score, the node, and two bits for flags.
"""

from typing import NamedTuple

import numpy as np

from vicino.arrays import Array, Floats, Ints
from vicino.kernels.distances import distance
from vicino.kernels.jit import inlined
from vicino.kernels.machine import ordered_bits, prefetch_row, prefetch_rows
from vicino.kernels.simd import code_squares
from vicino.kernels.sq8 import code_score
from vicino.metrics import SQUARES, Metric

SCORE_SHIFT, _NODE_SHIFT = 32, 2
WORST_ENTRY = 2**63 - 1


class Probe(NamedTuple):
    """One query, and all that scoring a node against it takes. `unit` brings float distances near 1."""

    metric: Metric
    vectors: Floats
    codes: Array
    queries: Floats
    coded: Array
    query: int
    unit: float
    on_codes: bool


@inlined
def node_of(entry: int) -> int:
    return (entry & 0xFFFFFFFF) >> _NODE_SHIFT


@inlined
def scores_squares(probe: Probe) -> bool:
    return probe.on_codes and probe.metric.code_score == SQUARES


@inlined
def prefetch_nodes(probe: Probe, nodes: Ints) -> None:
    if probe.on_codes:
        for node in nodes:
            prefetch_row(probe.codes, node)
    else:
        for node in nodes:
            prefetch_row(probe.vectors, node)


@inlined
def _four_of(nodes: Ints, first: int, count: int) -> tuple[int, int, int, int]:
    """From `first` on, with the last of the `count` nodes repeated where they run out."""
    at, last = np.uint64(first), np.uint64(count - 1)
    second, third, fourth = min(at + np.uint64(1), last), min(at + np.uint64(2), last), min(at + np.uint64(3), last)
    return nodes[at], nodes[second], nodes[third], nodes[fourth]


@inlined
def _score_in_fours(probe: Probe, nodes: Ints, count: int, worst: int, upcoming: Ints) -> int:
    kept = 0
    for first in range(0, count, 4):
        if first < len(upcoming):
            prefetch_rows(probe.codes, _four_of(upcoming, first, len(upcoming)))
        four = _four_of(nodes, first, count)
        scores = code_squares(probe.coded, probe.query, probe.codes, four)
        # No branch here: whether a node is near enough cannot be predicted.
        for member in range(4):
            nodes[np.uint64(kept)] = entry = scores[member] << SCORE_SHIFT | four[member] << _NODE_SHIFT
            kept += (entry < worst) & (first + member < count)
    prefetch_nodes(probe, upcoming[(count + 3) & -4 :])
    return kept


@inlined
def _score_singly(probe: Probe, nodes: Ints, count: int, worst: int, upcoming: Ints) -> int:
    kept = 0
    for at in range(count):
        prefetch_nodes(probe, upcoming[at : at + 1])
        if probe.on_codes:
            score = code_score(probe.metric, probe.coded, probe.query, probe.codes, nodes[at])
        else:
            true_distance = distance(probe.metric, probe.queries, probe.query, probe.vectors, nodes[at])
            score = ordered_bits(true_distance * probe.unit)
        nodes[kept] = entry = score << SCORE_SHIFT | nodes[at] << _NODE_SHIFT
        kept += entry < worst
    prefetch_nodes(probe, upcoming[count:])
    return kept


@inlined
def score_nodes(probe: Probe, nodes: Ints, count: int, worst: int, upcoming: Ints) -> int:
    """Replace the first `count` nodes by those of their entries that are below `worst`. Returns how many those are.

    `nodes` needs room for one more. Meanwhile the `upcoming` nodes are loaded, a few at a time. A core waits for only
    so many loads at once, so asking for them all in one burst would stall it.
    """
    if scores_squares(probe):
        return _score_in_fours(probe, nodes, count, worst, upcoming)
    return _score_singly(probe, nodes, count, worst, upcoming)


@inlined
def insert(entries: Ints, size: int, entry: int) -> int:
    """Add to the first `size` entries, which are sorted. Returns the new one's place."""
    at = size
    while at > 0 and entries[np.uint64(at - 1)] > entry:
        entries[np.uint64(at)] = entries[np.uint64(at - 1)]
        at -= 1
    entries[np.uint64(at)] = entry
    return at
