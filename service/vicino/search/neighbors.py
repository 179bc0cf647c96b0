"""From a request's options to each query's neighbours, and to their form in a reply."""

from typing import Any, NamedTuple

import numpy as np

from vicino import limits
from vicino.arrays import Ints
from vicino.errors import InvalidError
from vicino.indexes.planner import EXACT, SearchTarget
from vicino.messages.queries import SearchOptions
from vicino.search.executor import Hits, aim_for, nearest
from vicino.search.query_vectors import QueryVectors
from vicino.search.sampler import WATCHES
from vicino.snapshot.budget import Budget
from vicino.snapshot.points import Rendered, add_attributes, add_values
from vicino.snapshot.selection import Selection
from vicino.snapshot.snapshot import Need, Snapshot

_FIRST_K_FOR_RADIUS, _WIDENING = 32, 8
_RENDER_NANOSECONDS = 400


class Neighborhoods(NamedTuple):
    """Every query's neighbours end to end: query i has `spans[i]`. `answers[i]` starts as its `search` report."""

    rows: Ints
    distances: list[float]
    spans: list[slice]
    answers: list[Rendered]


def check_total(neighbors: int) -> None:
    if neighbors > limits.MAX_BATCH_NEIGHBORS:
        raise InvalidError(
            f"the batch asks for {neighbors} neighbours or more; the limit is {limits.MAX_BATCH_NEIGHBORS}"
        )


def selection_for(snapshot: Snapshot, need: Need, options: SearchOptions, budget: Budget) -> Selection:
    selection = snapshot.select(need, options.filter, budget)
    if not options.exclude:
        return selection
    budget.spend(200 * len(options.exclude))
    return selection.without(snapshot.table.find(options.exclude))


def report_of(hits: Hits, query: int) -> dict[str, Any]:
    """The `search` of a reply, but for the version and the time."""
    if hits.strategy != "hnsw":
        return {"strategy": hits.strategy, "exact": True, "ef_search": None, "expected_recall": None}
    if hits.scanned is not None and hits.scanned[query]:
        return {"strategy": "brute", "exact": True, "ef_search": None, "expected_recall": None}
    return {"strategy": "hnsw", "exact": False, "ef_search": hits.ef_search, "expected_recall": hits.expected_recall}


def _k_nearest(
    selection: Selection, queries: QueryVectors, k: int, radius: float | None, aim: SearchTarget, budget: Budget
) -> Neighborhoods:
    count = len(queries.vectors)
    check_total(count * k)
    hits = nearest(selection, queries.vectors, k, aim, budget, queries.own_rows)
    answers = [{"search": report_of(hits, query)} for query in range(count)]
    if radius is None and queries.own_rows is None:
        width = hits.rows.shape[1]
        spans = [slice(query * width, (query + 1) * width) for query in range(count)]
        return Neighborhoods(hits.rows.ravel(), hits.distances.ravel().tolist(), spans, answers)
    kept = (hits.rows >= 0) & (hits.distances <= (np.inf if radius is None else radius))
    ends = kept.sum(axis=1).cumsum().tolist()
    return Neighborhoods(hits.rows[kept], hits.distances[kept].tolist(), list(map(slice, [0, *ends], ends)), answers)


def _all_within(
    selection: Selection, queries: QueryVectors, radius: float, aim: SearchTarget, budget: Budget
) -> Neighborhoods:
    """Search deeper until the radius is passed, or k's limit is."""
    rows, found = [np.empty(0, np.int32)], Neighborhoods(np.empty(0, np.int32), [], [], [])
    for query in range(len(queries.vectors)):
        k = _FIRST_K_FOR_RADIUS
        while (
            len((one := _k_nearest(selection, queries.only(query), k, radius, aim, budget)).rows) == k <= limits.MAX_K
        ):
            k = min(k * _WIDENING, limits.MAX_K + 1)
        start = len(found.distances)
        rows.append(one.rows[: limits.MAX_K])
        found.distances.extend(one.distances[: limits.MAX_K])
        found.spans.append(slice(start, len(found.distances)))
        found.answers.append(one.answers[0] | {"truncated": len(one.rows) > limits.MAX_K})
        check_total(len(found.distances))
    return found._replace(rows=np.concatenate(rows))


def check_radius(selection: Selection, radius: float | None) -> None:
    if radius is not None and radius < 0 and selection.segment_set.space.metric.is_distance:
        raise InvalidError(f"radius: got {radius}; expected at least 0, since only dot has negative distances")


def find(
    snapshot: Snapshot, need: Need, queries: QueryVectors, options: SearchOptions, budget: Budget
) -> Neighborhoods:
    selection, aim, radius = selection_for(snapshot, need, options, budget), aim_for(snapshot, options), options.radius
    check_radius(selection, radius)
    k = options.k or snapshot.settings.defaults.k
    if radius is not None and options.k is None:
        found = _all_within(selection, queries, radius, aim, budget)
    else:
        found = _k_nearest(selection, queries, k, radius, aim, budget)
    budget.spend(len(found.rows) * _RENDER_NANOSECONDS)
    watch = WATCHES.get(snapshot.head.uid)
    if watch is not None and watch.room > 0 and radius is None and aim != EXACT:
        watch.take(snapshot, need, queries, k, options)
    return found


def list_neighbors(snapshot: Snapshot, found: Neighborhoods, options: SearchOptions, budget: Budget) -> None:
    """Put `neighbors` into each answer."""
    include = options.include or ()
    ids = snapshot.table.ids.of_rows(found.rows)
    points = [{"id": point_id, "distance": distance} for point_id, distance in zip(ids, found.distances, strict=True)]
    add_attributes(snapshot, found.rows, points, "metadata" in include)
    if "vector" in include:
        budget.spend(len(points) * 100 * (snapshot.settings.dim or 0))
        add_values(snapshot, found.rows, points, vector_too=True)
    for answer, span in zip(found.answers, found.spans, strict=True):
        answer["neighbors"] = points[span]


def neighbors(snapshot: Snapshot, queries: QueryVectors, options: SearchOptions, budget: Budget) -> list[Rendered]:
    found = find(snapshot, None, queries, options, budget)
    list_neighbors(snapshot, found, options, budget)
    return found.answers
