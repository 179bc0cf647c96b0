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
        query = examples.geometry.center(examples.points, examples.weights, examples.liked)
        # The examples are dropped afterwards, not masked, so that the index's calibration still holds.
        hits = yield from nearest(selection, query, size + len(examples.own_rows), self.target)
        return self._eligible(Candidates(hits.rows[0], hits.distances[0])).where(slice(size)), hits

    def _weighted(self, distances: Floats) -> Floats:
        """From each of the first examples. A heavier one draws points nearer, or raises their scores."""
        weights = self.examples.weights[: len(distances), None]
        return distances / weights if self.examples.geometry.is_distance else distances * weights

    def _liked(self, rows: Ints) -> Steps[Candidates]:
        """The rows that no negative is nearer to, each at its distance from the nearest positive."""
        geometry, points, _, positives = self.examples[:4]
        yield len(rows) * (len(points) + 2) * geometry.pair_nanoseconds
        distances, liked = np.empty(len(rows)), np.empty(len(rows), bool)
        for run in row_slices(len(rows), max(geometry.width, len(points))):
            each = self._weighted(geometry.distances_to(rows[run])(points))
            distances[run] = each[:positives].min(axis=0)
            liked[run] = distances[run] <= each[positives:].min(axis=0, initial=math.inf)
        return self._eligible(Candidates(rows, distances).where(liked)).in_order()

    def best(self, selection: Selection, size: int) -> Steps[tuple[Candidates, Hits]]:
        examples = self.examples
        for times in _DEPTHS if len(examples.points) > examples.liked else (1,):
            depth = size * times + len(examples.own_rows)
            if depth * examples.liked > limits.MAX_BATCH_NEIGHBORS:
                break
            hits = yield from nearest(selection, examples.points[: examples.liked], depth, self.target)
            # Each of the `depth` points nearest to any positive is among the `depth` nearest to its own.
            pooled = Candidates(hits.rows.ravel(), self._weighted(hits.distances).ravel()).in_order()
            firsts = np.sort(np.unique(pooled.rows, return_index=True)[1])[:depth]
            found = yield from self._liked(pooled.rows[firsts])
            saw_all = depth >= selection.count or (
                self.radius is not None and pooled.distances[firsts[-1]] > self.radius
            )
            if saw_all or len(found.rows) >= size:
                return found.where(slice(size)), hits
        yield selection.count * 50
        found = yield from self._liked(list_bits(selection.bits, 0, 64 * len(selection.bits), selection.count))
        return found.where(slice(size)), Hits(found.rows[None], found.distances[None], SCANNED)
