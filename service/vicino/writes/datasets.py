"""Creating, changing, rebuilding and dropping datasets."""

import errno
import logging
import secrets
from collections.abc import Sequence

from vicino.builds import merge_policy
from vicino.catalog import refit
from vicino.catalog.catalog import Catalog
from vicino.errors import ConflictError, DiskFullError, InvalidError, StoreUnavailableError, UnavailableError, quoted
from vicino.indexes.extras import check_installed
from vicino.messages.datasets import ChangeDataset
from vicino.messages.points import Point
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import DatasetSettings
from vicino.store.disk.manifest import Cache, RequestedBuild
from vicino.store.records import Definition
from vicino.store.sql.vacuum import sweep
from vicino.store.sql.writer import Transaction
from vicino.writes import memory_limit
from vicino.writes.batch import Batch
from vicino.writes.points import store_batch

_log = logging.getLogger(__name__)


def add_dataset(catalog: Catalog, writer: Transaction, name: str, settings: DatasetSettings) -> Snapshot:
    """Record a new dataset, and return its empty snapshot for more changes in the same transaction."""
    state = catalog.state
    if state.get(name):
        raise ConflictError(f"name: {quoted(name)} is taken by {'an alias' if name in state.aliases else 'a dataset'}")
    if len(state.snapshots) >= catalog.settings.max_datasets:
        raise InvalidError(f"there are {len(state.snapshots)} datasets; drop one, or raise VICINO_MAX_DATASETS")
    check_installed(settings.index)
    definition = Definition(settings=settings)
    head = writer.create_dataset(name, definition)
    cache = Cache(catalog.folder.cache(state.stamp.uid, head.uid))
    return Snapshot.empty(head, definition, cache)


def _check_cluster(catalog: Catalog, shards: int | None) -> None:
    if shards and not catalog.cluster:
        raise InvalidError("shards: this server has no cluster; start it with --ray-address")
    if shards and catalog.cluster and shards > (most := catalog.cluster.most_shards()):
        raise InvalidError(f"shards: got {shards}, but each is a process, and the cluster's cores allow {most}")


def create(catalog: Catalog, name: str, settings: DatasetSettings, points: Sequence[Point] = ()) -> None:
    _check_cluster(catalog, settings.shards)
    with catalog.writing() as writer:
        snapshot = add_dataset(catalog, writer, name, settings)
        if points:
            store_batch(catalog, writer, snapshot, Batch.of(points, settings))
    _check_shown(catalog, writer)


def _check_shown(catalog: Catalog, writer: Transaction) -> None:
    """A reply that describes the dataset would otherwise tell of the time before the commit."""
    if catalog.state.stamp.version < writer.resulting_version:
        raise StoreUnavailableError("the settings are stored, but the dataset cannot be read back just now")


def _check_stored_points(snapshot: Snapshot, settings: DatasetSettings) -> None:
    snapshot.check_stored_coordinates(settings)
    if snapshot.settings.imputes and not settings.imputes and (holes := snapshot.rows_with_missing_values()):
        raise InvalidError(f"missing: {holes} stored points lack a value, so it must stay median; delete them first")


def change(catalog: Catalog, name: str, changes: ChangeDataset) -> None:
    """Store the new settings, and ask for the build that they need."""
    catalog.refresh()
    seen = catalog.state.snapshot(name)
    _check_cluster(catalog, changes.shards)
    if changes.index:
        check_installed(changes.index)
    chooses_anew = "index" in changes.model_fields_set
    memory_limit.admit_settings(catalog, seen, changes.applied_to(seen.settings), chooses_anew)
    # Fitting and checking can take seconds, so they come before the write lock, and again only after a rival change.
    definition = refit.redefined(seen, changes.applied_to(seen.settings))
    memory_limit.admit_fit(catalog, seen.definition, definition)
    _check_stored_points(seen, definition.settings)
    with catalog.writing() as writer:
        snapshot = catalog.state.snapshot(name)
        if snapshot.definition is not seen.definition or (refit.awaits_fit(definition) and snapshot.head != seen.head):
            definition = refit.redefined(snapshot, changes.applied_to(snapshot.settings))
        if snapshot.head != seen.head:
            _check_stored_points(snapshot, definition.settings)
        outgrew = memory_limit.admit_settings(catalog, snapshot, definition.settings, chooses_anew)
        if definition.settings != snapshot.settings or outgrew != definition.outgrew_memory:
            definition = definition.replaced(outgrew_memory=outgrew)
            writer.record(snapshot.head, refit.on_write(definition, snapshot.head, snapshot.table.count))
        if catalog.is_sharded(definition.settings) != snapshot.segment_set.is_remote:
            # The vectors change hands, so the dataset must be read from the store anew.
            writer.note_rename(snapshot.head.name)
    _check_shown(catalog, writer)
    snapshot = catalog.state.snapshot(snapshot.head.name)
    if snapshot.table.count and not merge_policy.is_current(snapshot):
        request_build(catalog, snapshot)


def build(catalog: Catalog, name: str, must_refit: bool) -> None:
    """Refit where that is called for, and ask for one segment of every point."""
    catalog.refresh()
    snapshot = catalog.state.snapshot(name)
    if snapshot.settings.needs_fit and snapshot.table.count:
        if (must_refit or refit.is_stale(snapshot)) and not refit.refit(catalog, snapshot):
            catalog.refresh()
        snapshot = catalog.state.snapshot(snapshot.head.name)
    if not merge_policy.is_whole(snapshot):
        request_build(catalog, snapshot)


def request_build(catalog: Catalog, snapshot: Snapshot) -> None:
    try:
        with catalog.folder.lock("wish"):
            earlier = snapshot.cache.read(RequestedBuild) or RequestedBuild()
            snapshot.cache.write(
                RequestedBuild(version=max(snapshot.head.version, earlier.version), token=secrets.token_hex(8))
            )
    except OSError as error:
        kind = DiskFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else StoreUnavailableError
        raise kind(f"the settings are stored, but the build cannot start: {error.strerror}") from error
    catalog.folder.signals.announce_build(snapshot.head.name)
    catalog.catch_up()


def drop(catalog: Catalog, name: str) -> None:
    with catalog.writing() as writer:
        state = catalog.state
        snapshot = state.snapshot(name)
        if name in state.aliases:
            raise ConflictError(
                f"{quoted(name)} is an alias of {quoted(snapshot.head.name)}; drop a dataset by its name"
            )
        if aliases := sorted(alias for alias, target in state.aliases.items() if target == name):
            raise ConflictError(f"{quoted(name)} has the aliases {quoted(aliases)}; move or remove them first")
        writer.drop_dataset(snapshot.head)
    catalog.folder.remove_cache(snapshot.cache.path)
    try:
        sweep(catalog.database)
    except (UnavailableError, DiskFullError, MemoryError) as error:
        _log.warning("the space of %s is reclaimed later: %s", name, error)
