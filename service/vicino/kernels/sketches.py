"""Short codes for wide vectors: their leading principal components, which take a fraction of the time to read."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from vicino.arrays import Array, Floats
from vicino.kernels.jit import inlined, reads
from vicino.kernels.simd import code_products

AXIS_ZERO = 128
# Keeps a walk's sum of squares over the widest sketch within 32 bits.
QUERY_REACH = 1_500


class Sketch(NamedTuple):
    """`rows` is (n, width), with a width that is a multiple of 32, or empty for no sketch.

    Column j of a query's sketch is `offsets[j] + scales[j] * (axes[j] - AXIS_ZERO) . its code`.
    """

    rows: Array
    axes: Array
    scales: Floats
    offsets: Floats


SKETCH = types.NamedTuple([reads(types.uint8, 2)] * 2 + [reads(types.float64)] * 2, Sketch)


@inlined
def sketch_query(sketch: Sketch, coded: Array, query: int, low: int, high: int, out: Array) -> float:
    """Fill `out[query]`, clipped to `low` and `high`. Returns how far rounding then moved it."""
    total, lost = 0, 0.0
    for axis in range(coded.shape[1]):
        total += coded[query, axis]
    for first in range(0, len(sketch.axes), 4):
        products = code_products(coded, query, sketch.axes, (first, first + 1, first + 2, first + 3))
        for at in range(4):
            column = np.uint64(first + at)
            value = sketch.offsets[column] + sketch.scales[column] * (products[at] - AXIS_ZERO * total)
            value = min(max(value, low), high)
            out[query, column] = np.int32(np.rint(value))
            lost += (value - np.rint(value)) ** 2
    return math.sqrt(lost)
