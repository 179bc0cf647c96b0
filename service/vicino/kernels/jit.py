"""How kernels are compiled, and the array types of their signatures."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import types

from vicino.kernels.cache import KernelCache

_FunctionT = TypeVar("_FunctionT", bound=Callable[..., Any])


def reads(dtype: Any, ndim: int = 1) -> Any:
    return types.Array(dtype, ndim, "C", readonly=True)


def writes(dtype: Any, ndim: int = 1) -> Any:
    return types.Array(dtype, ndim, "C")


VECTOR_TYPES = (reads(types.float32, 2), reads(types.float64, 2))
QUERIES = reads(types.float64, 2)
BITS = reads(types.uint64)
ROWS = reads(types.int32)


def kernel(*signatures: tuple[Any, ...], brief: bool = False) -> Callable[[_FunctionT], _FunctionT]:
    """Compile at import for just these argument types, so that no request ever waits for the compiler.

    A `brief` kernel keeps the GIL: winning it back from a busy thread would take longer than the kernel does.
    """

    def compile_now(function: _FunctionT) -> _FunctionT:
        dispatcher = numba.njit(nogil=not brief, error_model="numpy")(function)
        dispatcher._cache = KernelCache(function)
        for signature in signatures:
            dispatcher.compile(signature)
        dispatcher.disable_compile()
        return cast(_FunctionT, dispatcher)

    return compile_now


def inlined(function: _FunctionT) -> _FunctionT:
    """A helper of kernels. It cannot allocate, and in return counts no references to the arrays it is given.

    To save compile time it gets no entry from Python: calling it from there crashes the process.
    """
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_FunctionT, numba.njit(error_model="numpy", **options)(function))
