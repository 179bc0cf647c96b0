"""Upserting, patching and deleting points. Each is one transaction, checked against the store's latest state."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import orjson

from vicino.arrays import Ints
from vicino.catalog import refit
from vicino.catalog.catalog import Catalog
from vicino.errors import NotFoundError, quoted
from vicino.messages.points import Deleted, DeletePoints, Point, PointPatch, Written
from vicino.snapshot.ids import highest_integer
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import PointId
from vicino.store.records import NO_SEQS, Attributes, Block, Edit
from vicino.store.sql.writer import Transaction
from vicino.writes import memory_limit, validate
from vicino.writes.append import NewPoints, append
from vicino.writes.batch import Batch, expiry_of, point_place


def store_batch(
    catalog: Catalog, writer: Transaction, snapshot: Snapshot, batch: Batch, insert_only: bool = False
) -> tuple[list[PointId], int]:
    """Record the batch, replacing points with the same ids. Returns its ids and the dataset's new count."""
    head = snapshot.head
    ids = validate.with_all_ids(batch.ids, head.highest_id)
    keys = validate.distinct_keys(ids, point_place)
    block = Block(np.arange(head.next_seq, head.next_seq + len(ids)), ids, batch.attributes, batch.raw, batch.sparse)
    new = NewPoints(
        len(ids),
        keys,
        highest_integer(keys),
        batch.attributes.labels,
        point_place,
        batch.settings,
        batch.categories,
        block,
    )
    return ids, append(catalog, writer, snapshot, new, "insert" if insert_only else "upsert")


def upsert(
    catalog: Catalog, name: str, points: Sequence[Point], insert_only: bool = False, versions: int = 1
) -> Written:
    state = catalog.state
    seen = state.get(name)
    if not points:
        return Written(ids=[], count=state.snapshot(name).table.count, version=state.stamp.version)
    # Decoded before the write lock is taken, and again only if the settings have changed meanwhile.
    batch = Batch.of(points, seen.settings) if seen else None
    with catalog.writing(versions) as writer:
        snapshot = catalog.state.snapshot(name)
        if seen is None or batch is None or snapshot.settings != seen.settings:
            batch = Batch.of(points, snapshot.settings)
        ids, count = store_batch(catalog, writer, snapshot, batch, insert_only)
    refit.store_overdue_fit(catalog, snapshot.head.name)
    return Written.model_construct(ids=ids, count=count, version=writer.version)


def _merged(target: Any, patch: Any) -> Any:
    """JSON Merge Patch, RFC 7396."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(merged.get(key), value)
    return merged


def _patched(attributes: Attributes, patches: Sequence[PointPatch]) -> Attributes:
    for item, change in enumerate(patches):
        if "label" in change:
            attributes.labels[item] = change["label"]
        if "target" in change:
            attributes.targets[item] = math.nan if change["target"] is None else change["target"]
        if "expires_at" in change:
            expiry = expiry_of(change["expires_at"], point_place, item)
            attributes.expiries[item] = math.nan if expiry is None else expiry
        if "metadata" in change:
            merged = _merged(orjson.loads(attributes.metadata[item] or b"{}"), change["metadata"])
            attributes.metadata[item] = validate.metadata_bytes(merged, point_place, item)
    return attributes


def patch(catalog: Catalog, name: str, patches: Sequence[PointPatch], versions: int = 1) -> Written:
    ids = [change["id"] for change in patches]
    keys = validate.distinct_keys(ids, point_place)
    with catalog.writing(versions) as writer:
        snapshot = catalog.state.snapshot(name)
        table = snapshot.table
        rows = table.ids.find(keys, table.live)
        if len(rows) and rows.min() < 0:
            item = int(rows.argmin())
            raise NotFoundError(
                f"{f'{point_place(item)}: ' if len(ids) > 1 else ''}no point has the id {quoted(ids[item])}"
            )
        attributes = _patched(table.attributes(rows), patches)
        if any("label" in change for change in patches):
            validate.check_labels(attributes.labels, table, rows, point_place)
        if len(rows):
            memory_limit.check_room(catalog, memory_limit.Growth.of(table, attributes, rows).other_bytes)
            writer.record(snapshot.head, edit=Edit(NO_SEQS, table.seqs.values[rows], attributes))
    return Written.model_construct(ids=table.ids.of_rows(rows), count=table.count, version=writer.resulting_version)


def _delete_rows(catalog: Catalog, name: str, rows_of: Callable[[Snapshot], Ints]) -> Deleted:
    with catalog.writing() as writer:
        snapshot = catalog.state.snapshot(name)
        table, rows = snapshot.table, np.unique(rows_of(snapshot))
        rows = rows[rows >= 0]
        count = table.count - len(rows)
        if len(rows):
            head = snapshot.head._replace(changed_rows=snapshot.head.changed_rows + len(rows))
            definition = refit.on_write(snapshot.definition, head, count)
            changed = None if definition is snapshot.definition else definition
            writer.record(head, changed, edit=Edit.deleting(table.seqs.values[rows]))
    return Deleted(deleted=len(rows), count=count, version=writer.resulting_version)


def delete(catalog: Catalog, name: str, request: DeletePoints) -> Deleted:
    if (ids := request.ids) is not None:
        return _delete_rows(catalog, name, lambda snapshot: snapshot.table.find(ids))
    if seen := catalog.state.get(name):
        # A filter's first use is its slowest, so that happens before the write lock is taken.
        seen.matching(request.filter)
    return _delete_rows(catalog, name, lambda snapshot: snapshot.table.rows_in(snapshot.matching(request.filter)))


def delete_expired(catalog: Catalog, name: str) -> None:
    """The points are found again under the write lock, so one whose expiry was just put off stays."""
    _delete_rows(catalog, name, lambda snapshot: snapshot.table.expired_rows(time.time()))
