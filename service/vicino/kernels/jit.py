"""How kernels are compiled and cached, and the array types of their signatures."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import types
from platformdirs import user_cache_path

from vicino.metrics import METRICS

_FunctionT = TypeVar("_FunctionT", bound=Callable[..., Any])


def _cache_folder() -> Path:
    # Numba keys a cached kernel by its own file alone, and would miss an edit to a helper or a change of checks.
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    # Kernels are compiled with the numbers that stand for formulas and scores in this table.
    digest.update(repr(METRICS).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("vicino"), digest.hexdigest()[:16])


_CACHE_FOLDER = str(_cache_folder())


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
    jit = numba.njit(list(signatures), nogil=not brief, cache=True, error_model="numpy")

    def compile_now(function: _FunctionT) -> _FunctionT:
        others_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
        try:
            return cast(_FunctionT, jit(function))
        finally:
            numba.config.CACHE_DIR = others_folder

    return compile_now


def inlined(function: _FunctionT) -> _FunctionT:
    """A helper of kernels. It cannot allocate, and in return counts no references to the arrays it is given.

    To save compile time it gets no entry from Python: calling it from there crashes the process.
    """
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_FunctionT, numba.njit(error_model="numpy", **options)(function))
