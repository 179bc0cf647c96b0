"""Measuring recall and speed against exact search, on request."""

import math
import time
from typing import Literal, NamedTuple

import numpy as np

from vicino.arrays import Floats
from vicino.errors import InvalidError
from vicino.indexes.base import EXACT, SearchTarget
from vicino.indexes.calibration import hits
from vicino.indexes.runner import Hits
from vicino.messages.quality import RecallAtEffort, RecallReport, RecallRequest, Speed
from vicino.messages.queries import SearchOptions
from vicino.monitoring.counters import percentiles
from vicino.search.executor import nearest, search_leave_one_out
from vicino.search.neighbors import check_total, report_of
from vicino.search.query_vectors import QueryVectors
from vicino.search.targets import target_for
from vicino.snapshot.selection import Selection
from vicino.snapshot.snapshot import Snapshot
from vicino.steps import Checkpoint, finish

_DEFAULT_SAMPLE, _ENOUGH_LIVE_QUERIES = 200, 50
_Z_95 = 1.96
_STORED_NOTE = (
    "The queries are stored points, each with its own node hidden from the walk. That leaves a hole in the graph "
    "just where the answer lies, so the recall reads somewhat low; give queries for an unbiased figure."
)
_UNHIDDEN_NOTE = (
    "The queries are stored points, which the index was trained on, so the recall may read somewhat high; "
    "give queries for an unbiased figure."
)


def interval(recalls: Floats, k: int) -> tuple[float, float]:
    """Wilson's 95% interval for the mean of per-query recalls.

    A query's neighbours tend to be missed together, so they count as only as many trials as the spread bears out.
    """
    mean, variance = float(recalls.mean()), float(recalls.var())
    trials = len(recalls) * (min(k, max(1.0, mean * (1 - mean) / variance)) if variance > 1e-12 else 1)
    pull = _Z_95**2 / trials
    center, margin = mean + pull / 2, math.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    return max(0.0, min(mean, (center - margin) / (1 + pull))), min(1.0, max(mean, (center + margin) / (1 + pull)))


def recalls_of(found: Floats, truth: Floats) -> Floats:
    """Each query's tie-fair recall, from the distances found and the exact ones."""
    possible = np.isfinite(truth).sum(axis=1)
    return np.where(possible > 0, np.minimum(hits(found, truth), possible) / np.maximum(possible, 1), 1.0)


class _Run(NamedTuple):
    results: list[Hits]
    seconds: Floats

    @property
    def distances(self) -> Floats:
        return np.concatenate([result.distances for result in self.results])

    @property
    def speed(self) -> Speed:
        return Speed(latency_ms=percentiles(self.seconds), qps=round(len(self.seconds) / self.seconds.sum(), 1))


def _timed(selection: Selection, queries: QueryVectors, k: int, target: SearchTarget, checkpoint: Checkpoint) -> _Run:
    """One query at a time, as requests would come."""
    results, seconds = [], []
    for item in range(len(queries.vectors)):
        checkpoint()
        one = queries.only(item)
        query, own_rows = one.dense_first, one.own_rows
        started = time.perf_counter()
        if own_rows is None:
            results.append(finish(nearest(selection, query, k, target)))
        else:
            results.append(finish(search_leave_one_out(selection, query, k, target, own_rows)))
        seconds.append(time.perf_counter() - started)
    return _Run(results, np.array(seconds))


def _compared(run: _Run, exact: _Run, k: int) -> RecallAtEffort:
    recalls = recalls_of(run.distances, exact.distances)
    reports = [report_of(result, 0) for result in run.results]
    typical = next((report for report in reports if not report["exact"]), reports[0])
    return RecallAtEffort(
        **dict(run.speed),
        ef_search=typical["ef_search"],
        strategy=typical["strategy"],
        exact=typical["exact"],
        recall=float(recalls.mean()),
        recall_ci=(1.0, 1.0) if typical["exact"] else interval(recalls, k),
        speedup=round(float(exact.seconds.sum() / run.seconds.sum()), 2),
    )


def _queries_for(snapshot: Snapshot, request: RecallRequest) -> tuple[Literal["given", "live", "stored"], QueryVectors]:
    if request.queries is not None:
        return "given", QueryVectors.written(snapshot, request.queries, lambda item: f"queries[{item}]")
    live = snapshot.live_queries.distinct_queries()
    if len(live) >= (request.sample or _ENOUGH_LIVE_QUERIES):
        return "live", QueryVectors.from_raw(snapshot, np.concatenate(live[-(request.sample or _DEFAULT_SAMPLE) :]))
    rows = snapshot.table.rows_in(snapshot.table.live)
    count = min(request.sample or _DEFAULT_SAMPLE, len(rows))
    return "stored", QueryVectors.stored(
        snapshot, np.random.default_rng(request.seed).choice(rows, count, replace=False)
    )


def measure_recall(snapshot: Snapshot, request: RecallRequest, checkpoint: Checkpoint) -> RecallReport:
    """`checkpoint` is called between queries, and raises to stop the work."""
    selection = snapshot.select(None, request.filter)
    if not selection.count:
        reason = "no point passes the filter" if snapshot.table.count else "the dataset is empty"
        raise InvalidError(f"there is no recall to measure, since {reason}")
    check_total((len(request.queries or ()) or request.sample or _DEFAULT_SAMPLE) * request.k)
    source, queries = _queries_for(snapshot, request)
    exact = _timed(selection, queries, request.k, EXACT, checkpoint)
    results = []
    for ef_search in request.effort or request.ef_search or (None,):
        run = _timed(
            selection, queries, request.k, target_for(snapshot, SearchOptions(ef_search=ef_search)), checkpoint
        )
        results.append(_compared(run, exact, request.k))
        results[-1].ef_search = results[-1].ef_search or ef_search
    approximate = not all(result.exact for result in results)
    note = _STORED_NOTE if all(part.index.hides_rows for part in selection.parts) else _UNHIDDEN_NOTE
    return RecallReport(
        source=source,
        note=note if source == "stored" and approximate else None,
        k=request.k,
        queries=len(queries.vectors),
        exact=exact.speed,
        results=results,
    )
