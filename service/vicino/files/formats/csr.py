"""Rows of a SciPy matrix as a chunk, for the formats that hold sparse vectors and little else."""

from typing import Any

from vicino.features.terms import SparseInputs
from vicino.files.source import Chunk, Column, Source
from vicino.sparse_rows import SparseRows


class CsrRows(Chunk):
    """`others` has the cells of each column beside the matrix, by its name."""

    def __init__(self, source: Source, matrix: Any, others: dict[str, list[Any]]) -> None:
        super().__init__(source, matrix.shape[0])
        self._rows, self._others = SparseRows(matrix.indptr.astype("int64"), matrix.indices, matrix.data), others

    def values(self, column: Column) -> list[Any]:
        return self._rows.as_written() if column.type == "sparse" else self._others[column.name]

    def sparse_vectors(self, column: Column) -> SparseInputs:
        return self._rows if column.type == "sparse" else super().sparse_vectors(column)
