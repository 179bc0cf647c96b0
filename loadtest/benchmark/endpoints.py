"""Asking each server for neighbours in its own words, and finding the least effort that reaches a recall."""

from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

from loadtest.benchmark.bench import CONNECTIONS, Bench, K, Reachable
from loadtest.curves import least_ef
from loadtest.generator import Pace, Traffic
from loadtest.peers import pgvector, redis
from loadtest.peers.chroma import Chroma
from loadtest.servers import Server
from loadtest.sets import Truth
from loadtest.upload import base64_of
from vicino.arrays import Floats

_LONGEST_SECONDS = 300


class Endpoint(NamedTuple):
    """`ask` readies the server for an ef, and gives one request a query. `rows` reads the neighbours of a reply."""

    server: Reachable
    ask: Callable[[int], Traffic]
    rows: Callable[[bytes], list[int]]

    def recall(self, bench: Bench, truth: Truth, ef: int) -> float:
        traffic = self.ask(ef)
        pace = Pace(_LONGEST_SECONDS, len(traffic.bodies), connections=CONNECTIONS, timeout=_LONGEST_SECONDS)
        replies = sorted(bench.drive(self.server, traffic, pace, pace.requests).tallies[0].replies)
        found = [self.rows(reply) for _, reply in replies]
        return truth.recall([rows + [-1] * (K - len(rows)) for rows in found])

    def tuned(self, bench: Bench, truth: Truth, recall: float) -> tuple[int, float]:
        return least_ef(lambda ef: self.recall(bench, truth, ef), recall, K)


def neighbor_ids(answer: Any) -> list[int]:
    return [neighbor["id"] for neighbor in answer["neighbors"]]


def batch_answers(server: Server, path: str, queries: Floats, **options: Any) -> list[Any]:
    """Vicino's answers to all the queries, asked in one request."""
    body = {"vectors": list(map(base64_of, queries)), **options}
    return list(server.call("POST", f"{path}/neighbors/batch", body)["results"])


def batch_ids(server: Server, path: str, queries: Floats, **options: Any) -> list[list[int]]:
    return list(map(neighbor_ids, batch_answers(server, path, queries, **options)))


def neighbors_endpoint(server: Server, path: str, queries: Floats | list[str], **options: Any) -> Endpoint:
    """Vicino's route, or the plain FastAPI one, which takes the same request."""

    def ask(ef: int) -> Traffic:
        bodies = [{"vector": query, "k": K, "ef_search": ef, **options} for query in queries]
        return Traffic("neighbors", f"{path}/neighbors", bodies)

    return Endpoint(server, ask, lambda reply: neighbor_ids(orjson.loads(reply)))


def chroma_endpoint(server: Chroma, queries: Floats, where: dict[str, Any] | None) -> Endpoint:
    def ask(ef: int) -> Traffic:
        server.set_ef(ef)
        # Without `include`, it would also fetch documents and metadata.
        options = {"n_results": K, "include": ["distances"], "where": where}
        bodies = [{"query_embeddings": [query], **options} for query in queries]
        return Traffic("query", f"{server.collection()}/query", bodies)

    return Endpoint(server, ask, lambda reply: list(map(int, orjson.loads(reply)["ids"][0])))


def pgvector_endpoint(server: pgvector.Pgvector, queries: Floats) -> Endpoint:
    return Endpoint(server, lambda ef: server.searches(queries, K, ef), pgvector.rows_of)


def redis_endpoint(server: redis.Redis, queries: Floats) -> Endpoint:
    return Endpoint(server, lambda ef: redis.searches(queries, K, ef), redis.rows_of)
