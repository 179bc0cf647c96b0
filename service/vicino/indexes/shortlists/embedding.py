"""Vectors as FAISS and Annoy want them: float32, of moderate size, and ranked by the Euclidean distance."""

from typing import NamedTuple, Self

import numpy as np

from vicino.arrays import Floats, row_slices
from vicino.indexes.base import CodedVectors
from vicino.indexes.quantizers.sq8 import sample_of
from vicino.kernels.distances import in_geometry, pairwise
from vicino.metrics import METRICS, Metric

_SAMPLE_VALUES = 1 << 20
# Sums of squares of such values still fit a float32.
_LARGEST = 1e15
_SMALLEST_SCALE = 1e-300


def _lengths(vectors: Floats) -> Floats:
    lengths: Floats = pairwise(METRICS["euclidean"], np.zeros((1, vectors.shape[1])), vectors)[0]
    return lengths


class Embedding(NamedTuple):
    """Points are placed in the metric's geometry, less `center` and over `scale`.

    Under dot, a further column brings every row to the length of the longest, which is `scale`. Then the row with
    the largest product is the one nearest to the query's direction (Bachrach and others, 2014).
    """

    metric: Metric
    center: Floats
    scale: float

    @classmethod
    def of(cls, source: CodedVectors) -> Self:
        vectors, metric = source.vectors, source.metric
        if not metric.is_distance:
            return cls(metric, np.zeros(vectors.shape[1]), max(float(_lengths(vectors).max()), _SMALLEST_SCALE))
        sample = in_geometry(metric, sample_of(vectors, max(100, _SAMPLE_VALUES // vectors.shape[1])))
        # Medians, so that one far row does not round all the others to the same value.
        center = np.median(sample, axis=0)
        spreads = np.abs(sample - center).max(axis=1)
        return cls(metric, center, max(float(np.median(spreads) or spreads.max() or 1), _SMALLEST_SCALE))

    @property
    def width(self) -> int:
        return len(self.center) + (not self.metric.is_distance)

    def rows(self, vectors: Floats, width: int = 0) -> Floats:
        """A larger `width` than the embedding's own adds columns of zeros."""
        points = np.zeros((len(vectors), width or self.width), np.float32)
        for run in row_slices(*vectors.shape):
            values = in_geometry(self.metric, vectors[run])
            values -= self.center
            values.clip(-_LARGEST * self.scale, _LARGEST * self.scale, out=values)
            values /= self.scale
            points[run, : len(self.center)] = values
            if not self.metric.is_distance:
                points[run, len(self.center)] = np.sqrt(np.maximum(0, 1 - np.vecdot(values, values)))
        return points

    def queries(self, queries: Floats, width: int = 0) -> Floats:
        if self.metric.is_distance:
            return self.rows(queries, width)
        points = np.zeros((len(queries), width or self.width), np.float32)
        points[:, : len(self.center)] = in_geometry(METRICS["cosine"], queries)
        return points
