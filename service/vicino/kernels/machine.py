"""Single instructions that Numba does not expose, as portable LLVM IR."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from vicino.arrays import CACHE_LINE, Array
from vicino.kernels.jit import inlined

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
_PREFETCH_BYTES = 6 * CACHE_LINE


def instruction(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def row_of(context: Any, builder: Any, signature: Any, args: Any, at: int) -> tuple[Any, Any]:
    """The start and the length of a row, where `args[at]` is a matrix and `args[at + 1]` the row's number."""
    row = context.cast(builder, args[at + 1], signature.args[at + 1], types.int64)
    return row_in(context, builder, signature.args[at], args[at], row)


def row_in(context: Any, builder: Any, matrix_type: Any, matrix: Any, row: Any) -> tuple[Any, Any]:
    matrix = context.make_array(matrix_type)(context, builder, matrix)
    height, width = cgutils.unpack_tuple(builder, matrix.shape)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, row, height)
    return builder.gep(matrix.data, [builder.mul(row, width)]), width


def load_lanes(builder: Any, start: Any, offset: Any, element: Any, lanes: int) -> Any:
    pointer = builder.bitcast(builder.gep(start, [offset]), ir.VectorType(element, lanes).as_pointer())
    return builder.load(pointer, align=1)


def pick_lanes(builder: Any, vector: Any, lanes: range, other: Any = None) -> Any:
    order = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector if other is None else other, order)


@instruction
def prefetch(_typing: Any, matrix: Any, row: Any, byte: Any) -> Any:
    """Start loading the cache line at this byte of a row."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start, _ = row_of(context, builder, signature, args, 0)
        address = builder.gep(builder.bitcast(start, I8.as_pointer()), [args[2]])
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))
        return context.get_dummy_value()

    return types.void(matrix, row, types.int64), emit


@inlined
def prefetch_row(matrix: Array, row: int) -> None:
    """Only its start, if it is long. The CPU loads the rest by itself once it sees that being read."""
    for byte in range(0, min(matrix.strides[0], _PREFETCH_BYTES), CACHE_LINE):
        prefetch(matrix, row, byte)


@inlined
def prefetch_rows(matrix: Array, rows: tuple[int, ...]) -> None:
    for byte in range(0, min(matrix.strides[0], _PREFETCH_BYTES), CACHE_LINE):
        for row in rows:
            prefetch(matrix, row, byte)


@instruction
def swap_flag(_typing: Any, flags: Any, row: Any, value: Any) -> Any:
    """Atomically set the first byte of a row, and return what it was. That makes a lock of it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("xchg", row_of(context, builder, signature, args, 0)[0], args[2], "acq_rel")

    return types.uint8(flags, row, types.uint8), emit


@instruction
def trailing_zeros(_typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], I1(0))

    return types.int64(types.uint64), emit


@instruction
def count_ones(_typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), emit


@instruction
def ordered_bits(_typing: Any, value: Any) -> Any:
    """A 32-bit integer that sorts as the float32 does."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], I32)
        flip = builder.lshr(builder.ashr(bits, I32(31)), I32(1))
        return builder.sext(builder.xor(bits, flip), I64)

    return types.int64(types.float32), emit
