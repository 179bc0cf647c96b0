"""Distances as matrix products, and how far a rounded product can be trusted. docs/gpu.md has the proof.

A row x becomes (x, |x|²/2, |x|), and a query q becomes (q, -(1 - e), e|q|), where e bounds the relative rounding.
Their product, however it is rounded, is then never below q·x - |x|²/2, which grows as x gets nearer to q. So a row
with a small product is certainly far. For a dot product the middle term is left out.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from vicino.arrays import Floats
from vicino.indexes.quantizers.sq8 import sample_of
from vicino.kernels.distances import SLACK, in_geometry
from vicino.metrics import COSINE, DOT, EUCLIDEAN, Metric

_PRODUCT_FORMULAS = (EUCLIDEAN, COSINE, DOT)
# One whole unit in the last place, so that the bound also holds for hardware that truncates.
FLOAT32_ROUNDING = 2.0**-23
# More than a product loses when every value below float32's normal range is flushed to zero.
_UNDERFLOW = 2.0**-90
# With a larger scale, a query's squares could overflow, and the CPU's own underflow could matter.
_LARGEST_EXPONENT = 300
_CENTER_VALUES = 1 << 18
# Matrix units are quickest on widths that are a multiple of this.
_LANES = 8


def has_product(metric: Metric) -> bool:
    return metric.formula in _PRODUCT_FORMULAS


class Frame(NamedTuple):
    """Where some rows are put: moved by `center`, and scaled by a power of two so that no value is above 1.

    Rounding errors grow with the vectors' lengths, so centring keeps the bound tight on data far from the origin.
    """

    metric: Metric
    center: Floats
    scale: float

    @classmethod
    def around(cls, vectors: Floats, metric: Metric) -> Self:
        width = vectors.shape[1]
        center = np.zeros(width)
        if metric.is_distance:
            center = np.median(in_geometry(metric, sample_of(vectors, max(16, _CENTER_VALUES // width))), axis=0)
        low, high = (-1.0, 1.0) if metric.unit_length else (float(vectors.min()), float(vectors.max()))
        largest = max(high - center.min(), center.max() - low)
        return cls(metric, center, 2.0 ** min(-math.frexp(largest)[1], _LARGEST_EXPONENT))

    @property
    def terms(self) -> int:
        """The width of the factors: the vector, its two lengths, and zeros to fill up."""
        return -(-(len(self.center) + 2) // _LANES) * _LANES


class Factors(NamedTuple):
    """Queries as the left side of the product. Row i of `values` was divided by `sizes[i]`, to fit a float32."""

    frame: Frame
    values: Floats
    sizes: Floats
    squares: Floats

    @classmethod
    def of(cls, frame: Frame, queries: Floats, input_rounding: float) -> Self:
        """`input_rounding` is the relative error with which the device reads each side of a product."""
        metric, width = frame.metric, len(frame.center)
        error = 2 * (2 * input_rounding + (frame.terms + 2) * FLOAT32_ROUNDING)
        placed = in_geometry(metric, queries)
        placed -= frame.center
        placed *= frame.scale
        sizes = np.maximum(np.maximum(placed.max(axis=1), -placed.min(axis=1)), 1.0 if metric.is_distance else 1e-300)
        placed /= sizes[:, None]
        lengths = np.sqrt(np.einsum("ij,ij->i", placed, placed))
        values = np.zeros((len(queries), frame.terms), np.float32)
        values[:, :width], values[:, width + 1] = placed, error * lengths
        if metric.is_distance:
            values[:, width] = (error - 1) / sizes
        with np.errstate(over="ignore"):
            return cls(frame, values, sizes, (lengths * sizes) ** 2)

    def least_distances(self, products: Floats) -> Floats:
        """For each product, (queries, n), a distance that no row with that product or a smaller one is within."""
        metric, _, scale = self.frame
        with np.errstate(all="ignore"):
            ceilings = (products.astype(np.float64) + _UNDERFLOW) * self.sizes[:, None]
            if not metric.is_distance:
                return np.asarray(-ceilings / scale**2 - 1e-300)
            squares = np.maximum(self.squares[:, None] * (1 - SLACK) - 2 * ceilings, 0) * (1 - SLACK)
            least = squares / scale**2 / 2 - SLACK if metric.unit_length else np.sqrt(squares) / scale
        return np.where(np.isfinite(least), least, -np.inf)
