"""A sparse matrix as `scipy.sparse.save_npz` writes it, with a point in each row. Pickled content is never loaded."""

import errno
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError
from typing import IO, Any

import numpy as np
import scipy.sparse

from vicino import limits
from vicino.errors import InvalidError, UnreadableError, quoted
from vicino.files.formats.csr import CsrRows
from vicino.files.scratch import path_of, scratch_file
from vicino.files.source import Chunk, Column, Source, Upload, rows_per_chunk

_CSR_ARRAYS = ("data", "indices", "indptr")
_PAIRS_A_CHUNK = 1 << 19
# Only CSR can be read a few rows at a time. Another layout is turned into it in memory.
_MOST_CONVERTED_BYTES = 256 << 20
_FAULTS = (
    zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, SyntaxError, TokenError, OverflowError,
    RuntimeError, OSError,
)  # fmt: skip


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        # A damaged archive may point before its own start. A full disk is no fault of the file.
        if isinstance(error, OSError) and error.errno not in (errno.EINVAL, None):
            raise
        if "Python objects" in str(error):
            raise InvalidError("the file holds pickled objects; expected numbers") from None
        raise UnreadableError(f"the body is not a sound .npz file of a sparse matrix: {str(error)[:200]}") from None


def _check_bounds(bounds: Any) -> None:
    """SciPy's compiled code trusts these, and its own check skips them in a matrix that claims to be empty."""
    if bounds.dtype.kind not in "iu" or (bounds[1:] < bounds[:-1]).any() or (bounds < 0).any():
        raise ValueError("indptr must hold rising positions")


class NpzSource(Source):
    def __init__(self, upload: Upload) -> None:
        super().__init__(upload)
        self.columns, self._converted = [Column(0, "sparse", "sparse", 0)], None
        with _readable(), zipfile.ZipFile(upload.file) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            if not {"format", "shape", "data"} <= set(names):
                raise InvalidError(
                    f"the file has the arrays {quoted(names)}; expected a matrix from scipy.sparse.save_npz, "
                    "or a dense one saved as .npy"
                )
            upload.check_expanded(size := sum(member.file_size for member in archive.infolist()))
            wanted = {"format", "shape", *_CSR_ARRAYS} & set(names)
            self._files = {name: self._unpacked(archive, f"{name}.npy") for name in wanted}
            layout, shape, kind = self._mapped("format").item(), self._mapped("shape"), self._mapped("data").dtype
            if shape.shape != (2,) or kind.kind not in "fiub":
                raise InvalidError(
                    f"the matrix has {shape.size} axes and holds {kind}; expected 2 axes of real numbers"
                )
            self.rows, self._width = map(int, shape)
            if layout not in ("csr", b"csr"):
                self._convert(layout, size)
            if self._array("indptr").shape != (self.rows + 1,):
                raise ValueError(f"indptr does not describe {self.rows} rows")

    def _unpacked(self, archive: zipfile.ZipFile, name: str) -> IO[bytes]:
        copy = self.upload.resources.enter_context(scratch_file(self.upload.folder, archive.getinfo(name).file_size))
        with archive.open(name) as member:
            shutil.copyfileobj(member, copy)
        self.upload.checkpoint()
        return copy

    def _mapped(self, name: str) -> Any:
        # Mapped anew for each chunk, so that the pages of earlier ones do not stay in this process.
        return np.lib.format.open_memmap(path_of(self._files[name]), "r")

    def _array(self, name: str) -> Any:
        return self._mapped(name) if self._converted is None else getattr(self._converted, name)

    def _convert(self, layout: Any, size: int) -> None:
        if layout not in ("csc", b"csc", "coo", b"coo") or size + 8 * self.rows > _MOST_CONVERTED_BYTES:
            raise InvalidError(
                f"the matrix is not CSR, nor CSC or COO of up to {_MOST_CONVERTED_BYTES >> 20} MB; "
                "save it as save_npz(file, matrix.tocsr())"
            )
        matrix = scipy.sparse.load_npz(path_of(self.upload.file))
        if matrix.format == "csc":
            _check_bounds(matrix.indptr)
            matrix.check_format(full_check=True)
        self._converted = matrix.tocsr()

    def _rows_from(self, start: int) -> Any:
        """As many as make a chunk."""
        bounds = np.array(self._array("indptr")[start : start + rows_per_chunk(1) + 1])
        _check_bounds(bounds)
        if (is_long := np.diff(bounds) > limits.MAX_TERMS).any():
            raise InvalidError(
                f"{self.row_name(start + int(is_long.argmax()))}: has more than {limits.MAX_TERMS} values"
            )
        bounds = bounds[bounds - bounds[0] <= _PAIRS_A_CHUNK]
        values, indices = (np.array(self._array(name)[bounds[0] : bounds[-1]]) for name in ("data", "indices"))
        matrix = scipy.sparse.csr_array(
            (values.astype(np.float64), indices, bounds - bounds[0]), shape=(len(bounds) - 1, self._width)
        )
        matrix.check_format(full_check=True)
        # To SciPy, an index that comes twice in a row means the sum of its values.
        matrix.sum_duplicates()
        return matrix

    def _read(self) -> Iterator[Chunk]:
        start = 0
        while start < self.rows:
            with _readable():
                chunk = CsrRows(self, self._rows_from(start), {})
            start += chunk.size
            yield chunk
