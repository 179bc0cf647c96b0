"""Searching a selection: each segment is planned and searched once, and the results are merged in write order."""

import math
from collections.abc import Callable

import numpy as np

from vicino.arrays import Floats, Ints, row_slices
from vicino.indexes.base import NO_ROWS, SCAN, Demand, Found, Plan, SearchTarget
from vicino.indexes.inverted import TermQueries
from vicino.indexes.runner import Hits, search_index
from vicino.search.fusion import RANK_NANOSECONDS, HybridQueries, fused
from vicino.search.query_vectors import Queries
from vicino.snapshot.segment import Segment
from vicino.snapshot.selection import SegmentSelection, Selection
from vicino.snapshot.shard_protocol import Search
from vicino.snapshot.sharded_set import ShardedSet
from vicino.steps import Steps

SCANNED = Plan(SCAN, 0, exact=True)
WAIT_NANOSECONDS = math.inf
"""The cost of a step that may wait for a disk or a shard. It never runs on the event loop."""


def _local_rows(segment: Segment, rows: Ints) -> Ints:
    """The table's rows as the segment numbers them, or -1 for those of other segments."""
    inside = (rows >= segment.start) & (rows < segment.stop)
    return np.where(inside, segment.local_rows.take(rows - segment.start, mode="clip"), -1).astype(np.int32)


def _merged(parts: list[Hits], sizes: list[int], k: int, in_write_order: bool = True) -> Hits:
    """Segments stand in write order, so a stable sort keeps equal distances in it. Shards' rows are interleaved."""
    distances = np.concatenate([part.distances for part in parts], axis=1)
    rows = np.concatenate([part.rows for part in parts], axis=1)
    order = (distances.argsort(axis=1, kind="stable") if in_write_order else np.lexsort((rows, distances)))[:, :k]
    if len(order) > 1:
        order += np.arange(0, distances.size, distances.shape[1])[:, None]
    rows = rows.take(order)
    approximate = [part for part in parts if not part.plan.exact]
    if not approximate:
        largest = max(range(len(parts)), key=lambda at: (parts[at].plan.strategy != SCAN, sizes[at]))
        return Hits(rows, distances.take(order), parts[largest].plan)
    plan, scanned = approximate[0].plan, approximate[0].scanned
    for _, _, other, other_scanned in approximate[1:]:
        # The merged answer is only as good as its worst segment, and exact only where all of them scanned.
        recalls = [recall for recall in (plan.expected_recall, other.expected_recall) if recall is not None]
        plan = plan._replace(expected_recall=min(recalls) if len(recalls) == 2 else None)
        scanned = None if scanned is None or other_scanned is None else scanned & other_scanned
    return Hits(rows, distances.take(order), plan, scanned)


def _search_terms(part: SegmentSelection, queries: TermQueries, k: int) -> Steps[Hits]:
    sparse = part.segment.data.sparse_part
    if inverting := sparse.index_nanoseconds:
        yield inverting
    return (yield from sparse.index.search(queries, k, None if part.is_whole else part))


def _search_shards(sharded: ShardedSet, selection: Selection, task: Search, hidden: Ints | None) -> Steps[Hits]:
    yield WAIT_NANOSECONDS
    seqs = sharded.table.seqs.values
    task = task if hidden is None else task._replace(hidden=seqs[hidden])
    found = [hits for hits in sharded.ask_all(task, selection) if hits.rows.size]
    hits = _merged(found, [each.rows.size for each in found], task.k + (hidden is not None), in_write_order=False)
    return hits._replace(rows=np.where(hits.rows < 0, -1, seqs.searchsorted(hits.rows)).astype(np.int32))


def search_segments(
    selection: Selection, queries: Floats | TermQueries, k: int, target: SearchTarget, hidden: Ints | None
) -> Steps[Hits]:
    """As `nearest`. With `hidden` rows, which an index searches as if it lacked, there may be one neighbour more."""
    if not selection.count or not len(queries):
        return Hits(np.empty((len(queries), 0), np.int32), np.empty((len(queries), 0)), SCANNED)
    if isinstance(sharded := selection.segment_set, ShardedSet):
        return (yield from _search_shards(sharded, selection, Search(queries, k, target, None), hidden))
    found = []
    for part in selection.parts:
        if part.segment.data.is_on_disk:
            yield WAIT_NANOSECONDS
        # A hidden row may be one of the segment's own, and then there is one fewer to find.
        needed = min(k, part.count) if hidden is None else max(1, min(k, part.count - 1))
        if isinstance(queries, TermQueries):
            steps = _search_terms(part, queries, needed)
        else:
            steps = search_index(
                part.index,
                queries,
                Demand(needed, part.count, selection.narrowed, target),
                None if part.is_whole else part,
                NO_ROWS if hidden is None else _local_rows(part.segment, hidden),
            )
        rows, distances, plan, scanned = yield from steps
        table_rows = part.segment.table_rows.take(rows)
        # Only these two can leave a row of -1, which `take` reads from the end.
        if hidden is not None or (isinstance(queries, TermQueries) and queries.sharing_only):
            table_rows[rows < 0] = -1
        found.append(Hits(table_rows, distances, plan, scanned))
    if len(found) == 1:
        return found[0]
    return _merged(found, [part.count for part in selection.parts], k + (hidden is not None))


def without_own(rows: Ints, distances: Floats, own_rows: Ints, k: int) -> Found:
    """The first k of each query's neighbours but for its own row, which its copies may have crowded out already."""
    own = rows == own_rows[:, None]
    order = own.argsort(axis=1, kind="stable")[:, :k]
    return (
        np.take_along_axis(np.where(own, -1, rows), order, axis=1),
        np.take_along_axis(np.where(own, np.inf, distances), order, axis=1),
    )


def _others(steps: Steps[Hits], own_rows: Ints, k: int) -> Steps[Hits]:
    rows, distances, plan, scanned = yield from steps
    return Hits(*without_own(rows, distances, own_rows, k), plan, scanned)


def _fused(
    search: Callable[..., Steps[Hits]],
    selection: Selection,
    queries: HybridQueries,
    k: int,
    target: SearchTarget,
    own_rows: Ints | None,
) -> Steps[Hits]:
    depth = max(k, queries.fusion.depth)
    parts = []
    # A batch goes in runs, since its rankings are much deeper than its answers.
    for run in row_slices(len(queries) or 1, depth):
        own = None if own_rows is None else own_rows[run]
        dense = yield from search(selection, queries.vectors[run], depth, target, own)
        sparse = yield from nearest(selection, queries.terms[run], depth, target, own)
        yield dense.rows.size * RANK_NANOSECONDS
        parts.append(fused(dense, sparse, queries.fusion, k))
    return Hits(np.vstack([part.rows for part in parts]), np.vstack([part.distances for part in parts]), parts[0].plan)


def nearest(
    selection: Selection, queries: Queries, k: int, target: SearchTarget, own_rows: Ints | None = None
) -> Steps[Hits]:
    """The k nearest selected rows of each query, which is in the selection's space.

    Fewer come back only when fewer are selected. Query i never gets row `own_rows[i]`.
    """
    if isinstance(queries, HybridQueries):
        return _fused(nearest, selection, queries, k, target, own_rows)
    if own_rows is None:
        return search_segments(selection, queries, k, target, None)
    return _others(search_segments(selection, queries, k + 1, target, None), own_rows, k)


def search_leave_one_out(
    selection: Selection, queries: Queries, k: int, target: SearchTarget, own_rows: Ints
) -> Steps[Hits]:
    """As `nearest`, but as if each query's own row had never been indexed, since its links give the answer away."""
    if isinstance(queries, HybridQueries):
        return _fused(search_leave_one_out, selection, queries, k, target, own_rows)
    if isinstance(queries, TermQueries):
        return nearest(selection, queries, k, target, own_rows)
    return _others(search_segments(selection, queries, k, target, own_rows), own_rows, k)
