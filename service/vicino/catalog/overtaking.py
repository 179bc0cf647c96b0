"""Bringing one dataset up to date ahead of the others, so that its queries need not wait while an import is read."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from vicino.catalog import loader
from vicino.catalog.state import State
from vicino.snapshot.snapshot import Snapshot
from vicino.store.sql.reader import Reader


class Ahead(NamedTuple):
    """A state of one dataset alone, which has the first `writes` of the data folder's commits."""

    state: State
    writes: int


class Overtaking:
    """Only one thread at a time may extend a snapshot. That is whoever follows the store, unless it lends the right.

    `snapshots` has the newest snapshot of each dataset that is ahead, by uid, for the follower to go on from.
    """

    def __init__(self) -> None:
        self.by_name: dict[str, Ahead] = {}
        self.snapshots: dict[str, Snapshot] = {}
        self._lock = threading.Lock()
        self.is_lent = False

    @contextmanager
    def lent(self) -> Iterator[None]:
        self.is_lent = True
        try:
            yield
        finally:
            with self._lock:
                self.is_lent = False

    @contextmanager
    def borrowed(self) -> Iterator[bool]:
        with self._lock:
            yield self.is_lent

    def overtake(self, name: str, state: State, spoilt: set[str], reader: Reader, writes: int) -> bool:
        """False when the name now stands for another dataset, or for one that has much to read itself."""
        if (seen := state.get(name)) is None or reader.stamp.uid != state.stamp.uid:
            return False
        uid = seen.head.uid
        snapshot = self.snapshots.get(uid) or (None if uid in spoilt else seen)
        head = next((head for head in reader.heads() if head.uid == uid), None)
        if not (snapshot and head) or (name != head.name and reader.aliases().get(name) != uid):
            return False
        if loader.is_far_behind(seen, head) or not loader.can_advance(snapshot, head):
            return False
        if snapshot.head.version != head.version:
            spoilt.add(uid)
            self.snapshots.pop(uid, None)
            snapshot = self.snapshots[uid] = loader.advance(snapshot, reader, head)
        self.by_name[name] = Ahead(State(reader.stamp, {head.name: snapshot}, {name: head.name}), writes)
        return True
