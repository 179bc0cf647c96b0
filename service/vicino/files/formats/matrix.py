"""One matrix, with a point in each row: NumPy's `.npy`, `.fvecs` and `.bvecs`. Pickled content is never loaded."""

import os
from collections.abc import Callable, Iterator
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from vicino import limits
from vicino.arrays import Array, Floats
from vicino.errors import InvalidError, UnreadableError
from vicino.features.parse import checked_matrix
from vicino.files.scratch import path_of
from vicino.files.source import Chunk, Column, Source, Upload, rows_per_chunk
from vicino.messages.tables import ImportFormat

_VECS: dict[ImportFormat | None, str] = {"fvecs": "<f4", "bvecs": "u1"}


class _Rows(Chunk):
    def __init__(self, source: Source, rows: Array) -> None:
        super().__init__(source, len(rows))
        with np.errstate(over="ignore"):
            dtype = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
            self._matrix: Floats = np.array(rows, dtype, order="C")

    def values(self, column: Column) -> list[Any]:
        return list(self._matrix.tolist())

    def vectors(self, column: Column, dim: int | None) -> Floats:
        return checked_matrix(self._matrix, dim, self.place(column))


class MatrixSource(Source):
    def __init__(self, upload: Upload, shape: tuple[int, ...], dtype: Any, read: Callable[[slice], Array]) -> None:
        super().__init__(upload)
        if dtype.kind not in "fiub":
            raise InvalidError(f"the array holds {str(dtype)[:60]}; expected numbers, as from array.astype('float32')")
        if len(shape) != 2 or not 1 <= shape[1] <= limits.MAX_DIM:
            raise InvalidError(f"the array's shape is {shape}; expected (points, 1 to {limits.MAX_DIM} dimensions)")
        self.rows, self._step, self._slice = shape[0], rows_per_chunk(shape[1]), read
        self.columns = [Column(0, "vector", "vector", 0)]

    def _read(self) -> Iterator[Chunk]:
        return (_Rows(self, self._slice(slice(at, at + self._step))) for at in range(0, self.rows, self._step))


def read_npy(upload: Upload) -> Source:
    def mapped() -> Any:
        # Mapped anew for each chunk, so that the pages of earlier ones do not stay in this process.
        return np.lib.format.open_memmap(path_of(upload.file), "r")

    try:
        array = mapped()
    except (ValueError, SyntaxError, TypeError, TokenError, OverflowError) as error:
        if "Python objects" in str(error):
            raise InvalidError("the array holds pickled objects; expected numbers") from None
        raise UnreadableError(f"the body is not a whole .npy file: {str(error)[:200]}") from None
    if extra := upload.file.seek(0, os.SEEK_END) - array.offset - array.nbytes:
        raise UnreadableError(f"the .npy file has {extra} bytes after its array of shape {array.shape}")
    return MatrixSource(upload, array.shape, array.dtype, lambda rows: mapped()[rows])


def _vecs(file: IO[bytes], kind: ImportFormat | None) -> Any:
    """The file as records of a length and that many values, or None where its size does not allow that."""
    file.seek(0)
    dim = int.from_bytes(file.read(4), "little")
    if not 1 <= dim <= limits.MAX_DIM:
        return None
    record = np.dtype([("dim", "<i4"), ("vector", _VECS[kind], (dim,))])
    return None if file.seek(0, os.SEEK_END) % record.itemsize else np.memmap(path_of(file), record, "r")


def vecs_format(file: IO[bytes]) -> ImportFormat | None:
    """These files have no signature, but each record starts with the same length."""
    mapped = ((kind, _vecs(file, kind)) for kind in _VECS)
    return next((kind for kind, records in mapped if records is not None and not np.ptp(records["dim"][:8])), None)


def read_vecs(upload: Upload) -> Source:
    kind = upload.options.format
    if (whole := _vecs(upload.file, kind)) is None:
        raise UnreadableError(f"the body is not a whole .{kind} file of 1 to {limits.MAX_DIM} dimensions")
    vectors = whole["vector"]
    # An .ivecs file has the same layout, and the bytes of its integers spell floats too small to be meant.
    if 0 < np.abs(vectors[: rows_per_chunk(vectors.shape[1])]).max() < np.finfo(np.float32).tiny:
        raise InvalidError("the file holds integers, as .ivecs does; expected .fvecs or .bvecs, or save it as .npy")

    def read(rows: slice) -> Any:
        records = _vecs(upload.file, kind)[rows]
        if (odd := records["dim"] != vectors.shape[1]).any():
            raise UnreadableError(f"row {rows.start + odd.argmax() + 1}: its length is not {vectors.shape[1]}")
        return records["vector"]

    return MatrixSource(upload, vectors.shape, vectors.dtype, read)
