"""Working arrays that are too large for memory. Their pages belong to a file, so the system can evict them."""

import math
import mmap
import os
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from vicino.arrays import Array


def empty_on_disk(shape: tuple[int, ...], dtype: DTypeLike, folder: Path) -> Array:
    """As `np.empty`. The file has no name, so it is freed with the array, even after a crash."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not size:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile(dir=folder) as file:
        # With the room reserved, a full disk is an error here. Met by a write to the map, it would kill the process.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        file.truncate(size)
        return np.frombuffer(mmap.mmap(file.fileno(), size), dtype).reshape(shape)
