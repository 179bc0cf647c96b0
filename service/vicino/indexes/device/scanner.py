"""A scan with a device's help: which scans it takes, proving its shortlists, and doing without it when it fails."""

import logging
import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from vicino.arrays import Floats, Ints, row_slices
from vicino.indexes.base import Allowed, Demand, Found, Index
from vicino.indexes.device.bounds import Factors, Frame, has_product
from vicino.indexes.threads import on_all_cores
from vicino.kernels.shortlists import rescore
from vicino.settings import usable_cores

if TYPE_CHECKING:
    from vicino.indexes.device.tiles import Tiles

_log = logging.getLogger(__name__)

_LARGEST_TILE_BYTES = {"cuda": 1 << 30, "cpu": 1 << 24}
# With tiles that have shrunk by more than this, starting them takes so long that the CPU is the quicker.
_MOST_SHRINKING = 64
# After this long, a device that was full or failed gets another chance.
_REST_SECONDS = 60.0
# A scan that the CPU is expected to end sooner stays there: on a running device, and on one that has yet to start.
_WORTHWHILE_NANOSECONDS, _WORTH_STARTING_NANOSECONDS = 5e6, 5e9
# A shortlist has this many rows beyond k and a quarter. One that proves too short is tried once more, this much longer.
_SPARE_ROWS, _LENGTHENING = 16, 16
# Rescoring reads rows out of order, so a shortlist must leave most of them out.
_ROWS_PER_LISTED = 4
_LISTED_A_STEP, _PRODUCT_TERMS_A_STEP = 1 << 20, 1 << 42
_RESCORED_VALUES_A_TASK = 1 << 22


def _first_length(k: int) -> int:
    return k + k // 4 + _SPARE_ROWS


@dataclass
class _Rows:
    """An index's rows. Without a `tensor` they are sent anew for each scan, and tried again after `retry_at`."""

    frame: Frame
    tensor: Any = None
    retry_at: float = 0.0


class DeviceScanner:
    """Threads may share it, and take turns on the device. `proven` counts the queries that it has answered."""

    def __init__(self, device: str) -> None:
        self._device, self._turn, self.proven = device, threading.Lock(), 0
        self._tiles: Tiles | None = None
        self._rows = WeakKeyDictionary[Index, _Rows]()
        self._tile_bytes, self._small_until, self._resting_until = _LARGEST_TILE_BYTES[device], 0.0, 0.0

    def _started(self) -> "Tiles":
        if self._tiles is None:
            from vicino.indexes.device.tiles import Tiles

            self._tiles = Tiles(self._device)
        return self._tiles

    def start(self) -> None:
        """Otherwise the first scan that is worth the wait starts the device."""
        with self._turn:
            try:
                _log.info("exact batches run on %s", self._started().name)
            except RuntimeError as error:
                self._rest(error)

    def stop(self) -> None:
        with self._turn:
            self._release()

    def _release(self) -> None:
        self._rows.clear()
        if self._tiles:
            self._tiles.release()

    def _rest(self, reason: object) -> None:
        self._resting_until = time.monotonic() + _REST_SECONDS
        _log.warning("exact batches run on the CPU for %d seconds, since the device failed: %s", _REST_SECONDS, reason)

    def takes(self, index: Index, queries: int, k: int, allowed: int) -> bool:
        if not has_product(index.metric):
            return False
        if allowed < _ROWS_PER_LISTED * _first_length(k) or time.monotonic() < self._resting_until:
            return False
        # PyTorch's CPU device is never the quicker way. It is there to run this code, so it takes all that it can.
        if self._device == "cpu":
            return True
        on_cpu = queries * index.scan_plan(Demand(k, allowed)).nanoseconds / usable_cores()
        return on_cpu > (_WORTHWHILE_NANOSECONDS if self._tiles or self._resting_until else _WORTH_STARTING_NANOSECONDS)

    def runs(self, index: Index, queries: int, k: int) -> list[slice]:
        """Parts of a batch that each take a fraction of a second."""
        most = min(_LISTED_A_STEP // _first_length(k), _PRODUCT_TERMS_A_STEP // index.vectors.size)
        return row_slices(queries, 1, max(256, most))

    def scan(self, index: Index, queries: Floats, k: int, allowed: Allowed | None) -> Found:
        """Just what `index.scan` gives, except that a query is left without any row where that was not proven."""
        chosen = None if allowed is None else allowed.rows
        total = len(index.vectors if chosen is None else chosen)
        rows, distances = np.full((len(queries), k), -1), np.full((len(queries), k), np.inf)
        for length in (_first_length(k), _first_length(k) * _LENGTHENING):
            if length * _ROWS_PER_LISTED > total:
                break
            unproven = np.flatnonzero(rows[:, 0] < 0)
            for run in row_slices(len(unproven), length, _LISTED_A_STEP):
                some = unproven[run]
                rows[some], distances[some] = self._proven(index, queries[some], k, chosen, length)
        return rows, distances

    def _proven(self, index: Index, queries: Floats, k: int, chosen: Ints | None, length: int) -> Found:
        nothing = np.full((len(queries), k), -1), np.full((len(queries), k), np.inf)
        if not (shortlists := self._shortlists(index, queries, chosen, length)):
            return nothing
        listed, least = shortlists
        parts = on_all_cores(
            lambda run: rescore(index.metric, index.vectors, listed[run], queries[run], k),
            row_slices(len(queries), length * queries.shape[1], _RESCORED_VALUES_A_TASK),
        )
        rows, distances = (np.concatenate(each) for each in zip(*parts, strict=True))
        # The i-th nearest row cannot be nearer than the i-th lowest bound, unless the device rounds worse than it says.
        if (distances < least[:, :k]).any():
            self._rest("its products are less precise than PyTorch's settings say")
            return nothing
        # Strictly, since a row that was left out could otherwise tie with the k-th and have been written before it.
        proven = (least[:, -1] > distances[:, -1])[:, None]
        self.proven += int(proven.sum())
        return np.where(proven, rows, -1), np.where(proven, distances, np.inf)

    def _shortlists(self, index: Index, queries: Floats, chosen: Ints | None, length: int) -> Found | None:
        """Each query's rows with the lowest bounds on their distances, and those bounds. None if the device fails."""
        with self._turn:
            if time.monotonic() > self._small_until:
                self._tile_bytes = _LARGEST_TILE_BYTES[self._device]
            while time.monotonic() >= self._resting_until:
                from vicino.indexes.device.tiles import FullError

                try:
                    tiles = self._started()
                    rows = self._rows_of(index, tiles)
                    factors = Factors.of(rows.frame, queries, tiles.input_rounding)
                    right = index.vectors if rows.tensor is None else rows.tensor
                    listed, products = tiles.largest_products(
                        rows.frame, right, chosen, factors.values, length, self._tile_bytes
                    )
                    return listed, factors.least_distances(products)
                except FullError:
                    pass
                except RuntimeError as error:
                    self._rows.clear()
                    self._rest(error)
                    break
                # Not in the handler above, where the error's traceback still holds the tensors.
                right = None
                self._make_room()
        return None

    def _rows_of(self, index: Index, tiles: "Tiles") -> _Rows:
        from vicino.indexes.device.tiles import FullError

        if (rows := self._rows.get(index)) is None:
            rows = self._rows[index] = _Rows(Frame.around(index.vectors, index.metric))
        if rows.tensor is None and time.monotonic() >= rows.retry_at:
            try:
                rows.tensor = tiles.placed(rows.frame, index.vectors, self._tile_bytes)
            except FullError:
                rows.retry_at = time.monotonic() + _REST_SECONDS
                _log.warning("the device is too full to keep %d rows, so each batch sends them", len(index.vectors))
        return rows

    def _make_room(self) -> None:
        """Smaller tiles come first, then giving up the rows that are kept, and last the CPU."""
        self._small_until = time.monotonic() + _REST_SECONDS
        if self._tile_bytes * _MOST_SHRINKING > _LARGEST_TILE_BYTES[self._device]:
            self._tile_bytes //= 4
            _log.warning("the device is full, so its tiles shrink to %g MB", self._tile_bytes / 2**20)
        elif kept := [rows for rows in self._rows.values() if rows.tensor is not None]:
            for rows in kept:
                rows.tensor, rows.retry_at = None, self._small_until
            _log.warning("the device is full, so it keeps no rows, and each batch sends them")
        else:
            self._release()
            self._rest("it is full")
