"""The range of the live points in each number feature."""

from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats, Ints, row_slices
from vicino.kernels.bits import as_bools, count_bits, list_bits
from vicino.snapshot.budget import Budget
from vicino.snapshot.rows import Table
from vicino.snapshot.segment import Part
from vicino.snapshot.snapshot import View


class _Extent(NamedTuple):
    """The range of a part's `live` rows, and the rows that set it. It holds for as long as those live."""

    low: Floats
    high: Floats
    setters: Ints
    live: int


def _measure(part: Part, table: Table, count: int) -> _Extent:
    rows = part.local_rows[list_bits(table.live, part.start, part.stop, count) - part.start]
    raw = part.stored.raw
    bounds, setters = np.full((2, raw.shape[1]), np.inf), np.full((2, raw.shape[1]), rows[0])
    for run in row_slices(len(rows), raw.shape[1]):
        for side, sign in enumerate((1, -1)):
            values = np.nan_to_num(sign * raw[rows[run]], nan=np.inf, copy=False)
            lowest = values.min(axis=0)
            lower = lowest < bounds[side]
            bounds[side, lower], setters[side, lower] = lowest[lower], rows[run][values[:, lower].argmin(axis=0)]
    return _Extent(bounds[0], -bounds[1], np.unique(setters), count)


def _extent_of(part: Part, table: Table, count: int, budget: Budget) -> _Extent:
    known: _Extent | None = part.stored.memo.get("extent")
    if known and known.live == count:
        return known
    if known and known.live > count:
        setters = part.table_rows[known.setters]
        if setters.min() >= 0 and as_bools(table.live, table.size)[setters].all():
            part.stored.memo["extent"] = known._replace(live=count)
            return known
    budget.spend(10 * count * part.stored.raw.shape[1])
    extent = part.stored.memo["extent"] = _measure(part, table, count)
    return extent


def outside_range(view: View, raw: Floats, budget: Budget) -> list[bool]:
    """Whether each raw row has a number below or above every live point's."""
    table = view.table
    counts = [(part, count_bits(table.live, part.start, part.stop)) for part in view.layout.parts]
    extents = [_extent_of(part, table, count, budget) for part, count in counts if count]
    if not extents:
        return [False] * len(raw)
    low, high = extents[0].low, extents[0].high
    for extent in extents[1:]:
        low, high = np.minimum(low, extent.low), np.maximum(high, extent.high)
    outside = (raw < low) | (raw > high)
    if view.settings.features:
        outside[:, view.settings.category_columns] = False
    return list(map(bool, np.any(outside, axis=1)))
