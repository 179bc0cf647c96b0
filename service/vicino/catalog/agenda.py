"""Which datasets a background loop has yet to attend to, so that idle ones cost it nothing."""

from typing import Generic, TypeVar
from weakref import WeakSet

from vicino.catalog.catalog import Catalog
from vicino.snapshot.snapshot import Snapshot

_NoteT = TypeVar("_NoteT")


class Agenda(Generic[_NoteT]):
    """A dataset is due from each new snapshot until that one is settled. It keeps no snapshot alive.

    `notes` is for what the loop remembers of each dataset, by uid. A dropped dataset's note is removed.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._seen_publications = -1
        self._settled = WeakSet[Snapshot]()
        self._due: list[str] = []
        self.notes: dict[str, _NoteT] = {}

    def due(self) -> list[Snapshot]:
        publications, snapshots = self._catalog.publications, self._catalog.state.snapshots
        if publications != self._seen_publications:
            self._seen_publications, self._due = publications, list(snapshots)
            for uid in self.notes.keys() - {snapshot.head.uid for snapshot in snapshots.values()}:
                del self.notes[uid]
        self._due = [name for name in self._due if name in snapshots and snapshots[name] not in self._settled]
        return [snapshots[name] for name in self._due]

    def settle(self, snapshot: Snapshot) -> None:
        self._settled.add(snapshot)
