"""The engine as an event loop sees it: starting and stopping it, and the threads that its blocking methods run on."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from starlette.types import Receive

from vicino.api.pools import Pool
from vicino.api.write_batcher import WriteBatcher
from vicino.engine.engine import Engine
from vicino.engine.operations import Operation
from vicino.engine.queries import query_steps
from vicino.engine.waits import pauses_until_version, version_wanted
from vicino.errors import UnavailableError, VicinoError
from vicino.messages.common import Read
from vicino.settings import ServerSettings, usable_cores
from vicino.snapshot.points import Rendered, to_json
from vicino.steps import Checkpoint, Steps, advance, finish

_log = logging.getLogger(__name__)
_ResultT = TypeVar("_ResultT")
_Args = TypeVarTuple("_Args")

# A query may hold the event loop for this long, by estimate. Handing a quicker one to a thread would cost more.
INLINE_NANOSECONDS = 1_000_000
_STARTUP_WAIT_SECONDS, _OPEN_RETRY_SECONDS = 5.0, 1.0


class Runtime:
    def __init__(self, settings: ServerSettings) -> None:
        self.settings, self.engine = settings, Engine(settings)
        self._catalog = self.engine.catalog
        # The pools are apart, so that neither a stalled store nor a long measurement can starve the queries.
        self.reads = Pool("reads", usable_cores() + 2, settings.max_queue)
        self.writes = Pool("writes", 4, settings.max_queue)
        self.measurements = Pool("measurements", 2, min(8, settings.max_queue))
        self.write_batcher = WriteBatcher(self._catalog, self.writes)
        self.not_ready: str | None = "the datasets are being loaded"
        self._loaded = asyncio.Event()
        self._catching_up = WeakValueDictionary[str | None, asyncio.Lock]()

    def _open(self) -> None:
        self.engine.open()
        # What exists now lives for good, and a full collection that walked it would stall a request for 50 ms.
        gc.freeze()

    async def _load(self) -> None:
        while not self._loaded.is_set():
            try:
                await self.writes.run(self._open)
            except Exception as error:
                if str(error) != self.not_ready:
                    _log.error("not ready: %s", error, exc_info=not isinstance(error, VicinoError))
                self.not_ready = str(error)
                await asyncio.sleep(_OPEN_RETRY_SECONDS)
            else:
                self.not_ready = None
                self._loaded.set()
                _log.info("ready, with %d datasets", len(self.engine.state.snapshots))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Loads in the background, so that health checks are answered meanwhile."""
        loading = asyncio.create_task(self._load())
        try:
            yield
        finally:
            loading.cancel()
            for pool in (self.writes, self.measurements, self.reads):
                pool.close()
            self.engine.close()

    async def ready(self) -> None:
        if self.not_ready:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._loaded.wait(), _STARTUP_WAIT_SECONDS)
            if self.not_ready:
                raise UnavailableError(f"the server is not ready: {self.not_ready}")

    async def catch_up(self, min_version: int | None = None, name: str | None = None) -> None:
        """As `Engine.catch_up`, without holding a thread while it waits."""
        await self.ready()
        if self._catalog.is_behind_on(name):
            async with self._catching_up.setdefault(name, asyncio.Lock()):
                if self._catalog.is_behind_on(name):
                    await asyncio.to_thread(self._catalog.catch_up, name)
        for pause in pauses_until_version(self._catalog, min_version or 0, name):
            await asyncio.sleep(pause)

    async def read(self, min_version: int | None, method: Callable[[*_Args], _ResultT], *arguments: *_Args) -> _ResultT:
        """Call one of the engine's reading methods on a thread, once the state is fresh enough."""
        await self.catch_up(min_version)
        return await self.reads.run(method, *arguments)

    async def answer(
        self, operation: Operation, name: str, request: Read, receive: Receive, min_version: int | None = None
    ) -> bytes:
        """A query's reply. It begins on the event loop, and goes on in a thread once its steps grow costly."""
        if (wanted := version_wanted(request, min_version)) or self.not_ready or self._catalog.is_behind:
            await self.catch_up(wanted, name)
        steps = query_steps(self._catalog, operation, name, request)
        if done := advance(steps, INLINE_NANOSECONDS):
            return to_json(done.result)
        return await self.finish_on_thread(steps, receive)

    async def finish_on_thread(self, steps: Steps[Rendered], receive: Receive) -> bytes:
        return await self.reads.run_while_caller_waits(receive, _finished_reply, steps)


def _finished_reply(steps: Steps[Rendered], checkpoint: Checkpoint) -> bytes:
    return to_json(finish(steps, checkpoint))
