"""A shard's own catalog: it follows one part of one dataset, and builds that part's segments by Ray tasks."""

import os
import time
from collections import deque
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import xxhash
from sqlalchemy import make_url

from vicino.builds.process import NICENESS, Order, Report, reason_of
from vicino.builds.segment_builder import build_segment
from vicino.catalog.catalog import Catalog
from vicino.catalog.state import State
from vicino.cluster.ray_adapter import Here, LostError, Pending
from vicino.errors import StoreUnavailableError
from vicino.settings import ServerSettings
from vicino.snapshot.snapshot import Snapshot
from vicino.store.disk.folder import DataFolder
from vicino.store.part import Part
from vicino.store.sql.database import Database

# A server's query may be a little behind the shard, and then needs points that a later write has deleted.
_KEPT_SECONDS, _KEPT_SNAPSHOTS = 10.0, 256


class Assignment(NamedTuple):
    """What a shard holds, and where the store is: PostgreSQL, or an SQLite file on the same machine."""

    store: str
    part: Part
    data_dir: Path
    database_url: str | None

    @property
    def name(self) -> str:
        """A store that was copied as a folder keeps its uid, so its place is part of the name. A password is not."""
        place = str(make_url(self.database_url) if self.database_url else self.data_dir)
        store = xxhash.xxh3_128_hexdigest(f"{self.store} {place}".encode())
        return f"{store}-{self.part.dataset}-{self.part.number}-of-{self.part.shards}"

    def database(self, own: Path) -> Database:
        if self.database_url is None and not (self.data_dir / "store.db").exists():
            raise StoreUnavailableError("its node cannot see the server's SQLite file; across machines, use PostgreSQL")
        return Database(DataFolder(own if self.database_url else self.data_dir), self.database_url, self.part)


class PartCatalog(Catalog):
    """It never writes. `recent` has the last few seconds' snapshots, the newest last."""

    def __init__(self, assignment: Assignment, folder: Path) -> None:
        settings = ServerSettings(data_dir=folder, database_url=assignment.database_url)
        super().__init__(settings, assignment.database(folder))
        self._recent: deque[tuple[float, Snapshot]] = deque(maxlen=_KEPT_SNAPSHOTS)

    @property
    def recent(self) -> list[Snapshot]:
        return [snapshot for _, snapshot in self._recent.copy()]

    def _publish(self, state: State) -> None:
        # Distances from different spaces cannot be merged, so no shard waits in the old one for its build.
        moved = {name: each.in_wanted_space(old_space_is_stale=True) for name, each in state.snapshots.items()}
        self._recent.extend((time.monotonic(), snapshot) for snapshot in moved.values())
        super()._publish(replace(state, snapshots=moved))

    def forget_old_snapshots(self) -> None:
        with self._following:
            while len(self._recent) > 1 and self._recent[1][0] < time.monotonic() - _KEPT_SECONDS:
                self._recent.popleft()


def _build(assignment: Assignment, order: Order) -> Report:
    os.nice(NICENESS)
    try:
        with closing(assignment.database(order.data_dir)) as database:
            return Report(done=True, segment=build_segment(database, order.path, order.job, lambda _: None))
    except Exception as error:
        return Report(done=True, error=reason_of(error))


class BuildTask:
    """Stands in for a build process. A task tells nothing until it ends, so its progress stays 0."""

    is_alive = True

    def __init__(self, here: Here, assignment: Assignment) -> None:
        self._here, self._assignment = here, assignment
        self._pending: Pending | None = None
        self._report = Report(done=True)

    def start(self, order: Order) -> None:
        self._report, self._pending = Report(), self._here.start_task(_build, self._assignment, order)

    @property
    def report(self) -> Report:
        try:
            if self._pending:
                self._report, self._pending = self._pending.result(0), None
        except TimeoutError:
            pass
        except LostError as error:
            self._report, self._pending = Report(done=True, error=f"the build's task died: {error}"), None
        return self._report

    def stop(self) -> None:
        if self._pending:
            self._pending.cancel()
