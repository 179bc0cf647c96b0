"""NumPy's `.npy` files: one matrix, with a point in each row. Pickled content is never loaded."""

import os
from collections.abc import Iterator
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from vicino import limits
from vicino.arrays import Floats
from vicino.errors import InvalidError, UnreadableError
from vicino.features.parse import checked_matrix
from vicino.files.source import Checkpoint, Chunk, Column, Source, rows_per_chunk


class _Rows(Chunk):
    def __init__(self, source: Source, start: int, matrix: Floats) -> None:
        super().__init__(source, start, len(matrix))
        self._matrix = matrix

    def values(self, column: Column) -> list[Any]:
        return list(self._matrix.tolist())

    def vectors(self, column: Column, dim: int | None) -> Floats:
        return checked_matrix(self._matrix, dim, self.place(column))


class NpySource(Source):
    def __init__(self, file: IO[bytes], checkpoint: Checkpoint) -> None:
        super().__init__()
        try:
            first_version = np.lib.format.read_magic(file) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
            shape, self._by_column, self._dtype = read_header(file)
        except (ValueError, SyntaxError, TypeError, TokenError) as error:
            raise UnreadableError(f"the body is not a .npy file: {str(error)[:200]}") from None
        if self._dtype.kind not in "fiub":
            held = "pickled objects" if self._dtype.hasobject else str(self._dtype)[:60]
            raise InvalidError(f"the array holds {held}; expected numbers, as from array.astype('float32')")
        if len(shape) != 2 or shape[0] < 0 or not 1 <= shape[1] <= limits.MAX_DIM:
            raise InvalidError(f"the array's shape is {shape}; expected (points, 1 to {limits.MAX_DIM} dimensions)")
        self._file, self._offset, self._checkpoint = file, file.tell(), checkpoint
        self.rows, self._dim = shape
        size, expected = file.seek(0, os.SEEK_END) - self._offset, self.rows * self._dim * self._dtype.itemsize
        if size != expected:
            raise UnreadableError(f"the .npy file has {size} bytes of values, and its shape {shape} needs {expected}")
        self.columns = [Column(0, "vector", "vector", 0)]

    def _read(self, rows: slice) -> Floats:
        # Mapped anew each time, so that the pages of earlier chunks do not stay in this process.
        shape, order = (self.rows, self._dim), "F" if self._by_column else "C"
        mapped: Any = np.memmap(self._file, self._dtype, "r", self._offset, shape, order)  # type: ignore[call-overload]
        with np.errstate(over="ignore"):
            return np.array(mapped[rows], np.float32 if np.can_cast(self._dtype, np.float32) else np.float64, order="C")

    def chunks(self) -> Iterator[Chunk]:
        step = rows_per_chunk(self._dim)
        for start in range(0, self.rows, step):
            self._checkpoint()
            yield _Rows(self, start, self._read(slice(start, start + step)))
