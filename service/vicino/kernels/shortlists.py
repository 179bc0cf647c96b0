"""True distances for rows that a coarser search has picked."""

import numpy as np
from numba import types

from vicino.arrays import Floats, Ints
from vicino.kernels.distances import METRIC, distance
from vicino.kernels.jit import QUERIES, VECTOR_TYPES, kernel, reads
from vicino.kernels.machine import prefetch_row
from vicino.kernels.topk import VACANT, offer, sort_heaps
from vicino.metrics import Metric

_PREFETCH_ROWS = 4


@kernel(*[(METRIC, vectors, reads(types.int64, 2), QUERIES, types.int64) for vectors in VECTOR_TYPES])
def nearest_listed(metric: Metric, vectors: Floats, listed: Ints, queries: Floats, k: int) -> tuple[Ints, Floats]:
    """The k nearest of the distinct rows `listed[i]` to each query i, just as a scan of those rows gives them."""
    rows, distances = np.full((len(queries), k), VACANT), np.full((len(queries), k), np.inf)
    for query in range(len(queries)):
        for at in range(listed.shape[1]):
            if at + _PREFETCH_ROWS < listed.shape[1]:
                prefetch_row(vectors, listed[query, at + _PREFETCH_ROWS])
            row = listed[query, at]
            offer(rows, distances, query, row, distance(metric, queries, query, vectors, row))
    sort_heaps(rows, distances)
    return rows, distances
