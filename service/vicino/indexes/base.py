"""What every index offers."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from vicino.arrays import Array, Floats, Ints, frozen
from vicino.kernels.bits import NO_BITS, Mask
from vicino.kernels.hnsw_search import WalkLimits
from vicino.kernels.sq8 import Codes
from vicino.metrics import Metric
from vicino.spec import Strategy

NO_ROWS = frozen(np.empty(0, np.int32))
NO_MASK = Mask(frozen(NO_BITS), NO_ROWS)
NO_EFFORT = WalkLimits(0, 0, 0)

Progress = Callable[[float], None]
Found = tuple[Ints, Floats]
"""Rows and distances, each (queries, k), nearest first, padded with row -1 at an infinite distance."""


class Allowed(Protocol):
    """Some but not all of an index's rows, in the two forms that searches read."""

    @property
    def mask(self) -> Mask: ...
    @property
    def rows(self) -> Ints: ...


class Saved(NamedTuple):
    """An index as plain data: arrays to map, and a few JSON values."""

    arrays: dict[str, Array]
    facts: dict[str, Any]


class Index(Protocol):
    @property
    def kind(self) -> Strategy: ...
    @property
    def vectors(self) -> Floats: ...
    @property
    def metric(self) -> Metric: ...
    @property
    def codes(self) -> Codes: ...

    def search(self, queries: Floats, k: int, allowed: Allowed | None, effort: WalkLimits) -> Found:
        """The k nearest allowed rows, with equal distances in row order.

        The caller gives finite, C-ordered float64 queries as wide as the vectors, and k >= 1. Only a graph reads
        `effort`, and only a graph may return fewer than qualify.
        """

    def scan(self, queries: Floats, k: int, allowed: Allowed | None) -> Found:
        """As `search`, by looking at every allowed row."""

    def save(self) -> Saved: ...
