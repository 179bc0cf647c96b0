"""A recommendation's examples, as vectors in the searched space."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vicino.arrays import Floats, Ints
from vicino.errors import NotFoundError, quoted
from vicino.features.named import decode_named
from vicino.indexes.base import NO_ROWS
from vicino.messages.recommend import RecommendRequest, WrittenExample
from vicino.search.doubts import doubts_about
from vicino.search.query_vectors import QueryVectors, vectors_nanoseconds
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import PointId
from vicino.steps import Steps

_EXAMPLE_NANOSECONDS, _VALUE_NANOSECONDS = 2_000, 80


class Examples(NamedTuple):
    """(examples, width) each. `own_rows` are the examples that are points of the searched dataset."""

    positive: Floats
    negative: Floats
    own_rows: Ints
    warnings: list[str]


def _as_queries(snapshot: Snapshot, source: Snapshot, rows: Ints) -> Sequence[Any]:
    """Another dataset's points as a user would send them, so that they pass every check that a query does."""
    raw, theirs = source.segment_set.raw(rows), source.settings
    if theirs.features and (snapshot.settings.features or theirs.named_kinds):
        return decode_named(raw, theirs.features, source.definition.categories)
    vectors: list[list[float]] = raw.tolist()
    return vectors


def examples_of(snapshot: Snapshot, source: Snapshot, request: RecommendRequest) -> Steps[Examples]:
    """Ids are looked up in `source`."""
    given, liked = [*request.positive, *request.negative], len(request.positive)
    each = _EXAMPLE_NANOSECONDS + _VALUE_NANOSECONDS * (source.settings.dim or 0)
    yield len(given) * each + vectors_nanoseconds(snapshot, len(given))

    def place(item: int) -> str:
        return f"positive[{item}]" if item < liked else f"negative[{item - liked}]"

    ids: dict[int, PointId] = {}
    written: dict[int, Any] = {}
    for item, example in enumerate(given):
        if isinstance(example, WrittenExample):
            written[item] = example.features if example.vector is None else example.vector
        else:
            ids[item] = example
    rows = source.table.find(list(ids.values())) if ids else NO_ROWS
    if ids and rows.min() < 0:
        item = list(ids)[int(rows.argmin())]
        raise NotFoundError(f"{place(item)}: no point of {quoted(source.head.name)} has the id {quoted(ids[item])}")
    if ids and source is not snapshot:
        written |= zip(ids, _as_queries(snapshot, source, rows), strict=True)
        rows = NO_ROWS
    items = list(written)

    def written_place(at: int) -> str:
        return place(items[at]) + (f" (from {quoted(source.head.name)})" if items[at] in ids else "")

    parts, warnings = [], []
    if inputs := list(written.values()):
        queries = QueryVectors.written(snapshot, inputs, written_place)
        parts.append(queries.vectors)
        warnings = [
            f"{written_place(at)}: {text}" for at, text in (yield from doubts_about(snapshot, inputs, queries.raw))
        ]
    if len(rows):
        parts.append(QueryVectors.stored(snapshot, rows).vectors)
        items += ids
    vectors = np.concatenate(parts)[np.argsort(items)]
    return Examples(vectors[:liked], vectors[liked:], rows, warnings)
