"""A recommendation's examples, as points in the searched space."""

from typing import Any, NamedTuple

import numpy as np

from vicino.arrays import Floats, Ints
from vicino.errors import InvalidError, NotFoundError, quoted
from vicino.features.named import decode_named
from vicino.features.parse import Place
from vicino.features.terms import encoding_nanoseconds
from vicino.indexes.base import NO_ROWS
from vicino.messages.queries import Fusion
from vicino.messages.recommend import RecommendRequest, WrittenExample
from vicino.search.doubts import doubts_about
from vicino.search.executor import WAIT_NANOSECONDS
from vicino.search.query_vectors import QueryVectors, vectors_nanoseconds
from vicino.search.recommend.geometry import DenseGeometry, Geometry, SparseGeometry
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import PointId
from vicino.steps import Steps

_EXAMPLE_NANOSECONDS, _VALUE_NANOSECONDS = 2_000, 80


class Examples(NamedTuple):
    """The first `liked` of the geometry's `points` are the positive examples, and the rest the negative ones.

    `own_rows` are the examples that are points of the searched dataset, and `unknown` the ids that were skipped.
    """

    geometry: Geometry
    points: Any
    weights: Floats
    liked: int
    own_rows: Ints
    unknown: list[PointId]
    warnings: list[str]


def _searches_terms(snapshot: Snapshot, fusion: Fusion | None, lacks_dense_part: bool) -> bool:
    """Of two parts the dense one is searched, unless `fusion` picks one or else an example lacks a dense part."""
    settings = snapshot.searched().space.settings
    if settings.only_terms or not settings.searches_terms:
        return settings.only_terms
    return not fusion.dense if fusion and not (fusion.dense and fusion.sparse) else lacks_dense_part


def _as_written(snapshot: Snapshot, source: Snapshot, rows: Ints, sparse: bool) -> list[Any]:
    """Another dataset's points as a user would send them, so that they pass every check that a query does."""
    if sparse:
        if (parts := source.segment_set.sparse(rows, texts=True)) is None:
            raise InvalidError(f"lookup_from: {quoted(source.head.name)} has no {snapshot.settings.sparse_field}")
        return parts.as_written()
    if source.settings.dim == 0:
        raise InvalidError(f"lookup_from: {quoted(source.head.name)} has no vector or features")
    raw, theirs = source.segment_set.raw(rows), source.settings
    if theirs.features and (snapshot.settings.features or theirs.named_kinds):
        return decode_named(raw, theirs.features, source.definition.categories)
    return list(raw.tolist())


def _written_queries(snapshot: Snapshot, inputs: list[Any], sparse: bool, place: Place) -> QueryVectors:
    field = snapshot.settings.sparse_field if sparse else "vector or features"
    for at, part in enumerate(inputs):
        if part is None or (sparse and isinstance(part, str) != (field == "text")):
            raise InvalidError(f"{place(at)}: has no {field}, which is what this recommendation searches by")
    if sparse:
        return QueryVectors.of_parts(snapshot, None, place, inputs, place)
    return QueryVectors.written(snapshot, inputs, place)


def examples_of(snapshot: Snapshot, source: Snapshot, request: RecommendRequest) -> Steps[Examples]:
    """Ids are looked up in `source`."""
    given, positives = [*request.positive, *request.negative], len(request.positive)
    ids: dict[int, PointId] = {}
    examples: dict[int, WrittenExample] = {}
    for item, example in enumerate(given):
        if not isinstance(example, WrittenExample):
            ids[item] = example
        elif example.id is not None:
            ids[item] = example.id
        else:
            examples[item] = example
    each = _EXAMPLE_NANOSECONDS + _VALUE_NANOSECONDS * (source.settings.dim or 0)
    if source.segment_set.may_wait:
        yield WAIT_NANOSECONDS
    yield len(given) * each + vectors_nanoseconds(snapshot, len(given))
    yield sum(encoding_nanoseconds([part]) for each in examples.values() if (part := each.sparse_part) is not None)

    def place(item: int) -> str:
        where = f"positive[{item}]" if item < positives else f"negative[{item - positives}]"
        return where + (f" (from {quoted(source.head.name)})" if item in found and source is not snapshot else "")

    rows = source.table.find(list(ids.values())) if ids else NO_ROWS
    found = [item for item, row in zip(ids, rows.tolist(), strict=True) if row >= 0]
    unknown = [item for item, row in zip(ids, rows.tolist(), strict=True) if row < 0]
    if unknown and request.on_unknown == "error":
        item = unknown[0]
        raise NotFoundError(f"{place(item)}: no point of {quoted(source.head.name)} has the id {quoted(ids[item])}")
    rows = rows[rows >= 0]

    found_only_terms = bool(found) and source.settings.dim == 0
    lacks_dense_part = found_only_terms or any(each.dense_part is None for each in examples.values())
    by_terms = _searches_terms(snapshot, request.fusion, lacks_dense_part)
    sparse = by_terms or snapshot.settings.dim == 0
    written = {item: example.sparse_part if sparse else example.dense_part for item, example in examples.items()}
    if found and source is not snapshot:
        written |= zip(found, _as_written(snapshot, source, rows, sparse), strict=True)
        rows = NO_ROWS
    items, parts, warnings = list(written), [], []
    if inputs := list(written.values()):
        parts.append(_written_queries(snapshot, inputs, sparse, lambda at: place(items[at])))
        doubts = [] if sparse else (yield from doubts_about(snapshot, inputs, parts[0].raw))
        warnings = [f"{place(items[at])}: {text}" for at, text in doubts]
    if len(rows):
        parts.append(QueryVectors.stored(snapshot, rows))
        items += found
    geometry = SparseGeometry(snapshot) if by_terms else DenseGeometry(snapshot)
    points = geometry.points(parts)[np.argsort(items)] if parts and snapshot.table.count else ()
    weights = np.array([getattr(given[item], "weight", 1.0) for item in sorted(items)])
    liked = sum(item < positives for item in items) if len(points) else 0
    return Examples(geometry, points, weights, liked, rows, [ids[item] for item in unknown], warnings)
