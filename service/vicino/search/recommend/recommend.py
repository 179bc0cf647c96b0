"""More like these, less like those: find candidates, score them, pick greedily, and cut a page."""

import time

import numpy as np

from vicino import limits
from vicino.catalog.catalog import State
from vicino.errors import InvalidError, NotFoundError
from vicino.filters.language import check_path
from vicino.indexes.planner import EXACT
from vicino.messages.recommend import MAX_BATCH_CANDIDATES, RecommendBatch, RecommendOptions, RecommendRequest
from vicino.search.batch import each_of, stamped
from vicino.search.executor import aim_for
from vicino.search.neighbors import Neighborhoods, list_neighbors, report_of, selection_for
from vicino.search.recommend.candidates import CandidateSearch
from vicino.search.recommend.examples import examples_of
from vicino.search.recommend.picker import Picker, Picks
from vicino.snapshot.budget import Budget
from vicino.snapshot.points import Rendered
from vicino.snapshot.selection import Selection
from vicino.snapshot.snapshot import Snapshot

_POOL_NANOSECONDS, _PICK_NANOSECONDS = 50_000, 1_200


def _check(snapshot: Snapshot, options: RecommendOptions, budget: Budget) -> None:
    if (options.radius or 0) < 0 and snapshot.searched(budget).space.metric.is_distance:
        raise InvalidError(f"radius: got {options.radius}; expected at least 0, since only dot has negative distances")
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


def _outside(snapshot: Snapshot, selection: Selection, path: str, groups: list[object], budget: Budget) -> Selection:
    """Leaving full groups out of the search spares a dig through thousands of their points."""
    bits = snapshot.matching({path: {"$nin": groups[: limits.MAX_FILTER_VALUES]}}, budget)
    return Selection(selection.segment_set, selection.bits & bits, narrowed=True)


def _picks(
    snapshot: Snapshot, finder: CandidateSearch, options: RecommendOptions, size: int, wanted: int, budget: Budget
) -> tuple[Picks, Rendered]:
    """The first `wanted` picks, and the search report. A pool that runs out is followed by one twice its size."""
    selection, picker, reports = selection_for(snapshot, None, options, budget), Picker(snapshot, options, budget), []
    find = finder.average if options.strategy == "average" else finder.best
    while True:
        budget.spend(_POOL_NANOSECONDS)
        pool, hits = find(selection, size)
        reports += [report_of(hits, query) for query in range(len(hits.rows))]
        picker.pick_from(pool, wanted)
        if len(picker.picks.rows) == wanted or len(pool.rows) < size:
            return picker.picks, min(reports, key=lambda report: report["exact"])
        selection, size = selection.without(pool.rows), min(2 * size, limits.MAX_K)
        if options.group_by and (full := picker.full_groups):
            selection = _outside(snapshot, selection, options.group_by, full, budget)


def _k(snapshot: Snapshot, radius: float | None, k: int | None) -> int:
    return k or (snapshot.settings.defaults.k if radius is None else limits.MAX_K)


def _recommend(state: State, snapshot: Snapshot, request: RecommendRequest, budget: Budget) -> Rendered:
    _check(snapshot, request, budget)
    examples, aim = (
        examples_of(snapshot, _source(state, snapshot, request), request, budget),
        aim_for(snapshot, request),
    )
    k, unbounded = _k(snapshot, request.radius, request.k), request.k is None and request.radius is not None
    page = slice(request.offset, request.offset + k)
    size, wanted = max(request.candidates, k), page.stop + unbounded
    if aim == EXACT and not (request.boost or request.diversity or request.group_by):
        # Nothing reorders the pool, and an exact order is the same at any depth.
        size = wanted
    picks, report = _picks(
        snapshot, CandidateSearch(examples, aim, request.radius, budget), request, size, wanted, budget
    )
    answer: Rendered = {"search": report} | ({"truncated": len(picks.rows) > page.stop} if unbounded else {})
    budget.spend(len(picks.rows) * _PICK_NANOSECONDS)
    found = Neighborhoods(np.array(picks.rows[page], np.int32), picks.distances[page], [slice(None)], [answer])
    list_neighbors(snapshot, found, request, budget)
    for point, score in zip(answer["neighbors"], picks.scores[page], strict=True):
        point["score"] = score
    return answer


def recommend_one(state: State, name: str, request: RecommendRequest, budget: Budget) -> Rendered:
    started = time.perf_counter()
    return stamped([_recommend(state, state.snapshot(name), request, budget)], state, started)[0]


def _check_candidates(snapshot: Snapshot, batch: RecommendBatch, budget: Budget) -> None:
    budget.spend(len(batch.queries) * _POOL_NANOSECONDS)
    total = 0
    for query in batch.queries:
        given = query.model_fields_set
        candidates, offset, radius, k = (
            getattr(query if name in given else batch, name) for name in ("candidates", "offset", "radius", "k")
        )
        total += max(candidates, offset + _k(snapshot, radius, k))
    if total > MAX_BATCH_CANDIDATES:
        raise InvalidError(f"the batch ranks {total} candidates; the limit is {MAX_BATCH_CANDIDATES}")


def recommend_many(state: State, name: str, batch: RecommendBatch, budget: Budget) -> Rendered:
    started, snapshot = time.perf_counter(), state.snapshot(name)
    _check_candidates(snapshot, batch, budget)
    answers = each_of(snapshot, batch, batch.queries, lambda query: _recommend(state, snapshot, query, budget), budget)
    return {"results": stamped(answers, state, started)}
