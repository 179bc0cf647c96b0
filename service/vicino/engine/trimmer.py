"""Returning freed memory to the system once a build has replaced a dataset's tail, or a dataset is dropped."""

import threading

from vicino.catalog.catalog import Catalog
from vicino.heap import trim_heap
from vicino.snapshot.snapshot import Snapshot

_ROUND_SECONDS, _BULK_ROWS = 2.0, 100_000


def _milestone(snapshot: Snapshot) -> tuple[str, object]:
    """It changes once much may have been freed: with the main segment, or where shards hold those, in a bulk load."""
    manifest = snapshot.segment_set.manifest
    if snapshot.segment_set.is_remote:
        return snapshot.head.uid, snapshot.head.next_seq // _BULK_ROWS
    return snapshot.head.uid, manifest and manifest.segments[0].file


class Trimmer:
    def __init__(self, catalog: Catalog, stopped: threading.Event) -> None:
        self._catalog, self._stopped = catalog, stopped
        self._milestones: set[tuple[str, object]] = set()
        self._seen_publications = -1

    def step(self) -> None:
        self._stopped.wait(_ROUND_SECONDS)
        if self._seen_publications == self._catalog.publications:
            return
        self._seen_publications = self._catalog.publications
        earlier, self._milestones = self._milestones, set(map(_milestone, self._catalog.state.snapshots.values()))
        if earlier != self._milestones:
            trim_heap()
