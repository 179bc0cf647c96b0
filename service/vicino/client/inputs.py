"""Arrays, lists and data frames as the vectors and named features of a request."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pybase64

from vicino.arrays import Floats, row_slices
from vicino.errors import InvalidError
from vicino.json_values import json_value
from vicino.spec import Feature

Rows = Floats | list[dict[str, Any]]
"""A matrix, or objects by feature name."""

_CHUNK_VALUES, _CHUNK_ROWS = 1 << 20, 5_000


def is_frame(data: object) -> bool:
    return hasattr(data, "columns") and hasattr(data, "dtypes")


def features_of(frame: Any) -> list[dict[str, str]]:
    """A pandas frame's columns as the `features` of a new dataset: numbers, times, and the rest as categories."""
    types = {"f": "number", "i": "number", "u": "number", "M": "datetime"}
    return [{"name": str(name), "type": types.get(dtype.kind, "category")} for name, dtype in frame.dtypes.items()]


def matrix_of(data: Any) -> Floats:
    """Little-endian, and float32 wherever that loses nothing. Checked whole, before any chunk is sent."""
    try:
        matrix = np.asarray(data)
        if matrix.dtype == object and matrix.ndim == 1:
            # A pandas column holds each vector as an object.
            matrix = np.array(matrix.tolist())
        if matrix.dtype.kind not in "fiubO":
            raise TypeError(f"got {matrix.dtype} values")
        matrix = matrix.astype("<f4" if np.can_cast(matrix.dtype, np.float32) else "<f8", copy=False)
    except (TypeError, ValueError) as error:
        raise InvalidError(f"expected rows of numbers, all of one length: {error}") from None
    if matrix.ndim != 2 and matrix.size:
        raise InvalidError(f"got an array of shape {matrix.shape}; expected (rows, dimensions)")
    if matrix.size and not (np.isfinite(matrix.min()) and np.isfinite(matrix.max())):
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InvalidError(f"row {row}, column {column}: got {matrix[row, column]}; expected a finite number")
    return matrix


def as_name(value: Any) -> Any:
    """An id, a label or a category. pandas turns a column of integers into floats once it has a hole, so 1.0 is 1."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _named(values: Mapping[Any, Any], categories: set[str]) -> dict[str, Any]:
    named: dict[str, Any] = json_value(values)
    return named | {name: as_name(named[name]) for name in categories & named.keys()}


def rows_of(data: Any, features: Sequence[Feature] | None = None) -> Rows:
    """A frame goes by column name when the dataset has `features`, whatever the order of its columns."""
    if is_frame(data) and features:
        frame, names = data.rename(columns=str), [feature.name for feature in features]
        categories = {feature.name for feature in features if feature.type != "number"}
        numeric = not categories and all(dtype.kind in "fiu" for dtype in frame.dtypes)
        if numeric and sorted(frame.columns) == sorted(names) and not frame.isna().any(axis=None):
            return matrix_of(frame[names])
        return [_named(row, categories) for row in frame.to_dict("records")]
    if isinstance(data, Sequence) and data and isinstance(data[0], Mapping):
        return [_named(row, set()) for row in data]
    return matrix_of(data)


def base64_of(vector: Floats) -> str:
    return ("" if vector.itemsize == 4 else "f64:") + pybase64.b64encode_as_string(vector.tobytes())


def chunks(rows: Rows, most_rows: int = _CHUNK_ROWS) -> list[slice]:
    """Requests' worth of rows, some megabytes each."""
    width = len(rows[0]) if len(rows) else 1
    return row_slices(len(rows), max(width, _CHUNK_VALUES // min(most_rows, _CHUNK_ROWS)), _CHUNK_VALUES)


def several(values: Any) -> Any:
    """Text or a mapping is one value, though Python could iterate over it."""
    return [values] if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable) else values


def column_of(values: Any, name: str, count: int | None = None) -> list[Any]:
    """One JSON value for each of `count` rows, with None where one is missing."""
    listed = list(map(json_value, values.to_dict("records") if is_frame(values) else several(values)))
    if count not in (None, len(listed)):
        raise InvalidError(f"{name}: got {len(listed)} values for {count} rows")
    return listed


def ids_of(values: Any) -> list[Any]:
    """Ids as `upsert` stores them."""
    return list(map(as_name, column_of(values, "ids")))
