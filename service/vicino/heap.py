"""Returning freed memory to the system."""

import ctypes

# Only glibc has this, and it is glibc that keeps the room of a bulk load's buffers for as long as the process lives.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def trim_heap() -> None:
    if _malloc_trim:
        _malloc_trim(0)
