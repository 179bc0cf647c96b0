"""What a request searches from: vectors, named features or stored points."""

from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats, Ints
from vicino.errors import InvalidError
from vicino.features.named import Inputs, encode
from vicino.features.parse import Place
from vicino.messages.queries import ManyQueries, OneQuery
from vicino.snapshot.points import rows_of
from vicino.snapshot.snapshot import Snapshot


class QueryVectors(NamedTuple):
    """`raw` is as a point would be stored, and `vectors` is in the searched space. `own_rows` is for stored points."""

    raw: Floats
    vectors: Floats
    own_rows: Ints | None = None

    @classmethod
    def from_raw(cls, snapshot: Snapshot, raw: Floats) -> "QueryVectors":
        if not snapshot.table.count:
            return cls(raw, raw)
        return cls(raw, np.ascontiguousarray(snapshot.searched().space.transform(raw), np.float64))

    @classmethod
    def written(cls, snapshot: Snapshot, inputs: Inputs, place: Place) -> "QueryVectors":
        return cls.from_raw(snapshot, encode(inputs, snapshot.settings, place))

    @classmethod
    def stored(cls, snapshot: Snapshot, rows: Ints) -> "QueryVectors":
        return cls(snapshot.segment_set.raw(rows), snapshot.searched().vectors(rows).astype(np.float64), rows)

    def some(self, run: slice) -> "QueryVectors":
        return QueryVectors(self.raw[run], self.vectors[run], None if self.own_rows is None else self.own_rows[run])

    def only(self, item: int) -> "QueryVectors":
        return self.some(slice(item, item + 1))


def vectors_nanoseconds(snapshot: Snapshot, count: int) -> float:
    """What it takes to bring this many queries into the searched space, with the fit if that has yet to be made."""
    return snapshot.fit_policy.nanoseconds or count * snapshot.searched().space.transform.nanoseconds


def query_of(snapshot: Snapshot, request: OneQuery) -> QueryVectors:
    vector, features, point_id = request.vector, request.features, request.id
    if (vector is not None) + (features is not None) + (point_id is not None) != 1:
        raise InvalidError("give exactly one of vector, features and id")
    if vector is not None:
        return QueryVectors.written(snapshot, (vector,), lambda _: "vector")
    if features is not None:
        return QueryVectors.written(snapshot, (features,), lambda _: "features")
    return QueryVectors.stored(snapshot, rows_of(snapshot, [point_id or 0]))


def count_of(request: ManyQueries) -> int:
    return sum(len(given) for given in (request.ids, request.vectors, request.features) if given is not None)


def queries_of(snapshot: Snapshot, request: ManyQueries) -> QueryVectors:
    if request.ids is not None:
        return QueryVectors.stored(snapshot, rows_of(snapshot, request.ids, "ids"))
    if request.vectors is not None:
        return QueryVectors.written(snapshot, request.vectors, lambda item: f"vectors[{item}]")
    return QueryVectors.written(snapshot, request.features or (), lambda item: f"features[{item}]")
