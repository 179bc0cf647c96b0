"""Sums over a pair of rows, as portable vector IR: each takes `(queries, query, rows, row)`."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from vicino.kernels.machine import I8, I16, I32, I64, call, instruction, load_lanes, pick_lanes, row_in, row_of

CODE_LANES = 32
_F64 = ir.DoubleType()
_Term = Callable[[Any, Any, Any], Any]


def _float_reduction(term: _Term, combine: _Term) -> Callable[..., Any]:
    """Reduce in float64 and in one fixed order, so that equal rows tie exactly in every kernel and on every CPU."""

    def typer(_typing: Any, queries: Any, query: Any, rows: Any, row: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            (left, _), (right, width) = (row_of(context, builder, signature, args, at) for at in (0, 2))

            def load(start: Any, matrix: Any, offset: Any, lanes: int) -> Any:
                values = load_lanes(builder, start, offset, context.get_value_type(matrix.dtype), lanes)
                return values if matrix.dtype == types.float64 else builder.fpext(values, ir.VectorType(_F64, lanes))

            total, begin = ir.Constant(ir.VectorType(_F64, 16), [0.0] * 16), I64(0)
            for lanes in (16, 4, 1):
                while (count := total.type.count) > lanes:
                    halves = (pick_lanes(builder, total, range(at, at + count // 2)) for at in (0, count // 2))
                    total = combine(builder, *halves)
                running, end = cgutils.alloca_once_value(builder, total), builder.and_(width, I64(-lanes))
                with cgutils.for_range_slice(builder, begin, end, I64(lanes)) as (offset, _):
                    terms = term(builder, load(left, queries, offset, lanes), load(right, rows, offset, lanes))
                    builder.store(combine(builder, builder.load(running), terms), running)
                total, begin = builder.load(running), end
            return builder.extract_element(total, I32(0))

        return types.float64(queries, query, rows, row), emit

    return instruction(typer)


def _plus(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _product(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b)


def _squared_gap(builder: Any, a: Any, b: Any) -> Any:
    gap = builder.fsub(a, b)
    return builder.fmul(gap, gap)


def _gap(builder: Any, a: Any, b: Any) -> Any:
    return call(builder, f"llvm.fabs.v{a.type.count}f64", a.type, builder.fsub(a, b))


sum_of_products = _float_reduction(_product, _plus)
sum_of_squares = _float_reduction(_squared_gap, _plus)
sum_of_gaps = _float_reduction(_gap, _plus)
largest_gap = _float_reduction(_gap, _larger)

_WORDS, _TOTALS = ir.VectorType(I16, CODE_LANES), ir.VectorType(I32, CODE_LANES // 2)


def _code_reduction(term: _Term, combine: _Term) -> Callable[..., Any]:
    """Reduce int16 query codes against a row of uint8 codes.

    Given a tuple of rows it returns a tuple. They then share each load of the query, and the folding of the lanes.
    """

    def typer(_typing: Any, queries: Any, query: Any, rows: Any, chosen: Any) -> Any:
        several = isinstance(chosen, types.UniTuple)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            left, width = row_of(context, builder, signature, args, 0)
            if several:
                starts = [
                    row_in(context, builder, rows, args[2], at)[0] for at in cgutils.unpack_tuple(builder, args[3])
                ]
            else:
                starts = [row_of(context, builder, signature, args, 2)[0]]
            running = [cgutils.alloca_once_value(builder, ir.Constant(_TOTALS, None)) for _ in starts]
            with cgutils.for_range_slice(builder, I64(0), width, I64(CODE_LANES)) as (offset, _):
                words = load_lanes(builder, left, offset, I16, CODE_LANES)
                for start, total in zip(starts, running, strict=True):
                    codes = builder.zext(load_lanes(builder, start, offset, I8, CODE_LANES), _WORDS)
                    builder.store(combine(builder, builder.load(total), term(builder, words, codes)), total)
            totals = _across_lanes(builder, [builder.load(total) for total in running], combine)
            scores = [builder.sext(builder.extract_element(totals, I32(at)), I64) for at in range(len(starts))]
            return context.make_tuple(builder, signature.return_type, scores) if several else scores[0]

        return (types.UniTuple(types.int64, len(chosen)) if several else types.int64)(
            queries, query, rows, chosen
        ), emit

    return instruction(typer)


def _across_lanes(builder: Any, vectors: list[Any], combine: _Term) -> Any:
    """One lane for each vector. Halves are folded first, since moving lanes between them is the slowest shuffle."""

    def halved(vector: Any, lanes: int) -> Any:
        while (count := vector.type.count) > lanes:
            vector = combine(
                builder, *(pick_lanes(builder, vector, range(at, at + count // 2)) for at in (0, count // 2))
            )
        return vector

    def fold(first: Any, second: Any) -> Any:
        return combine(
            builder, *(pick_lanes(builder, first, range(at, 2 * first.type.count, 2), second) for at in (0, 1))
        )

    vectors = [halved(vector, len(vectors)) for vector in vectors]
    while len(vectors) > 1:
        vectors = [fold(a, b) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]


def _paired(builder: Any, values: Any, combine: _Term) -> Any:
    return combine(builder, *(pick_lanes(builder, values, range(at, CODE_LANES, 2)) for at in (0, 1)))


def _widened(builder: Any, words: Any) -> Any:
    return builder.sext(words, ir.VectorType(I32, CODE_LANES))


def _code_plus(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(a, b)


def _code_larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


def paired_products(builder: Any, a: Any, b: Any) -> Any:
    # Neighbouring 16-bit products added in pairs: LLVM turns this into the CPU's own multiply-add.
    return _paired(builder, builder.mul(_widened(builder, a), _widened(builder, b)), _code_plus)


def _code_squares(builder: Any, a: Any, b: Any) -> Any:
    gap = builder.sub(a, b)
    return paired_products(builder, gap, gap)


def _code_gaps(combine: _Term) -> _Term:
    def term(builder: Any, a: Any, b: Any) -> Any:
        gap = _code_larger(builder, builder.sub(a, b), builder.sub(b, a))
        return _paired(builder, _widened(builder, gap), combine)

    return term


code_products = _code_reduction(paired_products, _code_plus)
code_squares = _code_reduction(_code_squares, _code_plus)
code_gaps = _code_reduction(_code_gaps(_code_plus), _code_plus)
code_largest_gap = _code_reduction(_code_gaps(_code_larger), _code_larger)
