"""Texts and SciPy matrices as the sparse parts of a request. A matrix is never made dense."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from vicino.arrays import row_slices
from vicino.client.inputs import Rows, chunks, column_of
from vicino.errors import InvalidError
from vicino.messages.common import SparseVector
from vicino.messages.validation import parse_value
from vicino.sparse_rows import SparseRows

_CHUNK_SIZE, _CHUNK_ROWS = 1 << 22, 5_000
# In a chunk's size, a character counts as 1 and a pair as this much.
_PAIR_SIZE = 16


def rows_of_matrix(matrix: Any) -> SparseRows:
    if matrix.dtype.kind not in "fiub":
        raise InvalidError(f"got a sparse matrix of {matrix.dtype} values; expected real numbers")
    matrix = (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsr()
    rows = SparseRows(matrix.indptr.astype(np.int64), matrix.indices, matrix.data.astype(np.float64, copy=False))
    # SciPy takes longer to copy one row than a search does, so one that is merely unsorted is left as it is.
    may_repeat = len(rows) > 1 or len(set(rows.terms.tolist())) < len(rows.terms)
    if may_repeat and not matrix.has_canonical_format:
        summed = matrix.copy()
        summed.sum_duplicates()
        return rows_of_matrix(summed)
    if not (finite := np.isfinite(rows.values)).all():
        at = finite.argmin()
        raise InvalidError(
            f"row {rows.owners[at]}, column {rows.terms[at]}: got {rows.values[at]}; expected a finite number"
        )
    return rows


def is_sparse(value: object) -> bool:
    """Whether this is a text, a SciPy matrix, or an object with `indices` and `values`."""
    if isinstance(value, str) or hasattr(value, "tocsr"):
        return True
    return isinstance(value, Mapping) and value.keys() == {"indices", "values"} and np.ndim(value["values"]) == 1


def holds_sparse(data: Any) -> bool:
    """Whether these are sparse parts, and not dense ones."""
    is_column = isinstance(data, list | tuple) or (getattr(data, "ndim", 0) == 1 and not hasattr(data, "tocsr"))
    return is_sparse(next(iter(data), None) if is_column else data)


class SparseParts(NamedTuple):
    """Some rows' texts or sparse vectors. `field` is the one that a point gives them in."""

    field: str
    rows: SparseRows | list[Any]

    @classmethod
    def of(cls, data: Any) -> "SparseParts":
        if hasattr(data, "tocsr"):
            return cls("sparse", rows_of_matrix(data))
        if isinstance(data, list) and set(map(type, data)) == {str}:
            return cls("text", data)
        rows = column_of(data, "texts")
        if not rows or isinstance(rows[0], Mapping):
            return cls("sparse", rows)
        if wrong := [at for at, text in enumerate(rows) if not isinstance(text, str)]:
            raise InvalidError(f"texts[{wrong[0]}]: got {rows[wrong[0]]!r}; expected a string, which may be empty")
        return cls("text", rows)

    @property
    def batch_field(self) -> str:
        return "texts" if self.field == "text" else self.field

    def written(self, run: slice = slice(None)) -> list[Any]:
        some = self.rows[run]
        return some.as_written() if isinstance(some, SparseRows) else some

    def checked(self) -> SparseRows | list[Any]:
        """For an engine in this process, which takes rows and texts as they are, but expects well-formed objects."""
        is_objects = self.field == "sparse" and isinstance(self.rows, list)
        return parse_value(list[SparseVector], self.rows, self.field) if is_objects else self.rows

    @property
    def sizes(self) -> Any:
        if isinstance(self.rows, SparseRows):
            return np.diff(self.rows.bounds) * _PAIR_SIZE
        return [len(row) if isinstance(row, str) else len(row.get("values", ())) * _PAIR_SIZE for row in self.rows]


def split_parts(data: Any, *sparse: Any) -> tuple[Any, SparseParts | None]:
    """The dense data and the sparse parts. Those are the data itself, or else come from one of the keywords."""
    given = [each for each in sparse if each is not None]
    if data is not None and holds_sparse(data):
        data, given = None, [data, *given]
    if len(given) > 1:
        raise InvalidError("got two sparse parts; a point or a query has either a text or a sparse vector")
    return data, SparseParts.of(given[0]) if given else None


def runs_of(rows: Rows | None, sparse: SparseParts | None, most_rows: int = _CHUNK_ROWS) -> list[slice]:
    """Requests' worth of rows with either part or both, some megabytes each."""
    if sparse is None:
        return [] if rows is None else chunks(rows, most_rows)
    count = len(sparse.rows)
    if rows is not None and len(rows) != count:
        raise InvalidError(f"{sparse.batch_field}: got {count} for {len(rows)} rows")
    by_rows = row_slices(count, 1, min(most_rows, _CHUNK_ROWS)) if rows is None else chunks(rows, most_rows)
    by_size = np.flatnonzero(np.diff(np.cumsum(sparse.sizes) // _CHUNK_SIZE)) + 1
    starts = sorted({run.start for run in by_rows} | set(by_size.tolist()))
    return list(map(slice, starts, [*starts[1:], count]))
