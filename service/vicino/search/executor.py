"""Searching a selection: plan each segment, run it, and merge the results in write order."""

from typing import NamedTuple

import numpy as np

from vicino.arrays import Bools, Floats, Ints
from vicino.indexes.base import Found
from vicino.indexes.cores import on_all_cores
from vicino.indexes.hnsw.index import HnswIndex
from vicino.indexes.planner import EXACT, Plan, SearchTarget, Shape, plan, scan_nanoseconds
from vicino.indexes.registry import AUTO_EXACT_BELOW
from vicino.messages.queries import SearchOptions
from vicino.search.sampler import WATCHES, Drifted
from vicino.snapshot.budget import UNLIMITED, Budget
from vicino.snapshot.selection import Selection, Share
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import Strategy

_SPLIT_NANOSECONDS = 2_000_000
_NO_OPTIONS = SearchOptions()


class Hits(NamedTuple):
    """Table rows and distances, each (queries, up to k), padded with row -1 at an infinite distance.

    `scanned` marks the queries whose walk came up short, and which a scan answered instead.
    """

    rows: Ints
    distances: Floats
    strategy: Strategy
    ef_search: int | None = None
    expected_recall: float | None = None
    scanned: Bools | None = None


def asked_aim(snapshot: Snapshot, options: SearchOptions) -> SearchTarget:
    """The request's own effort, or else the dataset's."""
    index = snapshot.settings.index
    if options.exact or (index.kind == "auto" and snapshot.table.count < AUTO_EXACT_BELOW):
        return EXACT
    if options.ef_search or options.target_recall:
        return SearchTarget(options.ef_search, options.target_recall)
    if index.kind == "hnsw":
        return SearchTarget(index.ef_search, index.target_recall)
    return SearchTarget(None, index.target_recall) if index.kind == "auto" else EXACT


def drifted(aim: SearchTarget, factor: int, recall: float | None = None) -> SearchTarget:
    """A target takes `factor` times its calibrated ef; a fixed ef stays as it was asked for."""
    if factor == 1 or aim == EXACT:
        return aim
    raised = Drifted(*aim)
    raised.factor, raised.recall = factor if aim.target_recall else 1, recall
    return raised


def aim_for(snapshot: Snapshot, options: SearchOptions) -> SearchTarget:
    """The asked effort, raised while live recall shows that it falls short."""
    aim, watch = asked_aim(snapshot, options), WATCHES.get(snapshot.head.uid)
    if watch is None or watch.factor == 1:
        return aim
    return drifted(aim, watch.factor, watch.recall if aim == asked_aim(snapshot, _NO_OPTIONS) else None)


def _replanned(shape: Shape, k: int, calibrated: Plan, aim: Drifted) -> Plan:
    if calibrated.strategy != "hnsw":
        return calibrated
    ef, calibration = calibrated.effort.ef * aim.factor, shape.calibration
    if aim.factor > 1 and calibration and calibration.seconds_at(ef) >= calibration.scan_seconds:
        return plan(shape, k, EXACT)
    return plan(shape, k, SearchTarget(ef))._replace(expected_recall=None if shape.narrowed else aim.recall)


def _hidden_nodes(share: Share, index: HnswIndex, own_rows: Ints) -> Ints:
    """Each query's own node, unless its copies live there too."""
    segment = share.segment
    nodes = segment.local_rows.take(own_rows - segment.start, mode="clip")
    inside = (own_rows >= segment.start) & (own_rows < segment.stop)
    return np.where(inside & (index.graph.next_copy[nodes] < 0), nodes, -1).astype(np.int32)


def _run(share: Share, chosen: Plan, queries: Floats, k: int, hidden: Ints | None) -> Found:
    index, allowed = share.index, share.allowed
    if chosen.strategy == "brute":
        return index.scan(queries, k, allowed)
    if hidden is not None and isinstance(index, HnswIndex):
        return index.search(queries, k, allowed, chosen.effort, _hidden_nodes(share, index, hidden))
    return index.search(queries, k, allowed, chosen.effort)


def _search_share(
    share: Share, queries: Floats, k: int, aim: SearchTarget, budget: Budget, hidden: Ints | None
) -> Hits:
    # A hidden row cannot be found, but a segment that does not hide it returns it, so there is room for one more.
    needed = min(k, share.count) if hidden is None else max(1, min(k, share.count - 1))
    chosen, k = plan(share.shape, needed, aim), min(k + (hidden is not None), share.count)
    if type(aim) is Drifted:
        chosen = _replanned(share.shape, needed, chosen, aim)
    budget.spend(chosen.nanoseconds * len(queries))
    is_long = len(queries) > 1 and chosen.nanoseconds * len(queries) > _SPLIT_NANOSECONDS
    # The event loop must not wait for threads that may be busy with another request.
    if is_long and hidden is None and budget is UNLIMITED:
        rows, distances = on_all_cores(lambda run: _run(share, chosen, run, k, None), queries)
    else:
        rows, distances = _run(share, chosen, queries, k, hidden)
    scanned = None
    if chosen.strategy == "hnsw" and (rows[0, needed - 1] if len(rows) == 1 else rows[:, needed - 1].min()) < 0:
        scanned = rows[:, needed - 1] < 0
        budget.spend(scan_nanoseconds(share.shape, k) * int(scanned.sum()))
        rows[scanned], distances[scanned] = share.index.scan(queries[scanned], k, share.allowed)
    table_rows = share.segment.table_rows.take(rows)
    if hidden is not None:
        table_rows[rows < 0] = -1
    return Hits(table_rows, distances, chosen.strategy, chosen.effort.ef or None, chosen.expected_recall, scanned)


def _merged(parts: list[Hits], shares: list[Share], k: int) -> Hits:
    # The parts stand in write order, so a stable sort keeps equal distances in it.
    distances = np.concatenate([segment.distances for segment in parts], axis=1)
    order = distances.argsort(axis=1, kind="stable")[:, :k]
    if len(order) > 1:
        order += np.arange(0, distances.size, distances.shape[1])[:, None]
    rows = np.concatenate([segment.rows for segment in parts], axis=1).take(order)
    walks = [segment for segment in parts if segment.strategy == "hnsw"]
    if not walks:
        largest = max(range(len(parts)), key=lambda at: (parts[at].strategy != "brute", shares[at].count))
        return Hits(rows, distances.take(order), parts[largest].strategy)
    recalls = [walk.expected_recall for walk in walks if walk.expected_recall is not None]
    scans = [walk.scanned for walk in walks if walk.scanned is not None]
    expected = min(recalls) if len(recalls) == len(walks) else None
    scanned = np.logical_and.reduce(scans) if len(scans) == len(walks) else None
    return Hits(rows, distances.take(order), "hnsw", walks[0].ef_search, expected, scanned)


def _search(
    selection: Selection, queries: Floats, k: int, aim: SearchTarget, budget: Budget, hidden: Ints | None
) -> Hits:
    shares = selection.shares
    if not shares or not len(queries):
        return Hits(np.empty((len(queries), 0), np.int32), np.empty((len(queries), 0)), "brute")
    if len(shares) == 1:
        return _search_share(shares[0], queries, k, aim, budget, hidden)
    parts = [_search_share(share, queries, k, aim, budget, hidden) for share in shares]
    return _merged(parts, shares, k + (hidden is not None))


def _without_own(hits: Hits, own_rows: Ints, k: int) -> Hits:
    own = hits.rows == own_rows[:, None]
    order = own.argsort(axis=1, kind="stable")[:, :k]
    rows = np.take_along_axis(np.where(own, -1, hits.rows), order, axis=1)
    return hits._replace(rows=rows, distances=np.take_along_axis(np.where(own, np.inf, hits.distances), order, axis=1))


def nearest(
    selection: Selection,
    queries: Floats,
    k: int,
    aim: SearchTarget,
    budget: Budget = UNLIMITED,
    own_rows: Ints | None = None,
) -> Hits:
    """The k nearest selected rows of each query, a C-ordered float64 row in the selection's space.

    Fewer come back only when fewer are selected. Query i never gets row `own_rows[i]`.
    """
    if own_rows is None:
        return _search(selection, queries, k, aim, budget, None)
    return _without_own(_search(selection, queries, k + 1, aim, budget, None), own_rows, k)


def search_leave_one_out(selection: Selection, queries: Floats, k: int, aim: SearchTarget, own_rows: Ints) -> Hits:
    """As `nearest`, but a walk may not even pass through a query's own node, whose links would give the answer away."""
    return _without_own(_search(selection, queries, k, aim, UNLIMITED, own_rows), own_rows, k)
