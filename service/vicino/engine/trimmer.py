"""Returning freed memory to the system once a build has replaced a dataset's tail, or a dataset is dropped."""

import ctypes
import threading

from vicino.catalog.catalog import Catalog

_ROUND_SECONDS = 2.0
# Only glibc has this, and it is glibc that keeps the room of a bulk load's buffers for as long as the process lives.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


class Trimmer:
    def __init__(self, catalog: Catalog, stopped: threading.Event) -> None:
        self._catalog, self._stopped = catalog, stopped
        self._main_segments: set[str] = set()
        self._seen_publications = -1

    def step(self) -> None:
        self._stopped.wait(_ROUND_SECONDS)
        if self._seen_publications == self._catalog.publications:
            return
        self._seen_publications = self._catalog.publications
        manifests = (snapshot.segment_set.manifest for snapshot in self._catalog.state.snapshots.values())
        earlier, self._main_segments = self._main_segments, {each.segments[0].file for each in manifests if each}
        if _malloc_trim and earlier != self._main_segments:
            _malloc_trim(0)
