"""How far the scan is from one core's read bandwidth, and the walk from the latency of memory."""

import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.results import Result, Table
from loadtest.benchmark.walk import MOST_POINTS, RECALLS
from loadtest.curves import in_turns, least_ef, seconds_of
from loadtest.in_process import graph_of, index_of, search_of
from loadtest.memory_probes import chase, ring, stream
from loadtest.servers import pinned
from loadtest.sets import VectorSet
from loadtest.targets import Target
from vicino.indexes.base import Index
from vicino.spec import BruteSpec

_SINGLE_QUERIES = 100
# Enough reads in flight to fill a core's queue of misses.
_CHAINS = 32
_BEYOND_CACHES = 1 << 30


def bytes_read(flat: Index, graph: Index) -> tuple[int, int]:
    """The bytes that every exact query reads, and the bytes of the arrays that a walk's steps are spread over."""
    scanned = (flat.bounds.sketch.rows.nbytes or flat.codes.rows.nbytes) + flat.codes.errors.nbytes
    arrays = graph.save().arrays
    walked = arrays["links"].nbytes + (arrays["sketch_rows"].nbytes or graph.codes.rows.nbytes)
    return scanned, walked


class Scan(NamedTuple):
    """`bandwidth` is that of a bare read of as many bytes, in bytes a second."""

    size: int
    seconds: float
    bandwidth: float


class Steps(NamedTuple):
    """Nanoseconds for a node of the walk, and for a random line of as many bytes: alone, and overlapped with others."""

    size: int
    ef: int
    node: float
    alone: float
    overlapped: float


class MemorySpeed(Result):
    """The last three are measured over more bytes than any cache holds."""

    scans: dict[str, Scan]
    walks: dict[str, Steps]
    bandwidth: float
    alone: float
    overlapped: float

    def targets(self) -> list[Target]:
        return []

    def tables(self) -> Iterator[Table]:
        lines = ["ns a lone read", f"ns a read, {_CHAINS} at a time"]
        yield Table(
            "Main memory, one core",
            ["GB a second in order", *lines],
            [[self.bandwidth / 1e9, self.alone, self.overlapped]],
        )
        yield Table(
            "Exact single queries, beside a bare read of as many bytes",
            ["set", "MB read", "ms a query", "GB a second", "GB a second, bare", "share of the bare rate"],
            [
                [name, size / 1e6, 1e3 * seconds, size / seconds / 1e9, bare / 1e9, size / seconds / bare]
                for name, (size, seconds, bare) in self.scans.items()
            ],
        )
        yield Table(
            f"The walk at recall {RECALLS[-1]}, beside random reads of cache lines among as many bytes",
            ["set", "MB walked on", "ef", "ns a node", *lines, "lone reads a node", "overlapped reads a node"],
            [
                [name, size / 1e6, ef, node, alone, overlapped, node / alone, node / overlapped]
                for name, (size, ef, node, alone, overlapped) in self.walks.items()
            ],
        )


def _medians(bench: Bench, *trials: Callable[[], float]) -> list[float]:
    with pinned(bench.one_core):
        return list(map(statistics.median, in_turns(dict(enumerate(trials)), bench.rounds).values()))


def _chases(size: int) -> list[Callable[[], float]]:
    lines, order = ring(size)
    return [chase(lines, order, chains) for chains in (1, _CHAINS)]


def _scan(bench: Bench, vectors: VectorSet, flat: Index, size: int) -> Scan:
    search, singles = search_of(flat), vectors.queries[:_SINGLE_QUERIES, None]

    def seconds_a_query() -> float:
        return seconds_of(lambda: [search(query, K, 0) for query in singles]) / len(singles)

    return Scan(size, *_medians(bench, seconds_a_query, stream(size)))


def _steps(bench: Bench, vectors: VectorSet, graph: Index, size: int) -> Steps:
    """A query's whole time is charged to ef nodes, though it also expands their close rivals, descends and rescores."""
    search, truth, queries = search_of(graph), vectors.truth(K), vectors.queries
    ef, _ = least_ef(lambda ef: truth.recall(search(queries, K, ef)), RECALLS[-1], K)

    def nanoseconds_a_node() -> float:
        return 1e9 * seconds_of(lambda: search(queries, K, ef)) / (len(queries) * ef)

    return Steps(size, ef, *_medians(bench, nanoseconds_a_node, *_chases(size)))


def run(bench: Bench) -> MemorySpeed:
    size = bench.scaled(_BEYOND_CACHES)
    bandwidth, alone, overlapped = _medians(bench, stream(size), *_chases(size))
    result = MemorySpeed(scans={}, walks={}, bandwidth=bandwidth, alone=alone, overlapped=overlapped)
    for name in bench.set_names:
        vectors = bench.load(name, MOST_POINTS)
        flat, graph = index_of(vectors, BruteSpec(kind="brute")), graph_of(vectors, bench.reuse)
        scanned, walked = bytes_read(flat, graph)
        result.scans[name] = _scan(bench, vectors, flat, scanned)
        result.walks[name] = _steps(bench, vectors, graph, walked)
    return result
