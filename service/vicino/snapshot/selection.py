"""The rows that may answer a query, in the whole dataset and in each segment."""

import secrets

import numpy as np

from vicino.arrays import Bits, Ints, frozen
from vicino.kernels.bits import Mask, count_bits, list_bits, with_bits
from vicino.lazy import lazy
from vicino.snapshot.segment import Segment
from vicino.snapshot.segment_set import SegmentSet


class SegmentSelection:
    """The selected rows within one segment, in the forms that its index reads. `wider` is what it was cut from."""

    def __init__(self, segment: Segment, bits: Bits, count: int, wider: "SegmentSelection | None" = None) -> None:
        self.segment, self.index, self.count, self._bits, self._wider = segment, segment.data.index, count, bits, wider
        self.is_whole = count == len(segment.data.seqs)

    @lazy
    def mask(self) -> Mask:
        return Mask(frozen(self._bits), self.segment.table_rows)

    @lazy
    def rows(self) -> Ints:
        wider = self._wider
        if wider is None or wider.is_whole:
            return self._rows_in(self._bits, self.count)
        # A repeated filter's rows are listed once, and each request's exclusions are taken out of that list.
        excluded = self._rows_in(wider._bits ^ self._bits, wider.count - self.count)
        return np.delete(wider.rows, wider.rows.searchsorted(excluded))

    def _rows_in(self, bits: Bits, count: int) -> Ints:
        segment = self.segment
        rows: Ints = segment.local_rows.take(list_bits(bits, segment.start, segment.stop, count) - segment.start)
        return rows


class Selection:
    """`narrowed` means that a filter or exclusions, and not only deletion, chose the rows."""

    def __init__(self, segment_set: SegmentSet, bits: Bits, narrowed: bool, wider: "Selection | None" = None) -> None:
        self.segment_set, self.bits, self.narrowed = segment_set, bits, narrowed
        pairs = (
            [(part.segment, part) for part in wider.parts] if wider else [(each, None) for each in segment_set.segments]
        )
        self.parts: list[SegmentSelection] = [
            SegmentSelection(segment, bits, count, part)
            for segment, part in pairs
            if (count := count_bits(bits, segment.start, segment.stop))
        ]
        self.count = (
            count_bits(bits, 0, 64 * len(bits)) if segment_set.is_remote else sum(part.count for part in self.parts)
        )
        self._wider = wider

    @property
    def before_exclusions(self) -> "Selection":
        return self._wider.before_exclusions if self._wider else self

    @lazy
    def key(self) -> str:
        """Its name in other processes."""
        return secrets.token_hex(12)

    def without(self, rows: Ints) -> "Selection":
        """Negative rows are passed over."""
        bits = with_bits(self.bits, 64 * len(self.bits), rows, False)
        return Selection(self.segment_set, bits, narrowed=True, wider=self)
