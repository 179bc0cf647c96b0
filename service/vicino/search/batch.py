"""One query or a batch of them, whatever the task: resolve the name, answer, and stamp the version and the time."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import orjson

from vicino import limits
from vicino.catalog.state import State
from vicino.errors import InvalidError, NotFoundError
from vicino.features.parse import WrittenVector
from vicino.messages.queries import ManyQueries, OneQuery, SearchOptions
from vicino.search.doubts import doubts_about
from vicino.search.executor import WAIT_NANOSECONDS
from vicino.search.neighbors import check_total
from vicino.search.query_vectors import (
    QueryVectors,
    count_of,
    queries_of,
    query_of,
    sparse_part_of,
    sparse_parts_of,
    vectors_nanoseconds,
)
from vicino.search.reasons import add_reasons
from vicino.snapshot.points import Rendered, check_returned_values
from vicino.snapshot.snapshot import Snapshot
from vicino.steps import Steps

Answerer = Callable[[Snapshot, QueryVectors, Any], Steps[list[Rendered]]]
"""`neighbors`, `classify` or `regress`."""
_QueryT = TypeVar("_QueryT", bound=SearchOptions)
_EFFORTS = {"exact", "effort", "ef_search", "target_recall"}
_INPUTS = {"queries", "vectors", "features", "sparse", "texts", "ids"}
_REQUEST_NANOSECONDS = 30_000


def stamped(answers: list[Rendered], state: State, started: float) -> list[Rendered]:
    """In a batch, each answer reports its even share of the time."""
    version, took_ms = state.stamp.version, int((time.perf_counter() - started) * 1e7 / (len(answers) or 1)) / 1e4
    for answer in answers:
        report = answer["search"]
        report["version"], report["took_ms"] = version, took_ms
    return answers


def _add_warnings(snapshot: Snapshot, named: list[Any], queries: QueryVectors, answers: list[Rendered]) -> Steps[None]:
    for item, warning in (yield from doubts_about(snapshot, named, queries.raw)):
        answers[item].setdefault("warnings", []).append(warning)


def _explained(answerer: Answerer) -> Answerer:
    def answer(snapshot: Snapshot, queries: QueryVectors, request: OneQuery) -> Steps[list[Rendered]]:
        if queries.sparse is not None and not queries.raw.shape[1]:
            raise InvalidError("explain: gives reasons by feature, and this query has no dense part")
        listing = request.model_copy(update={"include": request.include or ["neighbors"]})
        answers = yield from answerer(snapshot, queries, listing)
        for raw, each in zip(queries.raw, answers, strict=True):
            yield from add_reasons(snapshot, raw, each["neighbors"])
        return answers

    return answer


def _lookup_nanoseconds(snapshot: Snapshot, ids: object) -> float:
    """Of reading the stored points that a request searches from."""
    return WAIT_NANOSECONDS if ids is not None and snapshot.segment_set.may_wait else 0


def _answer_alone(answerer: Answerer, snapshot: Snapshot, request: OneQuery) -> Steps[Rendered]:
    yield vectors_nanoseconds(snapshot, 1, sparse_part_of(request)) + _lookup_nanoseconds(snapshot, request.id)
    query = query_of(snapshot, request)
    answers = yield from (_explained(answerer) if request.explain else answerer)(snapshot, query, request)
    if request.features is not None:
        yield from _add_warnings(snapshot, [request.features], query, answers)
    return answers[0]


def answer_one(answerer: Answerer, state: State, name: str, request: OneQuery) -> Steps[Rendered]:
    started = time.perf_counter()
    return stamped([(yield from _answer_alone(answerer, state.snapshot(name), request))], state, started)[0]


def answer_alike(
    answerer: Answerer, state: State, name: str, options: OneQuery, vectors: list[WrittenVector]
) -> Steps[list[Rendered]]:
    """What `answer_one` gives for each vector, under the same options."""
    started, snapshot = time.perf_counter(), state.snapshot(name)
    answerer = _explained(answerer) if options.explain else answerer
    yield vectors_nanoseconds(snapshot, len(vectors))
    return stamped(
        (yield from answerer(snapshot, QueryVectors.written(snapshot, vectors, str), options)), state, started
    )


def each_of(
    snapshot: Snapshot, batch: SearchOptions, queries: list[_QueryT], answer: Callable[[_QueryT], Steps[Rendered]]
) -> Steps[list[Rendered]]:
    """Answer whole requests, which take the batch's options where they give none. An error names its item."""
    shared = {name: getattr(batch, name) for name in batch.model_fields_set - _INPUTS}
    yield len(queries) * _REQUEST_NANOSECONDS
    check_total(sum(query.k or batch.k or snapshot.settings.defaults.k for query in queries))
    answers, listed, with_vectors, metadata_bytes = [], 0, 0, 0
    for item, query in enumerate(queries):
        given = query.model_fields_set | (_EFFORTS if query.model_fields_set & _EFFORTS else set())
        if inherited := {name: value for name, value in shared.items() if name not in given}:
            query = query.model_copy(update=inherited)
        try:
            answers.append((yield from answer(query)))
        except (InvalidError, NotFoundError) as error:
            raise type(error)(f"queries[{item}]: {error.detail}") from None
        count = len(answers[-1].get("neighbors", ()))
        listed, with_vectors = listed + count, with_vectors + count * ("vector" in (query.include or ()))
        check_total(listed)
        check_returned_values(snapshot, with_vectors)
        if count and query.include:
            unbounded = [list(map(point.get, ("metadata", "text", "sparse"))) for point in answers[-1]["neighbors"]]
            metadata_bytes += len(orjson.dumps(unbounded))
            if metadata_bytes > limits.MAX_RETURNED_BYTES:
                raise InvalidError(
                    f"queries[{item}]: a reply holds up to {limits.MAX_RETURNED_BYTES} bytes of metadata; ask for fewer"
                )
    return answers


def answer_many(answerer: Answerer, state: State, name: str, request: ManyQueries) -> Steps[Rendered]:
    started, snapshot = time.perf_counter(), state.snapshot(name)
    queries: list[OneQuery] | None = getattr(request, "queries", None)
    if queries is None:
        encoding = vectors_nanoseconds(snapshot, count_of(request), sparse_parts_of(request))
        yield encoding + _lookup_nanoseconds(snapshot, request.ids)
        vectors = queries_of(snapshot, request)
        answers = yield from answerer(snapshot, vectors, request)
        if request.features:
            yield from _add_warnings(snapshot, request.features, vectors, answers)
    else:
        answers = yield from each_of(snapshot, request, queries, partial(_answer_alone, answerer, snapshot))
    return {"results": stamped(answers, state, started)}
