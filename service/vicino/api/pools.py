"""Threads for the work that must not hold up the event loop."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar, TypeVarTuple

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from vicino.errors import OverloadedError
from vicino.steps import Checkpoint

_ResultT = TypeVar("_ResultT")
_Args = TypeVarTuple("_Args")


class Pool:
    """Refuses work once `max_queue` jobs wait, since a late answer serves nobody."""

    def __init__(self, name: str, threads: int, max_queue: int) -> None:
        self._name, self._capacity, self._jobs = name, threads + max_queue, 0
        self._executor = ThreadPoolExecutor(threads, name)

    @contextmanager
    def place(self) -> Iterator[None]:
        """One request's place in the queue."""
        if self._jobs >= self._capacity:
            raise OverloadedError(f"{self._jobs} {self._name} are running or waiting already; try again shortly")
        self._jobs += 1
        try:
            yield
        finally:
            self._jobs -= 1

    def start(self, work: Callable[[*_Args], _ResultT], *arguments: *_Args) -> Awaitable[_ResultT]:
        """Run work for requests that hold their places."""
        # The context carries the request's id to whatever the work logs.
        return asyncio.get_running_loop().run_in_executor(self._executor, copy_context().run, work, *arguments)

    async def run(self, work: Callable[[*_Args], _ResultT], *arguments: *_Args) -> _ResultT:
        with self.place():
            return await self.start(work, *arguments)

    async def run_while_caller_waits(
        self, receive: Receive, work: Callable[[*_Args, Checkpoint], _ResultT], *arguments: *_Args
    ) -> _ResultT:
        """The work's last argument is a checkpoint, which raises once the caller has left."""
        left = threading.Event()

        def checkpoint() -> None:
            if left.is_set():
                raise ClientDisconnect

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            left.set()

        watcher = asyncio.create_task(watch())
        try:
            return await self.run(lambda: work(*arguments, checkpoint))
        finally:
            left.set()
            watcher.cancel()

    def close(self) -> None:
        self._executor.shutdown()
