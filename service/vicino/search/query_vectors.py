"""What a request searches from: vectors, named features or stored points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats, Ints
from vicino.errors import InvalidError
from vicino.features.named import NamedValues, encode
from vicino.features.parse import Place, WrittenVector
from vicino.messages.queries import ManyQueries, OneQuery
from vicino.snapshot.budget import UNLIMITED, Budget
from vicino.snapshot.points import rows_of
from vicino.snapshot.snapshot import Snapshot


class QueryVectors(NamedTuple):
    """`raw` is as a point would be stored, and `vectors` is in the searched space. `own_rows` is for stored points."""

    raw: Floats
    vectors: Floats
    own_rows: Ints | None = None

    @classmethod
    def written(
        cls, snapshot: Snapshot, inputs: Sequence[WrittenVector | NamedValues], place: Place, budget: Budget = UNLIMITED
    ) -> "QueryVectors":
        raw = encode(inputs, snapshot.settings, place)
        if not snapshot.table.count:
            return cls(raw, raw)
        transform = snapshot.searched(budget).space.transform
        budget.spend(len(raw) * transform.nanoseconds)
        return cls(raw, np.ascontiguousarray(transform(raw), np.float64))

    @classmethod
    def stored(cls, snapshot: Snapshot, rows: Ints, budget: Budget = UNLIMITED) -> "QueryVectors":
        budget.spend(5 * len(rows) * (snapshot.settings.dim or 0))
        return cls(snapshot.segment_set.raw(rows), snapshot.searched(budget).vectors(rows).astype(np.float64), rows)

    def only(self, item: int) -> "QueryVectors":
        one = slice(item, item + 1)
        return QueryVectors(self.raw[one], self.vectors[one], None if self.own_rows is None else self.own_rows[one])


def query_of(snapshot: Snapshot, request: OneQuery, budget: Budget) -> QueryVectors:
    vector, features, point_id = request.vector, request.features, request.id
    if (vector is not None) + (features is not None) + (point_id is not None) != 1:
        raise InvalidError("give exactly one of vector, features and id")
    if vector is not None:
        return QueryVectors.written(snapshot, (vector,), lambda _: "vector", budget)
    if features is not None:
        return QueryVectors.written(snapshot, (features,), lambda _: "features", budget)
    return QueryVectors.stored(snapshot, rows_of(snapshot, [point_id or 0]), budget)


def queries_of(snapshot: Snapshot, request: ManyQueries, budget: Budget) -> QueryVectors:
    if request.ids is not None:
        return QueryVectors.stored(snapshot, rows_of(snapshot, request.ids, "ids"), budget)
    if request.vectors is not None:
        return QueryVectors.written(snapshot, request.vectors, lambda item: f"vectors[{item}]", budget)
    return QueryVectors.written(snapshot, request.features or (), lambda item: f"features[{item}]", budget)
