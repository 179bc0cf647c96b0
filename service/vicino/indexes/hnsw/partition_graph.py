"""Linking a graph from overlapping partitions, with matrix products in place of searches.

HNSW adds nodes one at a time: each searches the graph for its nearest earlier nodes, chooses links among them, and is
linked back. Here all the nodes find such candidates at once, in small *leaves* of nodes that lie near each other. The
partitions are those of PiPNN (arXiv 2602.21247). Since a node looks only at earlier ones, the first nodes get the long
links that join clusters, and any number of first nodes form a graph that knows nothing of the rest. That gives the
upper layers, and the graph without its held-out rows.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats, Ints, aligned_empty, frozen, row_slices
from vicino.indexes.base import NO_ROWS, CodedVectors
from vicino.indexes.flat import FlatIndex
from vicino.indexes.held_out import Listed
from vicino.indexes.quantizers.sq8 import NO_CODES, make_codes
from vicino.indexes.threads import Progress, on_all_cores, part_of, unwatched
from vicino.kernels.hnsw_search import Graph
from vicino.kernels.linking import (
    NO_CANDIDATE,
    Nodes,
    choose_leaders,
    choose_links,
    group_by_choice,
    link_both_ways,
    offer_candidates,
)
from vicino.kernels.panels import POSITIONS
from vicino.metrics import METRICS

# These were tuned on the benchmark's three sets, for the quickest build whose walks keep up with those on hnswlib's.
_GROUP_SIZE, _LEAF_SIZE, _LARGEST_LEAF, _LEAVES_A_GROUP = 2_000, 256, POSITIONS, 2
_CHOICES_PER_M = 1.25
# A candidate is dropped when its squared distance from a chosen node is this many times less than from the node itself.
_SLACK = 1.1
# An early node shares its leaves with few earlier ones, so the first part of the nodes is partitioned again by itself.
_PREFIX_DIVISOR = 8
# The offers that a node takes from each leaf, and the candidates that it keeps, for each unit of m. Early nodes are
# few, and must see past a dense cluster to link its surroundings. A lower m than this one gets as many all the same.
_LATE_BREADTH, _EARLY_BREADTH, _FIRST_BREADTH, _LEAST_M = (0.75, 3), (1, 8), (16, 16), 16
# Codes stand in for the points when rounding moves hardly any of a sample by this share of the way to its neighbours.
_TRIAL_ROWS, _TRIAL_K, _MOST_ROUNDING, _MOST_BLURRED = 256, 10, 0.2, 0.01
_NODES_A_TASK = 1_024


def _groups_a_node(nodes: int) -> int:
    """Among more nodes, a node must join more groups to meet its neighbours: 8 up to 20,000, and 13 at 300,000."""
    return min(16, max(8, round(1.25 * math.log2(nodes / 250))))


def _nodes_at(points: Floats, rows: Ints) -> Nodes:
    """These rows as codes, which are several times as quick to compare, unless the codes blur near rows."""
    euclidean = METRICS["euclidean"]
    codes, trial = make_codes(points, euclidean), rows[:_TRIAL_ROWS]
    flat = FlatIndex(CodedVectors(points, euclidean, codes))
    reach = flat.scan(points[trial].astype(np.float64), _TRIAL_K, Listed(np.sort(rows)))[1][:, -1]
    blurred = np.mean(codes.errors[trial] * codes.step > _MOST_ROUNDING * reach)
    return Nodes(frozen(rows), (codes if blurred <= _MOST_BLURRED else NO_CODES).rows, frozen(points))


class _CandidateSearch:
    """Fills `candidates` with the nearest earlier nodes of the first `count` nodes, as far as leaves show them."""

    def __init__(self, nodes: Nodes, count: int, kept: int, m: int, breadth: tuple[float, int]) -> None:
        """The nodes from `kept` on are held out. No partition is centred on one, which would favour it as a query."""
        self._nodes, self._kept, self._locks = nodes, kept, np.zeros((count, 1), np.uint8)
        self._offers, width = (int(per_m * max(m, _LEAST_M)) for per_m in breadth)
        self.candidates = aligned_empty((count, width), np.int64)
        self.candidates.fill(NO_CANDIDATE)

    def _leaders(self, members: Ints, fanout: int, size: int) -> Ints:
        """Enough members for parts of about `size`, when each member joins `fanout` of them."""
        eligible = members[: max(fanout, members.searchsorted(self._kept))]
        count = min(len(eligible), POSITIONS, max(2 * fanout, fanout * len(members) // size))
        # Nodes are numbered in random order, so evenly spaced ones are a random sample.
        return eligible[np.arange(1, 2 * count, 2) * len(eligible) // (2 * count)]

    def run(self, progress: Progress) -> Ints:
        """Returns the nodes in an order that keeps near ones together, in which later steps miss the cache less."""
        count = len(self.candidates)
        members, fanout = np.arange(count, dtype=np.int32), _groups_a_node(count)
        if count <= _LARGEST_LEAF:
            self._search_group(members, 1)
            return members
        leaders, chosen = self._leaders(members, fanout, _GROUP_SIZE), np.empty((count, fanout), np.int32)
        on_all_cores(
            lambda run: choose_leaders(self._nodes, members[run], leaders, chosen[run]),
            row_slices(count, 1, 4 * _NODES_A_TASK),
            part_of(progress, 0, 0.1),
        )
        grouped, starts = group_by_choice(members, chosen, len(leaders))
        order = np.argsort(chosen[:, 0].astype(np.int16), kind="stable").astype(np.int32)
        # The largest go first, so that no thread is left working alone at the end.
        groups = sorted(np.split(grouped, starts[1:-1]), key=len, reverse=True)
        on_all_cores(partial(self._search_group, fanout=_LEAVES_A_GROUP), groups, part_of(progress, 0.1, 1))
        return order

    def _search_group(self, members: Ints, fanout: int) -> None:
        if len(members) <= _LARGEST_LEAF:
            self._offer_in(members, np.array([[0, len(members)]]))
            return
        leaders, chosen = self._leaders(members, fanout, _LEAF_SIZE), np.empty((len(members), fanout), np.int32)
        choose_leaders(self._nodes, members, leaders, chosen)
        grouped, starts = group_by_choice(members, chosen, len(leaders))
        parts, fits = np.column_stack([starts[:-1], starts[1:]]), np.diff(starts) <= _LARGEST_LEAF
        self._offer_in(grouped, parts[fits])
        for start, stop in parts[~fits]:
            part = grouped[start:stop]
            # Leaders cannot divide nodes that lie at one spot, or all equally far apart.
            stuck = fanout == 1 and len(part) > 0.9 * len(members)
            for piece in np.array_split(part, len(part) // _LARGEST_LEAF + 1) if stuck else [part]:
                self._search_group(piece, 1)

    def _offer_in(self, members: Ints, leaves: Ints) -> None:
        offer_candidates(self._nodes, members, leaves, self._offers, self.candidates, self._locks)


def _in_runs(members: Ints) -> list[Ints]:
    return [members[run] for run in row_slices(len(members), 1, _NODES_A_TASK)]


class _Choices(NamedTuple):
    """`chosen[node]` has the earlier nodes that it chose, nearest first and padded with -1."""

    nodes: Nodes
    chosen: Ints

    def link(self, count: int, members: Ints, links: Ints, at: Ints, progress: Progress = unwatched) -> None:
        """Set `links[at[member]]` for each member, as in the graph of the first `count` nodes."""
        choosers, starts = group_by_choice(np.arange(count, dtype=np.int32), self.chosen, count)
        on_all_cores(
            lambda run: link_both_ways(self.nodes, self.chosen, choosers, starts, run, _SLACK, at, links),
            _in_runs(members),
            progress,
        )

    def graph(self, size: int, count: int, order: Ints, m: int, progress: Progress) -> Graph:
        """Of the first `count` nodes, among `size` rows. As in HNSW, each layer has an m-th of the nodes below it."""
        links = aligned_empty((size, 2 * m), np.int32)
        links.fill(-1)
        self.link(count, order[order < count], links, self.nodes.rows, progress)
        layers = [count // m**layer for layer in range(1, count.bit_length()) if count // m**layer > 1]
        raised = np.arange(max(layers, default=0), dtype=np.int32)
        levels = (raised[:, None] < layers).sum(axis=1)
        starts = (np.cumsum(levels) - levels).astype(np.int32)
        upper, upper_start = np.empty((levels.sum(), m), np.int32), np.full(size, -1, np.int32)
        upper_start[self.nodes.rows[raised]] = starts
        for layer, members in enumerate(layers):
            self.link(members, raised[:members], upper, starts + np.int32(layer))
        return Graph(
            links, frozen(upper), frozen(upper_start), NO_ROWS, int(self.nodes.rows[0]), len(layers), 1.0, False
        )


def _choose(nodes: Nodes, tier: range, kept: int, m: int, chosen: Ints, progress: Progress) -> Ints:
    """Set the choices of a run of nodes. Returns the search's order of all the nodes up to its end."""
    breadth = _FIRST_BREADTH if tier.start == 0 else _EARLY_BREADTH if tier.stop < len(chosen) else _LATE_BREADTH
    search = _CandidateSearch(nodes, tier.stop, kept, m, breadth)
    order = search.run(part_of(progress, 0, 0.8))
    on_all_cores(
        lambda run: choose_links(nodes, search.candidates, run, _SLACK, chosen),
        _in_runs(order[order >= tier.start]),
        part_of(progress, 0.8, 1),
    )
    return order


def _chosen_links(nodes: Nodes, kept: int, m: int, progress: Progress) -> tuple[Ints, Ints]:
    """Each node's choices, and an order that keeps near nodes together."""
    total = len(nodes.rows)
    chosen, stops = np.empty((total, int(_CHOICES_PER_M * m)), np.int32), [total]
    # The very first nodes are one leaf, so their candidates are exact.
    while stops[0] > _LARGEST_LEAF:
        stops.insert(0, max(_LARGEST_LEAF, stops[0] // _PREFIX_DIVISOR))
    for start, stop in pairwise([0, *stops]):
        order = _choose(nodes, range(start, stop), kept, m, chosen, part_of(progress, start / total, stop / total))
    return chosen, order


def link_by_partitions(points: Floats, m: int, kept: Ints, held_out: Ints, progress: Progress) -> Iterator[Graph]:
    """The graph of the `kept` rows, and then that of the held-out ones too. Both lists are in random order."""
    rows = np.concatenate([kept, held_out])
    nodes = _nodes_at(points, rows)
    chosen, order = _chosen_links(nodes, len(kept), m, part_of(progress, 0, 0.9))
    choices = _Choices(nodes, chosen)
    draft = choices.graph(len(points), len(kept), order, m, part_of(progress, 0.9, 1))
    yield draft
    links = aligned_empty(draft.links.shape, np.int32)
    links[:] = draft.links
    changed = np.union1d(chosen[len(kept) :], np.arange(len(kept), len(rows), dtype=np.int32))
    choices.link(len(rows), changed[changed >= 0], links, nodes.rows)
    yield draft._replace(links=links)
