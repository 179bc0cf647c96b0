"""The rows that may answer a query, and each part's share of them."""

from vicino.arrays import Bits, Ints, frozen
from vicino.caching import lazy
from vicino.datasets.layout import Layout
from vicino.datasets.parts import Part
from vicino.datasets.planner import Shape
from vicino.indexes.hnsw import HnswIndex
from vicino.kernels.bits import Mask, count_bits, list_bits, with_bits


class Share:
    """The selected rows within one part. It is that part's `Allowed`."""

    def __init__(self, part: Part, bits: Bits, count: int, narrowed: bool) -> None:
        self.part, self.index, self.count, self._bits = part, part.stored.index, count, bits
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
        part = self.part
        rows: Ints = part.local_rows.take(list_bits(self._bits, part.start, part.stop, self.count) - part.start)
        return rows


class Selection:
    """`narrowed` says that more than deletion has thinned the rows, so no calibration speaks for a walk among them."""

    def __init__(self, layout: Layout, bits: Bits, narrowed: bool) -> None:
        self.layout, self.bits, self.narrowed = layout, bits, narrowed
        counts = ((part, count_bits(bits, part.start, part.stop)) for part in layout.parts)
        self.shares = [Share(part, bits, count, narrowed) for part, count in counts if count]
        self.count = sum(share.count for share in self.shares)

    def without(self, rows: Ints) -> "Selection":
        """Negative rows are passed over."""
        return Selection(self.layout, with_bits(self.bits, 64 * len(self.bits), rows, False), narrowed=True)
