"""Parquet and Feather files, whose columns carry their own types."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import ValidationError
from pydantic_core import from_json

from vicino.arrays import Floats
from vicino.errors import InvalidError, UnreadableError
from vicino.features.parse import checked_matrix
from vicino.files.scratch import path_of
from vicino.files.source import NUMBER_TYPES, Chunk, Column, Source, Upload, check_width, rows_per_chunk
from vicino.json_values import json_value
from vicino.messages.tables import ColumnType
from vicino.spec import DatasetSettings

SETTINGS_KEY = b"vicino.settings"
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UnreadableError(f"the body is not a sound Parquet or Feather file: {str(error)[:200]}") from None


def _type_of(kind: Any) -> ColumnType:
    if pa.types.is_dictionary(kind):
        return _type_of(kind.value_type)
    if isinstance(kind, _LISTS) and _type_of(kind.value_type) in NUMBER_TYPES:
        return "vector"
    if pa.types.is_nested(kind) or isinstance(kind, pa.JsonType):
        return "json"
    if pa.types.is_floating(kind) or (pa.types.is_decimal(kind) and kind.scale > 0):
        return "number"
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return "integer"
    return "boolean" if pa.types.is_boolean(kind) else "empty" if pa.types.is_null(kind) else "text"


def _floats(cells: Any) -> Any:
    # Arrow rounds a decimal to the nearest float only by way of text.
    return (cells.cast(pa.string()) if pa.types.is_decimal(cells.type) else cells).cast(pa.float64(), safe=False)


def _with_nanoseconds(scalar: Any) -> Any:
    """A value that holds times in nanoseconds, which Arrow gives to Python only where pandas is installed."""
    kind = scalar.type
    if not scalar.is_valid or "[ns" not in str(kind):
        return scalar.as_py(maps_as_pydicts="lossy")
    if pa.types.is_struct(kind):
        return {name: _with_nanoseconds(inner) for name, inner in scalar.items()}
    if pa.types.is_map(kind):
        return {_with_nanoseconds(pair[0]): _with_nanoseconds(pair[1]) for pair in scalar.values}
    if pa.types.is_nested(kind):
        return list(map(_with_nanoseconds, scalar.values))
    micro, nano = divmod(scalar.value, 1000)
    if pa.types.is_duration(kind):
        return pa.scalar(micro, pa.duration("us")).as_py()
    time = pa.scalar(micro, pa.timestamp("us", kind.tz) if pa.types.is_timestamp(kind) else pa.time64("us")).as_py()
    return re.sub(r"(?<=\.\d{6})", f"{nano:03}", time.isoformat(timespec="microseconds")) if nano else time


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
    def __init__(self, source: Source, batch: Any) -> None:
        super().__init__(source, batch.num_rows)
        self._cells = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for _, _, c in _flat(batch)]

    def values(self, column: Column) -> list[Any]:
        cells = self._cells[column.at]
        with _readable():
            if isinstance(cells.type, pa.JsonType):
                values = [text and from_json(text) for text in cells.to_pylist()]
            elif "[ns" in str(cells.type):
                values = list(map(_with_nanoseconds, cells))
            else:
                values = cells.to_pylist(maps_as_pydicts="lossy")
        return values if pa.types.is_integer(cells.type) else list(map(json_value, values))

    def numbers(self, column: Column) -> Floats:
        if column.type not in NUMBER_TYPES:
            return super().numbers(column)
        return np.asarray(_floats(self._cells[column.at]).to_numpy(zero_copy_only=False))

    def vectors(self, column: Column, dim: int | None) -> Floats:
        cells = self._cells[column.at]
        if column.type == "vector" and not cells.null_count:
            lengths, values = pc.min_max(pc.list_value_length(cells)).as_py(), cells.flatten()
            if lengths["min"] == lengths["max"] > 0:
                values = values if values.type == pa.float32() else _floats(values)
                matrix = values.to_numpy(zero_copy_only=False).reshape(self.size, -1)
                return checked_matrix(matrix, dim, self.place(column))
        return super().vectors(column, dim)


def _named_range(schema: Any, rows: int) -> tuple[str, range] | None:
    """pandas saves an index that counts evenly, such as ids from 1, as a note in the schema and not as a column."""
    with suppress(LookupError, TypeError, ValueError, OverflowError):
        [index] = schema.pandas_metadata["index_columns"]
        name, numbers = index["name"], range(index["start"], index["stop"], index["step"])
        # The note outlives another tool's filtering of the rows, and then no longer describes them.
        if isinstance(name, str) and name not in schema.names and len(numbers) == rows:
            return name, numbers
    return None


class _ArrowSource(Source):
    @abstractmethod
    def _slices(self) -> Iterator[Any]:
        """Record batches that are small enough for a chunk."""

    def _describe(self, schema: Any) -> None:
        """`rows` must be known."""
        self._index = _named_range(schema, self.rows)
        if self._index:
            schema = schema.append(pa.field(self._index[0], pa.int64()))
        flat = _flat(pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema))
        check_width(len(flat))
        self.columns = [
            Column(at, name, _type_of(cells.type), None, in_features=inner)
            for at, (name, inner, cells) in enumerate(flat)
        ]
        with suppress(KeyError, ValidationError, InvalidError):
            self.settings = DatasetSettings.model_validate_json((schema.metadata or {})[SETTINGS_KEY])

    def _read(self) -> Iterator[Chunk]:
        start = 0
        with _readable():
            for batch in self._slices():
                if self._index:
                    name, numbers = self._index
                    batch = batch.append_column(name, pa.array(numbers[start : start + batch.num_rows], pa.int64()))
                start += batch.num_rows
                yield _Batch(self, batch)


class ParquetSource(_ArrowSource):
    def __init__(self, upload: Upload) -> None:
        super().__init__(upload)
        with _readable():
            self._file = pq.ParquetFile(
                path_of(upload.file),
                # Without a buffer of its own, Arrow reads a whole row group at once, and that may be the whole file.
                buffer_size=1 << 20,
                pre_buffer=False,
                arrow_extensions_enabled=True,
                # In nanoseconds, Spark's times wrap around after the year 2262.
                coerce_int96_timestamp_unit="us",
            )
            groups = [self._file.metadata.row_group(at) for at in range(self._file.num_row_groups)]
            values = sum(group.column(at).num_values for group in groups for at in range(group.num_columns))
            # A text counts as one value however long it is, so its bytes are counted too.
            values = max(values, sum(group.total_byte_size for group in groups) // 16)
            self.rows = sum(group.num_rows for group in groups)
            self._describe(self._file.schema_arrow)
        self._step = rows_per_chunk(values // max(1, self.rows))

    def _slices(self) -> Iterator[Any]:
        yield from self._file.iter_batches(self._step, use_threads=False)


class FeatherSource(_ArrowSource):
    """Arrow's own file, or its stream, which is what Hugging Face's `.arrow` files are."""

    def __init__(self, upload: Upload) -> None:
        super().__init__(upload)
        self._is_file, self.rows, self.columns, size = upload.file.read(6) == b"ARROW1", 0, [], 0
        with _readable():
            for batch in self._batches():
                upload.checkpoint()
                # Unlike Parquet's, these buffers are used as they come, so a damaged offset could crash the process.
                batch.validate(full=True)
                upload.check_expanded(size := size + batch.nbytes)
                self.rows += batch.num_rows
            if self.rows:
                self._describe(batch.schema)

    def _batches(self) -> Iterator[Any]:
        with pa.OSFile(path_of(self.upload.file)) as file:
            if self._is_file:
                reader = pa.ipc.open_file(file)
                yield from map(reader.get_batch, range(reader.num_record_batches))
            else:
                yield from pa.ipc.open_stream(file)

    def _slices(self) -> Iterator[Any]:
        for batch in self._batches():
            step = rows_per_chunk(batch.nbytes // max(1, 4 * batch.num_rows))
            yield from (batch.slice(start, step) for start in range(0, batch.num_rows, step))
