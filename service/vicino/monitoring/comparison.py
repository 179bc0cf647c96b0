"""Building several indexes on one sample of a dataset, and measuring each on points that none of them holds."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats, frozen
from vicino.errors import InvalidError
from vicino.indexes.base import Demand, SearchTarget
from vicino.indexes.extras import check_installed, is_installed
from vicino.indexes.flat import FlatIndex
from vicino.indexes.registry import KINDS, build_cost, build_index, coded
from vicino.indexes.runner import search_index
from vicino.indexes.threads import sparing_cores
from vicino.messages.comparison import ComparedIndex, CompareRequest, Comparison, aimed_at
from vicino.metrics import Metric
from vicino.monitoring.recall import interval, recalls_of
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import INDEX_SPECS, IndexSpec
from vicino.steps import Checkpoint, finish

_USUAL_SAMPLE, _USUAL_VALUES = 50_000, 20_000_000
_MOST_VALUES, _MOST_SECONDS = 100_000_000, 1_200
_MOST_QUERIES, _MOST_NEIGHBORS, _POINTS_PER_QUERY = 500, 100_000, 10
# With more dimensions, a structure that must not miss a neighbour visits nearly every point.
_WIDEST_FOR_EXACT_STRUCTURES = 32
_WARM_UP_ROWS, _WARM_UP_QUERIES = 64, 5


class _Sample(NamedTuple):
    """`truth` has each query's exact distances to the nearest of the `vectors`."""

    vectors: Floats
    metric: Metric
    queries: Floats
    truth: Floats


def _suitable_kinds(metric: Metric, width: int) -> Iterator[str]:
    for kind, index in KINDS.items():
        suits_width = index.is_approximate or index.only_scans or width <= _WIDEST_FOR_EXACT_STRUCTURES
        if suits_width and INDEX_SPECS[kind].serves(metric):
            yield kind


def _contenders(request: CompareRequest, metric: Metric, name: str, width: int) -> tuple[list[IndexSpec], list[str]]:
    """The settings to compare, and a warning for each kind that is left out for want of its library."""
    if request.indexes:
        for at, spec in enumerate(request.indexes):
            if not spec.serves(metric):
                able = ", ".join(kind for kind in INDEX_SPECS if INDEX_SPECS[kind].serves(metric))
                raise InvalidError(f"indexes[{at}]: {spec.kind} cannot search by {name}; use one of {able}")
            check_installed(spec)
        return request.indexes, []
    written = (aimed_at(request.target_recall, {"kind": kind}) for kind in _suitable_kinds(metric, width))
    specs = [INDEX_SPECS[each["kind"]].model_validate(each) for each in written]
    missing = [spec for spec in specs if not is_installed(spec)]
    warnings = [f"{spec.kind} was left out, since the extra {spec.extra} is not installed." for spec in missing]
    return [spec for spec in specs if spec not in missing], warnings


def _check_size(specs: list[IndexSpec], rows: int, width: int, k: int) -> None:
    if rows < k:
        raise InvalidError(f"k: got {k}, but the sample has only {rows} points beside those held out as queries")
    # Settings such as a graph's `m` can make the structure larger than the vectors.
    values = rows * (width + max(spec.bytes_per_point(width) for spec in specs) // 4)
    if values > _MOST_VALUES:
        fitting = rows * _MOST_VALUES // values
        raise InvalidError(f"sample: {rows} points would take too much memory; give at most {fitting}")
    if (seconds := sum(build_cost(spec, rows, width).seconds for spec in specs)) > _MOST_SECONDS:
        raise InvalidError(
            f"the builds would take about {seconds / 60:.0f} CPU minutes, and the limit is {_MOST_SECONDS // 60}; "
            "give a smaller sample, or fewer indexes"
        )


def _measured(spec: IndexSpec, sample: _Sample, checkpoint: Checkpoint) -> ComparedIndex:
    vectors, metric, queries, truth = sample
    # The first build of a kind loads its library, which is no part of what a build costs.
    build_index(vectors[:_WARM_UP_ROWS], metric, spec)
    started = time.perf_counter()
    index = build_index(vectors, metric, spec, lambda _share: checkpoint())
    build_seconds = time.perf_counter() - started

    k = truth.shape[1]
    demand = Demand(k, len(vectors), target=SearchTarget(*spec.default_target()))
    for query in queries[:_WARM_UP_QUERIES]:
        finish(search_index(index, query[None], demand), checkpoint)
    # This thread's CPU time, so that the server's other work does not count against whichever index it meets.
    started = time.thread_time()
    found = [finish(search_index(index, query[None], demand), checkpoint).distances for query in queries]
    search_seconds = time.thread_time() - started

    plan, recalls = index.plan(demand), recalls_of(np.concatenate(found), truth)
    return ComparedIndex(
        index=spec,
        build_seconds=round(build_seconds, 6),
        memory_bytes=index.resident_bytes,
        recall=float(recalls.mean()),
        recall_ci=(1.0, 1.0) if plan.exact else interval(recalls, k),
        queries_per_second=round(len(queries) / max(search_seconds, 1e-9), 1),
        strategy=plan.strategy,
        exact=plan.exact,
        effort=plan.effort,
    )


def _warnings(results: list[ComparedIndex], indexed: int, held_out: int, points: int) -> Iterator[str]:
    if indexed + held_out < points:
        yield (
            f"The figures are for {indexed:,} of {points:,} points. On all of them, memory, build time and "
            "a scan's time grow about in proportion, and an approximate search's time by less."
        )
    approximate = {kind for kind, index in KINDS.items() if index.is_approximate}
    if scanned := dict.fromkeys(each.index.kind for each in results if each.exact and each.index.kind in approximate):
        yield (
            f"These answered by scanning, which on {indexed:,} points is their quickest or only way "
            f"to the target: {', '.join(scanned)}."
        )


def compare_indexes(snapshot: Snapshot, request: CompareRequest, checkpoint: Checkpoint) -> Comparison:
    rows = np.random.default_rng(0).permutation(snapshot.table.rows_in(snapshot.table.live))
    if not len(rows):
        raise InvalidError("there is nothing to compare indexes on, since the dataset is empty")
    searched = snapshot.searched()
    metric, width = searched.space.metric, searched.space.transform.width
    if not width:
        raise InvalidError("there are no indexes to compare, since the points have no dense part")
    specs, warnings = _contenders(request, metric, searched.space.settings.metric, width)
    held_out = max(1, min(_MOST_QUERIES, _MOST_NEIGHBORS // request.k, len(rows) // _POINTS_PER_QUERY))
    indexed = np.sort(rows[held_out:][: request.sample or min(_USUAL_SAMPLE, _USUAL_VALUES // width)])
    _check_size(specs, len(indexed), width, request.k)

    vectors, queries = frozen(searched.vectors(indexed)), searched.vectors(rows[:held_out]).astype(np.float64)
    exact = search_index(FlatIndex(coded(vectors, metric)), queries, Demand(request.k, len(vectors)))
    sample = _Sample(vectors, metric, queries, finish(exact, checkpoint).distances)
    with sparing_cores(1):
        results = [_measured(spec, sample, checkpoint) for spec in specs]
    warnings += _warnings(results, len(indexed), held_out, len(rows))
    return Comparison(
        results=results, k=request.k, points=len(rows), sample=len(indexed), queries=held_out, warnings=warnings
    )
