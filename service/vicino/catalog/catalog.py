"""Every dataset's current snapshot. A process keeps it by following the store, as a writer, a worker or a replica."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from vicino.catalog import loader
from vicino.catalog.overtaking import Overtaking
from vicino.catalog.state import State
from vicino.errors import StoreUnavailableError
from vicino.settings import ServerSettings
from vicino.snapshot.shard_protocol import Cluster
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import DatasetSettings
from vicino.store.disk.folder import DataFolder
from vicino.store.disk.manifest import Cache, Manifest, RequestedBuild, Signature
from vicino.store.disk.signals import NO_BUILDS
from vicino.store.records import Head, Stamp
from vicino.store.sql.database import Database
from vicino.store.sql.reader import Reader
from vicino.store.sql.upgrade import upgrade
from vicino.store.sql.writer import Transaction, transaction

_log = logging.getLogger(__name__)
_LOCK_POLL_SECONDS = 0.005


class _Builds(NamedTuple):
    """What a dataset's cache folder says, and the signatures of the files that say it."""

    files: tuple[Signature, Signature]
    manifest: Manifest | None
    requested_build: RequestedBuild | None

    def is_ahead_of(self, version: int) -> bool:
        return self.manifest is not None and self.manifest.read_at > version


class Catalog:
    def __init__(self, settings: ServerSettings, database: Database | None = None) -> None:
        self.settings = settings
        self.folder = DataFolder(settings.data_dir)
        self.database = database or Database(self.folder, settings.database_url)
        self.cluster: Cluster | None = None
        """Without one, a sharded dataset is held here like any other."""
        self.state = State()
        self.changed = threading.Event()
        self.publications = 0
        self.store_problem: str | None = None
        self._signals = self.folder.signals
        self._seen_writes, self._seen_builds = -1, NO_BUILDS
        self._seen_files: dict[Path, tuple[Signature, Signature]] = {}
        self._following, self._overtaking = threading.Lock(), Overtaking()
        # Snapshots share growing arrays, so one whose successor was begun and not published must be loaded anew.
        self._spoilt: set[str] = set()

    def open(self) -> None:
        upgrade(self.database)
        self.refresh()

    @property
    def is_behind(self) -> bool:
        """Whether another worker on this data folder has acknowledged something that this one has yet to see."""
        words = self._signals.words
        return words[0] > self._seen_writes or (words[1] != self._seen_builds.token and not self._is_held_up)

    def is_behind_on(self, name: str | None) -> bool:
        """As `is_behind`, but with a name only for what a query on that dataset or alias reads."""
        if not (is_behind := self.is_behind) or name is None:
            return is_behind
        # The count is read before the aliases, so that it never vouches for a swap that they lack.
        ahead, signals = self._overtaking.by_name.get(name), self._signals
        seen = max(self._seen_writes, ahead.writes) if ahead else self._seen_writes
        dataset = self.state.aliases.get(name, name)
        return max(signals.last_write_to(name), signals.last_write_to(dataset)) > seen or self._lacks_build(dataset)

    def _lacks_build(self, dataset: str) -> bool:
        return self._signals.has_build_of(dataset, self._seen_builds) and not self._is_held_up

    def state_for(self, name: str | None) -> State:
        """The newest state that a query on this name can read. It may hold no other dataset."""
        ahead = name and self._overtaking.by_name.get(name)
        return ahead.state if ahead else self.state

    @property
    def _is_held_up(self) -> bool:
        """Whether builds must wait for the store. The segments that they replace go on serving meanwhile."""
        return self.store_problem is not None or (self.database.is_late and self._following.locked())

    def catch_up(self, name: str | None = None) -> None:
        """Follow the other workers and the builds, without the store where that is possible. It never raises for it.

        With a name it may stop once `state_for` that name is up to date, and leave long reads to the background.
        """
        may_overtake = name is not None
        while self.is_behind_on(name):
            writes = self._signals.writes
            try:
                with self._noting_problems():
                    if name and may_overtake and self._overtaking.is_lent:
                        if self._overtake_meanwhile(name):
                            return
                        may_overtake = False
                    if self._following.acquire(timeout=_LOCK_POLL_SECONDS):
                        try:
                            if self._signals.writes <= self._seen_writes or self._follow_store(needed=name):
                                self._follow_builds()
                            return
                        finally:
                            self._following.release()
            except StoreUnavailableError:
                self._seen_writes = max(writes, self._seen_writes)
                return

    def _overtake_meanwhile(self, name: str) -> bool:
        writes = self._signals.writes
        with self._overtaking.borrowed() as is_lent, self.database.reading() as connection:
            return is_lent and self._overtake(name, Reader(connection), writes)

    def _overtake(self, name: str, reader: Reader, writes: int) -> bool:
        if self._lacks_build(self.state.aliases.get(name, name)):
            return False
        return self._overtaking.overtake(name, self.state, self._spoilt, reader, writes)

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
        if loaded:
            self._look_again(loaded)
        with self._noting_problems():
            self._follow_store(loaded)
            self._follow_builds()
        self.store_problem = None

    def _follow_store(self, loaded: Snapshot | None = None, needed: str | None = None) -> bool:
        """False when it brought only the `needed` dataset up to date, because the others would take long."""
        writes, ready = self._signals.writes, {loaded.head.uid: loaded} if loaded else {}
        with self.database.reading() as connection:
            reader = Reader(connection)
            if not (far := [head for head in self._far_ahead(reader) if head.uid not in ready]):
                self._follow(reader, ready)
            elif needed and self._overtake(needed, reader, writes):
                return False
            else:
                ready |= self._read_ahead(reader, far)
        if far:
            # Those that overtook have seen a later version than that reader did.
            writes = self._signals.writes
            with self.database.reading() as connection:
                self._follow(Reader(connection), ready)
        self._seen_writes = max(writes, self._seen_writes)
        return True

    def _far_ahead(self, reader: Reader) -> list[Head]:
        """The datasets that would take long to follow to this reader's version."""
        state = self.state
        if reader.stamp == state.stamp or reader.stamp.uid != state.stamp.uid:
            return []
        heads = reader.heads(since=state.stamp.version)
        return [head for head in heads if loader.is_far_behind(state.snapshots.get(head.name), head)]

    def _read_ahead(self, reader: Reader, heads: list[Head]) -> dict[str, Snapshot]:
        sound = self._sound_snapshots()
        # Taken out of the others' reach before they may overtake.
        for head in heads:
            self._spoilt.add(head.uid)
            self._overtaking.snapshots.pop(head.uid, None)
        with self._overtaking.lent():
            return {head.uid: self._next_snapshot(sound.get(head.uid), reader, head) for head in heads}

    def _follow_builds(self) -> None:
        if self._signals.words[1] == self._seen_builds.token:
            return
        builds = self._signals.builds
        # A snapshot must have reached the version that its segments were read at.
        published = self._changed_builds()
        if self._spoilt or any(found.is_ahead_of(self.state.stamp.version) for found in published.values()):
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

    def _sound_snapshots(self) -> dict[str, Snapshot]:
        """Each dataset's newest snapshot, by uid, which is the only one that may be extended."""
        published = {each.head.uid: each for each in self.state.snapshots.values() if each.head.uid not in self._spoilt}
        return published | self._overtaking.snapshots

    def _next_snapshot(self, snapshot: Snapshot | None, reader: Reader, head: Head) -> Snapshot:
        if snapshot is None or not loader.can_advance(snapshot, head):
            snapshot = self._load(reader, head)
            self._look_again(snapshot)
        elif snapshot.head.version != head.version:
            self._spoilt.add(head.uid)
            snapshot = loader.advance(snapshot, reader, head)
            if snapshot.segment_set.is_remote != self.is_sharded(snapshot.settings):
                return self._next_snapshot(None, reader, head)
        return snapshot

    def _follow(self, reader: Reader, ready: dict[str, Snapshot]) -> None:
        """Publish the reader's state. `ready` has snapshots to go on from, in place of their datasets' present ones."""
        state, stamp = self.state, reader.stamp
        if stamp == state.stamp and not self._spoilt and not ready:
            return
        sound, self._overtaking.snapshots = self._sound_snapshots() | ready, {}
        if stamp.uid != state.stamp.uid or stamp.version < state.stamp.version:
            state, sound = State(), {}
        reads_all = stamp.names_version != state.stamp.names_version or bool(self._spoilt or ready)
        snapshots, aliases = {} if reads_all else dict(state.snapshots), state.aliases
        for head in reader.heads(since=-1 if reads_all else state.stamp.version):
            snapshot = snapshots[head.name] = self._next_snapshot(sound.get(head.uid), reader, head)
            if loader.may_want_passed_over_build(state.snapshots.get(head.name, snapshot), snapshot):
                self._look_again(snapshot)
        if reads_all:
            names = {snapshot.head.uid: name for name, snapshot in snapshots.items()}
            aliases = {alias: names[uid] for alias, uid in reader.aliases().items()}
            caches = {snapshot.cache.path for snapshot in snapshots.values()}
            self._seen_files = {path: files for path, files in self._seen_files.items() if path in caches}
        self._publish(State(stamp, snapshots, aliases))
        self._overtaking.by_name = {}
        self._spoilt.clear()

    def is_sharded(self, settings: DatasetSettings) -> bool:
        return self.cluster is not None and settings.shards is not None

    def _load(self, reader: Reader, head: Head) -> Snapshot:
        cache = self._cache(reader.stamp, head)
        if self.cluster and self.is_sharded(reader.definition(head.uid).settings):
            return loader.load_sharded(reader, head, cache, self.cluster.shards_of(reader.stamp, head))
        return loader.load(reader, head, cache)

    def _cache(self, stamp: Stamp, head: Head) -> Cache:
        return Cache(self.folder.cache(stamp.uid, head.uid))

    def _look_again(self, snapshot: Snapshot) -> None:
        """Have the manifest read anew. It may have changed while the snapshot was loaded, or suit it only now."""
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

    @contextmanager
    def writing(self, versions: int = 1, first_points: loader.FirstPoints | None = None) -> Iterator[Transaction]:
        """One transaction, within which `state` is the store's latest. On leaving, it is durable and `state` has it.

        It takes as many `versions` as the requests that it stands for. `first_points` are those that its one
        change hands over, which then need not be read again.
        """
        with ExitStack() as held:
            writer = held.enter_context(transaction(self.database))
            if self._far_ahead(writer):
                # The write lock is every worker's and replica's, so a long read is done without it.
                held.close()
                self.refresh()
                writer = held.enter_context(transaction(self.database))
            if writer.stamp != self.state.stamp or self._spoilt:
                with self._following:
                    self._follow(writer, {})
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
            self._signals.announce_write(writer.names)
