"""Adding points to a dataset. A request's points and an import's go through the same checks and bookkeeping."""

from typing import Literal, NamedTuple

import numpy as np

from vicino import limits
from vicino.arrays import Array, Ints
from vicino.catalog import refit
from vicino.catalog.catalog import Catalog
from vicino.errors import ConflictError, quoted
from vicino.features.named import Categories, category_code, merge_categories, one_hot_width, united_categories
from vicino.features.parse import Place
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import DatasetSettings
from vicino.store.records import Block, Edit
from vicino.store.sql.writer import Transaction
from vicino.writes import memory_limit, validate

Mode = Literal["upsert", "insert", "replace"]
"""What happens to stored points: those with the same ids go, the same ids are refused, or all of them go."""


class NewPoints(NamedTuple):
    """`keys` are those of the ids, and may be empty for ids fresh from the counter. `place` names a label's point."""

    size: int
    keys: Array
    highest_id: int
    labels: Array
    place: Place
    settings: DatasetSettings
    categories: Categories
    block: Block | None = None
    """None when the points are in the store already, and their memory is accounted for, as an import's are."""
    outgrew_memory: bool = False
    """What that accounting found."""


def _categories_after(snapshot: Snapshot, replaced: Ints, added: Categories) -> Categories:
    """Finding the values that no point holds any longer takes a scan, so it waits until they are in the way."""
    known, table, settings = snapshot.definition.categories, snapshot.table, snapshot.settings
    if one_hot_width(united := united_categories(known, added)) <= limits.MAX_ONE_HOT_WIDTH:
        return united
    staying, held = np.setdiff1d(table.rows_in(table.live), replaced, assume_unique=True), {}
    for column, feature in enumerate(settings.features or ()):
        if feature.name in known:
            codes = set(np.unique(snapshot.segment_set.raw(staying, slice(column, column + 1))).tolist())
            held[feature.name] = [value for value in known[feature.name] if category_code(value) in codes]
    return merge_categories(held, added)


def append(catalog: Catalog, writer: Transaction, snapshot: Snapshot, new: NewPoints, mode: Mode) -> int:
    """Record the points in the transaction, and return how many the dataset then has."""
    head, table, block = snapshot.head, snapshot.table, new.block
    rows = table.rows_in(table.live) if mode == "replace" else table.ids.find(new.keys, table.live)
    replaced = rows[rows >= 0]
    if mode == "insert" and len(replaced):
        where, (point_id,) = new.place(int(np.argmax(rows >= 0))), table.ids.of_rows(replaced[:1])
        raise ConflictError(f"{where}.id: {quoted(point_id)} exists already; mode upsert replaces it")
    validate.check_labels(new.labels, table, replaced, new.place)
    head = head._replace(
        next_seq=head.next_seq + new.size,
        highest_id=max(head.highest_id, new.highest_id),
        changed_rows=head.changed_rows + new.size,
    )
    definition, count = snapshot.definition, table.count + new.size - len(replaced)
    categories = _categories_after(snapshot, replaced, new.categories)
    if new.settings != definition.settings or categories != definition.categories:
        definition = definition.replaced(settings=new.settings, categories=categories)
    if block:
        growth = memory_limit.Growth.of_block(snapshot, block, replaced)
        definition = memory_limit.admit(catalog, snapshot, definition, growth, count)
    elif new.outgrew_memory:
        definition = definition.replaced(outgrew_memory=True)
    definition = refit.on_append(definition, head, count, block)
    # An import always records the definition, which is how the catalog recognises the points that it read ahead.
    changed = None if block and definition is snapshot.definition else definition
    writer.record(head, changed, [block] if block else [], Edit.deleting(table.seqs.values[replaced]))
    return count
