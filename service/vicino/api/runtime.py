"""One server process's long-lived parts: starting and stopping them, and waiting for what a request needs."""

import asyncio
import gc
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from vicino.api.pools import Pool
from vicino.api.query_batcher import QueryBatcher
from vicino.api.write_batcher import WriteBatcher
from vicino.catalog.catalog import Catalog, State
from vicino.engine.background import Background
from vicino.engine.demo import load_demo
from vicino.errors import UnavailableError, VersionNotReachedError, VicinoError
from vicino.monitoring.counters import Refusals, RequestCounters, clear_counters
from vicino.monitoring.replayer import Replayer
from vicino.settings import ServerSettings, usable_cores

_log = logging.getLogger(__name__)

_MIN_VERSION_SECONDS, _STARTUP_WAIT_SECONDS = 5.0, 5.0
_VERSION_POLL_SECONDS, _OPEN_RETRY_SECONDS = 0.002, 1.0


class Runtime:
    def __init__(self, settings: ServerSettings) -> None:
        self.settings, self.catalog = settings, Catalog(settings)
        self.background = Background(self.catalog)
        self._replayer = Replayer(self.catalog, settings.live_recall_share)
        # Apart, so that neither a stalled store nor a long measurement can starve the queries.
        self.reads = Pool("reads", usable_cores() + 2, settings.max_queue)
        self.writes = Pool("writes", 4, settings.max_queue)
        self.write_batcher = WriteBatcher(self.catalog, self.writes)
        self.query_batcher = QueryBatcher()
        self.studies = Pool("measurements", 2, min(8, settings.max_queue))
        self.not_ready: str | None = "the datasets are being loaded"
        self._loaded = asyncio.Event()
        self._catching_up = asyncio.Lock()
        self._counters: dict[str, RequestCounters] = {}
        self._serving = self.catalog.folder.lock("serving")
        self._serving.share(when_alone=lambda: clear_counters(self.catalog.folder))
        self.refusals = Refusals(self.catalog.folder)

    def _open(self) -> None:
        self.catalog.open()
        if self.settings.demo:
            load_demo(self.catalog)
        self.background.start()
        self._replayer.start()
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
                _log.info("ready, with %d datasets", len(self.catalog.state.snapshots))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Loads in the background, so that health checks are answered meanwhile."""
        loading = asyncio.create_task(self._load())
        try:
            yield
        finally:
            loading.cancel()
            for pool in (self.writes, self.studies, self.reads):
                pool.close()
            self._replayer.stop()
            self.background.stop()
            self.catalog.database.close()
            self._serving.release()

    async def ready(self) -> None:
        if self.not_ready:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._loaded.wait(), _STARTUP_WAIT_SECONDS)
            if self.not_ready:
                raise UnavailableError(f"the server is not ready: {self.not_ready}")

    async def state(self, min_version: int | None = None) -> State:
        """A state with every write that any worker here has acknowledged, and at least `min_version`."""
        await self.ready()
        catalog = self.catalog
        if catalog.is_behind:
            async with self._catching_up:
                if catalog.is_behind:
                    await asyncio.to_thread(catalog.catch_up)
        deadline = time.monotonic() + _MIN_VERSION_SECONDS
        while min_version and catalog.state.stamp.version < min_version:
            if time.monotonic() > deadline:
                raise VersionNotReachedError(
                    f"min_version: got {min_version}, but this server is at {catalog.state.stamp.version} "
                    f"after waiting {_MIN_VERSION_SECONDS:g} seconds"
                )
            await asyncio.sleep(_VERSION_POLL_SECONDS)
        return catalog.state

    def record(self, name: str, operation: str, seconds: float | None) -> None:
        """Count a request on a dataset that exists; None for one that failed."""
        snapshot = self.catalog.state.get(name)
        if snapshot is None:
            return
        counters = self._counters.get(snapshot.head.uid)
        if counters is None:
            living = {other.head.uid for other in self.catalog.state.snapshots.values()}
            self._counters = {uid: kept for uid, kept in self._counters.items() if uid in living}
            counters = self._counters[snapshot.head.uid] = RequestCounters(snapshot.cache.path)
        if seconds is None:
            counters.failed(operation)
        else:
            counters.succeeded(operation, seconds)
