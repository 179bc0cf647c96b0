"""Choosing the range of the 8-bit codes."""

import math

import numpy as np

from vicino.arrays import Floats, aligned_empty, frozen
from vicino.kernels.distances import in_geometry
from vicino.kernels.simd import CODE_LANES
from vicino.kernels.sq8 import TOP_CODE, Codes, encode_rows
from vicino.metrics import NO_SCORE, Metric

NO_CODES = Codes(frozen(np.empty((0, 0), np.uint8)), frozen(np.empty(0, np.float32)), frozen(np.empty(0)), 1.0)
_SAMPLE_VALUES = 1 << 21
_OUTLIER_SHARE = 0.002


def sample_of(vectors: Floats, count: int) -> Floats:
    if len(vectors) <= count:
        return vectors
    return vectors[np.sort(np.random.default_rng(0).choice(len(vectors), count, replace=False))]


def _range_of(points: Floats) -> tuple[Floats, float]:
    """Each column's lowest coded value, and the one step that they share, so that code distances keep their shape."""
    low, high = points.min(axis=0), points.max(axis=0)
    whole = float((high - low).max())
    if not whole > 1e-200:
        return low, 1.0
    if whole <= TOP_CODE and np.array_equal(points, np.rint(points)):
        # Whole numbers are coded exactly by a step that is a power of two.
        step = 2.0 ** math.ceil(math.log2(whole / TOP_CODE))
        spare = np.floor((TOP_CODE * step - (high - low)) / 2)
        return np.maximum(low - spare, low.min()), step
    trimmed = math.ceil(len(points) * _OUTLIER_SHARE) if len(points) > 50 else 0
    usual_low, usual_high = np.sort(points, axis=0)[[trimmed, -1 - trimmed]]
    # The extremes are kept when that costs little, and otherwise clipped: one far row must not flatten the others.
    extent = 1.5 * float((usual_high - usual_low).max())
    if not 1e-200 < extent < whole:
        return (low + high - whole) / 2, whole / TOP_CODE
    if extent <= TOP_CODE and np.array_equal(points, np.rint(points)):
        return _range_of(points.clip(usual_low, usual_high))
    return (usual_low + usual_high - extent) / 2, extent / TOP_CODE


def encoded_like(pattern: Codes, vectors: Floats, metric: Metric) -> Codes:
    if metric.code_score == NO_SCORE:
        return NO_CODES
    width = -(-vectors.shape[1] // CODE_LANES) * CODE_LANES
    rows, errors = aligned_empty((len(vectors), width), np.uint8), np.empty(len(vectors), np.float32)
    encode_rows(metric, pattern.low, pattern.step, vectors, rows, errors)
    return Codes(frozen(rows), frozen(errors), pattern.low, pattern.step)


def make_codes(vectors: Floats, metric: Metric) -> Codes:
    if metric.code_score == NO_SCORE or not vectors.shape[1]:
        return NO_CODES
    sample = sample_of(vectors, min(20_000, max(1_000, _SAMPLE_VALUES // vectors.shape[1])))
    low, step = _range_of(in_geometry(metric, sample))
    return encoded_like(NO_CODES._replace(low=frozen(low.copy()), step=step), vectors, metric)
