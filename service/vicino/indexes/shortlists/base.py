"""What the kinds that propose a shortlist share: their build's steps, their plan, and true distances."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from vicino.arrays import Bits, Floats, Ints, frozen
from vicino.indexes.approximate import ApproximateIndex
from vicino.indexes.base import NO_MASK, NO_ROWS, Allowed, CodedVectors, Demand, Found, Plan, Progress, Saved
from vicino.indexes.calibration import Calibration
from vicino.indexes.held_out import Listed
from vicino.indexes.shortlists.embedding import Embedding
from vicino.indexes.shortlists.trial import Trial
from vicino.indexes.threads import part_of
from vicino.kernels.shortlists import local_bits


class Points(NamedTuple):
    """What a structure is made of. Whatever it learns from the data, it learns from the `training` rows alone."""

    vectors: Floats
    embedding: Embedding
    training: Ints


class ShortlistIndex(ApproximateIndex):
    """A subclass makes its structure, and searches it at an effort. It names the structure's arrays in `ARRAYS`."""

    hides_rows = False
    ARRAYS: tuple[str, ...]

    def __init__(self, source: CodedVectors, saved: Saved) -> None:
        calibration = saved.facts["calibration"]
        super().__init__(source, calibration and Calibration.model_validate(calibration))
        self.arrays = {name: saved.arrays[name] for name in self.ARRAYS}
        self.shape: dict[str, Any] = saved.facts["shape"]
        self.embedding = Embedding(source.metric, saved.arrays["center"], saved.facts["scale"])
        self._last_filter = NO_MASK, NO_MASK.bits

    @classmethod
    @abstractmethod
    def make_structure(cls, points: Points, spec: Any, progress: Progress) -> Saved:
        """Over all the rows. Its facts become `shape`, which the segment's description shows."""

    @abstractmethod
    def search_at(self, queries: Floats, k: int, allowed: Allowed | None, effort: float) -> Found:
        """As `search`. The shortlist must not depend on k, except to be at least that long."""

    @abstractmethod
    def nanoseconds_at(self, effort: int, share: float) -> float:
        """About what one query takes, when this share of the rows is allowed."""

    @classmethod
    def build(cls, source: CodedVectors, spec: Any, progress: Progress, base: None = None) -> Self:
        embedding, trial = Embedding.of(source), Trial.of(source.vectors)
        points = Points(source.vectors, embedding, np.flatnonzero(trial.known))
        arrays, shape = cls.make_structure(points, spec, part_of(progress, 0, 0.6))
        arrays = {name: frozen(array) for name, array in (arrays | {"center": embedding.center}).items()}
        index = cls(source, Saved(arrays, {"shape": shape, "scale": embedding.scale, "calibration": None}))
        index.calibration = trial.calibrate(index, lambda *asked: index.search_at(*asked)[1], part_of(progress, 0.6, 1))
        return index

    @classmethod
    def load(cls, source: CodedVectors, saved: Saved) -> Self:
        return cls(source, saved)

    def save(self) -> Saved:
        calibration = self.calibration and self.calibration.model_dump()
        facts = {"shape": self.shape, "scale": self.embedding.scale, "calibration": calibration}
        return Saved(self.arrays | {"center": self.embedding.center}, facts)

    def details(self) -> dict[str, Any]:
        return self.shape

    def plan_effort(self, demand: Demand, effort: int) -> Plan:
        scan, cost = self.scan_plan(demand), self.nanoseconds_at(effort, demand.allowed / len(self.vectors))
        return scan if demand.narrowed and scan.nanoseconds <= cost else Plan(self.kind, cost, exact=False)

    def search(self, queries: Floats, k: int, allowed: Allowed | None, plan: Plan, hidden: Ints = NO_ROWS) -> Found:
        # No row leads to its neighbours here, as a graph's node does. It only had a small part in the training.
        return self.search_at(queries, k, allowed, plan.effort or k)

    def bits_of(self, allowed: Allowed | None) -> Bits:
        """A bit for each allowed row, and no bits at all for None. Most queries repeat the last one's filter."""
        mask, (last_mask, bits) = NO_MASK if allowed is None else allowed.mask, self._last_filter
        if mask is not last_mask:
            bits = frozen(local_bits(mask))
            self._last_filter = mask, bits
        return bits

    def scan_each(self, queries: Floats, k: int, shortlists: Iterable[Ints]) -> Found:
        """For long shortlists, which must not be empty. The scan rules out most of their rows by the 8-bit codes."""
        rows, distances = np.empty((len(queries), k), np.int64), np.empty((len(queries), k))
        for at, shortlist in enumerate(shortlists):
            rows[at], distances[at] = self.scan(queries[at : at + 1], k, Listed(shortlist))
        return rows, distances
