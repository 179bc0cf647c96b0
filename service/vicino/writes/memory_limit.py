"""The limit on the memory that all datasets take together."""

from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

from vicino import limits
from vicino.arrays import Ints
from vicino.catalog.catalog import Catalog
from vicino.errors import MemoryFullError
from vicino.features.named import one_hot_width
from vicino.features.times import CYCLE_SECONDS
from vicino.indexes.extras import is_installed
from vicino.indexes.registry import only_scans
from vicino.metrics import METRICS
from vicino.snapshot.memory import memory_bytes, sparse_bytes
from vicino.snapshot.points import text_bytes
from vicino.snapshot.rows import RowTable
from vicino.snapshot.snapshot import Snapshot
from vicino.snapshot.sparse_part import bytes_when_indexed
from vicino.spec import DatasetSettings
from vicino.store.records import Attributes, Block, Definition

# A point's id and attributes.
_BYTES_PER_POINT = 120
# Measuring is too slow for every small write, so it is repeated each time this share of the limit has been written.
_UNMEASURED_SHARE = 0.01

_allowances: WeakKeyDictionary[Catalog, float] = WeakKeyDictionary()
_measured: WeakKeyDictionary[Snapshot, int] = WeakKeyDictionary()


class Growth(NamedTuple):
    """What a write adds. Either may be negative."""

    points: int = 0
    other_bytes: int = 0
    """Of metadata and sparse parts, whose sizes differ from point to point."""

    @classmethod
    def of(cls, table: RowTable, added: Attributes, replaced: Ints) -> "Growth":
        """When points with these attributes replace those rows."""
        freed = text_bytes(table.attributes(replaced).metadata.tolist()) if len(replaced) else 0
        return cls(len(added) - len(replaced), text_bytes(added.metadata.tolist()) - freed)

    @classmethod
    def of_block(cls, snapshot: Snapshot | None, block: Block, replaced: Ints) -> "Growth":
        if snapshot and snapshot.segment_set.is_remote:
            return cls.of(snapshot.table, block.attributes, replaced)
        freed = snapshot.segment_set.sparse(replaced, texts=True) if snapshot and len(replaced) else None
        sparse = Growth(0, bytes_when_indexed(block.sparse) - bytes_when_indexed(freed))
        return cls.of(snapshot.table if snapshot else RowTable(), block.attributes, replaced).plus(sparse)

    @classmethod
    def of_all(cls, snapshot: Snapshot) -> "Growth":
        """From nothing to all of the dataset's points."""
        return cls(snapshot.table.count, snapshot.table.metadata_bytes + sparse_bytes(snapshot))

    def plus(self, more: "Growth") -> "Growth":
        return Growth(self.points + more.points, self.other_bytes + more.other_bytes)

    def bytes_under(self, catalog: Catalog, definition: Definition) -> int:
        return self.points * bytes_per_point(catalog, definition) + self.other_bytes


def bytes_per_point(catalog: Catalog, definition: Definition) -> int:
    """In the index, and unless that leaves them on disk: as written, as searched if that differs, and as codes."""
    settings, index, dim = definition.settings, definition.index, definition.settings.dim or 0
    if catalog.is_sharded(settings):
        return _BYTES_PER_POINT
    cycles = 2 * len(CYCLE_SECONDS) * len(settings.datetime_columns)
    width = (
        settings.svd or settings.pca or dim + one_hot_width(definition.categories) + cycles
    ) + settings.projected_width
    transformed = settings.needs_fit or settings.feature_weights is not None or width != dim
    vector_bytes = (4 if settings.raw_dtype == "float32" else 8) * (dim + width * transformed)
    return _BYTES_PER_POINT + index.bytes_per_point(width) + (0 if index.on_disk else vector_bytes + width)


def _may_go_to_disk(definition: Definition, count: int) -> bool:
    """Whether the settings leave the kind of index open, and one that keeps its vectors on disk could serve."""
    settings, kind = definition.settings, definition.settings.index.beyond_memory()
    is_able = kind.on_disk and kind.serves(METRICS[settings.metric]) and is_installed(kind)
    return is_able and not settings.index.on_disk and not only_scans(settings.index, count)


def admit(
    catalog: Catalog, snapshot: Snapshot | None, definition: Definition, growth: Growth, final_count: int
) -> Definition:
    """The definition under which the dataset has room to grow so much, on its way to `final_count` points.

    It is the given one, unless `auto` has to give up on a graph.
    """
    try:
        check_room(catalog, growth.bytes_under(catalog, definition))
    except MemoryFullError:
        if definition.outgrew_memory or not _may_go_to_disk(definition, final_count):
            raise
        definition = definition.replaced(outgrew_memory=True)
        after = growth.plus(Growth.of_all(snapshot)) if snapshot else growth
        check_room(
            catalog, after.bytes_under(catalog, definition) - (_live_bytes(catalog, snapshot) if snapshot else 0)
        )
    return definition


def admit_settings(catalog: Catalog, snapshot: Snapshot, settings: DatasetSettings, chooses_anew: bool) -> bool:
    """Refuse settings under which the points would no longer fit. Returns `outgrew_memory` under them."""
    in_memory, count = snapshot.definition.replaced(settings=settings, outgrew_memory=False), snapshot.table.count

    def check(definition: Definition) -> bool:
        more = bytes_per_point(catalog, definition) - bytes_per_point(catalog, snapshot.definition)
        check_room(catalog, more * count, "these settings need")
        return definition.outgrew_memory

    # A dataset that has gone to disk may stay there, however few points it is down to.
    has_outgrown = snapshot.definition.outgrew_memory
    if not _may_go_to_disk(in_memory, limits.MAX_INTEGER if has_outgrown else count):
        return check(in_memory)
    if chooses_anew or not has_outgrown:
        with suppress(MemoryFullError):
            return check(in_memory)
    return check(in_memory.replaced(outgrew_memory=True))


def admit_fit(catalog: Catalog, before: Definition, after: Definition) -> None:
    """The components of `svd` can take more room than the points do."""
    old, new = (fit.content.nbytes if fit else 0 for fit in (before.space.term_fit, after.space.term_fit))
    check_room(catalog, new - old, "the fit of these settings needs")


def _live_bytes(catalog: Catalog, snapshot: Snapshot) -> int:
    """Deleted points are left out, since the next build frees them and a delete must make room at once."""
    if snapshot.definition.index.on_disk:
        # What is in memory now says little: the tail has no codes yet, and an earlier index is about to go.
        return Growth.of_all(snapshot).bytes_under(catalog, snapshot.definition)
    if snapshot not in _measured:
        _measured[snapshot] = memory_bytes(snapshot) * snapshot.table.count // (snapshot.table.size or 1)
    return _measured[snapshot]


def check_room(catalog: Catalog, growth: int, cause: str = "this write needs") -> None:
    """Refuse a write that would add `growth` bytes beyond the limit. One that adds nothing always passes."""
    allowance = _allowances.get(catalog, 0)
    if growth <= allowance:
        _allowances[catalog] = allowance - max(growth, 0)
        return
    limit = catalog.settings.max_memory_mb << 20
    used = sum(_live_bytes(catalog, snapshot) for snapshot in catalog.state.snapshots.values())
    if used + growth > limit:
        raise MemoryFullError(
            f"the datasets take {used / 2**20:.1f} MB of memory, and {cause} {growth / 2**20:.1f} MB more; "
            f"the limit is {limit >> 20} MB; delete points, drop a dataset, or raise VICINO_MAX_MEMORY_MB"
        )
    _allowances[catalog] = min(limit - used - growth, limit * _UNMEASURED_SHARE)
