"""Returning freed memory to the system, and sparing the garbage collector work."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Only glibc has this, and it is glibc that keeps the room of a bulk load's buffers for as long as the process lives.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
# Python collects after 700 new objects. It must still do so now and then, since compiling kernels leaves much garbage.
_OBJECTS_A_COLLECTION = 200_000


def trim_heap() -> None:
    if _malloc_trim:
        _malloc_trim(0)


@contextmanager
def importing() -> Iterator[None]:
    """For a command's imports. What they make lives for good, so the collector need not walk it again and again."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(*usual)
