"""Queries over HTTP on minilm, with each server on one core: single, filtered, and in batches."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, ClassVar

import numpy as np
import orjson

from loadtest import wrk
from loadtest.benchmark.bench import BUCKETS, CONNECTIONS, Bench, K, buckets
from loadtest.benchmark.endpoints import (
    Endpoint,
    batch_ids,
    chroma_endpoint,
    neighbors_endpoint,
    pgvector_endpoint,
    redis_endpoint,
)
from loadtest.benchmark.results import SPEED_COLUMNS, Result, Speeds, Table
from loadtest.curves import in_turns, least_ef, seconds_of
from loadtest.generator import Pace, Traffic
from loadtest.peers import chroma, pgvector, redis
from loadtest.peers.builds import Make
from loadtest.peers.graphs import hnswlib_search, quickest_make
from loadtest.peers.plain import PlainFastApi
from loadtest.servers import pinned
from loadtest.sets import Truth, VectorSet
from loadtest.targets import Target
from loadtest.upload import base64_of
from vicino.arrays import row_slices

SET, RECALL = "minilm", 0.98
TENTH = {"bucket": 0}
_BATCH, _BATCH_CONNECTIONS = 100, 4
# Chroma answers only tens of filtered queries a second.
_FILTERED_QUERIES = 300
# For the servers built on hnswlib, which is as quick here at M 16 as at M 32.
_SERVERS_MAKE = Make(16, 300)
_ASYNC_ROUTE, _UNFILTERED = "plain FastAPI, async route", "Vicino without the filter"

Effort = tuple[int, float]
"""An ef, and the recall that it gave."""
_Entry = tuple[Endpoint, Effort]


class Race(Result):
    work: ClassVar[str]
    floors: ClassVar[dict[str, float]]

    efforts: dict[str, Effort]
    speeds: Speeds

    def targets(self) -> Iterator[Target]:
        return self.speeds.targets(self.work, self.floors)

    def tables(self) -> Iterator[Table]:
        yield self._table(self.work, self.speeds)

    def _table(self, title: str, speeds: Speeds) -> Table:
        rows: list[list[str | float]] = [[name, *effort, *speeds.cells(name)] for name, effort in self.efforts.items()]
        return Table(title, ["", "ef", "recall", *SPEED_COLUMNS], rows)


class Single(Race):
    work = f"HTTP, one query a request, JSON lists, {SET}, recall {RECALL}, one core"
    floors: ClassVar[dict[str, float]] = {"plain FastAPI": 6, "Chroma": 8}

    one_connection: Speeds

    def targets(self) -> Iterator[Target]:
        yield from self.speeds.targets(f"{self.work}, {CONNECTIONS} connections", self.floors)
        yield from self.one_connection.targets(f"{self.work}, one connection", {_ASYNC_ROUTE: 3})

    def tables(self) -> Iterator[Table]:
        yield self._table(f"{self.work}, {CONNECTIONS} connections", self.speeds)
        yield self._table(f"{self.work}, one connection", self.one_connection)


class Filtered(Race):
    work = f"HTTP, one query a request, a filter that passes 10%, {SET}, recall {RECALL}, one core"
    floors: ClassVar[dict[str, float]] = {_UNFILTERED: 0.6, "Chroma": 30}


class Batches(Race):
    work = f"HTTP, batches of {_BATCH}, base64, {SET}, recall {RECALL}, one core"
    floors: ClassVar[dict[str, float]] = {"hnswlib in process": 1.5}


def _tuned(bench: Bench, endpoint: Endpoint, truth: Truth) -> _Entry:
    return endpoint, endpoint.tuned(bench, truth, RECALL)


def _tuned_chroma(bench: Bench, stack: ExitStack, truth: Truth, where: dict[str, Any] | None) -> _Entry:
    """Finding Chroma's ef takes a restart for each try, so it is kept beside the index that it holds for."""
    folder = chroma.filled(truth.vectors, buckets(truth.vectors), _SERVERS_MAKE).path
    endpoint = chroma_endpoint(stack.enter_context(chroma.Chroma(folder, bench.one_core)), truth.vectors.queries, where)
    kept = folder.with_name(f"ef-{RECALL}-{len(truth.vectors.queries)}-{'filtered' if where else 'all'}.json")
    if not kept.exists():
        kept.write_bytes(orjson.dumps(endpoint.tuned(bench, truth, RECALL)))
    ef, recall = orjson.loads(kept.read_bytes())
    return endpoint, (ef, recall)


def _other_protocols(bench: Bench, stack: ExitStack, truth: Truth) -> Iterator[tuple[str, _Entry]]:
    vectors = truth.vectors
    if bench.has("pgvector", "pgvector", pgvector.installed):
        database = stack.enter_context(pgvector.serving(vectors, bench.one_core, CONNECTIONS))
        yield "pgvector, binary protocol", _tuned(bench, pgvector_endpoint(database, vectors.queries), truth)
    if bench.has("Redis", "redis-server 8", redis.installed):
        server = stack.enter_context(redis.Redis(redis.filled(vectors), bench.one_core))
        yield "Redis, binary protocol", _tuned(bench, redis_endpoint(server, vectors.queries), truth)


def filtered_truth(vectors: VectorSet) -> Truth:
    """The true neighbours among the points that pass the filter TENTH."""
    fewer = VectorSet(vectors.name, vectors.points, vectors.queries[:_FILTERED_QUERIES])
    return fewer.truth(K, np.arange(len(vectors.points)) % BUCKETS == 0)


def warm_trial(bench: Bench, endpoint: Endpoint, effort: Effort, connections: int = CONNECTIONS) -> Callable[[], float]:
    """A trial of the endpoint's throughput, after one pass over the queries to load its index and warm it."""
    traffic = endpoint.ask(effort[0])
    bench.drive(endpoint.server, traffic, Pace(bench.seconds, len(traffic.bodies)))
    return bench.throughput(endpoint.server, traffic, connections)


def _speeds(bench: Bench, entries: dict[str, _Entry], connections: int = CONNECTIONS) -> Speeds:
    trials = {name: warm_trial(bench, *entry, connections) for name, entry in entries.items()}
    return Speeds(rounds=in_turns(trials, bench.rounds))


def _efforts(entries: dict[str, _Entry]) -> dict[str, Effort]:
    return {name: effort for name, (_, effort) in entries.items()}


def single(bench: Bench) -> Single:
    served = bench.served(SET)
    vectors, truth = served.vectors, served.vectors.truth(K)
    with ExitStack() as stack:
        plain = stack.enter_context(PlainFastApi(vectors, _SERVERS_MAKE, bench.one_core))
        in_threads, on_loop = (neighbors_endpoint(plain, path, vectors.queries) for path in ("/sync", "/async"))
        plain_effort = on_loop.tuned(bench, truth, RECALL)
        ours, our_effort = _tuned(bench, neighbors_endpoint(served.server, served.path, vectors.queries), truth)
        in_base64 = neighbors_endpoint(served.server, served.path, list(map(base64_of, vectors.queries)))
        entries = {
            "Vicino": (ours, our_effort),
            "Vicino, base64": (in_base64, our_effort),
            "plain FastAPI": (in_threads, plain_effort),
            _ASYNC_ROUTE: (on_loop, plain_effort),
        }
        if bench.has("Chroma", "chroma", chroma.installed):
            entries["Chroma"] = _tuned_chroma(bench, stack, truth, None)
        entries.update(_other_protocols(bench, stack, truth))
        return Single(
            efforts=_efforts(entries), speeds=_speeds(bench, entries), one_connection=_speeds(bench, entries, 1)
        )


def filtered(bench: Bench) -> Filtered:
    served = bench.served(SET)
    truth = filtered_truth(served.vectors)
    narrowed = neighbors_endpoint(served.server, served.path, truth.vectors.queries, filter=TENTH)
    whole = neighbors_endpoint(served.server, served.path, served.vectors.queries)
    entries = {"Vicino": _tuned(bench, narrowed, truth), _UNFILTERED: _tuned(bench, whole, served.vectors.truth(K))}
    with ExitStack() as stack:
        if bench.has("Chroma", "chroma", chroma.installed):
            entries["Chroma"] = _tuned_chroma(bench, stack, truth, TENTH)
        return Filtered(efforts=_efforts(entries), speeds=_speeds(bench, entries))


def batches(bench: Bench) -> Batches:
    served = bench.served(SET)
    truth, queries = served.vectors.truth(K), served.vectors.queries
    make = quickest_make(truth, RECALL, bench.rounds)
    bench.notes.append(f"hnswlib's graph has M {make.m} and ef_construction {make.ef_construction}")
    library = hnswlib_search(served.vectors, make)
    groups = [queries[rows] for rows in row_slices(len(queries), 1, _BATCH) if len(queries[rows]) == _BATCH]

    def ask(ef: int) -> Traffic:
        bodies = [{"vectors": list(map(base64_of, group)), "k": K, "ef_search": ef} for group in groups]
        return Traffic("batch", f"{served.path}/neighbors/batch", bodies)

    def served_recall(ef: int) -> float:
        found = [batch_ids(served.server, served.path, group, k=K, ef_search=ef) for group in groups]
        return truth.recall(np.vstack(found))

    ours = least_ef(served_recall, RECALL, K)
    theirs = least_ef(lambda ef: truth.recall(library(queries, K, ef)), RECALL, K)
    requests_a_second = bench.throughput(served.server, ask(ours[0]), _BATCH_CONNECTIONS)

    def in_process() -> float:
        with pinned(bench.one_core):
            return 3 * len(queries) / seconds_of(lambda: [library(queries, K, theirs[0]) for _ in range(3)])

    trials = {"Vicino": lambda: _BATCH * requests_a_second(), "hnswlib in process": in_process}
    efforts = dict(zip(trials, (ours, theirs), strict=True))
    return Batches(efforts=efforts, speeds=Speeds(rounds=in_turns(trials, bench.rounds)))


class Client(Result):
    """The same server under our generator, here called Vicino, and under wrk."""

    speeds: Speeds

    def targets(self) -> Iterator[Target]:
        return self.speeds.targets("the load generator, on the server's cheapest queries", {"wrk": 0.95})

    def tables(self) -> list[Table]:
        return []


def client(bench: Bench) -> Client:
    served = bench.served(SET)
    bodies = [{"vector": base64_of(query), "k": K, "ef_search": K} for query in served.vectors.queries]
    traffic = Traffic("neighbors", f"{served.path}/neighbors", bodies)
    trials: dict[str, Callable[[], float]] = {"Vicino": bench.throughput(served.server, traffic)}
    if wrk.installed():
        url, seconds = served.server.url + traffic.path, max(1, round(bench.seconds))
        trials["wrk"] = lambda: wrk.run(url, bodies, seconds, CONNECTIONS, bench.client_cores).per_second
    else:
        bench.notes.append("the generator was not checked: wrk is not installed")
    return Client(speeds=Speeds(rounds=in_turns(trials, bench.rounds)))
