"""Building or extending an HNSW index: distinct rows, a held-out calibration, and a repaired export."""

from functools import partial
from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats, Ints, aligned_empty, frozen, row_slices
from vicino.indexes.base import NO_MASK, NO_ROWS, CodedVectors, Found
from vicino.indexes.calibration import Calibration, hits
from vicino.indexes.held_out import HeldOut, choose_held_out
from vicino.indexes.hnsw.draft import Draft
from vicino.indexes.hnsw.hnswlib_graph import link_by_hnswlib
from vicino.indexes.hnsw.partition_graph import link_by_partitions
from vicino.indexes.hnsw.plan import unfiltered
from vicino.indexes.quantizers.sketch import NO_SKETCH, choose_projection, make_sketch
from vicino.indexes.quantizers.sq8 import sample_of
from vicino.indexes.threads import Progress, on_all_cores, part_of, single_threaded_blas
from vicino.kernels.distances import in_geometry
from vicino.kernels.hashing import earlier_equal_rows
from vicino.kernels.hnsw_search import Graph, walk
from vicino.kernels.repair import link_orphans
from vicino.kernels.sketches import Sketch
from vicino.spec import Builder, HnswSpec

_CODE_CHECK_QUERIES, _CODE_CHECK_EF, _CODE_RECALL_LOSS = 200, 48, 0.005
_CODE_CHECK_TASKS = 4
# Where a graph from partitions has less recall than this, `auto` lets hnswlib try too.
_JUDGED_K, _JUDGED_EF, _SOUND_RECALL = 10, 200, 0.9
# Beyond this many typical lengths, a builder's float32 squares could overflow.
_FARTHEST_POINT = 1e15


class BuiltGraph(NamedTuple):
    graph: Graph
    sketch: Sketch
    builder: Builder
    calibration: Calibration | None = None
    draft: Draft | None = None


def _conditioned(source: CodedVectors, progress: Progress) -> tuple[Floats, Floats, float]:
    """The vectors as a builder can take them, float32 `(vector - center) * scale`, with that center and scale."""
    sample = in_geometry(source.metric, sample_of(source.vectors, 1_000))
    center = np.median(sample, axis=0) if source.metric.is_distance else np.zeros(sample.shape[1])
    spreads = np.abs(sample - center).max(axis=1)
    typical = float(np.median(spreads)) or float(spreads.max())
    scale = 2.0 ** -np.round(np.log2(typical)) if typical > 1e-150 else 1.0
    points = np.empty(source.vectors.shape, np.float32)

    def condition(rows: slice) -> None:
        values = in_geometry(source.metric, source.vectors[rows])
        values -= center
        values *= scale
        points[rows] = values.clip(-_FARTHEST_POINT, _FARTHEST_POINT, out=values)
        # Adding zero turns -0.0 into 0.0, so that equal rows have equal bytes.
        points[rows] += 0

    on_all_cores(condition, row_slices(len(points), len(center), values=1 << 17), progress)
    return points, center, float(scale)


def _invert(points: Floats) -> None:
    """Replace each x by x / |x|^2, so that a Euclidean graph serves searches by dot.

    The rows with a product above any bound then fill a ball, which is what such a graph finds well. hnswlib's own
    inner-product graph links almost only to the longest rows, and loses the others at large k or under a filter.
    """
    for rows in row_slices(len(points), points.shape[-1]):
        values = points[rows].astype(np.float64)
        squares = np.einsum("ij,ij->i", values, values)[:, None]
        inverted = np.divide(values, squares, out=np.full_like(values, np.inf), where=squares > 0)
        points[rows] = inverted.clip(-_FARTHEST_POINT, _FARTHEST_POINT)


def _next_copies(points: Floats, base: Graph | None) -> Ints:
    """For each row, the next one equal to it, or -1."""
    earlier = earlier_equal_rows(points.view(np.int32))
    next_copy = np.full(len(points), -1, np.int32)
    next_copy[earlier[earlier >= 0]] = np.flatnonzero(earlier >= 0)
    if base is not None:
        # Rounding may now group the old rows otherwise, but they keep their nodes. Only new rows join their groups.
        old = next_copy[: len(base.next_copy)]
        old[:] = np.where((base.next_copy < 0) & (old >= len(old)), old, base.next_copy)
    return next_copy


def _first_copies(next_copy: Ints) -> Ints:
    """For each row, the first one equal to it, which is the group's node."""
    first = np.arange(len(next_copy), dtype=np.int32)
    first[next_copy[next_copy >= 0]] = np.flatnonzero(next_copy >= 0)
    # Each round doubles how far back a row looks.
    while not np.array_equal(farther := first[first], first):
        first = farther
    return first


def _walked(source: CodedVectors, built: BuiltGraph, queries: Floats, k: int, ef: int) -> Found:
    vectors, metric, codes, _ = source
    return walk(metric, vectors, codes, built.sketch, built.graph, NO_MASK, queries, k, unfiltered(ef), NO_ROWS)


def _distances_walked(source: CodedVectors, built: BuiltGraph, queries: Floats, k: int, ef: int) -> Floats:
    return _walked(source, built, queries, k, ef)[1]


def _quickest_sound_walk(source: CodedVectors, built: BuiltGraph, queries: Floats, truth: Floats) -> BuiltGraph:
    """The graph walking on its sketch, its codes or its floats: the first of these that loses no recall."""

    def recall(trial: BuiltGraph, ef: int) -> float:
        walked = partial(_distances_walked, source, trial, k=truth.shape[1], ef=ef)
        found: Floats = np.concatenate(on_all_cores(walked, np.array_split(queries, _CODE_CHECK_TASKS)))
        return float(hits(found, truth).mean() / truth.shape[1])

    on_floats = built._replace(graph=built.graph._replace(on_codes=False), sketch=NO_SKETCH)
    if not source.metric.codes_rank:
        return on_floats
    enough = recall(on_floats, _CODE_CHECK_EF) - _CODE_RECALL_LOSS
    on_sketch = built._replace(graph=built.graph._replace(on_codes=True))
    on_codes = on_sketch._replace(sketch=NO_SKETCH)
    # A sketch is at most half as wide, so it may take twice the steps.
    if built.sketch is not NO_SKETCH and recall(on_sketch, 2 * _CODE_CHECK_EF) >= enough:
        return on_sketch
    return on_codes if recall(on_codes, _CODE_CHECK_EF) >= enough else on_floats


def _judged_recall(built: BuiltGraph) -> float:
    recall = built.calibration.recall_at(_JUDGED_EF, _JUDGED_K) if built.calibration else None
    return 1.0 if recall is None else recall


def _linked_points(source: CodedVectors, points: Floats, center: Floats, scale: float) -> tuple[Floats, Sketch]:
    """A graph is linked by the same components that guide its walks, which also makes the build much quicker."""
    with single_threaded_blas:
        if not (projection := choose_projection(points)):
            return points, NO_SKETCH
        points = projection(points)
        sketch = make_sketch(projection, points, source.codes, center, scale)
    points[:, -1] = 0
    return points, sketch


class _Build:
    """All that comes before and after the linking, whichever builder does that."""

    def __init__(self, source: CodedVectors, spec: HnswSpec, base: BuiltGraph | None, progress: Progress) -> None:
        self._source, self._spec, metric = source, spec, source.metric
        points, center, scale = _conditioned(source, part_of(progress, 0, 0.1))
        self._unit = 1.0 if metric.unit_length else scale if metric.is_distance else scale**2
        self._next_copy = _next_copies(points, base.graph if base else None)
        first_copy = _first_copies(self._next_copy)
        self._nodes = np.flatnonzero(first_copy == np.arange(len(points))).astype(np.int32)
        old = self._nodes[self._nodes < (len(base.graph.links) if base else 0)]
        # Rows that arrive sorted by cluster make a poor graph, so they are added in random order.
        new = np.random.default_rng(0).permutation(self._nodes[len(old) :])
        held_before = base.draft.held_out if base and base.draft else NO_ROWS
        self._held_out = choose_held_out(held_before, len(old), new)
        missing = np.concatenate([held_before, new])
        self._kept = missing[~np.isin(missing, self._held_out)]
        self._base = (base.draft.graph(base.graph), old[~np.isin(old, held_before)]) if base and base.draft else None
        progress(0.2)

        self._points, self._sketch = points, NO_SKETCH
        if metric.is_euclidean and len(self._held_out):
            self._points, self._sketch = _linked_points(source, points, center, scale)
        if not metric.is_distance:
            _invert(self._points)
        # Deep searches of a Euclidean graph only get easier; under other metrics they have to be measured.
        depth = 100 if metric.is_euclidean else 1_000
        self._trial: HeldOut | None = None
        if len(self._held_out):
            self._trial = HeldOut.of(source, self._held_out, first_copy, depth, part_of(progress, 0.5, 1))

    def linked_by(self, builder: Builder, progress: Progress) -> BuiltGraph:
        """A builder gives two graphs: the first lacks the held-out rows, which measure it, and the second has them."""
        points, spec, kept, held_out = self._points, self._spec, self._kept, self._held_out
        linking = part_of(progress, 0, 0.85)
        if builder == "partitions":
            graphs = link_by_partitions(points, spec.m, kept, held_out, linking)
        else:
            graphs = link_by_hnswlib(points, spec, kept, held_out, linking, self._base)
        draft = self._repaired(next(graphs), self._nodes[~np.isin(self._nodes, held_out)])
        built = BuiltGraph(draft, self._sketch, builder)
        if (trial := self._trial) is None:
            return built
        queries, truth = trial.queries[:_CODE_CHECK_QUERIES], trial.truth[:_CODE_CHECK_QUERIES, :10]
        built = _quickest_sound_walk(self._source, built, queries, truth)
        calibration = trial.calibrate(partial(_distances_walked, self._source, built), part_of(progress, 0.85, 1))
        graph = self._repaired(next(graphs), self._nodes)._replace(on_codes=built.graph.on_codes)
        graph = self._bridged(built._replace(graph=graph), trial)
        return built._replace(graph=graph, calibration=calibration, draft=Draft.of(draft, graph, held_out))

    def _bridged(self, built: BuiltGraph, trial: HeldOut) -> Graph:
        """Link to each held-out row from where a walk to it gets stuck, if that is short of all its neighbours.

        Adding those rows can prune the one link into a cluster, which the calibration would then know nothing of.
        """
        rows, distances = _walked(self._source, built, trial.queries, 1, _JUDGED_K)
        lost = distances[:, 0] > trial.truth[:, _JUDGED_K - 1]
        if not lost.any():
            return built.graph
        stuck_at, first = np.unique(rows[lost, 0], return_index=True)
        links = aligned_empty(built.graph.links.shape, np.int32)
        links[:] = built.graph.links
        free_or_last = np.minimum((links[stuck_at] >= 0).sum(axis=1), links.shape[1] - 1)
        links[stuck_at, free_or_last] = self._held_out[lost][first]
        return self._repaired(built.graph._replace(links=links), self._nodes)

    def _repaired(self, graph: Graph, members: Ints) -> Graph:
        link_orphans(graph.links, self._points, members, graph.entry)
        return graph._replace(links=frozen(graph.links), next_copy=frozen(self._next_copy), unit=self._unit)


def build_graph(source: CodedVectors, spec: HnswSpec, progress: Progress, base: BuiltGraph | None = None) -> BuiltGraph:
    """Link the rows. `base` is the graph of the first of them, which hnswlib extends instead of starting anew."""
    # Without a draft no old row could be held out, so the calibration would not speak for them.
    base = base if base and base.draft else None
    builder = spec.builder_for(extension=base is not None)
    prepared = 0.2 if builder == "partitions" else 0.05
    build = _Build(source, spec, base if builder == "hnswlib" else None, part_of(progress, 0, prepared))
    built = build.linked_by(builder, part_of(progress, prepared, 0.9))
    if spec.builder == "auto" and builder == "partitions" and _judged_recall(built) < _SOUND_RECALL:
        built = max(built, build.linked_by("hnswlib", part_of(progress, 0.9, 1)), key=_judged_recall)
    progress(1.0)
    return built
