"""Checking the vectors that segments leave on disk, which a start takes on trust so that it need not read them."""

import logging
import os
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from vicino.catalog.catalog import Catalog
from vicino.store.disk.segment_file import DamagedSegmentError, scrub

_log = logging.getLogger(__name__)
_FIRST_SECONDS, _ROUND_SECONDS = 900.0, 86_400.0
_BYTES_A_SECOND = 32 << 20


class Scrubber:
    def __init__(self, catalog: Catalog, stopped: threading.Event) -> None:
        self._catalog, self._stopped = catalog, stopped
        self._due_at = time.monotonic() + _FIRST_SECONDS

    def wait(self) -> bool:
        """Until the next round is due. False if the server stops first."""
        stopped = self._stopped.wait(max(0.0, self._due_at - time.monotonic()))
        self._due_at = time.monotonic() + _ROUND_SECONDS
        return not stopped

    def step(self) -> None:
        paths = [
            snapshot.cache.path / info.file
            for snapshot in self._catalog.state.snapshots.values()
            for segment in snapshot.segment_set.segments
            if (info := segment.data.info) and segment.data.is_on_disk
        ]
        for path in paths:
            self._check(path)

    def _check(self, path: Path) -> None:
        try:
            with closing(scrub(path)) as reads:
                for size in reads:
                    if self._stopped.wait(size / _BYTES_A_SECOND):
                        return
        except DamagedSegmentError as error:
            # A build may have replaced it. If not, a new time of change has every worker verify it and drop it.
            with suppress(FileNotFoundError):
                os.utime(path)
                _log.warning("%s", error)
