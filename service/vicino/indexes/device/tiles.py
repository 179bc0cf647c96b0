"""The only code that calls PyTorch: each query's largest products with some rows, a tile at a time."""

import os
from typing import Any

import numpy as np
import torch

from vicino.arrays import Floats, Ints, row_slices
from vicino.indexes.device.bounds import FLOAT32_ROUNDING, Frame
from vicino.kernels.distances import in_geometry

Tensor = Any
FullError: type[Exception] = torch.OutOfMemoryError

_REDUCED_ROUNDING = {"tf32": 2.0**-10, "bf16": 2.0**-7}
# Taking a maximum is several times as quick as `topk`, so `topk` only sees the best groups of this many rows.
_GROUP = 64
# A tile has room for this many queries, or else reading its rows would take longer than multiplying them.
_QUERIES_A_TILE = 256
# Placing a value takes a few float64 copies of it.
_BYTES_A_PLACED_VALUE = 32
_MOST_PLACED_VALUES = 1 << 22


class Tiles:
    """Any method may raise `FullError`. `tile_bytes` is about the most that one temporary takes."""

    def __init__(self, device: str) -> None:
        """This starts CUDA."""
        self._device = torch.device(device)
        one = torch.ones((8, 8), dtype=torch.float32, device=self._device)
        torch.mm(one, one).cpu()
        self._is_cuda = self._device.type == "cuda"
        self.name: str = torch.cuda.get_device_name(self._device) if self._is_cuda else "PyTorch's CPU device"

    @property
    def input_rounding(self) -> float:
        """Vicino multiplies in float32, but a program that it runs in may have told PyTorch to use less."""
        precision = (torch.backends.cuda if self._is_cuda else torch.backends.mkldnn).matmul.fp32_precision
        if self._is_cuda and os.environ.get("NVIDIA_TF32_OVERRIDE", "0") != "0":
            precision = "tf32"
        return _REDUCED_ROUNDING.get(precision, FLOAT32_ROUNDING)

    def release(self) -> None:
        """Give the memory that no tensor holds back to the other users of the device."""
        if self._is_cuda:
            torch.cuda.empty_cache()

    def _copied(self, array: Floats | Ints) -> Tensor:
        return torch.tensor(array, device=self._device)

    def placed(self, frame: Frame, vectors: Floats, tile_bytes: int, chosen: Ints | None = None) -> Tensor:
        """The vectors as the right side of the product. They are centred in float64, and rounded only once."""
        count, width = len(vectors if chosen is None else chosen), vectors.shape[1]
        factors = torch.zeros((count, frame.terms), dtype=torch.float32, device=self._device)
        center = self._copied(frame.center)
        for run in row_slices(count, width, min(tile_bytes // _BYTES_A_PLACED_VALUE, _MOST_PLACED_VALUES)):
            part = vectors[run if chosen is None else chosen[run]]
            part = in_geometry(frame.metric, part) if frame.metric.unit_length else part
            points = self._copied(part).double().sub_(center).mul_(frame.scale)
            lengths = torch.linalg.vector_norm(points, dim=1)
            factors[run, :width], factors[run, width], factors[run, width + 1] = points, lengths**2 / 2, lengths
        return factors

    def largest_products(
        self, frame: Frame, rows: Tensor | Floats, chosen: Ints | None, queries: Floats, count: int, tile_bytes: int
    ) -> tuple[Ints, Floats]:
        """Each query's `count` rows with the largest products, and those products in falling order.

        `rows` is what `placed` gave, or else the vectors, which are then sent a tile at a time.
        """
        left, total = self._copied(queries), len(rows if chosen is None else chosen)
        best: list[Tensor] = []
        for run in _row_tiles(total, tile_bytes // 4 // max(_QUERIES_A_TILE, frame.terms)):
            if isinstance(rows, np.ndarray):
                vectors, picked = (rows[run], None) if chosen is None else (rows, chosen[run])
                right = self.placed(frame, vectors, tile_bytes, picked)
            else:
                right = rows[run] if chosen is None else rows.index_select(0, self._copied(chosen[run]))
            parts = [_largest(left[some], right, count) for some in row_slices(len(left), len(right), tile_bytes // 4)]
            products, positions = (torch.cat(each) for each in zip(*parts, strict=True))
            positions += run.start
            if best:
                products, positions = torch.cat([best[0], products], 1), torch.cat([best[1], positions], 1)
            products, order = products.topk(min(count, products.shape[1]))
            best = [products, positions.gather(1, order)]
        products, positions = (each.cpu().numpy() for each in best)
        return positions if chosen is None else chosen[positions].astype(np.int64), products


def _row_tiles(total: int, most: int) -> list[slice]:
    """Each is whole groups, but for a last one with the few rows that are left over."""
    grouped = total - total % _GROUP
    runs = row_slices(grouped, 1, max(_GROUP, most - most % _GROUP))
    return runs if grouped == total else [*runs, slice(grouped, total)]


def _largest(left: Tensor, right: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest products of each query in one tile, and their positions in it, in no order."""
    # With `out`, a caller's autocast cannot lower the precision.
    products = torch.mm(left, right.T, out=left.new_empty((len(left), len(right))))
    groups = len(right) // _GROUP
    if groups < 4 * count:
        values, positions = products.topk(min(count, len(right)), sorted=False)
        return values, positions
    # The largest n values lie in the n groups with the largest maxima. Group g has the rows g, g + groups, and so on.
    chosen = products.view(len(left), _GROUP, groups).amax(1).topk(count, sorted=False).indices
    members = (chosen[:, :, None] + torch.arange(0, len(right), groups, device=left.device)).flatten(1)
    values, order = products.gather(1, members).topk(count, sorted=False)
    return values, members.gather(1, order)
