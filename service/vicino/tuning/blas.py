"""Keeping BLAS to one thread while any tuning runs.

Its threads spin while they wait for each other. On a server whose cores are busy, that makes a tuning many times slower, and
its matrices are too small to gain much from more threads.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

_lock, _limit, _holders = threading.Lock(), ExitStack(), 0


@contextmanager
def on_one_blas_thread() -> Iterator[None]:
    """The limit belongs to the whole process, so the first to come sets it and the last to leave lifts it."""
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
