"""The libraries that only some kinds of index need. Each comes with the extra of its name."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

from threadpoolctl import threadpool_info

from vicino.errors import InvalidError
from vicino.spec import IndexSpec

_BLAS_CPU = "OPENBLAS_CORETYPE"
_importing = threading.Lock()


def is_installed(spec: IndexSpec | type[IndexSpec]) -> bool:
    return spec.extra is None or find_spec(spec.extra) is not None


def check_installed(spec: IndexSpec) -> None:
    if not is_installed(spec):
        raise InvalidError(
            f"index: {spec.kind} needs the extra {spec.extra}, which is not installed; "
            f'run pip install ".[{spec.extra}]" in the checkout'
        )


@cache
def _faiss() -> Any:
    # FAISS bundles an old OpenBLAS, which takes a CPU that it does not know for one without AVX. NumPy's knows.
    with _importing:
        known = [each["architecture"] for each in threadpool_info() if each["prefix"] == "libscipy_openblas"]
        tells = bool(known) and _BLAS_CPU not in os.environ
        if tells:
            os.environ[_BLAS_CPU] = known[0]
        try:
            import faiss
        finally:
            if tells:
                del os.environ[_BLAS_CPU]
    return faiss


@contextmanager
def single_threaded_faiss() -> Iterator[Any]:
    """The module `faiss`, whose calls stay on the calling thread.

    OpenMP's threads would outlive the call, and a process that is forked afterwards waits for them for ever. The
    limit is each thread's own, so every use sets it.
    """
    faiss = _faiss()
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield faiss
    finally:
        faiss.omp_set_num_threads(before)
