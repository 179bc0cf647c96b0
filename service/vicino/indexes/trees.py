"""The k-d tree and the ball tree: scikit-learn builds them, and our kernel searches their arrays.

The libraries' own searches take no mask, break ties arbitrarily and cannot work from a mapped file.
"""

from typing import ClassVar, Self

import numpy as np

from vicino.arrays import Floats, Ints, frozen
from vicino.indexes.base import (
    NO_MASK,
    NO_ROWS,
    Allowed,
    BuildCost,
    CodedVectors,
    Demand,
    Found,
    Index,
    Plan,
    Progress,
    Saved,
)
from vicino.kernels.distances import in_geometry, pairwise
from vicino.kernels.tree_search import Tree, descend
from vicino.metrics import Metric
from vicino.spec import Strategy, TreeSpec

# What scikit-learn takes to split, which it does without releasing Python's lock.
_SECONDS_A_VALUE = 5e-8


class KdTreeIndex(Index):
    kind: ClassVar[Strategy] = "kd_tree"

    def __init__(self, source: CodedVectors, tree: Tree) -> None:
        super().__init__(source)
        self.tree = tree

    @classmethod
    def build(cls, source: CodedVectors, spec: TreeSpec, progress: Progress, base: None = None) -> Self:
        # Imported here, since a process that only serves has no other use for its 60 MB.
        from sklearn.neighbors import KDTree

        points = in_geometry(source.metric, source.vectors)
        # Both of scikit-learn's trees split alike, at the median of the widest column, and differ in their bounds.
        _, order, nodes, (low, high) = KDTree(points, spec.leaf_size).get_arrays()
        spans = np.column_stack([nodes["idx_start"], nodes["idx_end"]]).astype(np.int32)
        tree = cls._bounded(Tree(order.astype(np.int32), spans, low, high, np.zeros(len(spans))), points, source.metric)
        return cls(source, Tree._make(frozen(np.ascontiguousarray(array)) for array in tree))

    @classmethod
    def build_cost(cls, spec: TreeSpec, rows: int, width: int) -> BuildCost:
        splitting = rows * (width + 20) * _SECONDS_A_VALUE
        return BuildCost(super().build_cost(spec, rows, width).seconds + splitting, locked_seconds=splitting)

    @staticmethod
    def _bounded(boxes: Tree, points: Floats, metric: Metric) -> Tree:
        """The tree with this kind's bounds around each node."""
        return boxes

    @classmethod
    def load(cls, source: CodedVectors, saved: Saved) -> Self:
        return cls(source, Tree(*(saved.arrays[f"tree_{field}"] for field in Tree._fields)))

    def save(self) -> Saved:
        return Saved({f"tree_{field}": array for field, array in self.tree._asdict().items()}, {})

    def _plan(self, demand: Demand) -> Plan:
        size, width = self.vectors.shape
        # The fewer rows a filter passes, the more leaves a descent must visit, and the less a scan has to read.
        if demand.narrowed and demand.allowed * demand.allowed <= 50 * demand.k * size:
            return self.scan_plan(demand)
        # A tree visits about twice as many rows with each further dimension, up to all of them.
        visited = min(size, (demand.k + 30) * 2 ** min(width, 30) * size / demand.allowed)
        return Plan(self.kind, visited * 2 * self.metric.pair_nanoseconds(width), exact=True)

    def search(self, queries: Floats, k: int, allowed: Allowed | None, plan: Plan, hidden: Ints = NO_ROWS) -> Found:
        return descend(self.metric, self.vectors, self.tree, NO_MASK if allowed is None else allowed.mask, queries, k)


class BallTreeIndex(KdTreeIndex):
    kind = "ball_tree"

    @staticmethod
    def _bounded(boxes: Tree, points: Floats, metric: Metric) -> Tree:
        centers, radii, ordered = np.zeros_like(boxes.low), np.zeros(len(boxes.spans)), points[boxes.order]
        # A mean would differ from every row in nearly every value, and its ball would then rule nothing out.
        middle = np.median if metric.is_discrete else np.mean
        for node, (start, stop) in enumerate(boxes.spans):
            centers[node] = middle(ordered[start:stop], axis=0)
            radii[node] = pairwise(metric.norm_metric, centers[node : node + 1], ordered[start:stop]).max()
        return boxes._replace(low=centers, high=centers, radii=radii)
