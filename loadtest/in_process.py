"""Vicino's indexes, called without the server."""

import numpy as np

from loadtest.curves import Search
from loadtest.sets import VectorSet
from vicino.arrays import frozen
from vicino.indexes.contract import Index
from vicino.indexes.kinds import build_index
from vicino.kernels.distances import Measure
from vicino.kernels.walk import Effort
from vicino.spec import IndexSpec

EUCLIDEAN = Measure.named("euclidean")


def index_of(vectors: VectorSet, spec: IndexSpec) -> Index:
    return build_index(frozen(vectors.points), EUCLIDEAN, spec, lambda share: None)


def search_of(index: Index) -> Search:
    """It takes the same float32 queries as the peers, so widening them counts toward its time."""
    return lambda queries, k, ef: index.search(queries.astype(np.float64), k, None, Effort(ef, ef, ef))[0]
