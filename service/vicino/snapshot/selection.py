"""The rows that may answer a query, and each part's share of them."""

import numpy as np

from vicino.arrays import Bits, Ints, frozen
from vicino.indexes.hnsw.index import HnswIndex
from vicino.indexes.planner import Shape
from vicino.kernels.bits import Mask, count_bits, list_bits, with_bits
from vicino.lazy import lazy
from vicino.snapshot.segment import Part
from vicino.snapshot.segment_set import Layout


class Share:
    """The selected rows within one part. It is that part's `Allowed`. `wider` is the share that it was cut from."""

    def __init__(self, part: Part, bits: Bits, count: int, narrowed: bool, wider: "Share | None" = None) -> None:
        self.part, self.index, self.count, self._bits, self._wider = part, part.stored.index, count, bits, wider
        index, size = self.index, len(part.stored.seqs)
        calibration = index.calibration if isinstance(index, HnswIndex) else None
        self.shape = Shape(
            index.kind, size, count, narrowed, index.vectors.shape[1], len(index.codes.rows) > 0, calibration
        )

    @property
    def allowed(self) -> "Share | None":
        return None if self.count == self.shape.size else self

    @lazy
    def mask(self) -> Mask:
        return Mask(frozen(self._bits), self.part.table_rows)

    @lazy
    def rows(self) -> Ints:
        wider = self._wider
        if wider is None or wider.allowed is None:
            return self._rows_in(self._bits, self.count)
        # A repeated filter's rows are listed once, and each request's exclusions are taken out of that list.
        excluded = self._rows_in(wider._bits ^ self._bits, wider.count - self.count)
        return np.delete(wider.rows, wider.rows.searchsorted(excluded))

    def _rows_in(self, bits: Bits, count: int) -> Ints:
        part = self.part
        rows: Ints = part.local_rows.take(list_bits(bits, part.start, part.stop, count) - part.start)
        return rows


class Selection:
    """`narrowed` says that more than deletion has thinned the rows, so no calibration speaks for a walk among them."""

    def __init__(self, layout: Layout, bits: Bits, narrowed: bool, wider: "Selection | None" = None) -> None:
        self.layout, self.bits, self.narrowed = layout, bits, narrowed
        parts = [(share.part, share) for share in wider.shares] if wider else [(part, None) for part in layout.parts]
        self.shares: list[Share] = [
            Share(part, bits, count, narrowed, share)
            for part, share in parts
            if (count := count_bits(bits, part.start, part.stop))
        ]
        self.count = sum(share.count for share in self.shares)

    def without(self, rows: Ints) -> "Selection":
        """Negative rows are passed over."""
        return Selection(self.layout, with_bits(self.bits, 64 * len(self.bits), rows, False), narrowed=True, wider=self)
