"""The datasets and aliases at one version."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from vicino.errors import NotFoundError, quoted
from vicino.snapshot.snapshot import Snapshot
from vicino.store.records import Stamp

_NO_STAMP = Stamp("", -1, -1)


@dataclass(frozen=True, slots=True)
class State:
    """A request resolves all its names in one state."""

    stamp: Stamp = _NO_STAMP
    snapshots: Mapping[str, Snapshot] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)

    def get(self, name: str) -> Snapshot | None:
        return self.snapshots.get(name) or self.snapshots.get(self.aliases.get(name, ""))

    def snapshot(self, name: str) -> Snapshot:
        if snapshot := self.get(name):
            return snapshot
        raise NotFoundError(f"no dataset is named {quoted(name)}; GET /v1/datasets lists them")
