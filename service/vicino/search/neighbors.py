"""From a request's options to each query's neighbours, and to their form in a reply."""

import random
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from vicino import limits
from vicino.arrays import Floats, Ints
from vicino.errors import InvalidError
from vicino.indexes.base import EXACT, SearchTarget
from vicino.indexes.runner import Hits
from vicino.messages.queries import RegressOptions, SearchOptions
from vicino.search.executor import SCANNED, nearest
from vicino.search.fusion import HybridQueries
from vicino.search.query_vectors import Queries, QueryVectors
from vicino.search.targets import target_for
from vicino.search.votes import Voters, even_bounds
from vicino.snapshot.live_queries import Need, SampledQuery
from vicino.snapshot.points import Rendered, add_attributes, add_sparse_parts, add_values
from vicino.snapshot.selection import Selection
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import is_distance
from vicino.steps import Steps

_FIRST_K_FOR_RADIUS, _WIDENING = 32, 8
# For each excluded id, each neighbour of an answer, and each value of a returned vector.
_EXCLUSION_NANOSECONDS, _NEIGHBOR_NANOSECONDS, _VALUE_NANOSECONDS = 200, 400, 100
_REPLAYED_OPTIONS = ("effort", "ef_search", "target_recall", "filter", "exclude")


class Neighborhoods(NamedTuple):
    """Every query's neighbours end to end: query i has those from `bounds[i]` up to `bounds[i + 1]`.

    `answers[i]` starts as that query's `search` report, and each task adds its own fields.
    """

    rows: Ints
    distances: Floats
    bounds: Ints
    answers: list[Rendered]
    score: str | None = None
    """The name of the score, where the distances are negated scores."""


def check_total(neighbors: int) -> None:
    if neighbors > limits.MAX_BATCH_NEIGHBORS:
        raise InvalidError(
            f"the batch asks for {neighbors} neighbours or more; the limit is {limits.MAX_BATCH_NEIGHBORS}"
        )


def selection_nanoseconds(snapshot: Snapshot, need: Need, options: SearchOptions) -> float:
    return snapshot.select_nanoseconds(need, options.filter) + _EXCLUSION_NANOSECONDS * len(options.exclude or ())


def selection_for(snapshot: Snapshot, need: Need, options: SearchOptions) -> Selection:
    selection = snapshot.select(need, options.filter)
    return selection.without(snapshot.table.find(options.exclude)) if options.exclude else selection


def report_of(hits: Hits, query: int) -> dict[str, Any]:
    """The `search` of a reply, but for the version and the time."""
    plan = SCANNED if hits.scanned is not None and hits.scanned[query] else hits.plan
    return {
        "strategy": plan.strategy,
        "exact": plan.exact,
        "effort": plan.effort,
        "ef_search": plan.effort,
        "expected_recall": plan.expected_recall,
    }


def _within(hits: Hits, radius: float | None, may_be_short: bool, score: str | None) -> Neighborhoods:
    answers = [{"search": report_of(hits, query)} for query in range(len(hits.rows))]
    if radius is None and not may_be_short:
        return Neighborhoods(hits.rows.ravel(), hits.distances.ravel(), even_bounds(*hits.rows.shape), answers, score)
    kept = (hits.rows >= 0) & (hits.distances <= (np.inf if radius is None else radius))
    bounds = np.append(0, kept.sum(axis=1).cumsum())
    return Neighborhoods(hits.rows[kept], hits.distances[kept], bounds, answers, score)


def _all_within(
    selection: Selection, queries: Queries, own_rows: Ints | None, radius: float, target: SearchTarget
) -> Steps[Neighborhoods]:
    """Search deeper until the radius is passed, or the limit on k is."""
    distances: list[Floats] = [np.empty(0)]
    rows, bounds, answers = [np.empty(0, np.int32)], [0], []
    for item in range(len(queries)):
        one, k = slice(item, item + 1), _FIRST_K_FOR_RADIUS
        while True:
            hits = yield from nearest(selection, queries[one], k, target, None if own_rows is None else own_rows[one])
            found = _within(hits, radius, may_be_short=True, score=None)
            if len(found.rows) < k or k > limits.MAX_K:
                break
            k = min(k * _WIDENING, limits.MAX_K + 1)
        rows.append(found.rows[: limits.MAX_K])
        distances.append(found.distances[: limits.MAX_K])
        bounds.append(bounds[-1] + len(rows[-1]))
        answers.append(found.answers[0] | {"truncated": len(found.rows) > limits.MAX_K})
        check_total(bounds[-1])
    return Neighborhoods(np.concatenate(rows), np.concatenate(distances), np.array(bounds), answers)


def score_of(snapshot: Snapshot, queries: Queries) -> str | None:
    """What ranks these queries, if that is not a distance."""
    space = snapshot.searched().space
    if isinstance(queries, np.ndarray):
        return None if space.metric.is_distance else space.settings.metric
    if isinstance(queries, HybridQueries):
        return "a fused rank"
    return None if is_distance(space.ranking) else space.ranking


def check_radius(radius: float | None, by_distance: bool) -> None:
    if radius is not None and radius < 0 and by_distance:
        raise InvalidError(
            f"radius: got {radius}; expected at least 0, since only dot and bm25 have negative distances"
        )


def _sample_for_live_recall(
    snapshot: Snapshot, need: Need, queries: QueryVectors, k: int, options: SearchOptions
) -> None:
    kept = SearchOptions.model_construct(**{name: getattr(options, name) for name in _REPLAYED_OPTIONS})
    live, count, own_rows = snapshot.live_queries, len(queries.raw), queries.own_rows
    for item in random.sample(range(count), max(0, min(count, live.room))):
        own_id = None if own_rows is None else snapshot.table.ids.of_rows(own_rows[item : item + 1])[0]
        sparse = queries.sparse[np.array([item])] if queries.sparse is not None and queries.terms is None else None
        live.add(SampledQuery(queries.raw[item : item + 1].copy(), own_id, need, k, kept, sparse))


def find(snapshot: Snapshot, need: Need, queries: QueryVectors, options: SearchOptions) -> Steps[Neighborhoods]:
    if cost := selection_nanoseconds(snapshot, need, options):
        yield cost
    selection, target, radius = selection_for(snapshot, need, options), target_for(snapshot, options), options.radius
    searched, k = queries.searched(options.fusion), options.k or snapshot.settings.defaults.k
    score = score_of(snapshot, searched)
    check_radius(radius, by_distance=score is None)
    if radius is not None and isinstance(searched, HybridQueries):
        raise InvalidError("radius: a query with both parts ranks by fusion, which has no distances; give one part")
    if radius is not None and options.k is None:
        found = (yield from _all_within(selection, searched, queries.own_rows, radius, target))._replace(score=score)
    else:
        check_total(len(queries.vectors) * k)
        hits = yield from nearest(selection, searched, k, target, queries.own_rows)
        found = _within(hits, radius, may_be_short=queries.own_rows is not None, score=score)
    if snapshot.live_queries.room > 0 and radius is None and target != EXACT and queries.vectors.size:
        _sample_for_live_recall(snapshot, need, queries, k, options)
    yield answer_nanoseconds(snapshot, len(found.rows), options)
    return found


def answer_nanoseconds(snapshot: Snapshot, neighbors: int, options: SearchOptions) -> float:
    """What it takes to turn this many neighbours into answers."""
    values, include = 0, options.include
    if include and ("vector" in include or "text" in include):
        values = snapshot.settings.values_a_point
    return neighbors * (_NEIGHBOR_NANOSECONDS + values * _VALUE_NANOSECONDS)


def voters_of(snapshot: Snapshot, found: Neighborhoods, options: RegressOptions) -> Voters:
    """The neighbours, weighted as the request or else the dataset says."""
    weighting = options.weights or snapshot.settings.defaults.weights
    if weighting != "uniform" and found.score:
        if options.weights:
            raise InvalidError(
                f"weights: {found.score} is not a distance, so it cannot weight the neighbours; use uniform"
            )
        # The default belongs to the dense part, or to new settings whose build has yet to replace this metric.
        weighting = "uniform"
    return Voters.weighted(found.distances, found.bounds, weighting)


def list_neighbors(snapshot: Snapshot, found: Neighborhoods, options: SearchOptions) -> None:
    """Put `neighbors` into each answer."""
    include = options.include or ()
    ids, distances = snapshot.table.ids.of_rows(found.rows), found.distances.tolist()
    points = [{"id": point_id, "distance": distance} for point_id, distance in zip(ids, distances, strict=True)]
    add_attributes(snapshot, found.rows, points, "metadata" in include)
    if "vector" in include:
        add_values(snapshot, found.rows, points, vector_too=True)
    elif "text" in include and snapshot.settings.text:
        add_sparse_parts(snapshot, found.rows, points)
    for answer, (start, stop) in zip(found.answers, pairwise(found.bounds.tolist()), strict=True):
        answer["neighbors"] = points[start:stop]


def neighbors(snapshot: Snapshot, queries: QueryVectors, options: SearchOptions) -> Steps[list[Rendered]]:
    found = yield from find(snapshot, None, queries, options)
    list_neighbors(snapshot, found, options)
    return found.answers
