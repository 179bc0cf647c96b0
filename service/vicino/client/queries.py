"""The client's queries. A query is a vector, named features, a frame's row, a text, a sparse row or an `id`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Unpack, cast

import numpy as np

from vicino import limits
from vicino.arrays import row_slices
from vicino.client.datasets import rows_for
from vicino.client.inputs import as_name, base64_of, ids_of, matrix_of, several
from vicino.client.operations import Calls, operation, path_of
from vicino.client.options import Classify, Ids, Recommend, Regress, Search
from vicino.client.points import renumbered
from vicino.client.sparse_inputs import SparseParts, runs_of, split_parts
from vicino.client.transport import Attached, Call
from vicino.errors import InvalidError, VicinoError
from vicino.json_values import json_value
from vicino.messages.queries import ClassifyAnswer, NeighborsAnswer, RegressAnswer
from vicino.spec import PointId

_USUAL_K = 100


def _with_plain_ids(options: Mapping[str, Any]) -> Mapping[str, Any]:
    return options if options.get("exclude") is None else {**options, "exclude": ids_of(options["exclude"])}


def parts_and_options(queries: Any, options: Mapping[str, Any]) -> tuple[Any, SparseParts | None, dict[str, Any]]:
    """The dense queries, their sparse parts, and the other options."""
    rest = dict(_with_plain_ids(options))
    return *split_parts(queries, rest.pop("text", None), rest.pop("texts", None), rest.pop("sparse", None)), rest


def _one(name: str, task: str, query: Any, point_id: PointId | None, options: Mapping[str, Any]) -> Calls[Any]:
    attached, (query, sparse, options) = None, parts_and_options(query, options)
    if sparse:
        if len(sparse.rows) != 1:
            raise InvalidError(f"got {len(sparse.rows)} rows; expected one, or call {task}_batch")
        options[sparse.field] = sparse.written()[0]
    if query is not None:
        data = query.to_frame().T.infer_objects() if hasattr(query, "to_frame") else query
        rows = yield from rows_for(name, data if getattr(data, "ndim", 1) == 2 else [data])
        if len(rows) != 1:
            raise InvalidError(f"got {len(rows)} rows; expected one, or call {task}_batch")
        attached = Attached("vector", rows)
    return (
        yield Call("POST", path_of(name, task), {"id": as_name(json_value(point_id)), **options}, attached=attached)
    )


def _many(name: str, task: str, queries: Any, ids: Ids | None, options: Mapping[str, Any]) -> Calls[list[Any]]:
    queries, sparse, options = parts_and_options(queries, options)
    if (queries is None and sparse is None) == (ids is None):
        raise InvalidError("give exactly one of queries and ids")
    deepest = options.get("k") or (limits.MAX_K if "radius" in options else _USUAL_K)
    most = max(1, limits.MAX_BATCH_NEIGHBORS // max(deepest, _USUAL_K))
    batch = partial(Call, "POST", path_of(name, f"{task}/batch"), slow=True)
    if ids is None:
        rows = None if queries is None else (yield from rows_for(name, queries))

        def call_for(run: slice) -> Call:
            body = {**options, **({sparse.batch_field: sparse.written(run)} if sparse else {})}
            return batch(body, attached=None if rows is None else Attached("vectors", rows[run]))

        calls = ((run, call_for(run)) for run in runs_of(rows, sparse, most))
    else:
        listed = ids_of(ids)
        calls = ((run, batch({"ids": listed[run], **options})) for run in row_slices(len(listed), 1, most))
    results = []
    for run, call in calls:
        try:
            results += (yield call)["results"]
        except VicinoError as error:
            raise renumbered(error, run.start) from None
    return results


def _example(example: Any) -> Any:
    if isinstance(example, list | np.ndarray):
        return {"vector": base64_of(matrix_of([example])[0])}
    if hasattr(example, "tocsr"):
        return {"sparse": SparseParts.of(example).written()[0]}
    return (
        {**example, "id": as_name(example["id"])}
        if isinstance(example, Mapping) and "id" in example
        else as_name(example)
    )


def _examples(examples: Any) -> list[Any]:
    if hasattr(examples, "tocsr"):
        return [{"sparse": row} for row in SparseParts.of(examples).written()]
    return list(map(_example, several(examples)))


class QueryOperations:
    @operation
    def neighbors(
        self, name: str, query: Any = None, *, id: PointId | None = None, **options: Unpack[Search]
    ) -> Calls[NeighborsAnswer]:
        return cast(NeighborsAnswer, (yield from _one(name, "neighbors", query, id, options)))

    @operation
    def classify(
        self, name: str, query: Any = None, *, id: PointId | None = None, **options: Unpack[Classify]
    ) -> Calls[ClassifyAnswer]:
        return cast(ClassifyAnswer, (yield from _one(name, "classify", query, id, options)))

    @operation
    def regress(
        self, name: str, query: Any = None, *, id: PointId | None = None, **options: Unpack[Regress]
    ) -> Calls[RegressAnswer]:
        return cast(RegressAnswer, (yield from _one(name, "regress", query, id, options)))

    @operation
    def neighbors_batch(
        self, name: str, queries: Any = None, *, ids: Ids | None = None, **options: Unpack[Search]
    ) -> Calls[list[NeighborsAnswer]]:
        return (yield from _many(name, "neighbors", queries, ids, options))

    @operation
    def classify_batch(
        self, name: str, queries: Any = None, *, ids: Ids | None = None, **options: Unpack[Classify]
    ) -> Calls[list[ClassifyAnswer]]:
        return (yield from _many(name, "classify", queries, ids, options))

    @operation
    def regress_batch(
        self, name: str, queries: Any = None, *, ids: Ids | None = None, **options: Unpack[Regress]
    ) -> Calls[list[RegressAnswer]]:
        return (yield from _many(name, "regress", queries, ids, options))

    @operation
    def recommend(self, name: str, positive: Any, negative: Any = (), **options: Unpack[Recommend]) -> Calls[Any]:
        """More like the positive examples and less like the negative ones.

        Each is an id, a vector, or an object such as `{"id": 7, "weight": 2}` or `{"text": "..."}`.
        """
        body = {"positive": _examples(positive), "negative": _examples(negative), **_with_plain_ids(options)}
        return (yield Call("POST", path_of(name, "recommend"), body))

    @operation
    def recommend_batch(
        self, name: str, queries: Sequence[Mapping[str, Any]], **options: Unpack[Recommend]
    ) -> Calls[list[Any]]:
        """Each query holds the arguments of one `recommend`, for which `options` are the defaults."""
        sides = ("positive", "negative")
        bodies = [
            {**_with_plain_ids(query), **{side: _examples(query[side]) for side in sides if side in query}}
            for query in queries
        ]
        body = {"queries": bodies, **_with_plain_ids(options)}
        return list((yield Call("POST", path_of(name, "recommend/batch"), body))["results"])
