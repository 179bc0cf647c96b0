"""Keeping compiled kernels on disk, and loading them without what only the compiler needs.

This reaches into Numba's own classes, which is why pyproject.toml holds Numba to one minor version.
"""

import hashlib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

from vicino.metrics import METRICS


def _cache_folder() -> Path:
    # Numba keys a cached kernel by its own file alone, and would miss an edit to a helper or a change of checks.
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    # Kernels are compiled with the numbers that stand for formulas and scores in this table.
    digest.update(repr(METRICS).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("vicino"), digest.hexdigest()[:16])


_CACHE_FOLDER = str(_cache_folder())
_NO_BITCODE = llvm.parse_assembly("").as_bitcode()


class _MachineCodeLoader(CompileResultCacheImpl):  # type: ignore[misc]
    def rebuild(self, context: Any, payload: Any) -> Any:
        """A kernel's bitcode takes most of its loading time, and is parsed only if a new kernel is to call it."""
        (name, kind, (machine_code, bitcode)), function, *rest = payload
        # Numba would learn from the bitcode that these entry points exist.
        context.codegen()._engine._defined_symbols |= {function.llvm_func_name, function.llvm_cpython_wrapper_name}
        loaded = super().rebuild(context, [(name, kind, (machine_code, _NO_BITCODE)), function, *rest])
        loaded.library._get_module_for_linking = partial(llvm.parse_bitcode, bitcode)
        return loaded


class KernelCache(FunctionCache):  # type: ignore[misc]
    """The cache of one function."""

    _impl_class = _MachineCodeLoader

    def __init__(self, function: Callable[..., Any]) -> None:
        others_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
        try:
            super().__init__(function)
        finally:
            numba.config.CACHE_DIR = others_folder

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that its compiler knows, SciPy included. Machine code needs only the runtime."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)
