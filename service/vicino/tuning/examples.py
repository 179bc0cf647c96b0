"""The points that a tuning works on, and their neighbours' predictions."""

from typing import NamedTuple

import numpy as np

from vicino.arrays import Array, Floats, Ints
from vicino.indexes.base import Demand
from vicino.indexes.flat import FlatIndex
from vicino.indexes.registry import coded
from vicino.indexes.runner import search_index
from vicino.metrics import Metric
from vicino.search.executor import without_own
from vicino.search.votes import Voters, even_bounds
from vicino.spec import Defaults
from vicino.steps import Checkpoint, finish

FOLDS = 5


class Examples(NamedTuple):
    """`truth` has each point's target, or its position among the sorted labels. `classes` is 0 for targets."""

    raw: Floats
    truth: Array
    classes: int

    def only(self, positions: Ints) -> "Examples":
        return Examples(self.raw[positions], self.truth[positions], self.classes)

    @property
    def folds(self) -> list[Ints]:
        return np.array_split(np.random.default_rng(0).permutation(len(self.raw)), FOLDS)

    def anchors(self, most: int, seed: int) -> list[Ints]:
        """The points to predict, from as few of the folds as hold them, since each fold is searched apart."""
        random, chosen = np.random.default_rng(seed), []
        for fold in self.folds:
            if most > 0:
                chosen.append(random.permutation(fold)[:most])
                most -= len(fold)
        return chosen

    def forecast(self, nearest: "Nearest", defaults: Defaults) -> Floats:
        """What the query routes would answer: each class's probability, or the mean target."""
        rows, distances = nearest.rows[:, : defaults.k], nearest.distances[:, : defaults.k]
        voters = Voters.weighted(distances.ravel(), even_bounds(*rows.shape), defaults.weights)
        answers = self.truth[rows].ravel()
        return voters.probabilities(answers, self.classes) if self.classes else voters.means(answers)[0][0]

    def blind_forecast(self, count: int) -> Floats:
        """What a predictor that ignores the features would answer."""
        if self.classes:
            return np.tile(np.bincount(self.truth, minlength=self.classes) / len(self.truth), (count, 1))
        return np.full(count, self.truth.mean())


class Nearest(NamedTuple):
    """Each is (queries, k), nearest first."""

    rows: Ints
    distances: Floats

    @classmethod
    def of(cls, vectors: Floats, metric: Metric, queries: Ints, k: int, checkpoint: Checkpoint) -> "Nearest":
        """The other points that are nearest to some of the vectors, by exact search."""
        index, k = FlatIndex(coded(np.ascontiguousarray(vectors), metric)), min(k, len(vectors) - 1)
        steps = search_index(index, vectors[queries].astype(np.float64), Demand(k + 1, len(vectors)))
        hits = finish(steps, checkpoint)
        return cls(*without_own(hits.rows, hits.distances, queries, k))

    @classmethod
    def joined(cls, parts: list["Nearest"]) -> "Nearest":
        return cls(np.vstack([part.rows for part in parts]), np.vstack([part.distances for part in parts]))
