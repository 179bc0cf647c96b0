"""When a fit is stored, kept, redone or left to follow the points."""

import logging
from operator import attrgetter

from vicino.catalog.catalog import Catalog
from vicino.errors import DiskFullError, InvalidError, UnavailableError
from vicino.features.fit import fit
from vicino.snapshot.fit_policy import FitPolicy, is_small
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import DatasetSettings
from vicino.store.records import Block, Definition, Head

_log = logging.getLogger(__name__)


def _follows_points(settings: DatasetSettings, count: int) -> bool:
    return settings.refit == "auto" and is_small(count, settings)


def _check_enough_points(settings: DatasetSettings, count: int) -> None:
    if settings.needs_fit and settings.refit == "manual" and count == 1:
        raise InvalidError("refit is manual, so the fit would be fixed on 1 point; it needs at least 2")


def awaits_fit(definition: Definition) -> bool:
    """Whether the settings need a fit and none is stored, so that it follows the points for now."""
    return FitPolicy.of(definition).writes_move_space


def on_write(definition: Definition, head: Head, count: int, written: Block | None = None) -> Definition:
    """The definition after a write that leaves `count` points; the same object when the write does not change it.

    Under `refit: manual`, the first points that are `written` fix the fit.
    """
    settings = definition.settings
    if definition.fit is not None and _follows_points(settings, count):
        return definition.replaced(fit=None)
    if written and written.raw is not None and settings.refit == "manual" and awaits_fit(definition):
        _check_enough_points(settings, len(written.seqs))
        return definition.replaced(
            fit=fit(settings, written.raw, written.sparse), changed_rows_at_fit=head.changed_rows
        )
    return definition


def on_append(definition: Definition, head: Head, count: int, written: Block | None) -> Definition:
    """As `on_write`. An import's points are not at hand, so `after_import` stores the fit that they call for."""
    if written is None and awaits_fit(definition):
        _check_enough_points(definition.settings, count)
    return on_write(definition, head, count, written)


def _same_fit_inputs(old: DatasetSettings, new: DatasetSettings) -> bool:
    weights_matter = new.pca is not None and old.feature_weights != new.feature_weights
    inputs = attrgetter("scaler", "pca", "imputes", "svd", "weighs_by_tfidf")
    return bool(inputs(old) == inputs(new)) and not weights_matter


def redefined(snapshot: Snapshot, settings: DatasetSettings, refit: bool = False) -> Definition:
    """The snapshot's definition under these settings, fitted anew if asked to or if they need another fit."""
    definition, count = snapshot.definition.replaced(settings=settings), snapshot.table.count
    if not settings.needs_fit or _follows_points(settings, count):
        return definition.replaced(fit=None)
    if definition.fit is not None and not refit and _same_fit_inputs(snapshot.settings, settings):
        return definition
    _check_enough_points(settings, count)
    return definition.replaced(fit=snapshot.fit_now(settings), changed_rows_at_fit=snapshot.head.changed_rows)


def _rows_changed_since_fit(snapshot: Snapshot) -> int:
    return snapshot.head.changed_rows - snapshot.definition.changed_rows_at_fit


def is_due(snapshot: Snapshot) -> bool:
    """Whether `refit: auto` calls for a new stored fit."""
    settings, stored = snapshot.settings, snapshot.definition.fit
    if not settings.needs_fit or settings.refit != "auto" or is_small(snapshot.table.count, settings):
        return False
    return stored is None or _rows_changed_since_fit(snapshot) >= stored.count


def is_stale(snapshot: Snapshot) -> bool:
    """Whether an explicit build should refit first, which under `refit: auto` any change since the fit calls for."""
    changed = snapshot.definition.fit is not None and _rows_changed_since_fit(snapshot) > 0
    return (snapshot.settings.refit == "auto" and changed) or is_due(snapshot)


def refit(catalog: Catalog, snapshot: Snapshot) -> bool:
    """Store the fit of this snapshot's points. False if another change of settings or fit came first."""
    definition = redefined(snapshot, snapshot.settings, refit=True)
    with catalog.writing() as writer:
        current = catalog.state.get(snapshot.head.name)
        if current is None or current.head.uid != snapshot.head.uid:
            return False
        if (current.settings, current.definition.fit) != (snapshot.settings, snapshot.definition.fit):
            return False
        if definition.fit is not None or current.definition.fit is not None:
            latest = current.definition
            definition = definition.replaced(categories=latest.categories, outgrew_memory=latest.outgrew_memory)
            writer.record(current.head, on_write(definition, current.head, current.table.count))
    return True


def _refit_after_write(catalog: Catalog, snapshot: Snapshot) -> None:
    try:
        refit(catalog, snapshot)
    except (UnavailableError, DiskFullError, MemoryError) as error:
        # The write itself is durable, and the builder tries again.
        _log.warning("the fit of %s is not stored yet: %s", snapshot.head.name, error)


def store_overdue_fit(catalog: Catalog, name: str) -> None:
    """After a write that made the dataset too large for its fit to follow the points."""
    snapshot = catalog.state.get(name)
    if snapshot and awaits_fit(snapshot.definition) and is_due(snapshot):
        _refit_after_write(catalog, snapshot)


def after_import(catalog: Catalog, name: str) -> None:
    """Redo a stored `auto` fit, and make the first `manual` one."""
    snapshot = catalog.state.get(name)
    if snapshot is None or not snapshot.settings.needs_fit or _follows_points(snapshot.settings, snapshot.table.count):
        return
    if snapshot.settings.refit == "auto" or awaits_fit(snapshot.definition):
        _refit_after_write(catalog, snapshot)
