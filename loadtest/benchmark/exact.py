"""Exact search in process, on one thread: single queries, and batches."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.results import SPEED_COLUMNS, Result, Speeds, Table
from loadtest.benchmark.walk import MOST_POINTS
from loadtest.curves import in_turns, seconds_of
from loadtest.in_process import index_of, search_of
from loadtest.servers import pinned
from loadtest.sets import VectorSet
from loadtest.targets import Target, mean_and_least
from vicino.arrays import Array, Floats
from vicino.spec import BruteSpec

_SINGLE_QUERIES = 40
_FAISS = "FAISS flat"
_Scan = Callable[[Floats], Array]


def _ratios_to_faiss(by_set: dict[str, Speeds]) -> dict[str, float]:
    return {name: speeds.of("Vicino") / speeds.of(_FAISS) for name, speeds in by_set.items() if _FAISS in speeds.rounds}


class Exact(Result):
    single: dict[str, Speeds]
    batch: dict[str, Speeds]
    batch_size: int

    def targets(self) -> Iterator[Target]:
        batches = f"exact, batches of {self.batch_size:,}"
        yield from mean_and_least("exact, single queries", _ratios_to_faiss(self.single), _FAISS, 8, 2.5)
        yield from mean_and_least(batches, _ratios_to_faiss(self.batch), _FAISS, 2.5, 1.5)
        for name, speeds in self.batch.items():
            yield from speeds.targets(f"{batches}, {name}", {"scikit-learn": 1.5})

    def tables(self) -> Iterator[Table]:
        for title, by_set in [("single queries", self.single), (f"batches of {self.batch_size:,}", self.batch)]:
            rows: list[list[str | float]] = [
                [name, who, *speeds.cells(who)] for name, speeds in by_set.items() for who in speeds.rounds
            ]
            yield Table(f"Exact search, one thread, {title}", ["set", "", *SPEED_COLUMNS], rows)


def _scans(bench: Bench, vectors: VectorSet) -> dict[str, _Scan]:
    ours = search_of(index_of(vectors, BruteSpec(kind="brute")))
    learned = NearestNeighbors(n_neighbors=K, algorithm="brute").fit(vectors.points)
    scans: dict[str, _Scan] = {
        "Vicino": lambda queries: ours(queries, K, 0),
        "scikit-learn": lambda queries: learned.kneighbors(queries)[1],
    }
    if bench.has(_FAISS, "faiss"):
        import faiss

        flat = faiss.IndexFlatL2(vectors.points.shape[1])
        flat.add(vectors.points)
        scans[_FAISS] = lambda queries: flat.search(queries, K)[1]
    return scans


def _speeds(bench: Bench, scans: dict[str, _Scan], calls: list[Floats]) -> Speeds:
    def per_second(scan: _Scan) -> float:
        return sum(map(len, calls)) / seconds_of(lambda: list(map(scan, calls)))

    return Speeds(rounds=in_turns({name: partial(per_second, scan) for name, scan in scans.items()}, bench.rounds))


def run(bench: Bench) -> Exact:
    exact = Exact(single={}, batch={}, batch_size=0)
    for name in bench.set_names:
        vectors = bench.load(name, MOST_POINTS)
        scans, truth, singles = _scans(bench, vectors), vectors.truth(K), list(vectors.queries[:_SINGLE_QUERIES, None])
        with pinned(bench.one_core), threadpool_limits(1):
            for found in (scans["Vicino"](vectors.queries), np.vstack(list(map(scans["Vicino"], singles)))):
                if (recall := truth.recall(found)) < 1:
                    raise RuntimeError(f"exact search on {name} has a recall of {recall}")
            exact.single[name] = _speeds(bench, {who: scans[who] for who in scans if who != "scikit-learn"}, singles)
            exact.batch[name], exact.batch_size = _speeds(bench, scans, [vectors.queries]), len(vectors.queries)
    return exact
