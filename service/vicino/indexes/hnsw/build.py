"""Building or extending an HNSW index: distinct rows, a held-out calibration, and a repaired export."""

from functools import partial
from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats, Ints, frozen, row_slices
from vicino.indexes.base import NO_MASK, NO_ROWS, CodedVectors, Progress
from vicino.indexes.calibration import Calibration, hits
from vicino.indexes.held_out import HeldOut, choose_held_out
from vicino.indexes.hnsw.draft import Draft
from vicino.indexes.hnsw.hnswlib_graph import GraphBuilder
from vicino.indexes.quantizers.sketch import NO_SKETCH, choose_projection, make_sketch
from vicino.indexes.quantizers.sq8 import sample_of
from vicino.kernels.distances import in_geometry
from vicino.kernels.hashing import earlier_equal_rows
from vicino.kernels.hnsw_search import Graph, WalkLimits, walk
from vicino.kernels.repair import link_orphans
from vicino.kernels.sketches import Sketch
from vicino.spec import HnswSpec

_CODE_CHECK_QUERIES, _CODE_CHECK_EF, _CODE_RECALL_LOSS = 200, 48, 0.005
# Beyond this many typical lengths, hnswlib's float32 squares could overflow.
_FARTHEST_POINT = 1e15


class BuiltGraph(NamedTuple):
    graph: Graph
    sketch: Sketch
    calibration: Calibration | None = None
    draft: Draft | None = None


def _conditioned(source: CodedVectors) -> tuple[Floats, Floats, float]:
    """The vectors as hnswlib can take them, float32 `(vector - center) * scale`, with that center and scale."""
    sample = in_geometry(source.metric, sample_of(source.vectors, 1_000))
    center = np.median(sample, axis=0) if source.metric.is_distance else np.zeros(sample.shape[1])
    spreads = np.abs(sample - center).max(axis=1)
    typical = float(np.median(spreads)) or float(spreads.max())
    scale = 2.0 ** -np.round(np.log2(typical)) if typical > 1e-150 else 1.0
    points = np.empty(source.vectors.shape, np.float32)
    for rows in row_slices(len(points), source.vectors.shape[1], values=1 << 16):
        values = in_geometry(source.metric, source.vectors[rows])
        values -= center
        values *= scale
        points[rows] = values.clip(-_FARTHEST_POINT, _FARTHEST_POINT, out=values)
        # Adding zero turns -0.0 into 0.0, so that equal rows have equal bytes.
        points[rows] += 0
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


def _distances_walked(source: CodedVectors, built: BuiltGraph, queries: Floats, k: int, ef: int) -> Floats:
    vectors, metric, codes = source
    limits = WalkLimits(ef, ef, ef)
    return walk(metric, vectors, codes, built.sketch, built.graph, NO_MASK, queries, k, limits, NO_ROWS)[1]


def _quickest_sound_walk(source: CodedVectors, built: BuiltGraph, queries: Floats, truth: Floats) -> BuiltGraph:
    """The graph walking on its sketch, its codes or its floats: the first of these that loses no recall."""

    def recall(trial: BuiltGraph, ef: int) -> float:
        found = _distances_walked(source, trial, queries, truth.shape[1], ef)
        return float(hits(found, truth).mean() / truth.shape[1])

    on_floats = BuiltGraph(built.graph._replace(on_codes=False), NO_SKETCH)
    if not source.metric.codes_rank:
        return on_floats
    enough, graph = recall(on_floats, _CODE_CHECK_EF) - _CODE_RECALL_LOSS, built.graph._replace(on_codes=True)
    on_sketch, on_codes = BuiltGraph(graph, built.sketch), BuiltGraph(graph, NO_SKETCH)
    # A sketch is at most half as wide, so it may take twice the steps.
    if built.sketch is not NO_SKETCH and recall(on_sketch, 2 * _CODE_CHECK_EF) >= enough:
        return on_sketch
    return on_codes if recall(on_codes, _CODE_CHECK_EF) >= enough else on_floats


def _calibrated(source: CodedVectors, built: BuiltGraph, held_out: Ints, first_copy: Ints) -> BuiltGraph:
    """The graph with its way of walking chosen and measured, by rows that it has not seen."""
    # Deep searches of a Euclidean graph only get easier; under other metrics they have to be measured.
    trial = HeldOut.of(source, held_out, first_copy, depth=100 if source.metric.is_euclidean else 1_000)
    queries, truth = trial.queries[:_CODE_CHECK_QUERIES], trial.truth[:_CODE_CHECK_QUERIES, :10]
    built = _quickest_sound_walk(source, built, queries, truth)
    return built._replace(calibration=trial.calibrate(partial(_distances_walked, source, built)))


def build_graph(source: CodedVectors, spec: HnswSpec, progress: Progress, base: BuiltGraph | None = None) -> BuiltGraph:
    """Link the rows. `base` is the graph of the first of them, to extend instead of starting anew."""
    if base is not None and base.draft is None:
        # No old row could be held out, so the calibration would not speak for them.
        base = None
    points, center, scale = _conditioned(source)
    next_copy = _next_copies(points, base.graph if base else None)
    first_copy = _first_copies(next_copy)
    nodes = np.flatnonzero(first_copy == np.arange(len(points))).astype(np.int32)
    old = nodes[nodes < (len(base.graph.links) if base else 0)]
    # Rows that arrive sorted by cluster make a poor graph, so they are added in random order.
    new = np.random.default_rng(0).permutation(nodes[len(old) :])
    held_before = base.draft.held_out if base and base.draft else NO_ROWS
    held_out = choose_held_out(held_before, len(old), new)

    sketch = NO_SKETCH
    wants_sketch = source.metric.is_euclidean and len(held_out)
    if wants_sketch and (projection := choose_projection(points)):
        # The graph is linked by the same components that guide its walks, which also makes the build much quicker.
        points = projection(points)
        sketch = make_sketch(projection, points, source.codes, center, scale)
        points[:, -1] = 0
    if not source.metric.is_distance:
        _invert(points)
    builder = GraphBuilder(points, spec, len(nodes))
    if base and base.draft:
        builder.resume(base.draft.graph(base.graph), old[~np.isin(old, held_before)])
    unit = 1.0 if source.metric.unit_length else scale if source.metric.is_distance else scale**2

    def exported(members: Ints, on_codes: bool) -> Graph:
        graph = builder.export()
        link_orphans(graph.links, points, members, graph.entry)
        return graph._replace(links=frozen(graph.links), next_copy=frozen(next_copy), unit=unit, on_codes=on_codes)

    missing = np.concatenate([held_before, new])
    builder.add(missing[~np.isin(missing, held_out)], lambda share: progress(0.95 * share))
    unfinished = BuiltGraph(exported(nodes[~np.isin(nodes, held_out)], False), sketch)
    if not len(held_out):
        return unfinished
    trial = _calibrated(source, unfinished, held_out, first_copy)
    builder.add(held_out, lambda share: progress(0.95 + 0.05 * share))
    graph = exported(nodes, trial.graph.on_codes)
    return trial._replace(graph=graph, draft=Draft.of(unfinished.graph, graph, held_out))
