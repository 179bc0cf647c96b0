"""Weighing a query's terms. Under BM25 that takes statistics of the points as they are now, so no refit is needed."""

from functools import reduce

import numpy as np

from vicino.arrays import Array, Ints
from vicino.indexes.inverted import InvertedIndex, TermQueries
from vicino.kernels.postings import bm25_weights
from vicino.lazy import lazy
from vicino.snapshot.selection import SegmentSelection, Selection
from vicino.snapshot.shard_protocol import CountTerms
from vicino.snapshot.sharded_set import ShardedSet
from vicino.sparse_rows import SparseRows


class Corpus:
    """The points that BM25 counts: all the live ones, whatever a query's filter passes."""

    def __init__(self, selection: Selection) -> None:
        self._selection, self.space = selection, selection.segment_set.space

    @lazy
    def _indexes(self) -> list[tuple[InvertedIndex, SegmentSelection | None]]:
        parts = self._selection.parts
        return [(part.segment.data.sparse_part.index, None if part.is_whole else part) for part in parts]

    @lazy
    def _total_length(self) -> float:
        return float(
            sum(index.postings.sizes[part.rows if part else slice(None)].sum() for index, part in self._indexes)
        )

    def statistics(self, terms: Array) -> tuple[Ints, float]:
        """How many of the points have each term, and the sum of their lengths."""
        if isinstance(sharded := self._selection.segment_set, ShardedSet):
            having, lengths = zip(*sharded.ask_all(CountTerms(terms), self._selection), strict=True)
            return reduce(np.add, having), sum(lengths)
        counts = [index.rows_with(terms, part) for index, part in self._indexes]
        return reduce(np.add, counts) if counts else np.zeros(len(terms), np.int64), self._total_length

    def nanoseconds(self, terms: int) -> float:
        """About what `queries` will take for this many terms."""
        if self.space.ranking != "bm25":
            return 0
        parts = self._selection.parts
        inverting = sum(part.segment.data.sparse_part.index_nanoseconds for part in parts)
        # A segment with deleted points has the postings of each term counted, and its lengths summed once.
        counted = sum(len(part.segment.data.seqs) for part in parts if not part.is_whole)
        return inverting + counted * terms / 4 + (0 if "_total_length" in self.__dict__ else 5 * self._selection.count)

    def queries(self, rows: SparseRows) -> TermQueries:
        text, count = self.space.settings.text, self._selection.count
        if text is None or text.weighting != "bm25" or not count:
            return TermQueries(rows.with_values(self.space.term_weights(rows)) if text else rows)
        having, total_length = self.statistics(rows.terms)
        weights = bm25_weights(count, having, rows.values)
        saturation = text.k1 * (1 - text.b), text.k1 * text.b / (total_length / count or 1.0)
        return TermQueries(SparseRows(rows.bounds, rows.terms, weights), saturation)
