"""Creating, changing, rebuilding and dropping datasets."""

import errno
import logging
import secrets
from collections.abc import Sequence

from vicino.builds import merge_policy
from vicino.catalog import refit
from vicino.catalog.catalog import Catalog
from vicino.errors import ConflictError, DiskFullError, InvalidError, StoreUnavailableError, UnavailableError, quoted
from vicino.messages.datasets import ChangeDataset
from vicino.messages.points import Point
from vicino.snapshot.rows import Table
from vicino.snapshot.segment_set import Layout
from vicino.snapshot.snapshot import View
from vicino.spec import DatasetSettings
from vicino.store.disk.manifest import BuildWish, Cache
from vicino.store.records import Definition
from vicino.store.sql.vacuum import sweep
from vicino.store.sql.writer import Transaction
from vicino.writes.points import Batch, store_batch

_log = logging.getLogger(__name__)


def add_dataset(catalog: Catalog, writer: Transaction, name: str, settings: DatasetSettings) -> View:
    """Record a new dataset, and return its empty view for more changes in the same transaction."""
    state = catalog.state
    if state.get(name):
        raise ConflictError(f"name: {quoted(name)} is taken by {'an alias' if name in state.aliases else 'a dataset'}")
    if len(state.views) >= catalog.settings.max_datasets:
        raise InvalidError(f"there are {len(state.views)} datasets; drop one, or raise VICINO_MAX_DATASETS")
    definition = Definition(settings=settings)
    head = writer.create_dataset(name, definition)
    cache = Cache(catalog.folder.cache(state.stamp.uid, head.uid))
    return View(head, definition, cache, Table(), Layout(definition.space), BuildWish())


def create(catalog: Catalog, name: str, settings: DatasetSettings, points: Sequence[Point] = ()) -> None:
    with catalog.writing() as writer:
        view = add_dataset(catalog, writer, name, settings)
        if points:
            store_batch(catalog, writer, view, Batch.of(points, settings))


def _check_missing_values(view: View, settings: DatasetSettings) -> None:
    if view.settings.imputes and not settings.imputes and (holes := view.rows_with_missing_values()):
        raise InvalidError(f"missing: {holes} stored points lack a value, so it must stay median; delete them first")


def change(catalog: Catalog, name: str, changes: ChangeDataset) -> None:
    """Store the new settings, and ask for the build that they need."""
    catalog.refresh()
    seen = catalog.state.view(name)
    # Fitting can take seconds, so it is done before the write lock is taken, and again only after a rival change.
    definition = refit.redefined(seen, changes.applied_to(seen.settings))
    with catalog.writing() as writer:
        view = catalog.state.view(name)
        if view.definition is not seen.definition or (definition.fits_lazily and view.head != seen.head):
            definition = refit.redefined(view, changes.applied_to(view.settings))
        _check_missing_values(view, definition.settings)
        if definition.settings != view.settings:
            writer.record(view.head, refit.on_write(definition, view.head, view.table.count))
    view = catalog.state.view(view.head.name)
    if view.table.count and not merge_policy.is_current(view):
        _wish_for_build(catalog, view)


def build(catalog: Catalog, name: str, must_refit: bool) -> None:
    """Refit where that is called for, and ask for one segment of every point."""
    catalog.refresh()
    view = catalog.state.view(name)
    if view.settings.needs_fit and view.table.count:
        stale = view.settings.refit == "auto" and view.definition.fit and refit.rows_changed_since_fit(view)
        if (must_refit or stale or refit.is_due(view)) and not refit.refit(catalog, view):
            catalog.refresh()
        view = catalog.state.view(view.head.name)
    if not merge_policy.is_whole(view):
        _wish_for_build(catalog, view)


def _wish_for_build(catalog: Catalog, view: View) -> None:
    try:
        with catalog.folder.lock("wish"):
            earlier = view.cache.read(BuildWish) or BuildWish()
            view.cache.write(BuildWish(version=max(view.head.version, earlier.version), token=secrets.token_hex(8)))
    except OSError as error:
        kind = DiskFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else StoreUnavailableError
        raise kind(f"the settings are stored, but the build cannot start: {error.strerror}") from error
    catalog.folder.signals.announce_build()
    catalog.catch_up()


def drop(catalog: Catalog, name: str) -> None:
    with catalog.writing() as writer:
        state = catalog.state
        view = state.view(name)
        if name in state.aliases:
            raise ConflictError(f"{quoted(name)} is an alias of {quoted(view.head.name)}; drop a dataset by its name")
        if aliases := sorted(alias for alias, target in state.aliases.items() if target == name):
            raise ConflictError(f"{quoted(name)} has the aliases {quoted(aliases)}; move or remove them first")
        writer.drop_dataset(view.head.uid)
    catalog.folder.remove_cache(view.cache.path)
    try:
        sweep(catalog.database)
    except (UnavailableError, DiskFullError) as error:
        _log.warning("the space of %s is reclaimed later: %s", name, error)
