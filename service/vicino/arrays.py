"""Array types, and helpers for arrays that several views share."""

import math
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]
Bits = NDArray[np.uint64]

CACHE_LINE = 64
# Bulk arithmetic goes a slice at a time, so that its float64 temporaries stay this small.
SLICE_VALUES = 1 << 20

_ArrayT = TypeVar("_ArrayT", bound=Array)


def frozen(array: _ArrayT) -> _ArrayT:
    """A read-only view, which kernels see as the same type as an array mapped from a file."""
    view = array.view()
    view.flags.writeable = False
    return view


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE
    return buffer[start : start + size].view(dtype).reshape(shape)


def row_slices(count: int, width: int, values: int = SLICE_VALUES) -> list[slice]:
    step = max(1, values // max(1, width))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def objects(values: list[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def positions_in(ordered: Ints, wanted: Ints) -> Ints:
    """Where each wanted value stands in the ascending array, or -1."""
    if not len(ordered):
        return np.full(len(wanted), -1)
    positions = np.minimum(ordered.searchsorted(wanted), len(ordered) - 1)
    return np.where(ordered[positions] == wanted, positions, -1)


class Growing(NamedTuple):
    """An array with spare room behind it.

    `appended` writes past this array's end, where no holder of it looks, so only the newest one may be appended to.
    """

    values: Array
    buffer: Array

    @classmethod
    def of(cls, values: Array) -> Self:
        return cls(values, values)

    @classmethod
    def empty(cls, dtype: DTypeLike, *row_shape: int) -> Self:
        return cls.of(np.empty((0, *row_shape), dtype))

    def appended(self, more: Array) -> Self:
        buffer, start = self.buffer, len(self.values)
        stop = start + len(more)
        if stop > len(buffer):
            buffer = np.empty((max(stop, start * 3 // 2 + 16), *buffer.shape[1:]), buffer.dtype)
            buffer[:start] = self.values
        if stop > start:
            buffer[start:stop] = more
        return type(self)(buffer[:stop], buffer)

    def copied(self) -> Self:
        buffer = self.buffer.copy()
        return type(self)(buffer[: len(self.values)], buffer)
