"""Looking at a large dataset cheaply: a sample of its rows, and a fingerprint of each."""

import numpy as np

from vicino.arrays import Array, Floats, Ints, row_slices
from vicino.snapshot.snapshot import Snapshot
from vicino.sparse_rows import SparseRows
from vicino.steps import Checkpoint


def at_most(rows: Ints, count: int, seed: int = 0) -> Ints:
    """A random sample of the rows, in the order that they came in."""
    if len(rows) <= count:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), count, replace=False))]


def fingerprints(raw: Floats, sparse: SparseRows | None = None) -> Array:
    """64 bits a row, equal for equal rows. Two other rows share theirs about once in 2**32 at the worst."""
    # Adding zero turns -0.0 into 0.0.
    words = np.ascontiguousarray(raw + 0).view(np.uint32)
    prints: Array = words @ np.random.default_rng(0).integers(2**64, size=words.shape[1], dtype=np.uint64)
    return prints if sparse is None else prints + sparse.fingerprints()


def stored_fingerprints(snapshot: Snapshot, rows: Ints, checkpoint: Checkpoint) -> Array:
    prints = np.empty(len(rows), np.uint64)
    for run in row_slices(len(rows), snapshot.settings.values_a_point):
        checkpoint()
        prints[run] = fingerprints(snapshot.segment_set.raw(rows[run]), snapshot.segment_set.sparse(rows[run]))
    return prints
