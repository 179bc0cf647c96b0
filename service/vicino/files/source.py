"""What every file format offers: surveyed columns, and their cells a chunk of rows at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from pydantic import TypeAdapter, ValidationError

from vicino import limits
from vicino.arrays import Floats
from vicino.errors import InvalidError, TooLargeError, quoted
from vicino.features.parse import Place, stack
from vicino.features.terms import SparseInputs
from vicino.files.vectors import written_vector
from vicino.lazy import lazy
from vicino.messages.common import SparseVector
from vicino.messages.tables import ColumnType, ReadOptions
from vicino.spec import DatasetSettings
from vicino.steps import Checkpoint

NUMBER_TYPES = ("integer", "number")
_CHUNK_VALUES, _CHUNK_CHARACTERS, _MAX_CHUNK_ROWS = 1 << 20, 2 << 20, 16_384
_Row = TypeVar("_Row")
_SPARSE_VECTOR = TypeAdapter(SparseVector)
_EXPECTED_SPARSE = f"an object with up to {limits.MAX_TERMS} indices from 0 to {limits.MAX_TERM}, and their values"


def rows_per_chunk(width: int) -> int:
    return max(1, min(_MAX_CHUNK_ROWS, _CHUNK_VALUES // max(1, width)))


def batched(rows: Iterable[tuple[_Row, int]], width: int) -> Iterator[list[_Row]]:
    """Rows of text, each given with its length, in lists that are small enough for a chunk."""
    batch, characters, most = [], 0, rows_per_chunk(width)
    for row, length in rows:
        batch.append(row)
        characters += length
        if len(batch) == most or characters >= _CHUNK_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def check_width(columns: int) -> None:
    if columns > 2 * limits.MAX_DIM:
        raise InvalidError(f"the file has {columns} columns; a dataset takes up to {limits.MAX_DIM} features")


@dataclass
class Upload:
    """A file, and what its reader needs. Working files go in `folder`, and last until `resources` is closed."""

    file: IO[bytes]
    options: ReadOptions
    folder: Path
    max_mb: int
    checkpoint: Checkpoint
    resources: ExitStack = field(default_factory=ExitStack)
    warnings: list[str] = field(default_factory=list)

    def check_expanded(self, size: int) -> None:
        if size > self.max_mb << 20:
            raise TooLargeError(f"the file expands to more than {self.max_mb} MB; raise VICINO_MAX_IMPORT_MB")


@dataclass(frozen=True, eq=False)
class Column:
    """`stray` is the row and value of the first text among mostly numbers. `in_features` marks a point's feature.

    `is_corner` marks a leading column that the header leaves unnamed, which is how pandas and R write row names.
    """

    at: int
    name: str
    type: ColumnType
    missing: int | None
    stray: tuple[int, Any] | None = None
    in_features: bool = False
    is_corner: bool = False


class Source(ABC):
    """A surveyed file. Rows count from 0. `settings` are those of the dataset that it was exported from."""

    columns: list[Column]
    rows: int
    settings: DatasetSettings | None = None
    has_untyped_cells = False

    def __init__(self, upload: Upload) -> None:
        self.upload, self.warnings = upload, upload.warnings

    @abstractmethod
    def _read(self) -> Iterator["Chunk"]: ...

    def chunks(self) -> Iterator["Chunk"]:
        start = 0
        for chunk in self._read():
            self.upload.checkpoint()
            chunk.start, start = start, start + chunk.size
            yield chunk

    @lazy
    def head(self) -> "Chunk":
        return next(self.chunks())

    def row_name(self, row: int) -> str:
        """Where a person finds the row. It may read the file again, so it is for errors only."""
        return f"row {row + 1}"

    def cell_name(self, row: int, column: Column) -> str:
        return f"{self.row_name(row)}, column {quoted(column.name)}"


class Chunk(ABC):
    """Some rows. A format overrides `numbers` and `vectors` for speed, and leaves the naming of faults to these."""

    def __init__(self, source: Source, size: int) -> None:
        self.source, self.start, self.size = source, 0, size

    @abstractmethod
    def values(self, column: Column) -> list[Any]:
        """The cells as JSON values, with None where one is missing."""

    def spellings(self, column: Column, verbatim: bool = False) -> list[Any]:
        """The cells as names: text stays text where the file has no types. `verbatim` reads none as a missing mark."""
        return self.values(column)

    def place(self, column: Column) -> Place:
        return lambda item: self.source.cell_name(self.start + item, column)

    def refusal(self, item: int, column: Column, value: object, expected: str) -> InvalidError:
        got = "has no value" if value is None else f"got {quoted(value)}"
        return InvalidError(f"{self.place(column)(item)}: {got}; expected {expected}")

    def numbers(self, column: Column) -> Floats:
        """NaN where a value is missing."""
        values = self.values(column)
        for item, value in enumerate(values):
            if not (value is None or type(value) is float or (type(value) is int and value.bit_length() <= 128)):
                raise self.refusal(item, column, value, "a number between -3.4e38 and 3.4e38")
        return np.array([math.nan if value is None else value for value in values], np.float64)

    def vectors(self, column: Column, dim: int | None) -> Floats:
        """Checked rows of `dim` values; without it the first sets the length."""
        vectors = []
        for item, value in enumerate(self.values(column)):
            try:
                vectors.append(written_vector(value))
            except ValueError as expected:
                raise self.refusal(item, column, value, str(expected)) from None
        return stack(vectors, dim, self.place(column))

    def texts(self, column: Column) -> list[str]:
        """Empty where a cell is missing. `NA` is a text like any other, and so is a number."""
        cells = self.spellings(column, verbatim=True)
        for item, cell in enumerate(cells):
            if isinstance(cell, list | dict):
                raise self.refusal(item, column, cell, "a text")
        return ["" if cell is None else str(cell) for cell in cells]

    def sparse_vectors(self, column: Column) -> SparseInputs:
        """Empty where a cell is missing. `encode_sparse` has yet to check them."""
        vectors = []
        for item, cell in enumerate(self.values(column)):
            # Other keys, such as the size that Spark writes, say nothing that a dataset keeps.
            pairs = {key: cell.get(key) for key in ("indices", "values")} if isinstance(cell, dict) else cell
            try:
                vectors.append(_SPARSE_VECTOR.validate_python({"indices": [], "values": []} if cell is None else pairs))
            except ValidationError:
                raise self.refusal(item, column, cell, _EXPECTED_SPARSE) from None
        return vectors
