"""Calibrating an index whose vectors may not fit in memory, so that they are only ever read in order."""

import time
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from vicino.arrays import Bools, Floats, Ints, frozen, row_slices
from vicino.indexes.base import NO_ROWS, Allowed, CodedVectors, Index
from vicino.indexes.calibration import Calibration, calibrate
from vicino.indexes.flat import FlatIndex
from vicino.indexes.held_out import choose_held_out, true_distances
from vicino.indexes.quantizers.sq8 import make_codes
from vicino.indexes.threads import Progress, on_all_cores, part_of
from vicino.kernels.bits import Mask, from_bools
from vicino.kernels.distances import pairwise
from vicino.metrics import METRICS

_DEPTH = 100
_BLOCK_VALUES, _QUERIES_A_TASK = 1 << 25, 128
_TIMED_SCANS = 3
# A row counts once for each of its copies, but one much-copied row must not be the whole measurement.
_HEAVIEST_QUERY = 10


class _Rows(NamedTuple):
    rows: Ints
    mask: Mask

    @classmethod
    def where(cls, allowed: Bools) -> Self:
        numbers = np.arange(len(allowed), dtype=np.int32)
        return cls(numbers[allowed], Mask(frozen(from_bools(allowed)), frozen(numbers)))


def _first_copies(vectors: Floats) -> Ints:
    """For each row, the first that equals it. Only equal rows are likely to have the same product with a random one."""
    direction = np.random.default_rng(0).normal(size=(1, vectors.shape[1]))
    _, first, group = np.unique(pairwise(METRICS["dot"], direction, vectors)[0], return_index=True, return_inverse=True)
    return first[group]


def _scan_seconds(source: CodedVectors, queries: Floats) -> float:
    """The time to scan the first block, scaled up to all the rows."""
    vectors, metric, codes, _ = source
    run = row_slices(len(vectors), vectors.shape[1], _BLOCK_VALUES)[0]
    block = FlatIndex(CodedVectors(vectors[run], metric, codes._replace(rows=codes.rows[run])))
    started = time.thread_time()
    for query in queries[:_TIMED_SCANS]:
        block.scan(query[None], 10, None)
    return (time.thread_time() - started) / _TIMED_SCANS * len(vectors) / len(block.vectors)


class Trial(NamedTuple):
    """Rows that are `held_out` as queries. They and their copies are not `known`: no training sees them.

    The index holds them all the same, and is measured as if under a filter that leaves them out.
    """

    held_out: Ints
    weights: Floats
    known: Bools

    @classmethod
    def of(cls, vectors: Floats) -> Self:
        first_copy = _first_copies(vectors)
        distinct = np.flatnonzero(first_copy == np.arange(len(vectors)))
        held_out = choose_held_out(NO_ROWS, 0, np.random.default_rng(0).permutation(distinct))
        weights = np.minimum(np.bincount(first_copy)[held_out], _HEAVIEST_QUERY).astype(float)
        return cls(held_out, weights, ~np.isin(first_copy, held_out))

    def _truth(self, source: CodedVectors, queries: Floats, depth: int, progress: Progress) -> Floats:
        """The exact distances to the nearest known rows. Each block is coded, scanned by all queries, and let go."""
        truth = np.full((len(queries), depth), np.inf)
        blocks = row_slices(len(source.vectors), queries.shape[1], _BLOCK_VALUES)

        def scan(run: slice, stage: Progress) -> Floats:
            vectors, allowed = source.vectors[run], _Rows.where(self.known[run])
            block = FlatIndex(CodedVectors(vectors, source.metric, make_codes(vectors, source.metric)))
            tasks = row_slices(len(queries), 1, _QUERIES_A_TASK)
            return np.concatenate(on_all_cores(lambda some: block.scan(queries[some], depth, allowed)[1], tasks, stage))

        for at, run in enumerate(blocks):
            if self.known[run].any():
                found = scan(run, part_of(progress, at / len(blocks), (at + 1) / len(blocks)))
                truth = np.sort(np.hstack([truth, found]), axis=1)[:, :depth]
        return truth

    def calibrate(
        self, index: Index, search: Callable[[Floats, int, Allowed, float], Floats], progress: Progress
    ) -> Calibration | None:
        """`search(queries, k, allowed, effort)` gives the distances found. None when no rows could be held out."""
        if not len(self.held_out):
            return None
        queries, allowed = index.vectors[self.held_out].astype(np.float64), _Rows.where(self.known)
        # When the index serves, the held-out rows will take their share of each shortlist.
        share = len(allowed.rows) / len(self.known)
        source, depth, stage = index.source, min(_DEPTH, len(allowed.rows) // 4), part_of(progress, 0, 0.6)
        truth = true_distances(
            FlatIndex(source), queries, depth, allowed, lambda some: self._truth(source, some, depth, stage)
        )
        return calibrate(
            lambda chosen, k, effort: search(queries[chosen], k, allowed, effort * share),
            truth,
            self.weights,
            _scan_seconds(index.source, queries),
            len(index.vectors),
            part_of(progress, 0.6, 1),
        )
