"""hnswlib as a graph builder: adding rows, and moving the links out of and back into its memory layout."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vicino.arrays import Array, Floats, Ints, aligned_empty, frozen, row_slices
from vicino.indexes.base import NO_ROWS
from vicino.indexes.threads import Progress, unwatched
from vicino.kernels.hnsw_search import Graph
from vicino.settings import usable_cores
from vicino.spec import HnswSpec

_ROWS_PER_STEP = 4_096
# Threads make the graph depend on their timing, which a small build has no need to accept.
_THREADS_FROM_ROWS = 5_000
_COUNT_MASK = 0xFFFF


def _unpack(lists: Ints, row_of_node: Ints) -> Ints:
    """hnswlib's link lists (a count, then that many node numbers) as rows padded with -1."""
    used = np.arange(lists.shape[1] - 1) < (lists[:, :1] & _COUNT_MASK)
    return np.where(used, row_of_node[np.where(used, lists[:, 1:], 0)], -1).astype(np.int32)


def _pack(links: Ints, node_of_row: Ints) -> Array:
    used = links >= 0
    return np.column_stack([used.sum(axis=1), np.where(used, node_of_row[links], 0)]).astype(np.int32)


class _GraphBuilder:
    """Links rows of `points` by Euclidean distance; they are float32 and of moderate size."""

    def __init__(self, points: Floats, spec: HnswSpec, capacity: int) -> None:
        # Imported here, so that a process that only serves never loads it.
        import hnswlib

        self._points, self._capacity = points, capacity
        self._index = hnswlib.Index("l2", points.shape[1])
        self._index.init_index(capacity, M=spec.m, ef_construction=spec.ef_construction)

    def add(self, rows: Ints, progress: Progress) -> None:
        threads = usable_cores() if self._capacity >= _THREADS_FROM_ROWS else 1
        for start in range(0, len(rows), _ROWS_PER_STEP):
            step = rows[start : start + _ROWS_PER_STEP]
            self._index.add_items(self._points[step], step, num_threads=threads)
            progress((start + len(step)) / len(rows))

    def export(self) -> Graph:
        """The links so far; the caller fills in the copies and how to score."""
        state = self._index.__getstate__()[0]
        count, size = state["cur_element_count"], len(self._points)
        # A record is the bottom layer's link list, the vector, and then the row as a 64-bit label.
        records = state["data_level0"].view(np.int32).reshape(count, -1)
        rows = records[:, state["label_offset"] // 4].copy()
        links = aligned_empty((size, state["max_M0"]), np.int32)
        links.fill(-1)
        for nodes in row_slices(count, state["max_M0"]):
            links[rows[nodes]] = _unpack(records[nodes, : 1 + state["max_M0"]], rows)
        levels = state["element_levels"][:count]
        upper = state["link_lists"].view(np.int32).reshape(-1, 1 + state["max_M"])[: levels.sum()]
        upper_start = np.full(size, -1, np.int32)
        upper_start[rows] = np.where(levels > 0, np.cumsum(levels) - levels, -1)
        entry, top_layer = int(rows[state["enterpoint_node"]]), int(state["max_level"])
        return Graph(links, frozen(_unpack(upper, rows)), frozen(upper_start), NO_ROWS, entry, top_layer, 1.0, False)

    def resume(self, graph: Graph, rows: Ints) -> None:
        """Start from an exported graph, whose nodes are these rows."""
        state: dict[str, Any] = self._index.__getstate__()[0]
        rows = rows[np.argsort(graph.upper_start[rows], kind="stable")]
        node_of_row = np.zeros(len(graph.links), np.int32)
        node_of_row[rows] = np.arange(len(rows))
        starts = graph.upper_start[rows]
        levels = np.zeros(self._capacity, np.int32)
        levels[np.flatnonzero(starts >= 0)] = np.diff(starts[starts >= 0], append=len(graph.upper_links))
        records = np.zeros((len(rows), state["size_data_per_element"] // 4), np.int32)
        vector_at, label_at = state["offset_data"] // 4, state["label_offset"] // 4
        for nodes in row_slices(len(rows), records.shape[1]):
            records[nodes, :vector_at] = _pack(graph.links[rows[nodes]], node_of_row)
            records[nodes, vector_at:label_at] = self._points[rows[nodes]].view(np.int32)
        records[:, label_at] = rows
        state.update(
            cur_element_count=len(rows),
            ep_added=True,
            # A new seed, or every extension would draw the same layers for its nodes.
            seed=len(rows),
            max_level=graph.top_layer,
            enterpoint_node=int(node_of_row[graph.entry]),
            label_lookup_external=rows.astype(np.uint64),
            label_lookup_internal=np.arange(len(rows), dtype=np.uint32),
            element_levels=levels,
            data_level0=records.view(np.int8).ravel(),
            link_lists=_pack(graph.upper_links, node_of_row).view(np.int8).ravel(),
        )
        self._index = type(self._index)(state)


def link_by_hnswlib(
    points: Floats, spec: HnswSpec, kept: Ints, held_out: Ints, progress: Progress, base: tuple[Graph, Ints] | None
) -> Iterator[Graph]:
    """The graph of the `kept` rows, and then that of the held-out ones too. It goes on from a `base` and its nodes."""
    builder = _GraphBuilder(points, spec, len(kept) + len(held_out) + (len(base[1]) if base else 0))
    if base:
        builder.resume(*base)
    builder.add(kept, progress)
    yield (draft := builder.export())
    builder.add(held_out, unwatched)
    # The upper layers stay as they were measured. One new node there can lead a whole cluster's queries astray.
    yield draft._replace(links=builder.export().links)
