"""Reading vectors written as lists or as base64."""

import binascii
import struct
from collections.abc import Callable, Sequence

import numpy as np
import pybase64

from vicino import limits
from vicino.arrays import Floats
from vicino.errors import InvalidError, quoted

WrittenVector = list[float] | str | Floats
"""An array comes only from a caller in this process."""
Place = Callable[[int], str]
"""Names item i of a request in an error, such as `points[2].vector`."""

_FLOAT64_PREFIX = "f64:"
_FLOAT32, _FLOAT64 = np.dtype("<f4"), np.dtype("<f8")
# Beyond about 10,000 values, BLAS would start threads.
_FEW_VALUES = 8_192


def decode(vector: WrittenVector, place: Place, item: int) -> Floats:
    if isinstance(vector, np.ndarray):
        return vector
    if not isinstance(vector, str):
        # Twice as quick as any of NumPy's own ways from a list.
        return np.frombuffer(struct.pack(f"<{len(vector)}d", *vector), _FLOAT64)
    dtype = _FLOAT64 if vector.startswith(_FLOAT64_PREFIX) else _FLOAT32
    try:
        return np.frombuffer(pybase64.b64decode(vector.removeprefix(_FLOAT64_PREFIX), validate=True), dtype)
    except (binascii.Error, ValueError):
        raise InvalidError(
            f"{place(item)}: got {quoted(vector)}; expected a list of numbers, or base64 of little-endian "
            f"float32 (float64 after the prefix {_FLOAT64_PREFIX!r})"
        ) from None


def check_range(matrix: Floats, place: Place) -> None:
    # For a few values, the sum of their squares takes a third of the time of `min` and `max`, and mostly settles it.
    if matrix.size <= _FEW_VALUES and float(np.vdot(matrix, matrix)) < limits.MAX_MAGNITUDE:
        return
    # Written so that NaN, which fails every comparison, is caught too.
    if not (matrix.min() >= -limits.MAX_MAGNITUDE and matrix.max() <= limits.MAX_MAGNITUDE):
        item, column = np.argwhere(~(np.abs(matrix) <= limits.MAX_MAGNITUDE))[0]
        raise InvalidError(
            f"{place(item)}[{column}]: got {matrix[item, column]}; expected a finite number between -3.4e38 and 3.4e38"
        )


def _check_length(length: int, dim: int | None, place: Place, item: int) -> None:
    if length != dim and (dim is not None or not 1 <= length <= limits.MAX_DIM):
        raise InvalidError(f"{place(item)}: got {length} values; expected {dim or f'1 to {limits.MAX_DIM}'}")


def checked_matrix(matrix: Floats, dim: int | None, place: Place) -> Floats:
    _check_length(matrix.shape[1], dim, place, 0)
    check_range(matrix, place)
    return matrix


def stack(vectors: Sequence[WrittenVector] | Floats, dim: int | None, place: Place) -> Floats:
    """One checked row a vector, at the precision they came in. Without `dim` the first vector sets it."""
    if isinstance(vectors, np.ndarray):
        return checked_matrix(vectors, dim, place)
    rows = []
    for item, vector in enumerate(vectors):
        row = decode(vector, place, item)
        if len(row) != dim:
            _check_length(len(row), dim, place, item)
            dim = len(row)
        rows.append(row)
    matrix = rows[0][None] if len(rows) == 1 else np.array(rows).reshape(len(rows), dim or 0)
    check_range(matrix, place)
    return matrix
