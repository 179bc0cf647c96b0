"""The k-d tree and the ball tree: scikit-learn builds them, and our kernel searches their arrays.

The libraries' own searches take no mask, break ties arbitrarily and cannot work from a mapped file.
"""

from typing import Self

import numpy as np

from vicino.arrays import Floats, frozen
from vicino.indexes.base import NO_MASK, Allowed, Found, Saved
from vicino.indexes.flat import FlatIndex, saved_codes
from vicino.kernels.distances import in_geometry, pairwise
from vicino.kernels.hnsw_search import WalkLimits
from vicino.kernels.tree_search import Tree, descend
from vicino.metrics import Metric
from vicino.spec import Strategy, TreeSpec


class TreeIndex(FlatIndex):
    def __init__(self, flat: FlatIndex, kind: Strategy, tree: Tree) -> None:
        super().__init__(flat.vectors, flat.metric, flat.codes)
        self.kind, self.tree = kind, tree

    @classmethod
    def build(cls, flat: FlatIndex, spec: TreeSpec) -> Self:
        # Imported here, since a process that only serves has no other use for its 60 MB.
        from sklearn.neighbors import KDTree

        points = in_geometry(flat.metric, flat.vectors)
        # Both of scikit-learn's trees split alike, at the median of the widest column, and differ in their bounds.
        _, order, nodes, (low, high) = KDTree(points, spec.leaf_size).get_arrays()
        spans = np.column_stack([nodes["idx_start"], nodes["idx_end"]]).astype(np.int32)
        radii = np.zeros(len(spans))
        if spec.kind == "ball_tree":
            low, ordered = np.zeros_like(low), points[order]
            for node, (start, stop) in enumerate(spans):
                low[node] = ordered[start:stop].mean(axis=0)
                radii[node] = pairwise(flat.metric.norm_metric, low[node : node + 1], ordered[start:stop]).max()
            high = low
        arrays = (order.astype(np.int32), spans, low, high, radii)
        return cls(flat, spec.kind, Tree(*(frozen(np.ascontiguousarray(array)) for array in arrays)))

    @classmethod
    def load(cls, vectors: Floats, metric: Metric, saved: Saved) -> Self:
        tree = Tree(*(saved.arrays[f"tree_{field}"] for field in Tree._fields))
        return cls(FlatIndex(vectors, metric, saved_codes(saved)), saved.facts["kind"], tree)

    def search(self, queries: Floats, k: int, allowed: Allowed | None, effort: WalkLimits) -> Found:
        mask = NO_MASK if allowed is None else allowed.mask
        return descend(self.metric, self.vectors, self.tree, mask, queries, k)

    def save(self) -> Saved:
        flat = super().save()
        return Saved(flat.arrays | {f"tree_{name}": array for name, array in self.tree._asdict().items()}, flat.facts)
