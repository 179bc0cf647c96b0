"""Principal component analysis, for a dataset's `pca` setting, a graph's sketch and the console's map."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats, row_slices

_VALUES_AT_ONCE = 1 << 22


class Components(NamedTuple):
    """`axes` is (components, width), by falling variance, and `shares` is each one's part of all the variance."""

    mean: Floats
    axes: Floats
    shares: Floats


def principal_components(read: Callable[[slice], Floats], shape: tuple[int, ...], wanted: int) -> Components:
    """At most `wanted` components of a matrix that `read` gives some rows at a time, so it is never copied whole."""
    count, width = shape
    runs = row_slices(count, width, _VALUES_AT_ONCE)
    mean = np.sum([read(rows).sum(axis=0, dtype=np.float64) for rows in runs], axis=0) / count
    if count < width:
        # The rows' products with each other have the same variances as the columns', in a smaller matrix.
        centered = read(slice(None)) - mean
        variances, mixtures = np.linalg.eigh(centered @ centered.T)
        axes = np.linalg.qr(centered.T @ mixtures[:, ::-1][:, :wanted]).Q.T
    else:
        scatter = np.zeros((width, width))
        for rows in runs:
            centered = read(rows) - mean
            scatter += centered.T @ centered
        variances, columns = np.linalg.eigh(scatter)
        axes = columns.T[::-1][:wanted]
    # As in scikit-learn, each axis points the way of its largest component.
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    variances = np.maximum(variances[::-1], 0)
    return Components(mean, np.ascontiguousarray(axes * signs[:, None]), variances[:wanted] / (variances.sum() or 1))
