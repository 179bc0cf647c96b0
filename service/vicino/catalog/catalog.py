"""Every dataset's current snapshot. A process keeps it by following the store, as a writer, a worker or a replica."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from vicino.catalog import loader
from vicino.errors import NotFoundError, StoreUnavailableError, quoted
from vicino.settings import ServerSettings
from vicino.snapshot.snapshot import Snapshot
from vicino.store.disk.folder import DataFolder
from vicino.store.disk.manifest import Cache, Manifest, RequestedBuild, Signature
from vicino.store.records import Head, Stamp
from vicino.store.sql.database import Database
from vicino.store.sql.reader import Reader
from vicino.store.sql.upgrade import upgrade
from vicino.store.sql.writer import Transaction, transaction

_log = logging.getLogger(__name__)
_NO_STAMP = Stamp("", -1, -1)
_ROWS_READ_UNDER_LOCK = 10_000
_LOCK_POLL_SECONDS = 0.05


class _Builds(NamedTuple):
    """What a dataset's cache folder says, and the signatures of the files that say it."""

    files: tuple[Signature, Signature]
    manifest: Manifest | None
    requested_build: RequestedBuild | None

    def is_ahead_of(self, version: int) -> bool:
        return self.manifest is not None and any(segment.read_at > version for segment in self.manifest.segments)


@dataclass(frozen=True, slots=True)
class State:
    """The whole store at one version. A request resolves all its names in one state."""

    stamp: Stamp = _NO_STAMP
    snapshots: Mapping[str, Snapshot] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)

    def get(self, name: str) -> Snapshot | None:
        return self.snapshots.get(name) or self.snapshots.get(self.aliases.get(name, ""))

    def snapshot(self, name: str) -> Snapshot:
        if snapshot := self.get(name):
            return snapshot
        raise NotFoundError(f"no dataset is named {quoted(name)}; GET /v1/datasets lists them")


class Catalog:
    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.folder = DataFolder(settings.data_dir)
        self.database = Database(self.folder, settings.database_url)
        self.state = State()
        self.changed = threading.Event()
        self.publications = 0
        self.store_problem: str | None = None
        self._signals = self.folder.signals
        self._seen_writes = self._seen_builds = -1
        self._seen_files: dict[Path, tuple[Signature, Signature]] = {}
        self._following = threading.Lock()
        # Snapshots share growing arrays, so one whose successor was begun and not published must be loaded anew.
        self._spoilt: set[str] = set()

    def open(self) -> None:
        upgrade(self.database)
        self.refresh()

    @property
    def is_behind(self) -> bool:
        """Whether another worker on this data folder has acknowledged something that this one has yet to see."""
        words = self._signals.words
        return words[0] > self._seen_writes or (words[1] != self._seen_builds and not self._is_held_up)

    @property
    def _is_held_up(self) -> bool:
        """Whether builds must wait for the store. The segments that they replace go on serving meanwhile."""
        return self.store_problem is not None or (self.database.is_late and self._following.locked())

    def catch_up(self) -> None:
        """Follow the other workers and the builds, without the store where that is possible. It never raises for it."""
        while self.is_behind:
            if self._following.acquire(timeout=_LOCK_POLL_SECONDS):
                writes = self._signals.writes
                try:
                    with self._noting_problems():
                        if writes > self._seen_writes:
                            self._follow_store()
                        self._follow_builds()
                except StoreUnavailableError:
                    self._seen_writes = max(writes, self._seen_writes)
                finally:
                    self._following.release()
                return

    def refresh(self) -> None:
        """Follow the store itself, and the builds."""
        with self._following:
            self._refresh()

    def poll(self) -> None:
        """Refresh if anything calls for it. Finding that out holds no lock, since the store may not answer."""
        with self._noting_problems(), self.database.reading() as connection:
            stamp = Reader(connection).stamp
        if stamp != self.state.stamp or self._spoilt or self.store_problem:
            self.refresh()

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except StoreUnavailableError as error:
            self.store_problem = error.detail
            raise

    def _refresh(self, loaded: Snapshot | None = None) -> None:
        with self._noting_problems():
            self._follow_store(loaded)
            self._follow_builds()
        self.store_problem = None

    def _follow_store(self, loaded: Snapshot | None = None) -> None:
        writes = self._signals.writes
        with self.database.reading() as connection:
            self._follow(Reader(connection), loaded)
        self._seen_writes = max(writes, self._seen_writes)

    def _follow_builds(self) -> None:
        if (builds := self._signals.builds) == self._seen_builds:
            return
        published = self._changed_builds()
        # A snapshot must have reached the version that its segments were read at.
        if any(found.is_ahead_of(self.state.stamp.version) for found in published.values()):
            self._follow_store()
        self._adopt(published)
        self._seen_builds = builds

    def _changed_builds(self) -> dict[Path, _Builds]:
        return {
            snapshot.cache.path: _Builds(files, snapshot.cache.read(Manifest), snapshot.cache.read(RequestedBuild))
            for snapshot in self.state.snapshots.values()
            if (files := snapshot.cache.signatures()) != self._seen_files.get(snapshot.cache.path)
        }

    def _adopt(self, published: dict[Path, _Builds]) -> None:
        snapshots, seen = dict(self.state.snapshots), {}
        for name, snapshot in snapshots.items():
            if snapshot.cache.path in published:
                seen[snapshot.cache.path], manifest, requested_build = found = published[snapshot.cache.path]
                if found.is_ahead_of(self.state.stamp.version):
                    _log.warning("the segments of %s are ahead of the store, which must have been restored", name)
                    snapshot.cache.remove(Manifest)
                    manifest = None
                snapshots[name] = loader.with_builds(snapshot, manifest, requested_build)
        if published:
            self._publish(replace(self.state, snapshots=snapshots))
            self._seen_files |= seen

    def _follow(self, reader: Reader, loaded: Snapshot | None = None) -> None:
        """Publish the reader's state. `loaded` is a snapshot to go on from, in place of its dataset's present one."""
        state, stamp = self.state, reader.stamp
        if stamp == state.stamp and not self._spoilt and not loaded:
            return
        if stamp.uid != state.stamp.uid or stamp.version < state.stamp.version:
            state, loaded = State(), None
        sound = {
            snapshot.head.uid: snapshot
            for snapshot in state.snapshots.values()
            if snapshot.head.uid not in self._spoilt
        }
        if loaded:
            sound[loaded.head.uid] = loaded
            self._look_again(loaded)
        reads_all = stamp.names_version != state.stamp.names_version or bool(self._spoilt or loaded)
        snapshots, aliases = {} if reads_all else dict(state.snapshots), state.aliases
        for head in reader.heads(since=-1 if reads_all else state.stamp.version):
            snapshot = sound.get(head.uid)
            if snapshot is None or not loader.can_advance(snapshot, head):
                snapshot = self._load(reader, head)
                self._look_again(snapshot)
            elif snapshot.head.version != head.version:
                self._spoilt.add(head.uid)
                snapshot = loader.advance(snapshot, reader, head)
            snapshots[head.name] = snapshot
        if reads_all:
            names = {snapshot.head.uid: name for name, snapshot in snapshots.items()}
            aliases = {alias: names[uid] for alias, uid in reader.aliases().items()}
            caches = {snapshot.cache.path for snapshot in snapshots.values()}
            self._seen_files = {path: files for path, files in self._seen_files.items() if path in caches}
        self._publish(State(stamp, snapshots, aliases))
        self._spoilt.clear()

    def _load(self, reader: Reader, head: Head) -> Snapshot:
        return loader.load(reader, head, self._cache(reader.stamp, head))

    def _cache(self, stamp: Stamp, head: Head) -> Cache:
        return Cache(self.folder.cache(stamp.uid, head.uid))

    def _look_again(self, snapshot: Snapshot) -> None:
        """A manifest may have come or gone while the snapshot was loaded."""
        self._seen_files.pop(snapshot.cache.path, None)
        self._signals.announce_build()

    def _publish(self, state: State) -> None:
        self.state = state
        self.publications += 1
        self.changed.set()

    def reload(self, uid: str) -> None:
        """Load a dataset anew. That can take seconds, so it holds no lock that a write or a query would wait for."""
        with self.database.reading() as connection:
            reader = Reader(connection)
            loaded = next((self._load(reader, head) for head in reader.heads() if head.uid == uid), None)
        with self._following:
            self._refresh(loaded if reader.stamp.uid == self.state.stamp.uid else None)

    def _is_far_behind(self, reader: Reader) -> bool:
        """Whether following this reader would take much longer than a write."""
        state, rows = self.state, 0
        if reader.stamp == state.stamp:
            return False
        for head in reader.heads(since=state.stamp.version):
            snapshot = state.snapshots.get(head.name)
            rows += head.next_seq - (snapshot.head.next_seq if snapshot and loader.can_advance(snapshot, head) else 0)
        return rows > _ROWS_READ_UNDER_LOCK

    @contextmanager
    def writing(self, versions: int = 1, first_points: loader.FirstPoints | None = None) -> Iterator[Transaction]:
        """One transaction, within which `state` is the store's latest. On leaving, it is durable and `state` has it.

        It takes as many `versions` as the requests that it stands for. `first_points` are those that its one
        change hands over, which then need not be read again.
        """
        with ExitStack() as held:
            writer = held.enter_context(transaction(self.database))
            if self._is_far_behind(writer):
                # The write lock is every worker's and replica's, so a long read is done without it.
                held.close()
                self.refresh()
                writer = held.enter_context(transaction(self.database))
            if writer.stamp != self.state.stamp or self._spoilt:
                with self._following:
                    self._follow(writer)
            writer.version = writer.stamp.version + versions
            yield writer
            for change in writer.changes:
                if change.edit and (snapshot := self.state.snapshots.get(change.head.name)):
                    writer.add_garbage(change.head.uid, snapshot.table.bytes_freed_by(change.edit))
            writer.commit()
            if writer.raises_version:
                with self._following:
                    self._absorb(writer, first_points)

    def _absorb(self, writer: Transaction, first_points: loader.FirstPoints | None) -> None:
        """Show a commit here, and then to the other workers. It is stored, so nothing here may fail its request."""
        state, writes = self.state, self._signals.writes + 1
        try:
            if state.stamp == writer.stamp and not writer.renames and not self._spoilt:
                snapshots = dict(state.snapshots)
                for change in writer.changes:
                    self._spoilt.add(change.head.uid)
                    snapshots[change.head.name] = snapshots[change.head.name].after(change)
                self._publish(State(state.stamp._replace(version=writer.version), snapshots, state.aliases))
                self._spoilt.clear()
            elif first_points:
                (change,) = writer.changes
                self._refresh(first_points.snapshot_after(change, self._cache(writer.stamp, change.head)))
            else:
                self._refresh()
            self._seen_writes = writes
        except (StoreUnavailableError, MemoryError) as error:
            _log.warning("a commit shows only once it can be read back: %r", error)
        finally:
            self._signals.writes = writes
