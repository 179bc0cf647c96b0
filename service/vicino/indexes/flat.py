"""Exact search with no structure. The other indexes build on it, since each must be able to scan."""

from typing import Self

from vicino.arrays import Floats
from vicino.indexes.base import NO_ROWS, Allowed, Found, Saved
from vicino.indexes.quantizers.sq8 import NO_CODES, make_codes
from vicino.kernels.hnsw_search import WalkLimits
from vicino.kernels.scan import scan_codes, scan_floats
from vicino.kernels.sq8 import Codes
from vicino.metrics import Metric
from vicino.spec import Strategy

# Codes pay only when they rule out most rows.
_CODED_ROWS_PER_NEIGHBOR = 16


def saved_codes(saved: Saved) -> Codes:
    return Codes(saved.arrays["codes"], saved.arrays["code_errors"], saved.arrays["code_low"], saved.facts["code_step"])


class FlatIndex:
    def __init__(self, vectors: Floats, metric: Metric, codes: Codes = NO_CODES) -> None:
        self.kind: Strategy = "brute"
        self.vectors, self.metric, self.codes = vectors, metric, codes

    @classmethod
    def coded(cls, vectors: Floats, metric: Metric) -> "FlatIndex":
        return FlatIndex(vectors, metric, make_codes(vectors, metric))

    @classmethod
    def load(cls, vectors: Floats, metric: Metric, saved: Saved) -> Self:
        return cls(vectors, metric, saved_codes(saved))

    def search(self, queries: Floats, k: int, allowed: Allowed | None, effort: WalkLimits) -> Found:
        return self.scan(queries, k, allowed)

    def scan(self, queries: Floats, k: int, allowed: Allowed | None) -> Found:
        chosen = NO_ROWS if allowed is None else allowed.rows
        if len(self.codes.rows) and (len(chosen) or len(self.vectors)) > k * _CODED_ROWS_PER_NEIGHBOR:
            return scan_codes(self.metric, self.vectors, self.codes, chosen, queries, k)
        return scan_floats(self.metric, self.vectors, chosen, queries, k)

    def save(self) -> Saved:
        arrays = {"codes": self.codes.rows, "code_errors": self.codes.errors, "code_low": self.codes.low}
        return Saved(arrays, {"kind": self.kind, "code_step": self.codes.step})
