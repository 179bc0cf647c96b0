"""Threads for the work that must not hold up the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar, TypeVarTuple

from vicino.errors import OverloadedError

_ResultT = TypeVar("_ResultT")
_Args = TypeVarTuple("_Args")


class Pool:
    """Refuses work once `max_queue` jobs wait, since a late answer serves nobody."""

    def __init__(self, name: str, threads: int, max_queue: int) -> None:
        self._name, self._capacity, self._jobs = name, threads + max_queue, 0
        self._executor = ThreadPoolExecutor(threads, name)

    async def run(self, work: Callable[[*_Args], _ResultT], *arguments: *_Args) -> _ResultT:
        if self._jobs >= self._capacity:
            raise OverloadedError(f"{self._jobs} {self._name} are running or waiting already; try again shortly")
        self._jobs += 1
        try:
            # The context carries the request's id to whatever the work logs.
            context = copy_context()
            return await asyncio.get_running_loop().run_in_executor(self._executor, context.run, work, *arguments)
        finally:
            self._jobs -= 1

    def close(self) -> None:
        self._executor.shutdown()
