"""Locality-sensitive hashing by FAISS: each bit of a row's hash says on which side of a random plane it lies."""

import math
from typing import Any

import numpy as np

from vicino.arrays import Array, Floats, Ints, row_slices
from vicino.indexes.base import Allowed, BuildCost, CodedVectors, Found, Progress, Saved
from vicino.indexes.extras import single_threaded_faiss
from vicino.indexes.shortlists.base import Points, ShortlistIndex
from vicino.indexes.threads import on_all_cores
from vicino.spec import LshSpec

_ROWS_PER_EFFORT = 4
_CALIBRATION_SECONDS_A_ROW, _SECONDS_A_PRODUCT = 8e-5, 5e-11


class LshIndex(ShortlistIndex):
    """It compares the query's hash with every row's, and shortlists four rows for each unit of effort."""

    kind = "lsh"
    ARRAYS = ("hasher", "hashes")

    def __init__(self, source: CodedVectors, saved: Saved) -> None:
        super().__init__(source, saved)
        with single_threaded_faiss() as faiss:
            self._hasher = faiss.deserialize_index(self.arrays["hasher"])

    @classmethod
    def build_cost(cls, spec: LshSpec, rows: int, width: int) -> BuildCost:
        hashing = (rows + 4 * spec.bits) * max(width, 256) * spec.bits * _SECONDS_A_PRODUCT
        return BuildCost(super().build_cost(spec, rows, width).seconds + hashing + rows * _CALIBRATION_SECONDS_A_ROW)

    @classmethod
    def make_structure(cls, points: Points, spec: LshSpec, progress: Progress) -> Saved:
        vectors, embedding, _ = points
        with single_threaded_faiss() as faiss:
            # The planes are turned at random, and pass through the embedding's centre.
            hasher = faiss.IndexLSH(embedding.width, spec.bits, True, False)
            stored = faiss.serialize_index(hasher)

        def hashes_of(run: slice) -> Any:
            with single_threaded_faiss():
                return hasher.sa_encode(embedding.rows(vectors[run]))

        hashes = on_all_cores(hashes_of, row_slices(len(vectors), max(embedding.width, spec.bits)), progress)
        return Saved({"hasher": stored, "hashes": np.concatenate(hashes)}, {"bits": spec.bits})

    def nanoseconds_at(self, effort: int, share: float) -> float:
        size, hash_bytes = self.arrays["hashes"].shape
        rows = min(size, _ROWS_PER_EFFORT * effort)
        return float(60_000 + size * (1 + hash_bytes / 32) + rows * (400 + self.embedding.width / 10))

    def _shortlist(self, faiss: Any, query: Floats, bits: Array, count: int) -> Ints:
        # An index of FAISS's would keep a copy of the hashes in each worker. This function reads them where they lie.
        hashes, own = self.arrays["hashes"], self._hasher.sa_encode(query[None])
        rows, differences = np.empty(count, np.int64), np.empty(count, np.int32)
        heap, pointer = faiss.int_maxheap_array_t(), faiss.swig_ptr
        heap.nh, heap.k, heap.ids, heap.val = 1, count, pointer(rows), pointer(differences)
        selector = faiss.IDSelectorBitmap(bits) if len(bits) else None
        faiss.hammings_knn_hc(heap, pointer(own), pointer(hashes), *hashes.shape, 0, faiss.EXACT_TOPK, selector)
        return rows[rows >= 0].astype(np.int32)

    def search_at(self, queries: Floats, k: int, allowed: Allowed | None, effort: float) -> Found:
        bits, count = self.bits_of(allowed).view(np.uint8), min(math.ceil(_ROWS_PER_EFFORT * effort), len(self.vectors))
        with single_threaded_faiss() as faiss:
            shortlists = (self._shortlist(faiss, query, bits, count) for query in self.embedding.queries(queries))
            return self.scan_each(queries, k, shortlists)
