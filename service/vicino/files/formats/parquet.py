"""Parquet files, whose columns carry their own types."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import ValidationError

from vicino.arrays import Floats
from vicino.errors import InvalidError, UnreadableError
from vicino.features.parse import checked_matrix
from vicino.files.scratch import path_of
from vicino.files.source import NUMBER_TYPES, Checkpoint, Chunk, Column, Source, check_width, rows_per_chunk
from vicino.messages.tables import ColumnType
from vicino.spec import DatasetSettings

SETTINGS_KEY = b"vicino.settings"
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, OverflowError, orjson.JSONDecodeError) as error:
        raise UnreadableError(f"the body is not a sound Parquet file: {str(error)[:200]}") from None


def _type_of(kind: Any) -> ColumnType:
    if pa.types.is_dictionary(kind):
        return _type_of(kind.value_type)
    if isinstance(kind, _LISTS) and _type_of(kind.value_type) in NUMBER_TYPES:
        return "vector"
    if pa.types.is_nested(kind) or isinstance(kind, pa.JsonType):
        return "json"
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "number"
    if pa.types.is_integer(kind):
        return "integer"
    return "boolean" if pa.types.is_boolean(kind) else "empty" if pa.types.is_null(kind) else "text"


def _as_text(value: Any) -> str:
    return value.hex() if isinstance(value, bytes) else value.isoformat() if hasattr(value, "isoformat") else str(value)


def _flat(batch: Any) -> list[tuple[str, bool, Any]]:
    """Each column's name, whether it stands within `features`, and its cells."""
    columns = []
    for name, cells in zip(batch.schema.names, batch.columns, strict=True):
        if name == "features" and pa.types.is_struct(cells.type):
            columns += [(field.name, True, inner) for field, inner in zip(cells.type, cells.flatten(), strict=True)]
        else:
            columns.append((name, False, cells))
    return columns


class _Batch(Chunk):
    def __init__(self, source: Source, start: int, batch: Any) -> None:
        super().__init__(source, start, batch.num_rows)
        self._cells = [cells for _, _, cells in _flat(batch)]

    def values(self, column: Column) -> list[Any]:
        cells = self._cells[column.at]
        with _readable():
            if isinstance(cells.type, pa.JsonType):
                return [text and orjson.loads(text) for text in cells.to_pylist()]
            if column.type == "number":
                return [None if math.isnan(number) else number for number in self.numbers(column).tolist()]
            values: list[Any] = cells.to_pylist(maps_as_pydicts="lossy")
        if column.type == "integer":
            return values
        # This makes dates ISO text, at any depth.
        return list(orjson.loads(orjson.dumps(values, _as_text, orjson.OPT_NON_STR_KEYS)))

    def numbers(self, column: Column) -> Floats:
        if column.type not in NUMBER_TYPES:
            return super().numbers(column)
        return np.asarray(self._cells[column.at].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))

    def vectors(self, column: Column, dim: int | None) -> Floats:
        cells = self._cells[column.at]
        if column.type == "vector" and not cells.null_count:
            lengths, values = pc.min_max(pc.list_value_length(cells)).as_py(), cells.flatten()
            if lengths["min"] == lengths["max"] > 0:
                values = values if values.type == pa.float32() else values.cast(pa.float64(), safe=False)
                matrix = values.to_numpy(zero_copy_only=False).reshape(self.size, -1)
                return checked_matrix(matrix, dim, self.place(column))
        return super().vectors(column, dim)


class ParquetSource(Source):
    def __init__(self, file: IO[bytes], checkpoint: Checkpoint) -> None:
        super().__init__()
        self._checkpoint = checkpoint
        with _readable():
            # Without a buffer of its own, Arrow reads a whole row group at once, and that may be the whole file.
            self._file = pq.ParquetFile(
                path_of(file), buffer_size=1 << 20, pre_buffer=False, arrow_extensions_enabled=True
            )
            segment_set, schema = self._file.metadata, self._file.schema_arrow
            flat = _flat(pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema))
            check_width(len(flat))
            groups = [segment_set.row_group(at) for at in range(segment_set.num_row_groups)]
            values = sum(group.column(at).num_values for group in groups for at in range(group.num_columns))
        self.rows = sum(group.num_rows for group in groups)
        self._step = rows_per_chunk(values // max(1, self.rows))
        self.columns = [
            Column(at, name, _type_of(cells.type), None, in_features=inner)
            for at, (name, inner, cells) in enumerate(flat)
        ]
        with suppress(KeyError, ValidationError, InvalidError):
            self.settings = DatasetSettings.model_validate_json((schema.metadata or {})[SETTINGS_KEY])

    def chunks(self) -> Iterator[Chunk]:
        start = 0
        with _readable():
            for batch in self._file.iter_batches(self._step, use_threads=False):
                self._checkpoint()
                yield _Batch(self, start, batch)
                start += batch.num_rows
