"""The range of the live points in each number feature."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats, Ints, row_slices
from vicino.kernels.bits import as_bools, count_bits, list_bits
from vicino.snapshot.rows import RowTable
from vicino.snapshot.segment import Segment
from vicino.snapshot.sharded_set import ShardedSet
from vicino.snapshot.snapshot import Snapshot
from vicino.steps import Steps

_VALUE_NANOSECONDS = 10


class _Extent(NamedTuple):
    """The range of a segment's `live` rows, and the rows that set it. It stays right until one of those is deleted."""

    low: Floats
    high: Floats
    setters: Ints
    live: int


def _measure(segment: Segment, table: RowTable, count: int) -> _Extent:
    rows = segment.local_rows[list_bits(table.live, segment.start, segment.stop, count) - segment.start]
    raw = segment.data.raw
    bounds, setters = np.full((2, raw.shape[1]), np.inf), np.full((2, raw.shape[1]), rows[0])
    for run in row_slices(len(rows), raw.shape[1]):
        for side, sign in enumerate((1, -1)):
            values = np.nan_to_num(sign * raw[rows[run]], nan=np.inf, copy=False)
            lowest = values.min(axis=0)
            lower = lowest < bounds[side]
            bounds[side, lower], setters[side, lower] = lowest[lower], rows[run][values[:, lower].argmin(axis=0)]
    return _Extent(bounds[0], -bounds[1], np.unique(setters), count)


def _known_extent(segment: Segment, table: RowTable, count: int) -> _Extent | None:
    known: _Extent | None = segment.data.memo.get("extent")
    if known and known.live > count:
        setters = segment.table_rows[known.setters]
        if setters.min() >= 0 and as_bools(table.live, table.size)[setters].all():
            known = segment.data.memo["extent"] = known._replace(live=count)
    return known if known and known.live == count else None


def extent_of(snapshot: Snapshot) -> Steps[tuple[Floats, Floats] | None]:
    """The lowest and the highest value of each column. None without points."""
    table, segment_set = snapshot.table, snapshot.segment_set
    ranges = list(segment_set.extents) if isinstance(segment_set, ShardedSet) and table.count else []
    for segment in segment_set.segments:
        if count := count_bits(table.live, segment.start, segment.stop):
            if (extent := _known_extent(segment, table, count)) is None:
                yield _VALUE_NANOSECONDS * count * segment.data.raw.shape[1]
                extent = segment.data.memo["extent"] = _measure(segment, table, count)
            ranges.append((extent.low, extent.high))
    if not ranges:
        return None
    lows, highs = zip(*ranges, strict=True)
    return reduce(np.minimum, lows), reduce(np.maximum, highs)


def outside_range(snapshot: Snapshot, raw: Floats) -> Steps[list[bool]]:
    """Whether each raw row has a number below or above every live point's."""
    if not raw.shape[1] or (extent := (yield from extent_of(snapshot))) is None:
        return [False] * len(raw)
    low, high = extent
    outside = (raw < low) | (raw > high)
    if snapshot.settings.features:
        outside[:, snapshot.settings.category_columns] = False
    return list(map(bool, np.any(outside, axis=1)))
