"""The background threads: every process follows the store, and whichever holds the lock builds and reclaims space."""

import logging
import math
import threading
import time
from collections.abc import Callable

from vicino.builds.scheduler import BuildScheduler
from vicino.catalog import loader
from vicino.catalog.catalog import Catalog
from vicino.engine.column_warmer import ColumnWarmer
from vicino.engine.expirer import EXPIRY_ROUND_SECONDS, expire
from vicino.engine.reclaimer import ROUND_SECONDS, Reclaimer
from vicino.engine.scrubber import Scrubber
from vicino.engine.trimmer import Trimmer
from vicino.errors import VicinoError
from vicino.store.sql.notifications import listen

_log = logging.getLogger(__name__)

_TICK_SECONDS, _POLL_SECONDS = 0.05, 0.5
# Reading several commits costs little more than reading one, so under steady writes they are left to gather.
_GATHER_SECONDS = 0.03
# Datasets take turns to have their files checked, so that an idle server's work does not grow with their number.
_CHECKS_PER_POLL = 16


class Background:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._scheduler = catalog, BuildScheduler(catalog)
        self._stopped, self._notified = threading.Event(), threading.Event()
        self._leadership, self._leads = catalog.folder.lock("builder"), False
        self._reclaimer = Reclaimer(catalog, self._stopped)
        self._scrubber = Scrubber(catalog, self._stopped)
        self._polled_at = -math.inf
        self._heard_version = -1
        self._unchecked: list[str] = []
        self._threads: list[threading.Thread] = []

    @property
    def store_problem(self) -> str | None:
        return self._catalog.store_problem

    def start(self) -> None:
        warmer, trimmer = ColumnWarmer(self._catalog, self._stopped), Trimmer(self._catalog, self._stopped)
        loops = [self._follow, self._build, self._reclaim, self._scrub, self._expire, warmer.step, trimmer.step]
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
            self._check_some_segments()

    def _check_some_segments(self) -> None:
        snapshots = self._catalog.state.snapshots
        self._unchecked = self._unchecked or list(snapshots)
        for _ in range(min(_CHECKS_PER_POLL, len(self._unchecked))):
            if (snapshot := snapshots.get(self._unchecked.pop())) and loader.has_altered_segment(snapshot):
                self._catalog.reload(snapshot.head.uid)

    def _build(self) -> None:
        self._leads = self._leads or self._leadership.acquire(wait=False)
        # Without the store every attempt would fail, and count against the dataset.
        if not self._leads or self.store_problem:
            self._stopped.wait(_POLL_SECONDS)
            return
        self._catalog.changed.clear()
        self._scheduler.step()
        # Writes may come by the thousand a second, and need not each be looked at.
        self._stopped.wait(_TICK_SECONDS / 2)
        self._catalog.changed.wait(_TICK_SECONDS)

    def _reclaim(self) -> None:
        if not self._stopped.wait(ROUND_SECONDS) and self._leads:
            self._reclaimer.step()

    def _expire(self) -> None:
        if not self._stopped.wait(EXPIRY_ROUND_SECONDS) and self._leads and not self.store_problem:
            expire(self._catalog)

    def _scrub(self) -> None:
        if self._scrubber.wait() and self._leads:
            self._scrubber.step()
