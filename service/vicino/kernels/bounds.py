"""A lower bound on the Euclidean distance between two codes, from a few of their leading principal components.

A code becomes a short one in three steps, and none can add more than a known amount to the distance between two:

1. A linear map, which lengthens no difference by more than its largest singular value, `stretch`. Its sums are of
   integers, and so are exact.
2. Clipping to the range of a byte, which never moves two points apart.
3. Rounding, which moves a stored row by at most `error`, and a query by an amount that is measured as it is made.

So the codes at distance d have short codes within `stretch * d + error + the query's rounding` of each other.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from vicino.arrays import Array
from vicino.kernels.jit import inlined, kernel, reads, writes
from vicino.kernels.sketches import SKETCH, Sketch, sketch_query
from vicino.kernels.sq8 import TOP_CODE

# Far more than float64 can lose in scaling an integer sum to the range of a byte.
_FLOAT_ROUNDING = 1e-4


class Bounds(NamedTuple):
    """The short codes are the sketch's rows.

    The more neighbours are sought, the more rows pass, so they save time only up to a `share_sought` of `deepest`.
    A scan gives them up once they have let the share `most_passing` of all its rows through.
    """

    sketch: Sketch
    stretch: float
    error: float
    deepest: float
    most_passing: float


BOUNDS = types.NamedTuple([SKETCH] + [types.float64] * 4, Bounds)


@inlined
def shorten(sketch: Sketch, coded: Array, query: int, out: Array) -> float:
    """Fill `out[query]` with the short code, and return a bound on its rounding."""
    return sketch_query(sketch, coded, query, 0, TOP_CODE, out) + _FLOAT_ROUNDING


@kernel((SKETCH, reads(types.uint8, 2), writes(types.uint8, 2)))
def shorten_rows(sketch: Sketch, codes: Array, out: Array) -> float:
    """Returns the worst rounding of any row."""
    coded, short, worst = np.empty((1, codes.shape[1]), np.int16), np.empty((1, out.shape[1]), np.int16), 0.0
    for row in range(len(codes)):
        for axis in range(codes.shape[1]):
            coded[0, axis] = codes[row, axis]
        worst = max(worst, shorten(sketch, coded, 0, short))
        for axis in range(out.shape[1]):
            out[row, axis] = short[0, axis]
    return worst
