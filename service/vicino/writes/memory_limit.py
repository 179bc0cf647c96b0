"""The limit on the memory that all datasets take together."""

from weakref import WeakKeyDictionary

from vicino.arrays import Ints
from vicino.catalog.catalog import Catalog
from vicino.errors import MemoryFullError
from vicino.features.named import Categories, one_hot_width
from vicino.features.times import CYCLE_SECONDS
from vicino.snapshot.memory import memory_bytes
from vicino.snapshot.points import text_bytes
from vicino.snapshot.rows import RowTable
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import DatasetSettings
from vicino.store.records import Attributes

# A point's id and attributes.
_BYTES_PER_POINT = 120
# Measuring is too slow for every small write, so it is repeated each time this share of the limit has been written.
_UNMEASURED_SHARE = 0.01

_allowances: WeakKeyDictionary[Catalog, float] = WeakKeyDictionary()
_measured: WeakKeyDictionary[Snapshot, int] = WeakKeyDictionary()


def bytes_per_point(settings: DatasetSettings, categories: Categories) -> int:
    """As written, as searched where that differs, as one-byte codes, and in the index."""
    dim = settings.dim or 0
    cycles = 2 * len(CYCLE_SECONDS) * len(settings.datetime_columns)
    width = (settings.pca or dim + one_hot_width(categories) + cycles) + settings.projected_width
    transformed = settings.needs_fit or settings.feature_weights is not None or width != dim
    vector_bytes = (4 if settings.raw_dtype == "float32" else 8) * (dim + width * transformed)
    return _BYTES_PER_POINT + vector_bytes + width + settings.index.bytes_per_point(width)


def growth(
    table: RowTable, added: Attributes, replaced: Ints, settings: DatasetSettings, categories: Categories
) -> int:
    """About how many bytes of memory a write adds, when points with these attributes replace those rows."""
    points = (len(added) - len(replaced)) * bytes_per_point(settings, categories)
    freed = text_bytes(table.attributes(replaced).metadata.tolist()) if len(replaced) else 0
    return points + text_bytes(added.metadata.tolist()) - freed


def check_settings(catalog: Catalog, snapshot: Snapshot, settings: DatasetSettings) -> None:
    """Refuse settings under which the dataset's points would no longer fit."""
    categories = snapshot.definition.categories
    more = bytes_per_point(settings, categories) - bytes_per_point(snapshot.settings, categories)
    check_room(catalog, more * snapshot.table.count, "these settings need")


def _live_bytes(snapshot: Snapshot) -> int:
    """Deleted points are left out, since the next build frees them and a delete must make room at once."""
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
    used = sum(map(_live_bytes, catalog.state.snapshots.values()))
    if used + growth > limit:
        raise MemoryFullError(
            f"the datasets take {used / 2**20:.1f} MB of memory, and {cause} {growth / 2**20:.1f} MB more; "
            f"the limit is {limit >> 20} MB; delete points, drop a dataset, or raise VICINO_MAX_MEMORY_MB"
        )
    _allowances[catalog] = min(limit - used - growth, limit * _UNMEASURED_SHARE)
