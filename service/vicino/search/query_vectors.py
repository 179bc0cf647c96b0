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
from vicino.snapshot.snapshot import View


class Probes(NamedTuple):
    """`raw` is as a point would be stored, and `vectors` is in the searched space. `own_rows` is for stored points."""

    raw: Floats
    vectors: Floats
    own_rows: Ints | None = None

    @classmethod
    def written(
        cls, view: View, inputs: Sequence[WrittenVector | NamedValues], place: Place, budget: Budget = UNLIMITED
    ) -> "Probes":
        raw = encode(inputs, view.settings, place)
        if not view.table.count:
            return cls(raw, raw)
        transform = view.searched(budget).space.transform
        budget.spend(len(raw) * transform.nanoseconds)
        return cls(raw, np.ascontiguousarray(transform(raw), np.float64))

    @classmethod
    def stored(cls, view: View, rows: Ints, budget: Budget = UNLIMITED) -> "Probes":
        budget.spend(5 * len(rows) * (view.settings.dim or 0))
        return cls(view.layout.raw(rows), view.searched(budget).vectors(rows).astype(np.float64), rows)

    def only(self, item: int) -> "Probes":
        one = slice(item, item + 1)
        return Probes(self.raw[one], self.vectors[one], None if self.own_rows is None else self.own_rows[one])


def probe_of(view: View, request: OneQuery, budget: Budget) -> Probes:
    vector, features, point_id = request.vector, request.features, request.id
    if (vector is not None) + (features is not None) + (point_id is not None) != 1:
        raise InvalidError("give exactly one of vector, features and id")
    if vector is not None:
        return Probes.written(view, (vector,), lambda _: "vector", budget)
    if features is not None:
        return Probes.written(view, (features,), lambda _: "features", budget)
    return Probes.stored(view, rows_of(view, [point_id or 0]), budget)


def probes_of(view: View, request: ManyQueries, budget: Budget) -> Probes:
    if request.ids is not None:
        return Probes.stored(view, rows_of(view, request.ids, "ids"), budget)
    if request.vectors is not None:
        return Probes.written(view, request.vectors, lambda item: f"vectors[{item}]", budget)
    return Probes.written(view, request.features or (), lambda item: f"features[{item}]", budget)
