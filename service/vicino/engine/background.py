"""The background threads: every process follows the store, and whichever holds the lock builds and reclaims space."""

import logging
import threading
import time
from collections.abc import Callable

from vicino.builds.scheduler import BuildScheduler
from vicino.catalog import loader
from vicino.catalog.catalog import Catalog
from vicino.engine.column_warmer import ColumnWarmer
from vicino.engine.trimmer import Trimmer
from vicino.errors import VicinoError
from vicino.store.records import GARBAGE_BYTES, Head
from vicino.store.sql.notifications import listen
from vicino.store.sql.reader import Reader
from vicino.store.sql.vacuum import sweep, vacuum

_log = logging.getLogger(__name__)

_TICK_SECONDS, _POLL_SECONDS, _SWEEP_SECONDS = 0.05, 0.5, 60.0
# Reading several commits costs little more than reading one, so under steady writes they are left to gather.
_GATHER_SECONDS = 0.03
# A head is vacuumed one round after it was read, by when every healthy follower has passed its version.
_VACUUM_ROUND_SECONDS = 2.0
_GARBAGE_ROWS, _GARBAGE_SHARE, _GARBAGE_SECONDS = 1_000, 0.2, 600.0


class Background:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._scheduler = catalog, BuildScheduler(catalog)
        self._stopped, self._notified = threading.Event(), threading.Event()
        self._leadership, self._leads = catalog.folder.lock("builder"), False
        self._polled_at = self._swept_at = -_SWEEP_SECONDS
        self._heard_version = -1
        self._garbage: dict[str, tuple[Head, float]] = {}
        self._threads: list[threading.Thread] = []

    @property
    def store_problem(self) -> str | None:
        return self._catalog.store_problem

    def start(self) -> None:
        warmer, trimmer = ColumnWarmer(self._catalog, self._stopped), Trimmer(self._catalog, self._stopped)
        loops = [self._follow, self._build, self._reclaim, warmer.step, trimmer.step]
        self._threads = [threading.Thread(target=self._repeat, args=(step,), daemon=True) for step in loops]
        if not self._catalog.database.embedded:
            arguments = (self._catalog.database, self._hear, self._stopped)
            self._threads.append(threading.Thread(target=listen, args=arguments, daemon=True))
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        for event in (self._stopped, self._notified, self._catalog.changed):
            event.set()
        for thread in self._threads:
            thread.join()
        self._scheduler.stop()
        self._leadership.release()

    def _repeat(self, step: Callable[[], None]) -> None:
        last_problem = None
        while not self._stopped.is_set():
            try:
                step()
                last_problem = None
            except Exception as error:
                if str(error) != last_problem:
                    _log.warning("background work is held up: %s", error, exc_info=not isinstance(error, VicinoError))
                last_problem = str(error)
                self._stopped.wait(_POLL_SECONDS)

    def _hear(self, version: int) -> None:
        self._heard_version = version
        self._notified.set()

    def _follow(self) -> None:
        catalog = self._catalog
        self._notified.wait(_TICK_SECONDS)
        self._notified.clear()
        notified = self._heard_version > catalog.state.stamp.version
        polling = time.monotonic() - self._polled_at >= _POLL_SECONDS
        if not (notified or polling):
            catalog.catch_up()
            return
        if notified:
            catalog.refresh()
            self._stopped.wait(_GATHER_SECONDS)
        if polling:
            catalog.poll()
            self._polled_at = time.monotonic()
            for snapshot in catalog.state.snapshots.values():
                if loader.has_altered_segment(snapshot):
                    catalog.reload(snapshot.head.uid)

    def _build(self) -> None:
        self._leads = self._leads or self._leadership.acquire(wait=False)
        # Without the store every attempt would fail, and count against the dataset.
        if not self._leads or self.store_problem:
            self._stopped.wait(_POLL_SECONDS)
            return
        self._catalog.changed.clear()
        self._scheduler.step()
        # Writes may come by the thousand a second, and need not each be looked at.
        self._stopped.wait(_TICK_SECONDS / 5)
        self._catalog.changed.wait(_TICK_SECONDS)

    def _reclaim(self) -> None:
        if self._stopped.wait(_VACUUM_ROUND_SECONDS) or not self._leads:
            return
        catalog, now = self._catalog, time.monotonic()
        caches = set(catalog.folder.caches.iterdir())
        with catalog.database.reading() as connection:
            reader = Reader(connection)
            heads = reader.heads()
        for cache in caches - {catalog.folder.cache(reader.stamp.uid, head.uid) for head in heads}:
            catalog.folder.remove_cache(cache)
        earlier, self._garbage = self._garbage, {}
        for head in heads:
            garbage, snapshot = head.garbage - head.purged_garbage, catalog.state.snapshots.get(head.name)
            if not garbage or snapshot is None:
                continue
            ripe, since = earlier.get(head.uid, (None, now))
            live = snapshot.table.count + snapshot.table.metadata_bytes // GARBAGE_BYTES
            plenty = garbage >= max(_GARBAGE_ROWS, _GARBAGE_SHARE * live) or not live
            if ripe and (plenty or now - since > _GARBAGE_SECONDS):
                vacuum(catalog.database, ripe, self._stopped.is_set)
                since = now
            self._garbage[head.uid] = (head, since)
        if now - self._swept_at >= _SWEEP_SECONDS:
            self._swept_at = now
            sweep(catalog.database)
