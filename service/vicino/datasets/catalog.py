"""Every dataset's current view. A process keeps it by following the store, as a writer, a worker or a replica."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from vicino.datasets import following
from vicino.datasets.view import View
from vicino.errors import NotFoundError, StoreUnavailableError, quoted
from vicino.settings import ServerSettings
from vicino.store.database import Database
from vicino.store.folder import DataFolder
from vicino.store.manifest import BuildWish, Cache, Manifest, Signature
from vicino.store.reader import Reader
from vicino.store.records import Head, Stamp
from vicino.store.upgrade import upgrade
from vicino.store.writer import Transaction, transaction

_log = logging.getLogger(__name__)
_NO_STAMP = Stamp("", -1, -1)


@dataclass(frozen=True, slots=True)
class State:
    """The whole store at one version. A request resolves all its names in one state."""

    stamp: Stamp = _NO_STAMP
    views: Mapping[str, View] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)

    def get(self, name: str) -> View | None:
        return self.views.get(name) or self.views.get(self.aliases.get(name, ""))

    def view(self, name: str) -> View:
        if view := self.get(name):
            return view
        raise NotFoundError(f"no dataset is named {quoted(name)}; GET /v1/datasets lists them")


class Catalog:
    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.folder = DataFolder(settings.data_dir)
        self.database = Database(self.folder, settings.database_url)
        self.state = State()
        self.changed = threading.Event()
        self._signals = self.folder.signals
        self._seen_writes = self._seen_builds = -1
        self._seen_files: dict[str, tuple[Signature, Signature]] = {}
        self._following = threading.Lock()
        # Views share growing arrays, so one whose successor was begun and not published must be loaded anew.
        self._spoilt: set[str] = set()

    def open(self) -> None:
        upgrade(self.database)
        self.refresh()

    @property
    def is_behind(self) -> bool:
        """Whether another worker on this data folder has acknowledged something that this one has yet to see."""
        words = self._signals.words
        return words[0] > self._seen_writes or words[1] != self._seen_builds

    def catch_up(self) -> None:
        """Follow the other workers. When the store is away, the last views go on serving."""
        with self._following:
            if self.is_behind:
                try:
                    self._refresh()
                except StoreUnavailableError:
                    self._seen_writes, self._seen_builds = self._signals.words

    def refresh(self) -> None:
        """Follow the store itself, and the builds."""
        with self._following:
            self._refresh()

    def _refresh(self) -> None:
        writes, builds = self._signals.writes, self._signals.builds
        # Manifests are read before the store, so that the views reach every version that a segment was read at.
        published = self._changed_manifests() if builds != self._seen_builds else {}
        with self.database.snapshot() as connection:
            self._follow(Reader(connection))
        self._adopt(published)
        self._seen_writes, self._seen_builds = max(writes, self._seen_writes), builds

    def _changed_manifests(self) -> dict[str, tuple[tuple[Signature, Signature], Manifest | None, BuildWish | None]]:
        return {
            view.head.uid: (files, view.cache.read(Manifest), view.cache.read(BuildWish))
            for view in self.state.views.values()
            if (files := view.cache.signatures()) != self._seen_files.get(view.head.uid)
        }

    def _adopt(
        self, published: dict[str, tuple[tuple[Signature, Signature], Manifest | None, BuildWish | None]]
    ) -> None:
        views = dict(self.state.views)
        for name, view in views.items():
            if view.head.uid in published:
                self._seen_files[view.head.uid], manifest, wish = published[view.head.uid]
                if manifest and manifest.segments[-1].read_at > self.state.stamp.version:
                    _log.warning("the segments of %s are ahead of the store, which must have been restored", name)
                    view.cache.remove(Manifest)
                    manifest = None
                views[name] = following.with_builds(view, manifest, wish)
        if published:
            self._publish(replace(self.state, views=views))

    def _follow(self, reader: Reader) -> None:
        state, stamp = self.state, reader.stamp
        if stamp == state.stamp and not self._spoilt:
            return
        if stamp.uid != state.stamp.uid or stamp.version < state.stamp.version:
            state = State()
        names_changed = stamp.names_version != state.stamp.names_version or bool(self._spoilt)
        views, aliases = {} if names_changed else dict(state.views), state.aliases
        spoilt = set(self._spoilt)
        for head in reader.heads(since=-1 if names_changed else state.stamp.version):
            view = state.views.get(head.name)
            if view is None or view.head.uid != head.uid or head.uid in spoilt:
                view = self._load(reader, head)
            elif view.head.version != head.version:
                self._spoilt.add(head.uid)
                view = following.advance(view, reader, head)
            views[head.name] = view
        if names_changed:
            names = {view.head.uid: name for name, view in views.items()}
            aliases = {alias: names[uid] for alias, uid in reader.aliases().items()}
            self._seen_files = {uid: files for uid, files in self._seen_files.items() if uid in names}
        self._publish(State(stamp, views, aliases))
        self._spoilt.clear()

    def _load(self, reader: Reader, head: Head) -> View:
        view = following.load(reader, head, Cache(self.folder.cache(reader.stamp.uid, head.uid)))
        # A manifest may have come or gone meanwhile, so everyone looks again.
        self._seen_files.pop(head.uid, None)
        self._signals.announce_build()
        return view

    def _publish(self, state: State) -> None:
        self.state = state
        self.changed.set()

    def reload(self, uid: str) -> None:
        with self._following:
            self._spoilt.add(uid)
            self._refresh()

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """One transaction, within which `state` is the store's latest. On leaving, it is durable and `state` has it."""
        with transaction(self.database) as writer:
            if writer.stamp != self.state.stamp or self._spoilt:
                with self._following:
                    self._follow(writer)
            yield writer
            writer.commit()
            if writer.raises_version:
                with self._following:
                    self._absorb(writer)

    def _absorb(self, writer: Transaction) -> None:
        """Show a commit here, and then to the other workers."""
        state, writes = self.state, self._signals.writes + 1
        try:
            if state.stamp == writer.stamp and not writer.renames and not self._spoilt:
                views = dict(state.views)
                for change in writer.changes:
                    self._spoilt.add(change.head.uid)
                    views[change.head.name] = views[change.head.name].after(change)
                self._publish(State(state.stamp._replace(version=writer.version), views, state.aliases))
                self._spoilt.clear()
            else:
                self._refresh()
            self._seen_writes = writes
        except StoreUnavailableError:
            _log.warning("the store went away just after a commit, which shows once it is back")
        finally:
            self._signals.writes = writes
