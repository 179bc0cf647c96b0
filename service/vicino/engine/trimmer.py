"""Returning freed memory to the system once a build has replaced a dataset's tail, or a dataset is dropped."""

import threading

from vicino.catalog.catalog import Catalog
from vicino.heap import trim_heap

_ROUND_SECONDS = 2.0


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
        if earlier != self._main_segments:
            trim_heap()
