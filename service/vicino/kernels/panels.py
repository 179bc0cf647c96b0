"""The nearest rows of 32 points at once, by a small matrix product in portable vector IR.

A point is a row of 32-bit *words*: each holds two codes or one float32, and a last one holds the codes' sum of squares.
A *panel* is 32 such rows transposed, so that each point has a lane of the CPU's vectors to itself. A *key* is the bits
of a float32 squared distance, with the row's position in place of the lowest ten. Keys sort as the distances do, so
every lane finds its nearest rows by minima and maxima alone, without a branch. The scan's `near_pairs` needs no keys,
and takes panels of 16 points.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from vicino.arrays import Array, Ints
from vicino.kernels.jit import inlined
from vicino.kernels.machine import I16, I32, I64, call, instruction, load_lanes, row_in
from vicino.kernels.simd import paired_products

LANES, POSITIONS = 32, 1_024
_NO_KEY = 2**31 - 1
# Rows are scored, and ranks are taken, this many at a time: with two vectors each, the work stays in registers.
STEP = 4
VECTOR_LANES = 16
_OFFSETS = range(0, LANES, VECTOR_LANES)
_INTS, _FLOATS = ir.VectorType(I32, VECTOR_LANES), ir.VectorType(ir.FloatType(), VECTOR_LANES)
_CODES = ir.VectorType(I16, 2 * VECTOR_LANES)


def _in_every_lane(builder: Any, word: Any) -> Any:
    first = builder.insert_element(ir.Constant(_INTS, None), word, I32(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTS, None))


def _load(builder: Any, start: Any, offset: int) -> Any:
    return load_lanes(builder, start, I64(offset), I32, VECTOR_LANES)


def _store(builder: Any, vector: Any, start: Any, offset: int) -> None:
    builder.store(vector, builder.bitcast(builder.gep(start, [I64(offset)]), _INTS.as_pointer()), align=1)


def _scorer(zero: Any, add_term: Callable[..., Any], squared_distance: Callable[..., Any]) -> Callable[..., Any]:
    """Set the keys of STEP rows from `row` on. Lane l gets a key only for the rows before `first + l`."""

    def typer(_typing: Any, words: Any, row: Any, panel: Any, first: Any, keys: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            rows = [builder.add(args[1], I64(step)) for step in range(STEP)]
            starts, widths = zip(*(row_in(context, builder, words, args[0], each) for each in rows), strict=True)
            last = builder.sub(widths[0], I64(1))
            sums = {(step, at): cgutils.alloca_once_value(builder, zero) for step in range(STEP) for at in _OFFSETS}

            def operands(word: Any, step: int, at: int) -> tuple[Any, Any]:
                own = _in_every_lane(builder, builder.load(builder.gep(starts[step], [word])))
                return own, _load(builder, row_in(context, builder, panel, args[2], word)[0], at)

            with cgutils.for_range(builder, last) as loop:
                for (step, at), total in sums.items():
                    builder.store(add_term(builder, builder.load(total), *operands(loop.index, step, at)), total)
            for (step, at), total in sums.items():
                bits = builder.bitcast(squared_distance(builder, builder.load(total), *operands(last, step, at)), _INTS)
                position = _in_every_lane(builder, builder.trunc(rows[step], I32))
                key = builder.or_(builder.and_(bits, _INTS([-POSITIONS] * VECTOR_LANES)), position)
                lanes = _INTS(list(range(at, at + VECTOR_LANES)))
                lanes = builder.add(lanes, _in_every_lane(builder, builder.trunc(args[3], I32)))
                key = builder.select(builder.icmp_signed("<", position, lanes), key, _INTS([_NO_KEY] * VECTOR_LANES))
                _store(builder, key, row_in(context, builder, keys, args[4], rows[step])[0], at)
            return context.get_dummy_value()

        return types.void(words, types.int64, panel, types.int64, keys), emit

    return instruction(typer)


def _add_products(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return builder.add(total, paired_products(builder, builder.bitcast(a, _CODES), builder.bitcast(b, _CODES)))


def _squares_from(builder: Any, products: Any, squares: Any, other_squares: Any) -> Any:
    # A term may wrap around, but the result fits 32 bits and so comes out right.
    return builder.sub(builder.add(squares, other_squares), builder.add(products, products))


def _add_squared_gap(builder: Any, total: Any, a: Any, b: Any) -> Any:
    # Floats serve where near rows lie far from the origin. Products would lose the digits that tell those apart.
    gap = builder.fsub(builder.bitcast(a, _FLOATS), builder.bitcast(b, _FLOATS))
    return call(builder, f"llvm.fmuladd.v{VECTOR_LANES}f32", _FLOATS, gap, gap, total)


_score_codes = _scorer(
    _INTS(None), _add_products, lambda builder, *terms: builder.sitofp(_squares_from(builder, *terms), _FLOATS)
)
_score_floats = _scorer(_FLOATS(None), _add_squared_gap, lambda _builder, total, *_: total)


@instruction
def near_pairs(_typing: Any, words: Any, row: Any, panels: Any, panel: Any, limits: Any) -> Any:
    """Which of STEP rows of codes, from `row` on, are within the squared distance `limits[panel, lane]` of a lane's.

    Each row of `panels` is a whole panel of VECTOR_LANES lanes. The answer has bit `step * VECTOR_LANES + lane` set.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = [row_in(context, builder, words, args[0], builder.add(args[1], I64(step))) for step in range(STEP)]
        columns, last = row_in(context, builder, panels, args[2], args[3])[0], builder.sub(rows[0][1], I64(1))
        sums = [cgutils.alloca_once_value(builder, _INTS(None)) for _ in rows]

        def operands(word: Any, start: Any) -> tuple[Any, Any]:
            lanes = load_lanes(builder, columns, builder.mul(word, I64(VECTOR_LANES)), I32, VECTOR_LANES)
            return _in_every_lane(builder, builder.load(builder.gep(start, [word]))), lanes

        with cgutils.for_range(builder, last) as loop:
            for (start, _), total in zip(rows, sums, strict=True):
                builder.store(_add_products(builder, builder.load(total), *operands(loop.index, start)), total)
        highest, pairs = _load(builder, row_in(context, builder, limits, args[4], args[3])[0], 0), I64(0)
        for step, ((start, _), total) in enumerate(zip(rows, sums, strict=True)):
            near = builder.icmp_signed(
                "<=", _squares_from(builder, builder.load(total), *operands(last, start)), highest
            )
            pairs = builder.or_(
                pairs, builder.shl(builder.zext(builder.bitcast(near, I16), I64), I64(step * VECTOR_LANES))
            )
        return pairs

    return types.uint64(words, types.int64, panels, types.int64, limits), emit


@instruction
def _take_least(_typing: Any, keys: Any, count: Any, least: Any, rank: Any) -> Any:
    """Move each lane's STEP least of the first `count` keys to `least`, in order from row `rank` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = _INTS([_NO_KEY] * VECTOR_LANES)
        held = {at: [cgutils.alloca_once_value(builder, empty) for _ in range(STEP)] for at in _OFFSETS}
        with cgutils.for_range(builder, args[1]) as loop:
            start = row_in(context, builder, keys, args[0], loop.index)[0]
            for at, slots in held.items():
                key = _load(builder, start, at)
                for slot in slots:
                    pair = key, builder.load(slot)
                    builder.store(call(builder, f"llvm.smin.v{VECTOR_LANES}i32", _INTS, *pair), slot)
                    key = call(builder, f"llvm.smax.v{VECTOR_LANES}i32", _INTS, *pair)
                _store(builder, key, start, at)
        for at, slots in held.items():
            for step, slot in enumerate(slots):
                start = row_in(context, builder, least, args[2], builder.add(args[3], I64(step)))[0]
                _store(builder, builder.load(slot), start, at)
        return context.get_dummy_value()

    return types.void(keys, types.int64, least, types.int64), emit


@inlined
def set_words(words: Ints, halves: Array, at: int, codes: Array, row: int) -> None:
    """Write a row of codes as `words[at]`. `halves` is the same matrix, viewed as int16."""
    squares = np.int32(0)
    for axis in range(codes.shape[1]):
        halves[at, axis] = code = codes[row, axis]
        squares = np.int32(squares + np.int32(code) * np.int32(code))
    words[at, -1] = squares


@inlined
def fill_panel(panel: Ints, words: Ints, first: int, count: int) -> None:
    for lane in range(count):
        for word in range(len(panel)):
            panel[word, lane] = words[first + lane, word]


@inlined
def find_nearest(on_codes: bool, words: Ints, count: int, panel: Ints, first: int, keys: Ints, least: Ints) -> None:
    """Fill each lane of `least` with its least keys among the first `count` rows that stand before `first + lane`.

    `words`, `keys` and `least` have a multiple of STEP rows.
    """
    for row in range(0, count, STEP):
        if on_codes:
            _score_codes(words, row, panel, first, keys)
        else:
            _score_floats(words, row, panel, first, keys)
    for rank in range(0, len(least), STEP):
        _take_least(keys, count, least, rank)
