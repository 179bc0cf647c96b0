"""Deciding when the store's garbage is vacuumed, and removing what dropped datasets left behind."""

import math
import threading
import time

from vicino.catalog.catalog import Catalog
from vicino.store.records import GARBAGE_BYTES, Head
from vicino.store.sql.reader import Reader
from vicino.store.sql.vacuum import sweep, vacuum

# A head is vacuumed one round after it was read, by when every healthy follower has passed its version.
ROUND_SECONDS = 2.0
_SWEEP_SECONDS = 60.0
_LEAST_GARBAGE, _GARBAGE_SHARE, _GARBAGE_SECONDS = 1_000, 0.2, 600.0


class Reclaimer:
    def __init__(self, catalog: Catalog, stopped: threading.Event) -> None:
        self._catalog, self._stopped = catalog, stopped
        self._swept_at = -math.inf
        # By uid: the head as the last round read it, and since when the dataset has had garbage.
        self._garbage: dict[str, tuple[Head, float]] = {}
        self._versions_of_last_rounds = (-1, -1)

    def step(self) -> None:
        """One round. While nothing is written, only one round a minute does anything."""
        version, now = self._catalog.state.stamp.version, time.monotonic()
        sweep_is_due = now - self._swept_at >= _SWEEP_SECONDS
        if sweep_is_due or self._versions_of_last_rounds != (version, version):
            self._vacuum_ripe(self._read_heads(), now)
            self._versions_of_last_rounds = self._versions_of_last_rounds[1], version
        if sweep_is_due:
            self._swept_at = now
            sweep(self._catalog.database)

    def _read_heads(self) -> list[Head]:
        """Cache folders that belong to none of them are removed. They are listed first, so no new one is among them."""
        folder = self._catalog.folder
        caches = set(folder.caches.iterdir())
        with self._catalog.database.reading() as connection:
            reader = Reader(connection)
            heads = reader.heads()
        for cache in caches - {folder.cache(reader.stamp.uid, head.uid) for head in heads}:
            folder.remove_cache(cache)
        return heads

    def _has_plenty_of_garbage(self, head: Head) -> bool:
        snapshot = self._catalog.state.snapshots.get(head.name)
        if snapshot is None:
            return False
        live = snapshot.table.count + snapshot.table.metadata_bytes // GARBAGE_BYTES
        return not live or head.garbage - head.purged_garbage >= max(_LEAST_GARBAGE, _GARBAGE_SHARE * live)

    def _vacuum_ripe(self, heads: list[Head], now: float) -> None:
        earlier, self._garbage = self._garbage, {}
        for head in heads:
            if head.garbage > head.purged_garbage:
                ripe, since = earlier.get(head.uid, (None, now))
                if ripe and (self._has_plenty_of_garbage(head) or now - since > _GARBAGE_SECONDS):
                    vacuum(self._catalog.database, ripe, self._stopped.is_set)
                    since = now
                self._garbage[head.uid] = (head, since)
