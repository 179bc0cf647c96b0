"""More like these, less like those: find candidates, score them, pick greedily, and cut a page."""

import time
from functools import partial

import numpy as np

from vicino import limits
from vicino.catalog.state import State
from vicino.errors import InvalidError, NotFoundError
from vicino.filters.language import check_path
from vicino.indexes.base import EXACT, NO_ROWS
from vicino.indexes.runner import Hits
from vicino.messages.recommend import MAX_BATCH_CANDIDATES, RecommendBatch, RecommendOptions, RecommendRequest
from vicino.search.batch import each_of, stamped
from vicino.search.executor import SCANNED
from vicino.search.neighbors import (
    Neighborhoods,
    answer_nanoseconds,
    check_radius,
    list_neighbors,
    report_of,
    selection_for,
    selection_nanoseconds,
)
from vicino.search.recommend.candidates import CandidateSearch
from vicino.search.recommend.examples import examples_of
from vicino.search.recommend.picker import Picker, Picks
from vicino.search.targets import target_for
from vicino.search.votes import even_bounds
from vicino.snapshot.points import Rendered
from vicino.snapshot.selection import Selection
from vicino.snapshot.snapshot import Snapshot
from vicino.steps import Steps

_POOL_NANOSECONDS, _PICK_NANOSECONDS = 50_000, 1_200


def _check(options: RecommendOptions) -> None:
    if options.group_by is not None:
        check_path(options.group_by, "group_by")
    elif options.per_group is not None:
        raise InvalidError("per_group: needs group_by, the field whose values are the groups")
    if options.boost is not None:
        check_path(options.boost.field, "boost.field")


def _source(state: State, snapshot: Snapshot, options: RecommendOptions) -> Snapshot:
    try:
        return snapshot if options.lookup_from is None else state.snapshot(options.lookup_from)
    except NotFoundError as error:
        raise NotFoundError(f"lookup_from: {error.detail}") from None


def _outside(snapshot: Snapshot, selection: Selection, path: str, groups: list[object]) -> Steps[Selection]:
    """Leaving full groups out of the search spares a dig through thousands of their points."""
    conditions = {path: {"$nin": groups[: limits.MAX_FILTER_VALUES]}}
    yield snapshot.matching_nanoseconds(conditions)
    return Selection(selection.segment_set, selection.bits & snapshot.matching(conditions), narrowed=True)


def _picks(
    snapshot: Snapshot, search: CandidateSearch, options: RecommendOptions, size: int, wanted: int
) -> Steps[tuple[Picks, Rendered]]:
    """The first `wanted` picks, and the search report. A pool that runs out is followed by one twice its size."""
    if not search.examples.liked:
        return Picks([], [], []), report_of(Hits(NO_ROWS, np.empty(0), SCANNED), 0)
    yield selection_nanoseconds(snapshot, None, options)
    selection, picker, reports = (
        selection_for(snapshot, None, options),
        Picker(snapshot, search.examples.geometry, options),
        [],
    )
    find = search.average if options.strategy == "average" else search.best
    while True:
        pool, hits = yield from find(selection, size)
        reports += [report_of(hits, query) for query in range(len(hits.rows))]
        yield _POOL_NANOSECONDS + picker.nanoseconds(pool, wanted)
        picker.pick_from(pool, wanted)
        if len(picker.picks.rows) == wanted or len(pool.rows) < size:
            return picker.picks, min(reports, key=lambda report: report["exact"])
        selection, size = selection.without(pool.rows), min(2 * size, limits.MAX_K)
        if options.group_by and (full := picker.full_groups):
            selection = yield from _outside(snapshot, selection, options.group_by, full)


def _k(snapshot: Snapshot, radius: float | None, k: int | None) -> int:
    return k or (snapshot.settings.defaults.k if radius is None else limits.MAX_K)


def _recommend(state: State, snapshot: Snapshot, request: RecommendRequest) -> Steps[Rendered]:
    _check(request)
    examples = yield from examples_of(snapshot, _source(state, snapshot, request), request)
    check_radius(request.radius, examples.geometry.is_distance)
    k, unbounded = _k(snapshot, request.radius, request.k), request.k is None and request.radius is not None
    page, target = slice(request.offset, request.offset + k), target_for(snapshot, request)
    size, wanted = max(request.candidates, k), page.stop + unbounded
    if target == EXACT and not (request.boost or request.diversity or request.group_by):
        # Nothing reorders the pool, and an exact order is the same at any depth.
        size = wanted
    picks, report = yield from _picks(
        snapshot, CandidateSearch(examples, target, request.radius), request, size, wanted
    )
    answer: Rendered = {"search": report} | ({"truncated": len(picks.rows) > page.stop} if unbounded else {})
    if examples.warnings:
        answer["warnings"] = examples.warnings
    if request.on_unknown == "skip":
        answer["unknown"] = examples.unknown
    rows = np.array(picks.rows[page], np.int32)
    yield len(picks.rows) * _PICK_NANOSECONDS + answer_nanoseconds(snapshot, len(rows), request)
    found = Neighborhoods(rows, np.array(picks.distances[page]), even_bounds(1, len(rows)), [answer])
    list_neighbors(snapshot, found, request)
    for point, score in zip(answer["neighbors"], picks.scores[page], strict=True):
        point["score"] = score
    return answer


def recommend_one(state: State, name: str, request: RecommendRequest) -> Steps[Rendered]:
    started = time.perf_counter()
    return stamped([(yield from _recommend(state, state.snapshot(name), request))], state, started)[0]


def _check_candidates(snapshot: Snapshot, batch: RecommendBatch) -> None:
    total = 0
    for query in batch.queries:
        given = query.model_fields_set
        candidates, offset, radius, k = (
            getattr(query if name in given else batch, name) for name in ("candidates", "offset", "radius", "k")
        )
        total += max(candidates, offset + _k(snapshot, radius, k))
    if total > MAX_BATCH_CANDIDATES:
        raise InvalidError(f"the batch ranks {total} candidates; the limit is {MAX_BATCH_CANDIDATES}")


def recommend_many(state: State, name: str, batch: RecommendBatch) -> Steps[Rendered]:
    started, snapshot = time.perf_counter(), state.snapshot(name)
    yield len(batch.queries) * _POOL_NANOSECONDS
    _check_candidates(snapshot, batch)
    answers = yield from each_of(snapshot, batch, batch.queries, partial(_recommend, state, snapshot))
    return {"results": stamped(answers, state, started)}
