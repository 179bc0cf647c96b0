"""Spreading one batch of queries over the cores. The kernels release the GIL, so plain threads will do."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from vicino.arrays import Floats
from vicino.indexes.base import Found
from vicino.settings import usable_cores

_CORES = usable_cores()
_helpers = ThreadPoolExecutor(_CORES, "batch")


def on_all_cores(search: Callable[[Floats], Found], queries: Floats) -> Found:
    first, *others = np.array_split(queries, min(_CORES, len(queries)))
    pending = [_helpers.submit(search, run) for run in others]
    rows, distances = zip(search(first), *(result.result() for result in pending), strict=True)
    return np.concatenate(rows), np.concatenate(distances)
