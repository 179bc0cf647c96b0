"""A recommendation's first stage: the points nearest to its examples, by either strategy."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vicino import limits
from vicino.arrays import Floats, Ints, row_slices
from vicino.indexes.base import SearchTarget
from vicino.indexes.runner import Hits
from vicino.kernels.bits import list_bits
from vicino.kernels.distances import pairwise
from vicino.search.executor import SCANNED, nearest
from vicino.search.recommend.examples import Examples
from vicino.snapshot.selection import Selection
from vicino.steps import Steps

# How many times the wanted number `best` searches for, when negatives drop some. After the last, it scans.
_DEPTHS = (2, 16)


class Candidates(NamedTuple):
    rows: Ints
    distances: Floats

    def where(self, which: np.ndarray | slice) -> "Candidates":
        return Candidates(self.rows[which], self.distances[which])

    def in_order(self) -> "Candidates":
        """Nearest first, and equal distances in write order."""
        return self.where(np.lexsort((self.rows, self.distances)))


@dataclass(frozen=True)
class CandidateSearch:
    """Each strategy returns `size` points in order, or all that qualify, and the search that found them."""

    examples: Examples
    target: SearchTarget
    radius: float | None

    def _eligible(self, found: Candidates) -> Candidates:
        if self.radius is not None:
            found = found.where(found.distances <= self.radius)
        own = self.examples.own_rows
        return found.where(~np.isin(found.rows, own)) if len(own) else found

    def average(self, selection: Selection, size: int) -> Steps[tuple[Candidates, Hits]]:
        examples = self.examples
        query = examples.positive.mean(axis=0, keepdims=True)
        if len(examples.negative):
            query = np.clip(
                query + (query - examples.negative.mean(axis=0)), -limits.MAX_MAGNITUDE, limits.MAX_MAGNITUDE
            )
        # The examples are dropped afterwards, not masked, so that the index's calibration still holds.
        hits = yield from nearest(selection, query, size + len(examples.own_rows), self.target)
        return self._eligible(Candidates(hits.rows[0], hits.distances[0])).where(slice(size)), hits

    def _liked(self, selection: Selection, rows: Ints) -> Steps[Candidates]:
        """The rows that no negative is nearer to, each at its distance from the nearest positive."""
        examples, segment_set = self.examples, selection.segment_set
        metric, width = segment_set.space.metric, examples.positive.shape[1]
        example_count = len(examples.positive) + len(examples.negative)
        yield len(rows) * (example_count + 2) * metric.pair_nanoseconds(width)
        distances, liked = np.empty(len(rows)), np.empty(len(rows), bool)
        for run in row_slices(len(rows), max(width, example_count)):
            vectors = segment_set.vectors(rows[run])
            distances[run] = pairwise(metric, examples.positive, vectors).min(axis=0)
            liked[run] = distances[run] <= pairwise(metric, examples.negative, vectors).min(axis=0, initial=math.inf)
        return self._eligible(Candidates(rows, distances).where(liked)).in_order()

    def best(self, selection: Selection, size: int) -> Steps[tuple[Candidates, Hits]]:
        examples = self.examples
        for times in _DEPTHS if len(examples.negative) else (1,):
            depth = size * times + len(examples.own_rows)
            if depth * len(examples.positive) > limits.MAX_BATCH_NEIGHBORS:
                break
            hits = yield from nearest(selection, examples.positive, depth, self.target)
            # Each of the `depth` points nearest to any positive is among the `depth` nearest to its own.
            pooled = Candidates(hits.rows.ravel(), hits.distances.ravel()).in_order()
            firsts = np.sort(np.unique(pooled.rows, return_index=True)[1])[:depth]
            found = yield from self._liked(selection, pooled.rows[firsts])
            saw_all = depth >= selection.count or (
                self.radius is not None and pooled.distances[firsts[-1]] > self.radius
            )
            if saw_all or len(found.rows) >= size:
                return found.where(slice(size)), hits
        yield selection.count * 50
        found = yield from self._liked(
            selection, list_bits(selection.bits, 0, 64 * len(selection.bits), selection.count)
        )
        return found.where(slice(size)), Hits(found.rows[None], found.distances[None], SCANNED)
