"""Every approximate kind on each set: whether it keeps a target recall, and what it costs in time and memory."""

import time
from collections.abc import Iterator
from statistics import median

import numpy as np
from pydantic import BaseModel

from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.results import Result, Table
from loadtest.curves import seconds_of
from loadtest.in_process import index_of
from loadtest.servers import pinned
from loadtest.sets import Truth
from loadtest.targets import Target
from vicino.indexes.base import Demand, Index, SearchTarget
from vicino.indexes.extras import is_installed
from vicino.indexes.runner import Hits, search_index
from vicino.spec import ForestSpec, HnswSpec, IndexSpec, IvfSpec, LshSpec
from vicino.steps import finish

SPECS: dict[str, IndexSpec] = {
    "hnsw": HnswSpec(kind="hnsw"),
    "ivf, pq": IvfSpec(kind="ivf", quantizer="pq"),
    "ivf, rabitq": IvfSpec(kind="ivf", quantizer="rabitq"),
    "ivf, sq8": IvfSpec(kind="ivf", quantizer="sq8"),
    "lsh": LshSpec(kind="lsh"),
    "forest": ForestSpec(kind="forest"),
}
TARGETS, _TIMED_TARGET, _TOLERANCE = (0.9, 0.95, 0.98), 0.95, 0.01
_MOST_POINTS, _MOST_QUERIES, _TIMED_QUERIES = 100_000, 1_000, 300
# A recall over a hundred neighbours needs fewer queries to be as sure.
_QUERIES_BY_K = {K: _MOST_QUERIES, 100: 300}


class Reached(BaseModel):
    """`effort` is None where the plan was to scan, since that was no slower."""

    k: int
    target: float
    effort: int | None
    recall: float


class Measured(BaseModel):
    build_seconds: float
    bytes_a_point: float
    per_second: float
    reached: list[Reached]

    def cells(self) -> list[str | float]:
        recalls: list[str | float] = [each.recall if each.effort else "scan" for each in self.reached if each.k == K]
        return [self.build_seconds, self.bytes_a_point, self.per_second, *recalls]


class Kinds(Result):
    by_set: dict[str, dict[str, Measured]]

    def targets(self) -> Iterator[Target]:
        for name, kinds in self.by_set.items():
            for kind, measured in kinds.items():
                worst = max(measured.reached, key=lambda each: each.target - each.recall)
                scans = sum(each.effort is None for each in measured.reached)
                detail = (
                    f"{worst.recall:.3f} for {worst.target} at k={worst.k}; {scans} of {len(measured.reached)} scan"
                )
                shortfall = round(max(0, worst.target - worst.recall), 4)
                yield Target.at_most(f"{kind}, {name}: recall under its target", shortfall, _TOLERANCE, detail=detail)

    def tables(self) -> Iterator[Table]:
        header = [
            "set",
            "kind",
            "build, CPU seconds",
            "bytes a point in memory",
            f"queries a second at {_TIMED_TARGET}",
        ]
        rows: list[list[str | float]] = [
            [name, kind, *each.cells()] for name, kinds in self.by_set.items() for kind, each in kinds.items()
        ]
        yield Table(f"Each kind, k={K}, batches on one thread", header + [f"recall for {t}" for t in TARGETS], rows)


def _search(index: Index, truth: Truth, target: float, count: int) -> Hits:
    demand = Demand(truth.k, len(index.vectors), target=SearchTarget(None, target))
    return finish(search_index(index, truth.vectors.queries[:count].astype(np.float64), demand, threads=1))


def _measured(bench: Bench, spec: IndexSpec, truths: dict[int, Truth]) -> Measured:
    vectors, started, reached = truths[K].vectors, time.process_time(), []
    index = index_of(vectors, spec)
    build_seconds = time.process_time() - started
    with pinned(bench.one_core):
        for k, truth in truths.items():
            for target in TARGETS:
                hits = _search(index, truth, target, _QUERIES_BY_K[k])
                reached.append(Reached(k=k, target=target, effort=hits.plan.effort, recall=truth.recall(hits.rows)))
        seconds = median(
            seconds_of(lambda: _search(index, truths[K], _TIMED_TARGET, _TIMED_QUERIES)) for _ in range(bench.rounds)
        )
    return Measured(
        build_seconds=build_seconds,
        bytes_a_point=index.resident_bytes / len(vectors.points),
        per_second=len(vectors.queries[:_TIMED_QUERIES]) / seconds,
        reached=reached,
    )


def run(bench: Bench) -> Kinds:
    specs = {kind: spec for kind, spec in SPECS.items() if is_installed(spec)}
    bench.notes += [f"{kind} was skipped: {SPECS[kind].extra} is not installed" for kind in SPECS if kind not in specs]
    by_set = {}
    for name in bench.set_names:
        vectors = bench.load(name, _MOST_POINTS, _MOST_QUERIES)
        truths = {k: vectors.truth(k) for k in _QUERIES_BY_K}
        by_set[name] = {kind: _measured(bench, spec, truths) for kind, spec in specs.items()}
    return Kinds(by_set=by_set)
