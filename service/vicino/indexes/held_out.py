"""Rows that an approximate index was built without, as queries whose true answers are known."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats, Ints, row_slices
from vicino.indexes.base import NO_MASK, NO_ROWS, Allowed, CodedVectors
from vicino.indexes.calibration import Calibration, calibrate
from vicino.indexes.device.choice import device_for
from vicino.indexes.flat import FlatIndex
from vicino.indexes.threads import Progress, on_all_cores, unwatched
from vicino.kernels.bits import Mask

_TIMED_SCANS = 5
# A scan reads each row once for all the queries of a task, and a build can be cancelled between two tasks.
_QUERIES_A_TASK = 64
_MOST_HELD_OUT, _FEWEST_HELD_OUT, _ROWS_PER_HELD_OUT = 1_000, 50, 10
# A row counts once for each of its copies, but one much-copied row must not be the whole measurement.
_HEAVIEST_QUERY = 10


class Listed(NamedTuple):
    """Allowed rows for a scan, which reads no mask."""

    rows: Ints
    mask: Mask = NO_MASK


def choose_held_out(earlier: Ints, old_count: int, new: Ints) -> Ints:
    """A random sample of all the distinct rows, in random order; none where they are too few to measure by.

    `new` has the rows that are not indexed yet, in random order. An index that is being extended has `old_count` rows
    already, and `earlier` is the sample that was held out of them; a new index gives none and 0.
    """
    wanted = min(_MOST_HELD_OUT, (old_count + len(new)) // _ROWS_PER_HELD_OUT)
    if wanted < _FEWEST_HELD_OUT:
        return NO_ROWS
    from_old = round(wanted * old_count / (old_count + len(new)))
    return np.random.default_rng(0).permutation(np.concatenate([earlier[:from_old], new[: wanted - from_old]]))


def true_distances(
    flat: FlatIndex, queries: Floats, depth: int, allowed: Allowed, on_cpu: Callable[[Floats], Floats]
) -> Floats:
    """Each query's distances to its nearest allowed rows: from the device if there is one, and else from `on_cpu`."""
    if not (device := device_for(flat, len(queries), depth, len(allowed.rows))):
        return on_cpu(queries)
    rows, truth = device.scan(flat, queries, depth, allowed)
    if (left := rows[:, 0] < 0).any():
        truth[left] = on_cpu(queries[left])
    return truth


class HeldOut(NamedTuple):
    """`truth` has each query's exact distances to the rows that were not held out."""

    flat: FlatIndex
    queries: Floats
    truth: Floats
    weights: Floats

    @classmethod
    def of(
        cls, source: CodedVectors, held_out: Ints, first_copy: Ints, depth: int, progress: Progress = unwatched
    ) -> "HeldOut":
        """`first_copy[row]` is the first row equal to it. A row's copies are held out too, or it would find them."""
        flat, queries = FlatIndex(source), source.vectors[held_out].astype(np.float64)
        indexed = Listed(np.flatnonzero(~np.isin(first_copy, held_out)).astype(np.int32))
        depth = min(depth, len(indexed.rows) // 4)

        def on_cpu(some: Floats) -> Floats:
            runs = row_slices(len(some), 1, _QUERIES_A_TASK)
            return np.concatenate(on_all_cores(lambda run: flat.scan(some[run], depth, indexed)[1], runs, progress))

        truth = true_distances(flat, queries, depth, indexed, on_cpu)
        return cls(flat, queries, truth, np.minimum(np.bincount(first_copy)[held_out], _HEAVIEST_QUERY).astype(float))

    def calibrate(self, search: Callable[[Floats, int, int], Floats], progress: Progress = unwatched) -> Calibration:
        """`search(queries, k, effort)` gives the distances that the index finds. Several threads call it at once."""
        started = time.thread_time()
        for query in self.queries[:_TIMED_SCANS]:
            self.flat.scan(query[None], 10, None)
        scan_seconds = (time.thread_time() - started) / _TIMED_SCANS
        return calibrate(
            lambda chosen, k, effort: search(self.queries[chosen], k, effort),
            self.truth,
            self.weights,
            scan_seconds,
            len(self.flat.vectors),
            progress,
        )
