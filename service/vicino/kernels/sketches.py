"""Short codes for wide vectors: their leading principal components, which a walk reads in a fraction of the time."""

from typing import NamedTuple

import numpy as np
from numba import types

from vicino.arrays import Array, Floats
from vicino.kernels.jit import inlined, reads
from vicino.kernels.simd import code_products

AXIS_ZERO = 128
# Keeps a sum of squares over the widest sketch within 32 bits.
_QUERY_REACH = 1_500


class Sketch(NamedTuple):
    """`rows` is (n, width), or empty for no sketch.

    Column j of a query's sketch is `offsets[j] + scales[j] * (axes[j] - AXIS_ZERO) . its code`.
    """

    rows: Array
    axes: Array
    scales: Floats
    offsets: Floats


SKETCH = types.NamedTuple([reads(types.uint8, 2)] * 2 + [reads(types.float64)] * 2, Sketch)


@inlined
def sketch_query(sketch: Sketch, coded: Array, query: int, out: Array) -> None:
    total = 0
    for axis in range(coded.shape[1]):
        total += coded[query, axis]
    for column in range(len(sketch.axes)):
        product = code_products(coded, query, sketch.axes, column) - AXIS_ZERO * total
        value = sketch.offsets[column] + sketch.scales[column] * product
        out[query, column] = np.int32(np.rint(min(max(value, -_QUERY_REACH), _QUERY_REACH)))
