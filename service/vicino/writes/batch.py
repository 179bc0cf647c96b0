"""Decoding the points of a request, which takes no lock and needs no other points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vicino.arrays import Floats
from vicino.errors import InvalidError, quoted
from vicino.features.named import Categories, categories_in, encode
from vicino.features.parse import Place
from vicino.features.terms import encode_sparse, takes_no
from vicino.features.times import EXPECTED_TIME, seconds_of
from vicino.messages.points import Point
from vicino.sparse_rows import SparseRows
from vicino.spec import DatasetSettings, PointId
from vicino.store.records import Attributes
from vicino.writes import validate


def point_place(item: int) -> str:
    return f"points[{item}]"


def expiry_of(written: str | None, place: Place, item: int) -> float | None:
    if written is None:
        return None
    # RFC 3339 allows its two letters in lower case.
    if (seconds := seconds_of(written.upper())) is None:
        raise InvalidError(f"{place(item)}.expires_at: got {quoted(written)}; expected {EXPECTED_TIME}")
    return seconds


def _dense_parts(points: Sequence[Point], settings: DatasetSettings, place: Place) -> tuple[list[Any], Floats]:
    """As written, and as raw rows. The first points settle whether a dataset with a sparse part has a dense one too."""
    has_dense = ["vector" in point or "features" in point for point in points]
    if settings.sparse_field and not settings.dim and not any(has_dense):
        return [], np.empty((len(points), 0))
    inputs: list[Any] = []
    for item, point in enumerate(points):
        if settings.dim == 0 and has_dense[item]:
            raise InvalidError(
                f"{place(item)}: this dataset's points have only {settings.sparse_field}, and no dense part"
            )
        if ("vector" in point) == ("features" in point) and settings.dim != 0:
            raise InvalidError(f"{place(item)}: give exactly one of vector and features")
        inputs.append(point.get("vector", point.get("features")))
    return inputs, encode(
        inputs, settings, lambda at: f"{place(at)}.{'vector' if 'vector' in points[at] else 'features'}"
    )


def _sparse_parts(points: Sequence[Point], settings: DatasetSettings, place: Place) -> SparseRows | None:
    """A point with a dense part may leave its sparse part out, which is then empty."""
    field = settings.sparse_field
    for item, point in enumerate(points):
        if ("text" in point and field != "text") or ("sparse" in point and field != "sparse"):
            other = "text" if "text" in point and field != "text" else "sparse"
            raise InvalidError(f"{place(item)}: {takes_no(other, settings)}")
        if field and not point.keys() & {field, "vector", "features"}:
            raise InvalidError(f"{place(item)}: has no {field}")
    if field is None:
        return None
    empty = "" if field == "text" else {"indices": [], "values": []}
    inputs: list[Any] = [point.get(field, empty) for point in points]
    return encode_sparse(inputs, settings, lambda item: f"{place(item)}.{field}")


@dataclass(frozen=True)
class Batch:
    """Points that passed every check that needs no other points. `settings` has the dim that they give."""

    settings: DatasetSettings
    ids: list[PointId | None]
    attributes: Attributes
    raw: Floats
    sparse: SparseRows | None
    categories: Categories

    @classmethod
    def of(cls, points: Sequence[Point], settings: DatasetSettings, place: Place = point_place) -> "Batch":
        sparse = _sparse_parts(points, settings, place)
        inputs, raw = _dense_parts(points, settings, place)
        if settings.dim is None:
            settings = settings.changed(dim=raw.shape[1])
        attributes = Attributes.of(
            [point.get("label") for point in points],
            [point.get("target") for point in points],
            [validate.metadata_bytes(point.get("metadata"), place, item) for item, point in enumerate(points)],
            [expiry_of(point.get("expires_at"), place, item) for item, point in enumerate(points)],
        ).expiring_after(settings.ttl_seconds)
        ids, raw = [point.get("id") for point in points], raw.astype(settings.raw_dtype, copy=False)
        return cls(settings, ids, attributes, raw, sparse, categories_in(inputs, settings))
