"""What every file format offers: surveyed columns, and their cells a chunk of rows at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from vicino import limits
from vicino.arrays import Floats
from vicino.errors import InvalidError, quoted
from vicino.features.parse import Place, stack
from vicino.messages.tables import ColumnType
from vicino.spec import DatasetSettings

CHUNK_VALUES = 1 << 20
NUMBER_TYPES = ("integer", "number")
_MAX_CHUNK_ROWS = 16_384

Checkpoint = Callable[[], None]
"""Raises once the caller has left."""


def rows_per_chunk(width: int) -> int:
    return max(1, min(_MAX_CHUNK_ROWS, CHUNK_VALUES // max(1, width)))


@dataclass(frozen=True, eq=False)
class Column:
    """`stray` is the row and value of the first text among mostly numbers. `in_features` marks a point's feature."""

    at: int
    name: str
    type: ColumnType
    missing: int | None
    stray: tuple[int, Any] | None = None
    in_features: bool = False


class Source(ABC):
    """A surveyed file. Rows count from 0. `settings` are those of the dataset that it was exported from."""

    columns: list[Column]
    rows: int
    settings: DatasetSettings | None = None
    has_untyped_cells = False

    def __init__(self) -> None:
        self.warnings: list[str] = []

    @abstractmethod
    def chunks(self) -> Iterator["Chunk"]: ...

    def row_name(self, row: int) -> str:
        """Where a person finds the row. It may read the file again, so it is for errors only."""
        return f"row {row + 1}"

    def cell_name(self, row: int, column: Column) -> str:
        return f"{self.row_name(row)}, column {quoted(column.name)}"


class Chunk(ABC):
    """Some rows. A format overrides `numbers` and `vectors` for speed, and leaves the naming of faults to these."""

    def __init__(self, source: Source, start: int, size: int) -> None:
        self.source, self.start, self.size = source, start, size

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
            if value is not None and type(value) not in (int, float):
                raise self.refusal(item, column, value, "a number")
        return np.array([math.nan if value is None else value for value in values], np.float64)

    def vectors(self, column: Column, dim: int | None) -> Floats:
        """Checked rows of `dim` values; without it the first sets the length."""
        values = self.values(column)
        for item, value in enumerate(values):
            if not (isinstance(value, str) or (isinstance(value, list) and set(map(type, value)) <= {int, float})):
                raise self.refusal(item, column, value, "a list of numbers")
        return stack(values, dim, self.place(column))


def check_width(columns: int) -> None:
    if columns > 2 * limits.MAX_DIM:
        raise InvalidError(f"the file has {columns} columns; a dataset takes up to {limits.MAX_DIM} features")
