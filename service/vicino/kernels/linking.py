"""The steps of linking a graph from partitions. Threads may run them at once, and the result is always the same."""

from typing import NamedTuple

import numpy as np
from numba import types

from vicino.arrays import Array, Floats, Ints
from vicino.kernels.jit import ROWS, inlined, kernel, reads, writes
from vicino.kernels.machine import prefetch_row, swap_flag
from vicino.kernels.panels import LANES, POSITIONS, STEP, fill_panel, find_nearest, set_words
from vicino.kernels.simd import code_squares, sum_of_squares

# A candidate is one integer that sorts by distance: the bits of a float32 squared distance, and then the node.
NO_CANDIDATE = 2**63 - 1
_NODE_BITS = 32
_PREFETCH_NODES = 8
# A node that very many others chose considers only the nearest of them: this many for each link that it has room for.
_CHOOSERS_A_LINK = 8


class Nodes(NamedTuple):
    """Node i is row `rows[i]`. Nodes are compared by their `codes`, or where that is empty by their `points`."""

    rows: Ints
    codes: Array
    points: Floats


_NODES = types.NamedTuple([ROWS, reads(types.uint8, 2), reads(types.float32, 2)], Nodes)
_TABLE, _NEW_TABLE = reads(types.int32, 2), writes(types.int32, 2)


@inlined
def _node_of(candidate: int) -> int:
    return candidate & ((1 << _NODE_BITS) - 1)


@inlined
def _prefetch_node(nodes: Nodes, node: int) -> None:
    if len(nodes.codes):
        prefetch_row(nodes.codes, nodes.rows[node])
    else:
        prefetch_row(nodes.points, nodes.rows[node])


@inlined
def _word_count(nodes: Nodes) -> int:
    return int(1 + (nodes.codes.shape[1] // 2 if len(nodes.codes) else nodes.points.shape[1]))


@inlined
def _whole_steps(count: int) -> int:
    return (count + STEP - 1) // STEP * STEP


@inlined
def _widen(nodes: Nodes, node: int, wide: Array, at: int) -> None:
    row = nodes.rows[node]
    for axis in range(nodes.codes.shape[1]):
        wide[at, axis] = nodes.codes[row, axis]


@inlined
def _gather(nodes: Nodes, members: Ints, start: int, count: int, words: Ints) -> None:
    """Write these members as the first rows of `words`."""
    wide, floats = words.view(np.int16), words.view(np.float32)
    for at in range(count):
        _prefetch_node(nodes, members[min(start + at + _PREFETCH_NODES, len(members) - 1)])
        row = nodes.rows[members[start + at]]
        if len(nodes.codes):
            set_words(words, wide, at, nodes.codes, row)
        else:
            for axis in range(nodes.points.shape[1]):
                floats[at, axis] = nodes.points[row, axis]


@kernel((_NODES, ROWS, ROWS, _NEW_TABLE))
def choose_leaders(nodes: Nodes, members: Ints, leaders: Ints, chosen: Ints) -> None:
    """Fill `chosen[i]` with the positions of member i's nearest leaders, of which there are at most POSITIONS."""
    width, height = _word_count(nodes), _whole_steps(len(leaders))
    words, keys = np.zeros((height, width), np.int32), np.zeros((height, LANES), np.int32)
    block, panel = np.zeros((LANES, width), np.int32), np.zeros((width, LANES), np.int32)
    least = np.zeros((_whole_steps(chosen.shape[1]), LANES), np.int32)
    _gather(nodes, leaders, 0, len(leaders), words)
    for start in range(0, len(members), LANES):
        count = min(LANES, len(members) - start)
        _gather(nodes, members, start, count, block)
        fill_panel(panel, block, 0, count)
        find_nearest(len(nodes.codes) > 0, words, len(leaders), panel, POSITIONS, keys, least)
        for lane in range(count):
            for rank in range(chosen.shape[1]):
                chosen[start + lane, rank] = least[rank, lane] % POSITIONS


@kernel((ROWS, _TABLE, types.int64))
def group_by_choice(members: Ints, chosen: Ints, groups: int) -> tuple[Ints, Ints]:
    """Member i joins the groups `chosen[i]`, less any -1. Group g is `grouped[starts[g] : starts[g + 1]]`, in order."""
    starts = np.zeros(groups + 2, np.int64)
    for at in range(len(members)):
        for rank in range(chosen.shape[1]):
            if chosen[at, rank] >= 0:
                starts[chosen[at, rank] + 2] += 1
    for group in range(groups):
        starts[group + 2] += starts[group + 1]
    grouped = np.empty(starts[-1], np.int32)
    for at in range(len(members)):
        for rank in range(chosen.shape[1]):
            if chosen[at, rank] >= 0:
                grouped[starts[chosen[at, rank] + 1]] = members[at]
                starts[chosen[at, rank] + 1] += 1
    return grouped, starts[:-1]


@inlined
def _insert(lists: Ints, row: int, size: int, candidate: int) -> None:
    """Keep the `size` least distinct candidates in order. The order in which they come makes no difference."""
    if candidate >= lists[row, size - 1]:
        return
    rank = 0
    for at in range(size):
        rank += lists[row, at] < candidate
    if lists[row, rank] != candidate:
        for at in range(np.uint64(rank), np.uint64(size)):
            lists[row, at], candidate = candidate, lists[row, at]


@kernel((_NODES, ROWS, reads(types.int64, 2), types.int64, writes(types.int64, 2), writes(types.uint8, 2)))
def offer_candidates(nodes: Nodes, members: Ints, leaves: Ints, offers: int, candidates: Ints, locks: Array) -> None:
    """Offer each member of a leaf its nearest earlier ones. A leaf is a start and a stop in `members`, which ascend."""
    width, height = _word_count(nodes), 0
    for leaf in range(len(leaves)):
        height = max(height, _whole_steps(leaves[leaf, 1] - leaves[leaf, 0]))
    words, keys = np.zeros((height, width), np.int32), np.zeros((height, LANES), np.int32)
    panel, least = np.zeros((width, LANES), np.int32), np.zeros((_whole_steps(offers), LANES), np.int32)
    for leaf in range(len(leaves)):
        start, size = leaves[leaf, 0], leaves[leaf, 1] - leaves[leaf, 0]
        _gather(nodes, members, start, size, words)
        for first in range(0, size, LANES):
            count = min(LANES, size - first)
            for lane in range(count):
                prefetch_row(candidates, members[start + first + lane])
            fill_panel(panel, words, first, count)
            find_nearest(len(nodes.codes) > 0, words, first + count, panel, first, keys, least)
            for lane in range(count):
                node = members[start + first + lane]
                while swap_flag(locks, node, 1):
                    pass
                for rank in range(min(offers, first + lane)):
                    position = least[rank, lane] % POSITIONS
                    candidate = (least[rank, lane] - position) << _NODE_BITS | members[start + position]
                    _insert(candidates, node, candidates.shape[1], candidate)
                swap_flag(locks, node, 0)


@inlined
def _squared_distance(nodes: Nodes, node: int, wide: Array, at: int, other: int) -> float:
    """`wide[at]` holds the node's codes, if there are any."""
    if len(nodes.codes):
        return float(code_squares(wide, at, nodes.codes, nodes.rows[other]))
    return float(sum_of_squares(nodes.points, nodes.rows[node], nodes.points, nodes.rows[other]))


@inlined
def _prune(nodes: Nodes, lists: Ints, row: int, count: int, slack: float, wide: Array, out: Ints, to: int) -> int:
    """Nearest first, keep each candidate that no kept one is nearer to by the factor `slack`. Returns how many."""
    kept = 0
    for at in range(count):
        other, reach = _node_of(lists[row, at]), np.int32(lists[row, at] >> _NODE_BITS).view(np.float32)
        slot = 0
        while slot < kept and slack * _squared_distance(nodes, out[to, slot], wide, slot, other) > reach:
            slot += 1
        if slot == kept:
            _widen(nodes, other, wide, kept)
            out[to, kept] = other
            kept += 1
            if kept == out.shape[1]:
                break
    return kept


@kernel((_NODES, reads(types.int64, 2), ROWS, types.float64, _NEW_TABLE))
def choose_links(nodes: Nodes, candidates: Ints, members: Ints, slack: float, chosen: Ints) -> None:
    """Fill `chosen[member]` with candidates that lie in different directions, padded with -1."""
    wide = np.zeros((chosen.shape[1], nodes.codes.shape[1]), np.int16)
    for at in range(len(members)):
        node, count = members[at], 0
        prefetch_row(candidates, members[min(at + 1, len(members) - 1)])
        while count < candidates.shape[1] and candidates[node, count] != NO_CANDIDATE:
            _prefetch_node(nodes, _node_of(candidates[node, count]))
            count += 1
        for slot in range(_prune(nodes, candidates, node, count, slack, wide, chosen, node), chosen.shape[1]):
            chosen[node, slot] = -1


@kernel((_NODES, _TABLE, ROWS, reads(types.int64), ROWS, types.float64, ROWS, _NEW_TABLE))
def link_both_ways(
    nodes: Nodes, chosen: Ints, choosers: Ints, starts: Ints, members: Ints, slack: float, at: Ints, links: Ints
) -> None:
    """Fill `links[at[member]]` with the rows of the nodes that it chose and that chose it, pruned if too many."""
    room = links.shape[1]
    wide, nearest = np.zeros((room, nodes.codes.shape[1]), np.int16), np.zeros((1, _CHOOSERS_A_LINK * room), np.int64)
    for node in members:
        to, own = at[node], 0
        while own < chosen.shape[1] and chosen[node, own] >= 0:
            own += 1
        count = own + starts[node + 1] - starts[node]
        for slot in range(count):
            other = chosen[node, slot] if slot < own else choosers[starts[node] + slot - own]
            if count > room:
                _prefetch_node(nodes, other)
            else:
                links[to, slot] = other
        if count > room:
            _widen(nodes, node, wide, 0)
            size = 0
            for slot in range(count):
                other = chosen[node, slot] if slot < own else choosers[starts[node] + slot - own]
                bits = np.float32(_squared_distance(nodes, node, wide, 0, other)).view(np.int32)
                if size < nearest.shape[1]:
                    nearest[0, size] = NO_CANDIDATE
                    size += 1
                _insert(nearest, 0, size, bits << _NODE_BITS | other)
            count = _prune(nodes, nearest, 0, size, slack, wide, links, to)
        for slot in range(room):
            links[to, slot] = nodes.rows[links[to, slot]] if slot < count else -1
