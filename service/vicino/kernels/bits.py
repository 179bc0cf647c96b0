"""Sets of rows as one bit a row, small enough to copy on every write."""

from typing import NamedTuple

import numpy as np
from numba import types

from vicino.arrays import Bits, Bools, Ints
from vicino.kernels.jit import BITS, ROWS, inlined, kernel, reads, writes
from vicino.kernels.machine import count_ones, trailing_zeros


class Mask(NamedTuple):
    """Row r of an index is allowed when bit `bit_of_row[r]` is set. An empty `bit_of_row` allows every row."""

    bits: Bits
    bit_of_row: Ints


MASK = types.NamedTuple([BITS, ROWS], Mask)


@inlined
def bit(position: int) -> np.uint64:
    return np.uint64(1) << np.uint64(position & 63)


@inlined
def is_set(bits: Bits, position: int) -> bool:
    return position >= 0 and bool(bits[position >> 6] & bit(position))


@inlined
def allows(mask: Mask, row: int) -> bool:
    return len(mask.bit_of_row) == 0 or is_set(mask.bits, mask.bit_of_row[row])


@inlined
def _word_within(bits: Bits, index: int, start: int, stop: int) -> np.uint64:
    word: np.uint64 = bits[index]
    if index == start >> 6:
        word &= ~(bit(start) - np.uint64(1))
    if index == stop >> 6:
        word &= bit(stop) - np.uint64(1)
    return word


@kernel((BITS, types.int64, types.int64), brief=True)
def count_bits(bits: Bits, start: int, stop: int) -> int:
    total = 0
    for index in range(start >> 6, (stop + 63) >> 6):
        total += count_ones(_word_within(bits, index, start, stop))
    return total


@kernel((BITS, types.int64, types.int64, types.int64), brief=True)
def list_bits(bits: Bits, start: int, stop: int, limit: int) -> Ints:
    """The first `limit` set positions from `start` up to `stop`."""
    positions, count = np.empty(limit, np.int32), 0
    for index in range(start >> 6, (stop + 63) >> 6):
        word = _word_within(bits, index, start, stop)
        while word and count < limit:
            positions[count] = index * 64 + trailing_zeros(word)
            word &= word - np.uint64(1)
            count += 1
        if count == limit:
            break
    return positions[:count]


@kernel(*[(writes(types.uint64), reads(kind), reads(types.boolean)) for kind in (types.int32, types.int64)], brief=True)
def _assign(bits: Bits, positions: Ints, values: Bools) -> None:
    for at, position in enumerate(positions):
        if position >= 0:
            cleared = bits[position >> 6] & ~bit(position)
            bits[position >> 6] = cleared | (bit(position) * np.uint64(values[at]))


def with_bits(bits: Bits, size: int, positions: Ints, values: Bools | bool) -> Bits:
    """A copy, grown to hold `size` bits, with the positions assigned in order. Negative positions are passed over."""
    copy = np.empty((size + 63) >> 6, np.uint64)
    copy[: len(bits)], copy[len(bits) :] = bits, 0
    _assign(copy, positions, np.full(len(positions), values) if isinstance(values, bool) else values)
    return copy


def as_bools(bits: Bits, size: int) -> Bools:
    return np.unpackbits(bits.view(np.uint8), count=size, bitorder="little").view(np.bool_)


def from_bools(values: Bools) -> Bits:
    packed = np.zeros((len(values) + 63) >> 6, np.uint64)
    packed.view(np.uint8)[: (len(values) + 7) >> 3] = np.packbits(values, bitorder="little")
    return packed


NO_BITS = np.empty(0, np.uint64)
