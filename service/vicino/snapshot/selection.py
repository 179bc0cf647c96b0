"""The rows that may answer a query, and each segment's share of them."""

import numpy as np

from vicino.arrays import Bits, Ints, frozen
from vicino.indexes.hnsw.index import HnswIndex
from vicino.indexes.planner import Shape
from vicino.kernels.bits import Mask, count_bits, list_bits, with_bits
from vicino.lazy import lazy
from vicino.snapshot.segment import Segment
from vicino.snapshot.segment_set import SegmentSet


class Share:
    """The selected rows within one segment. `wider` is the share that it was cut from."""

    def __init__(self, segment: Segment, bits: Bits, count: int, narrowed: bool, wider: "Share | None" = None) -> None:
        self.segment, self.index, self.count, self._bits, self._wider = segment, segment.data.index, count, bits, wider
        index, size = self.index, len(segment.data.seqs)
        calibration = index.calibration if isinstance(index, HnswIndex) else None
        self.shape = Shape(
            index.kind, size, count, narrowed, index.vectors.shape[1], len(index.codes.rows) > 0, calibration
        )

    @property
    def allowed(self) -> "Share | None":
        return None if self.count == self.shape.size else self

    @lazy
    def mask(self) -> Mask:
        return Mask(frozen(self._bits), self.segment.table_rows)

    @lazy
    def rows(self) -> Ints:
        wider = self._wider
        if wider is None or wider.allowed is None:
            return self._rows_in(self._bits, self.count)
        # A repeated filter's rows are listed once, and each request's exclusions are taken out of that list.
        excluded = self._rows_in(wider._bits ^ self._bits, wider.count - self.count)
        return np.delete(wider.rows, wider.rows.searchsorted(excluded))

    def _rows_in(self, bits: Bits, count: int) -> Ints:
        segment = self.segment
        rows: Ints = segment.local_rows.take(list_bits(bits, segment.start, segment.stop, count) - segment.start)
        return rows


class Selection:
    """`narrowed` says that more than deletion has thinned the rows, so no calibration speaks for a walk among them."""

    def __init__(self, segment_set: SegmentSet, bits: Bits, narrowed: bool, wider: "Selection | None" = None) -> None:
        self.segment_set, self.bits, self.narrowed = segment_set, bits, narrowed
        segments = (
            [(share.segment, share) for share in wider.shares]
            if wider
            else [(segment, None) for segment in segment_set.segments]
        )
        self.shares: list[Share] = [
            Share(segment, bits, count, narrowed, share)
            for segment, share in segments
            if (count := count_bits(bits, segment.start, segment.stop))
        ]
        self.count = sum(share.count for share in self.shares)

    def without(self, rows: Ints) -> "Selection":
        """Negative rows are passed over."""
        return Selection(
            self.segment_set, with_bits(self.bits, 64 * len(self.bits), rows, False), narrowed=True, wider=self
        )
