"""Make every node of a graph reachable from its entry, which neither builder promises."""

import numpy as np
from numba import types

from vicino.arrays import Bools, Floats, Ints
from vicino.kernels.jit import ROWS, inlined, kernel, reads, writes
from vicino.kernels.simd import sum_of_squares

_ISLAND_SAMPLE = 4_096


@inlined
def _spread(links: Ints, start: int, reached: Bools, queue: Ints, size: int) -> int:
    """Mark and queue all that `start` leads to. Returns the queue's new size."""
    reached[start], queue[size] = True, start
    at, size = size, size + 1
    while at < size:
        for slot in range(links.shape[1]):
            node = links[queue[at], slot]
            if node >= 0 and not reached[node]:
                reached[node], queue[size] = True, node
                size += 1
        at += 1
    return size


@inlined
def _free_slot(links: Ints, node: int) -> int:
    """The node's first empty slot, or its last one when it is full."""
    slot = 0
    while slot < links.shape[1] - 1 and links[node, slot] >= 0:
        slot += 1
    return slot


@inlined
def _host_for(links: Ints, points: Floats, orphan: int, reached: Bools, queue: Ints, size: int) -> int:
    """The nearest reached node within two links, by preference one with room; on an island, the nearest of a sample."""
    best, best_rank = -1, (True, np.inf)
    for slot in range(links.shape[1]):
        neighbor = links[orphan, slot]
        if neighbor < 0:
            break
        for onward in range(-1, links.shape[1]):
            node = neighbor if onward < 0 else links[neighbor, onward]
            if node >= 0 and reached[node]:
                rank = (links[node, -1] >= 0, sum_of_squares(points, orphan, points, node))
                if rank < best_rank:
                    best, best_rank = node, rank
    if best < 0:
        for at in range(0, size, size // _ISLAND_SAMPLE + 1):
            rank = (False, sum_of_squares(points, orphan, points, queue[at]))
            if rank < best_rank:
                best, best_rank = queue[at], rank
    return best


@kernel((writes(types.int32, 2), reads(types.float32, 2), ROWS, types.int64))
def link_orphans(links: Ints, points: Floats, nodes: Ints, entry: int) -> None:
    reached, queue = np.zeros(len(links), np.bool_), np.empty(len(links), np.int32)
    size = _spread(links, entry, reached, queue, 0)
    for orphan in nodes:
        if not reached[orphan]:
            host = _host_for(links, points, orphan, reached, queue, size)
            slot = _free_slot(links, host)
            displaced, links[host, slot] = links[host, slot], orphan
            if displaced >= 0:
                # The orphan is spliced into the link it took, so that nothing reachable is cut off.
                links[orphan, _free_slot(links, orphan)] = displaced
            size = _spread(links, orphan, reached, queue, size)
