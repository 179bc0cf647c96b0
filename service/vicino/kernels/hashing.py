"""Hash tables over array rows, at a few bytes a row where a Python dictionary takes a hundred."""

import numpy as np
from numba import types

from vicino.arrays import Array, Bits, Ints
from vicino.kernels.bits import is_set
from vicino.kernels.jit import BITS, ROWS, inlined, kernel, reads, writes

_KEYS = reads(types.int64, 2)


@inlined
def _slot_of(slots: Ints, stored: Array, keys: Array, at: int) -> int:
    """The slot that holds a row equal to `keys[at]`, or the free one where it belongs."""
    mixed = np.uint64(0)
    for column in range(keys.shape[1]):
        mixed = (mixed ^ np.uint64(keys[at, column])) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    slot = int(np.int64(mixed >> np.uint64(1))) & (len(slots) - 1)
    while slots[slot] >= 0:
        row, column = slots[slot], 0
        while column < keys.shape[1] and stored[row, column] == keys[at, column]:
            column += 1
        if column == keys.shape[1]:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


def empty_slots(rows: int) -> Ints:
    return np.full(1 << (2 * rows).bit_length(), -1, np.int32)


@kernel(*[(writes(types.int32), keys, writes(types.int32), types.int64) for keys in (_KEYS, reads(types.int32, 2))])
def insert_rows(slots: Ints, keys: Array, earlier: Ints, start: int) -> None:
    """Enter the rows from `start` on. A slot holds its key's newest row, and `earlier` leads from it to the others."""
    for row in range(start, len(keys)):
        slot = _slot_of(slots, keys, keys, row)
        earlier[row] = slots[slot]
        slots[slot] = row


@kernel((ROWS, _KEYS, ROWS, types.int64, BITS, _KEYS))
def find_rows(slots: Ints, keys: Array, earlier: Ints, size: int, live: Bits, wanted: Array) -> Ints:
    """The live row of each wanted key, or -1, in a table that may have grown past the caller's `size`."""
    rows = np.empty(len(wanted), np.int64)
    for at in range(len(wanted)):
        row = slots[_slot_of(slots, keys, wanted, at)]
        while row >= size:
            row = earlier[row]
        # A writer may have just given the free slot to another key.
        rows[at] = row if is_set(live, row) and keys[row, 0] == wanted[at, 0] else -1
    return rows


def earlier_equal_rows(keys: Array) -> Ints:
    """For each row of integers, the last row before it with the same values, or -1."""
    earlier = np.empty(len(keys), np.int32)
    insert_rows(empty_slots(len(keys)), keys, earlier, 0)
    return earlier
