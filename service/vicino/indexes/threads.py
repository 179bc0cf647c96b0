"""Spreading a build's work over the cores."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from vicino.settings import usable_cores

_TaskT = TypeVar("_TaskT")
_ResultT = TypeVar("_ResultT")
Progress = Callable[[float], None]
"""Takes the share of some work that is done. It may raise, to cancel the work."""
_SPARED_CORES = ContextVar("spared_cores", default=0)


def unwatched(_share: float) -> None:
    """The progress of work that nobody follows."""


def part_of(progress: Progress, start: float, stop: float) -> Progress:
    """The progress of a stage that takes the whole from `start` to `stop`."""
    return lambda share: progress(start + (stop - start) * share)


@contextmanager
def sparing_cores(count: int) -> Iterator[None]:
    """Within this, the calling thread's `on_all_cores` leaves so many cores to other work."""
    token = _SPARED_CORES.set(count)
    try:
        yield
    finally:
        _SPARED_CORES.reset(token)


def on_all_cores(
    work: Callable[[_TaskT], _ResultT], tasks: Sequence[_TaskT], progress: Progress = unwatched
) -> list[_ResultT]:
    """Each task's result. The tasks should be short, and spend their time without the GIL.

    The calling thread takes tasks too, and it alone calls `progress`. After any error no further task is begun, and
    the other threads always end with the call.
    """
    waiting, results = deque(enumerate(tasks)), dict[int, _ResultT]()

    def take_tasks(report: Progress) -> None:
        try:
            while True:
                try:
                    at, task = waiting.popleft()
                except IndexError:
                    return
                results[at] = work(task)
                report(len(results) / len(tasks))
        finally:
            waiting.clear()

    helpers = min(usable_cores() - _SPARED_CORES.get(), len(tasks)) - 1 if len(tasks) > 1 else 0
    with ThreadPoolExecutor(max(1, helpers), "build") as pool:
        pending = [pool.submit(take_tasks, unwatched) for _ in range(helpers)]
        take_tasks(progress)
        for helper in pending:
            helper.result()
    return [results[at] for at in range(len(tasks))]


class _SingleThreadedBlas(ContextDecorator):
    """BLAS's own threads would spin on the cores that queries need, and their number changes how results are rounded.

    The limit holds for the whole process, so the first user to come sets it and the last one to go lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *_error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


_thread_pools = cache(ThreadpoolController)
single_threaded_blas = _SingleThreadedBlas()
