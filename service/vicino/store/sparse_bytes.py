"""A block's sparse part in the store: a letter for its kind, and then little-endian arrays end to end.

A vector's part is `v`, each row's number of pairs, the indices and the values. A text's is `t`, each row's number of
pairs, the terms' hashes, their counts, each text's number of bytes, and the texts.
"""

import numpy as np

from vicino.arrays import Array
from vicino.sparse_rows import SparseRows, Texts, bounds_of

_VECTORS, _TEXTS, _LENGTH = b"v", b"t", "<u4"
_PAIR_TYPES = {_VECTORS: ("<u4", "<f8"), _TEXTS: ("<u8", "<u2")}


def sparse_to_bytes(rows: SparseRows) -> bytes:
    kind = _TEXTS if rows.texts else _VECTORS
    term_type, value_type = _PAIR_TYPES[kind]
    arrays = [np.diff(rows.bounds).astype(_LENGTH), rows.terms.astype(term_type), rows.values.astype(value_type)]
    if rows.texts:
        arrays += [np.diff(rows.texts.bounds).astype(_LENGTH), rows.texts.content]
    return b"".join([kind, *(array.data for array in arrays)])


def sparse_from_bytes(content: bytes, count: int) -> SparseRows:
    kind, at = bytes(content[:1]), 1

    def read(dtype: str, length: int) -> Array:
        nonlocal at
        array = np.frombuffer(content, dtype, length, at)
        at += array.nbytes
        # The copy is aligned, and does not keep the rest of the content alive.
        return array.astype(array.dtype.newbyteorder("="))

    bounds = bounds_of(read(_LENGTH, count))
    terms, values = (read(dtype, bounds[-1]) for dtype in _PAIR_TYPES[kind])
    texts = None
    if kind == _TEXTS:
        text_bounds = bounds_of(read(_LENGTH, count))
        texts = Texts(text_bounds, read("u1", text_bounds[-1]))
    return SparseRows(bounds, terms.astype(np.uint64, copy=False), values, texts)
