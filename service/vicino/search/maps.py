"""Laying a random sample out on a plane, at a cost that does not grow with the dataset."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vicino.arrays import Floats, Ints, positions_in
from vicino.errors import InvalidError, quoted
from vicino.features.pca import principal_components
from vicino.features.space import Space
from vicino.kernels.distances import in_geometry
from vicino.messages.maps import MapRequest
from vicino.search.query_vectors import QueryVectors
from vicino.snapshot.points import Rendered, add_attributes, rows_of
from vicino.snapshot.rows import RowTable
from vicino.snapshot.snapshot import Snapshot
from vicino.sparse_rows import SparseRows
from vicino.spec import DatasetSettings

_MAX_VALUES, _MAPPED_TERMS = 2_000_000, 400
# A table is compacted once its dead rows outnumber its live ones by about 4,096, so this many draws are enough.
_DRAWS_PER_POINT, _SPARE_DRAWS = 4, 16_384

ToPlane = Callable[[QueryVectors], Floats]
"""Gives (n, 2) positions."""


def _sampled_rows(table: RowTable, size: int, seed: int) -> Ints:
    draws = min(table.size, _DRAWS_PER_POINT * size + _SPARE_DRAWS)
    rows = np.random.default_rng(seed).choice(table.size, draws, replace=False)
    is_live = (table.live.view(np.uint8)[rows >> 3] >> (rows & 7)) & 1 == 1
    return np.sort(rows[is_live][:size])


def _column(settings: DatasetSettings, axis: int | str, where: str) -> int:
    column = settings.column_of(axis, where)
    if column in settings.category_columns:
        raise InvalidError(f"{where}: {quoted(axis)} is a category; expected a number feature")
    return column


def _terms_as_columns(sample: SparseRows, unit_length: bool) -> Callable[[QueryVectors], Floats]:
    """Gives sparse queries a column for each of the terms that weigh most in the sample."""

    def values_of(rows: SparseRows) -> Floats:
        return rows.unit_values(rows.values) if unit_length else rows.values

    terms, places = np.unique(sample.terms, return_inverse=True)
    terms = np.sort(terms[np.argsort(-np.bincount(places, values_of(sample) ** 2), kind="stable")[:_MAPPED_TERMS]])

    def columns_of(queries: QueryVectors) -> Floats:
        assert queries.terms is not None
        rows, matrix = queries.terms.rows, np.zeros((len(queries.raw), len(terms) + 1))
        # The terms that have no column all land in a last one, which is then cleared.
        matrix[rows.owners, positions_in(terms, rows.terms)] = values_of(rows)
        matrix[:, -1] = 0
        return matrix

    return columns_of


def _principal_plane(sample: QueryVectors, space: Space) -> tuple[ToPlane, list[float]]:
    """The plane that keeps the most variance of the searched vectors, and the share along each of its axes."""

    def placed(queries: QueryVectors) -> Floats:
        return in_geometry(space.metric, queries.vectors)

    if sample.terms is not None and space.settings.only_terms:
        placed = _terms_as_columns(sample.terms.rows, space.ranking in ("cosine", "bm25"))  # type: ignore[assignment]
    vectors = placed(sample)
    found = principal_components(vectors.__getitem__, vectors.shape, 2)
    # One point or one feature has a single component, and identical points have none. The rest stay zero.
    axes, shares = np.zeros((2, vectors.shape[1])), np.zeros(2)
    if found.shares.any():
        axes[: len(found.axes)], shares[: len(found.axes)] = found.axes, found.shares
    return lambda queries: (placed(queries) - found.mean) @ axes.T, shares.tolist()


def _positions(queries: QueryVectors, project: ToPlane) -> list[Rendered]:
    # A missing value is NaN here, which is written as null.
    return [{"x": x, "y": y} for x, y in project(queries).tolist()] if len(queries.raw) else []


def _mapped(snapshot: Snapshot, rows: Ints, queries: QueryVectors, project: ToPlane) -> list[Rendered]:
    positions = _positions(queries, project)
    points = [{"id": point_id, **at} for point_id, at in zip(snapshot.table.ids.of_rows(rows), positions, strict=True)]
    add_attributes(snapshot, rows, points, metadata=False)
    return points


def map_of(snapshot: Snapshot, request: MapRequest) -> dict[str, Any]:
    """The same seed gives the same sample and axes for as long as the dataset is unchanged."""
    settings, table = snapshot.settings, snapshot.table
    asked = rows_of(snapshot, request.ids, "ids")
    if not table.count:
        return {"sample": [], "points": [], "queries": [], "explained_variance": None, "total": 0}
    width = max(settings.dim or 1, snapshot.searched().space.transform.width)
    rows = _sampled_rows(table, min(request.size, _MAX_VALUES // width), request.seed)
    sample = QueryVectors.stored(snapshot, rows)
    project: ToPlane
    if request.axes:
        columns = [_column(settings, request.axes.x, "axes.x"), _column(settings, request.axes.y, "axes.y")]
        project, shares = (lambda queries: queries.raw[:, columns]), None
    else:
        project, shares = _principal_plane(sample, snapshot.searched().space)
    placed = request.queries and QueryVectors.written(snapshot, request.queries, lambda item: f"queries[{item}]")
    return {
        "sample": _mapped(snapshot, rows, sample, project),
        "points": _mapped(snapshot, asked, QueryVectors.stored(snapshot, asked), project),
        "queries": _positions(placed, project) if isinstance(placed, QueryVectors) else [],
        "explained_variance": shares,
        "total": table.count,
    }
