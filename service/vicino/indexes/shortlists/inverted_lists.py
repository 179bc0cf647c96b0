"""The lists of a FAISS inverted file as one array, which FAISS searches in place so that workers share it.

FAISS reads the blocks of its quickest quantisers into each process's own memory. Its `OnDiskInvertedLists` reads any
lists from one address, each as its codes and then its rows, so that class is pointed at the mapped array.
"""

from typing import Any

import numpy as np

from vicino.arrays import CACHE_LINE, Array, Ints, aligned_empty

# The quick quantisers interleave the codes of this many rows. It also keeps each list aligned for their SIMD loads.
_BLOCK_ROWS = 32
_ROW_BYTES = 8


def _places(sizes: Ints, code_bytes: int) -> tuple[Ints, Ints]:
    """Each list's room in rows, and where the lists begin in bytes, followed by where the last one ends."""
    capacities = -(-sizes // _BLOCK_ROWS) * _BLOCK_ROWS
    return capacities, np.append(0, capacities.cumsum()) * (code_bytes + _ROW_BYTES)


def flattened(faiss: Any, index: Any) -> tuple[Array, Ints, int]:
    """The bytes of the index's lists, the number of rows in each, and the bytes of one code."""
    lists = faiss.downcast_InvertedLists(index.invlists)
    is_blocked = isinstance(lists, faiss.BlockInvertedLists)
    code_bytes = lists.block_size // _BLOCK_ROWS if is_blocked else lists.code_size
    sizes = np.array([lists.list_size(at) for at in range(lists.nlist)], np.int64)
    capacities, starts = _places(sizes, code_bytes)
    content = aligned_empty((starts[-1],), np.uint8)
    content[:] = 0
    for at in np.flatnonzero(sizes).tolist():
        size, capacity = int(sizes[at]), int(capacities[at])
        codes = faiss.rev_swig_ptr(lists.get_codes(at), (capacity if is_blocked else size) * code_bytes)
        content[starts[at] :][: len(codes)] = codes
        rows = content[starts[at] + capacity * code_bytes : starts[at + 1]].view(np.int64)
        rows[:size] = faiss.rev_swig_ptr(lists.get_ids(at), size)
    return content, sizes, code_bytes


class SharedLists:
    """Gives a trained, empty index the lists that `flattened` made. It must live for as long as that index is used.

    List i has `sizes[i]` rows, from `words[row_starts[i]]` on.
    """

    def __init__(self, faiss: Any, index: Any, content: Array, sizes: Ints, code_bytes: int) -> None:
        self._lists = lists = faiss.OnDiskInvertedLists()
        if content.ctypes.data % CACHE_LINE:
            content, unaligned = aligned_empty(content.shape, np.uint8), content
            content[:] = unaligned
        capacities, starts = _places(sizes, code_bytes)
        self.words, self.sizes = content.view(np.int64), sizes
        self.row_starts = (starts[:-1] + capacities * code_bytes) // _ROW_BYTES
        lists.nlist, lists.code_size, lists.read_only, lists.prefetch_nthread = len(sizes), code_bytes, True, 0
        place = faiss.OnDiskOneList()
        for place.size, place.capacity, place.offset in np.column_stack([sizes, capacities, starts[:-1]]).tolist():
            lists.lists.push_back(place)
        lists.ptr = faiss.swig_ptr(content)
        index.replace_invlists(lists, False)
        index.ntotal = int(sizes.sum())

    def __del__(self) -> None:
        # FAISS would unmap the address, which is not its own.
        self._lists.ptr = None
