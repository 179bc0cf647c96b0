"""A forest of random projection trees: Annoy splits them, and our kernel searches their arrays.

Annoy's own search takes no filter, and needs a file of its own with a second copy of the vectors.
"""

import math
import tempfile
from pathlib import Path

import numpy as np

from vicino.arrays import Array, Floats, Ints, row_slices
from vicino.indexes.base import NO_MASK, Allowed, BuildCost, CodedVectors, Found, Progress, Saved
from vicino.indexes.shortlists.base import Points, ShortlistIndex
from vicino.kernels.shortlists import Forest, gather_leaves
from vicino.settings import usable_cores
from vicino.spec import ForestSpec

_ROWS_PER_EFFORT = 16
# Annoy takes a vector as a list, under Python's lock.
_ADDED_VALUES, _ADDING_SECONDS_A_VALUE = 1 << 15, 5e-8
_CALIBRATION_SECONDS_A_ROW, _TREE_SECONDS_A_ROW = 5e-5, 3e-6


def _forest_of(words: Array, rows: int, trees: int) -> Forest:
    """From the nodes of Annoy's file, as (nodes, 32-bit words). The rows come first, and copies of the roots last.

    A node is its number of rows, a plane's offset, two children and the plane's normal. A node whose rows fit in the
    place of those last two lists them there instead. A leaf of one row is that row's own node.
    """
    counts, inner = words[:, 0], np.arange(rows, len(words))
    is_split = counts[inner] > words.shape[1] - 2
    splits, leaves = inner[is_split], inner[~is_split]
    children = words[splits, 2:4]
    singles = np.unique(children[children < rows])
    numbers = np.zeros(len(words), np.int32)
    numbers[splits] = np.arange(len(splits))
    numbers[np.concatenate([leaves, singles])] = ~np.arange(len(leaves) + len(singles))
    listed = words[leaves, 2:][np.arange(words.shape[1] - 2) < counts[leaves, None]]
    return Forest(
        roots=numbers[-trees:].copy(),
        children=numbers[children],
        normals=np.ascontiguousarray(words[splits, 4:]).view(np.float32),
        offsets=words[splits, 1].view(np.float32),
        bounds=np.concatenate([[0], counts[leaves], np.ones_like(singles)]).cumsum(dtype=np.int64),
        members=np.concatenate([listed, singles]),
    )


def _grown(points: Points, trees: int, progress: Progress) -> Forest:
    """Over the training rows alone."""
    from annoy import AnnoyIndex

    vectors, embedding, training = points
    annoy = AnnoyIndex(embedding.width, "euclidean")
    for run in row_slices(len(training), embedding.width, _ADDED_VALUES):
        for item, point in enumerate(embedding.rows(vectors[training[run]]).tolist(), run.start):
            annoy.add_item(item, point)
        progress(0.2 * run.stop / len(training))
    annoy.build(trees, usable_cores())
    with tempfile.TemporaryDirectory(prefix="vicino-") as folder:
        path = Path(folder, "forest")
        annoy.save(str(path))
        annoy.unload()
        words = np.asarray(np.memmap(path, np.int32, "r")).reshape(-1, 4 + embedding.width)
        forest = _forest_of(words, len(training), trees)
    return forest._replace(members=training[forest.members].astype(np.int32))


def _leaves_of(forest: Forest, points: Floats) -> Ints:
    """The leaf that each point falls into in each tree, as (points, trees)."""
    nodes = np.tile(forest.roots, (len(points), 1))
    while (is_split := nodes >= 0).any():
        splits = nodes[is_split]
        margins = np.vecdot(points[is_split.nonzero()[0]], forest.normals[splits]) + forest.offsets[splits]
        nodes[is_split] = forest.children[splits, (margins > 0).astype(int)]
    return ~nodes


def _with_other_rows(forest: Forest, points: Points) -> Forest:
    """With the rows that are not for training, each at the end of the leaves that it falls into."""
    vectors, embedding, training = points
    rows, trees = np.setdiff1d(np.arange(len(vectors)), training, assume_unique=True), len(forest.roots)
    leaves = np.empty((len(rows), trees), np.int64)
    for run in row_slices(len(rows), trees * embedding.width):
        leaves[run] = _leaves_of(forest, embedding.rows(vectors[rows[run]]))
    ends = leaves.ravel() + 1
    return forest._replace(
        members=np.insert(forest.members, forest.bounds[ends], rows.repeat(trees)),
        bounds=forest.bounds + np.bincount(ends, minlength=len(forest.bounds)).cumsum(),
    )


class ForestIndex(ShortlistIndex):
    """It shortlists sixteen rows for each unit of effort, from the leaves nearest to the query in all the trees."""

    kind = "forest"
    ARRAYS = Forest._fields

    def __init__(self, source: CodedVectors, saved: Saved) -> None:
        super().__init__(source, saved)
        self._forest = Forest(**self.arrays)

    @classmethod
    def build_cost(cls, spec: ForestSpec, rows: int, width: int) -> BuildCost:
        per_row = width * _ADDING_SECONDS_A_VALUE + spec.trees * _TREE_SECONDS_A_ROW + _CALIBRATION_SECONDS_A_ROW
        return BuildCost(super().build_cost(spec, rows, width).seconds + rows * per_row)

    @classmethod
    def make_structure(cls, points: Points, spec: ForestSpec, progress: Progress) -> Saved:
        # A row bends the planes around it, and as a query would then find its neighbours more often than others do.
        forest = _with_other_rows(_grown(points, spec.trees, progress), points)
        return Saved(forest._asdict(), {"trees": spec.trees})

    def nanoseconds_at(self, effort: int, share: float) -> float:
        size, width = self.vectors.shape
        rows = min(size * share, _ROWS_PER_EFFORT * effort)
        return float(50_000 + self.shape["trees"] * (1_000 + 3 * width) + rows * (30 / share + width / 10))

    def search_at(self, queries: Floats, k: int, allowed: Allowed | None, effort: float) -> Found:
        mask = NO_MASK if allowed is None else allowed.mask
        points, size = self.embedding.queries(queries), len(self.vectors)
        count = min(math.ceil(_ROWS_PER_EFFORT * effort), size)
        return self.scan_each(
            queries, k, (gather_leaves(self._forest, mask, points, at, size, count) for at in range(len(points)))
        )
