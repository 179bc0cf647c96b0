"""Rows that an approximate index was built without, as queries whose true answers are known."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats, Ints
from vicino.indexes.base import NO_MASK, CodedVectors
from vicino.indexes.calibration import Calibration, calibrate
from vicino.indexes.flat import FlatIndex
from vicino.indexes.runner import on_threads
from vicino.kernels.bits import Mask
from vicino.settings import usable_cores

_TIMED_SCANS = 5


class _Listed(NamedTuple):
    """Allowed rows for a scan, which reads no mask."""

    rows: Ints
    mask: Mask = NO_MASK


class HeldOut(NamedTuple):
    """`truth` has each query's exact distances to the rows that were not held out."""

    flat: FlatIndex
    queries: Floats
    truth: Floats

    @classmethod
    def of(cls, source: CodedVectors, held_out: Ints, depth: int) -> "HeldOut":
        flat, queries = FlatIndex(source), source.vectors[held_out].astype(np.float64)
        indexed = _Listed(np.delete(np.arange(len(source.vectors), dtype=np.int32), held_out))
        depth = min(depth, len(indexed.rows) // 4)
        return cls(flat, queries, on_threads(lambda run: flat.scan(run, depth, indexed), queries, usable_cores())[1])

    def calibrate(self, search: Callable[[Floats, int, int], Floats]) -> Calibration:
        """`search(queries, k, effort)` gives the distances that the index finds."""
        started = time.thread_time()
        for query in self.queries[:_TIMED_SCANS]:
            self.flat.scan(query[None], 10, None)
        scan_seconds = (time.thread_time() - started) / _TIMED_SCANS
        return calibrate(
            lambda chosen, k, effort: search(self.queries[chosen], k, effort),
            self.truth,
            len(self.flat.vectors),
            scan_seconds,
        )
