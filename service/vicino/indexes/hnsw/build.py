"""Building or extending an HNSW index: distinct rows, a held-out calibration, and a repaired export."""

import time
from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats, Ints, frozen, row_slices
from vicino.indexes.base import Progress
from vicino.indexes.calibration import calibrate, hits
from vicino.indexes.cores import on_all_cores
from vicino.indexes.flat import FlatIndex
from vicino.indexes.hnsw.hnswlib_graph import GraphBuilder
from vicino.indexes.hnsw.index import HnswIndex
from vicino.indexes.quantizers.sketch import NO_SKETCH, choose_projection, make_sketch
from vicino.indexes.quantizers.sq8 import sample_of
from vicino.kernels.bits import Mask
from vicino.kernels.distances import in_geometry
from vicino.kernels.hashing import earlier_equal_rows
from vicino.kernels.hnsw_search import Graph, WalkLimits
from vicino.kernels.repair import link_orphans
from vicino.spec import HnswSpec

_MAX_HELD_OUT, _MIN_HELD_OUT, _ROWS_PER_HELD_OUT = 1_000, 50, 10
_GROWTH_BEFORE_RECALIBRATION = 1.1
_CODE_CHECK_QUERIES, _CODE_CHECK_EF, _CODE_RECALL_LOSS = 200, 48, 0.005
# Beyond this many typical lengths, hnswlib's float32 squares could overflow.
_FARTHEST_POINT = 1e15


class _Rows(NamedTuple):
    rows: Ints
    mask: Mask = Mask(np.empty(0, np.uint64), np.empty(0, np.int32))


def _conditioned(flat: FlatIndex) -> tuple[Floats, Floats, float]:
    """The vectors as hnswlib can take them, float32 `(vector - center) * scale`, with that center and scale."""
    sample = in_geometry(flat.metric, sample_of(flat.vectors, 1_000))
    center = np.median(sample, axis=0) if flat.metric.is_distance else np.zeros(sample.shape[1])
    spreads = np.abs(sample - center).max(axis=1)
    typical = float(np.median(spreads)) or float(spreads.max())
    scale = 2.0 ** -np.round(np.log2(typical)) if typical > 1e-150 else 1.0
    points = np.empty(flat.vectors.shape, np.float32)
    for rows in row_slices(len(points), flat.vectors.shape[1], values=1 << 16):
        values = in_geometry(flat.metric, flat.vectors[rows])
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


def _copies(points: Floats) -> Ints:
    """For each row, the next one equal to it, or -1."""
    earlier = earlier_equal_rows(points.view(np.int32))
    next_copy = np.full(len(points), -1, np.int32)
    next_copy[earlier[earlier >= 0]] = np.flatnonzero(earlier >= 0)
    return next_copy


def _first_copies(next_copy: Ints) -> Ints:
    is_first = np.ones(len(next_copy), bool)
    is_first[next_copy[next_copy >= 0]] = False
    return np.flatnonzero(is_first).astype(np.int32)


def _quickest_sound_walk(index: HnswIndex, queries: Floats, truth: Floats) -> HnswIndex:
    """The index walking on its sketch, its codes or its floats: the first of these that loses no recall."""

    def recall(trial: HnswIndex, ef: int) -> float:
        _, found = trial.search(queries, truth.shape[1], None, WalkLimits(ef, ef, ef))
        return float(hits(found, truth).mean() / truth.shape[1])

    on_floats = HnswIndex(index, index.graph._replace(on_codes=False), NO_SKETCH)
    if not index.metric.codes_rank:
        return on_floats
    enough, graph = recall(on_floats, _CODE_CHECK_EF) - _CODE_RECALL_LOSS, index.graph._replace(on_codes=True)
    on_sketch, on_codes = HnswIndex(index, graph, index.sketch), HnswIndex(index, graph, NO_SKETCH)
    # A sketch is at most half as wide, so it may take twice the steps.
    if index.sketch is not NO_SKETCH and recall(on_sketch, 2 * _CODE_CHECK_EF) >= enough:
        return on_sketch
    return on_codes if recall(on_codes, _CODE_CHECK_EF) >= enough else on_floats


def _calibrated(index: HnswIndex, held_out: Ints) -> HnswIndex:
    """The index with its way of walking chosen and measured, by rows that the graph has not seen."""
    queries = index.vectors[held_out].astype(np.float64)
    in_graph = _Rows(np.delete(np.arange(len(index.vectors), dtype=np.int32), held_out))
    # Deep searches of a Euclidean graph only get easier; under other metrics they have to be measured.
    depth = min(100 if index.metric.is_euclidean else 1_000, len(in_graph.rows) // 4)
    _, truth = on_all_cores(lambda run: index.scan(run, depth, in_graph), queries)
    index = _quickest_sound_walk(index, queries[:_CODE_CHECK_QUERIES], truth[:_CODE_CHECK_QUERIES, :10])
    started = time.thread_time()
    for query in queries[:5]:
        index.scan(query[None], 10, None)
    scan_seconds = (time.thread_time() - started) / 5

    def walk(chosen: Ints, k: int, ef: int) -> Floats:
        return index.search(queries[chosen], k, None, WalkLimits(ef, ef, ef))[1]

    return HnswIndex(index, index.graph, index.sketch, calibrate(walk, truth, len(index.vectors), scan_seconds))


def _still_calibrated(base: HnswIndex, rows: int) -> bool:
    return base.calibration is not None and rows <= base.calibration.graph_rows * _GROWTH_BEFORE_RECALIBRATION


def build_hnsw(flat: FlatIndex, spec: HnswSpec, progress: Progress, base: HnswIndex | None = None) -> HnswIndex:
    """Index `flat`'s rows. `base` is the index of its first rows, to extend instead of starting anew."""
    points, center, scale = _conditioned(flat)
    next_copy, known = _copies(points), 0
    if base is not None:
        # The old rows keep their groups, and a new copy of an old row starts a group of its own.
        known = len(base.vectors)
        next_copy[:known] = base.graph.next_copy
    nodes = _first_copies(next_copy)
    # Rows that arrive sorted by cluster make a poor graph, so they are added in random order.
    new = np.random.default_rng(0).permutation(nodes[nodes >= known])
    wanted = min(_MAX_HELD_OUT, len(nodes) // _ROWS_PER_HELD_OUT)
    held_out = new[next_copy[new] < 0][:wanted]
    can_calibrate = len(held_out) >= max(_MIN_HELD_OUT, wanted // 2 if base else 0)
    if base is not None and not can_calibrate and not _still_calibrated(base, len(points)):
        return build_hnsw(flat, spec, progress)

    sketch = NO_SKETCH
    wants_sketch = flat.metric.is_euclidean and (can_calibrate or (base and len(base.sketch.rows)))
    if wants_sketch and (projection := choose_projection(points)):
        # The graph is linked by the same components that guide its walks, which also makes the build much quicker.
        points = projection(points)
        sketch = make_sketch(projection, points, flat.codes, center, scale)
        points[:, -1] = 0
    if not flat.metric.is_distance:
        _invert(points)
    builder = GraphBuilder(points, spec, len(nodes))
    if base is not None:
        builder.resume(base.graph, nodes[nodes < known])
    unit = 1.0 if flat.metric.unit_length else scale if flat.metric.is_distance else scale**2

    def exported(members: Ints, on_codes: bool) -> Graph:
        graph = builder.export()
        link_orphans(graph.links, points, members, graph.entry)
        return graph._replace(links=frozen(graph.links), next_copy=frozen(next_copy), unit=unit, on_codes=on_codes)

    if not can_calibrate:
        builder.add(new, progress)
        return HnswIndex(
            flat, exported(nodes, bool(base and base.graph.on_codes)), sketch, base.calibration if base else None
        )
    builder.add(new[~np.isin(new, held_out)], lambda share: progress(0.95 * share))
    trial = _calibrated(HnswIndex(flat, exported(nodes[~np.isin(nodes, held_out)], False), sketch), held_out)
    builder.add(held_out, lambda share: progress(0.95 + 0.05 * share))
    return HnswIndex(flat, exported(nodes, trial.graph.on_codes), trial.sketch, trial.calibration)
