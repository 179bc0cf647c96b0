"""Filters and recommendations on the first 500,000 of sift: recall, latency, and throughput under patches."""

import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from loadtest import upload
from loadtest.benchmark.bench import Bench, K, answers_a_second, flawless, median_ms
from loadtest.benchmark.endpoints import batch_ids
from loadtest.benchmark.results import Checks
from loadtest.curves import in_turns
from loadtest.generator import Pace, Traffic
from loadtest.servers import Vicino
from loadtest.sets import VectorSet
from loadtest.targets import Target
from vicino.arrays import Array

_POINTS, _QUERIES = 500_000, 200
_SHARES, _WANTED_RECALL = (0.5, 0.1, 0.01, 0.001), 0.95
_EXCLUSIONS, _PATCHES_PER_SECOND, _PATCHES_PER_REQUEST = 500, 500, (10, 1)
# Each case is timed for this many times `--seconds` in all.
_CASE_LENGTH = 3
_PATH, _TENTH = "/v1/datasets/sift", {"random": {"$lt": 0.1}, "in_stock": True}
Body = dict[str, Any]


def _fields(data: VectorSet) -> dict[str, Array]:
    """Each is uniform from 0 to 1. `correlated` ranks the points by distance from one, so a bound passes a ball."""
    count, anchor = len(data.points), data.points[0]
    apart = np.einsum("nd,nd->n", data.points, data.points) - 2 * data.points @ anchor
    return {
        "random": np.random.default_rng(0).permutation(count) / count,
        "correlated": apart.argsort().argsort() / count,
    }


def _recalls(server: Vicino, data: VectorSet, fields: dict[str, Array]) -> Iterator[Target]:
    for field, values in fields.items():
        # In a small trial, the narrowest filters pass too few points to have k neighbours.
        for share in [share for share in _SHARES if share * len(values) > K]:
            found = batch_ids(server, _PATH, data.queries, k=K, filter={field: {"$lt": share}})
            recall = data.truth(K, values < share).recall(found)
            yield Target.at_least(f"recall@{K}, {field} filter passing {share:.1%}", recall, _WANTED_RECALL)


def _p50(server: Vicino, route: str, bodies: list[Body], seconds: float) -> float:
    return median_ms(flawless(server, Traffic(route, f"{_PATH}/{route}", bodies), Pace(seconds, connections=1)))


def _latencies(server: Vicino, data: VectorSet, seconds: float, rounds: int) -> Iterator[Target]:
    """Each query excludes its own nearest points among those that pass the filter, which is the hardest case."""
    vectors = [{"vector": upload.base64_of(query)} for query in data.queries]
    seen = batch_ids(server, _PATH, data.queries, k=_EXCLUSIONS, filter=_TENTH)
    plain_bodies: dict[str, list[Body]] = {
        "neighbors": [vector | {"k": K} for vector in vectors],
        "recommend": [{"positive": [vector], "k": K} for vector in vectors],
    }
    for route, bodies in plain_bodies.items():
        narrowed = [body | {"filter": _TENTH, "exclude": ids} for body, ids in zip(bodies, seen, strict=True)]
        cases = {"plain": bodies, "narrowed": narrowed}
        trials = {name: partial(_p50, server, route, each, seconds / rounds) for name, each in cases.items()}
        plain, slow = map(statistics.median, in_turns(trials, rounds).values())
        work = f"{route} p50 with a 10% filter and {_EXCLUSIONS} exclusions"
        yield Target.at_most(work, slow / plain, 4, f"x plain {route}", f"{slow:.2f} ms against {plain:.2f} ms")


def _patch(server: Vicino, count: int, size: int, seconds: float) -> float:
    """Flip the stock of random points at a fixed rate. Returns the patches a second that were acknowledged."""
    random = np.random.default_rng(size)
    rate = _PATCHES_PER_SECOND / size
    groups = [random.choice(count, size, replace=False).tolist() for _ in range(round(seconds * rate))]
    bodies = [
        {"points": [{"id": each, "metadata": {"in_stock": random.random() < 0.5}} for each in ids]} for ids in groups
    ]
    flips = Traffic("patch", f"{_PATH}/points", bodies, method="PATCH")
    return size * answers_a_second(flawless(server, flips, Pace(seconds, rate=rate, connections=32)))


def _under_patches(server: Vicino, data: VectorSet, seconds: float) -> Iterator[Target]:
    bodies = [{"vector": upload.base64_of(query), "k": K, "filter": _TENTH} for query in data.queries]

    def per_second() -> float:
        traffic = Traffic("filtered", f"{_PATH}/neighbors", bodies)
        return answers_a_second(flawless(server, traffic, Pace(seconds, connections=4)))

    index = server.call("GET", _PATH)["index_in_use"]
    for size in _PATCHES_PER_REQUEST:
        quiet = per_second()
        with ThreadPoolExecutor(1) as pool:
            patching = pool.submit(_patch, server, len(data.points), size, seconds)
            busy = per_second()
        detail = f"{busy:,.0f} against {quiet:,.0f} queries/s"
        yield Target.at_least(f"filtered throughput, {size} patches a request", busy / quiet, 0.5, "x quiet", detail)
        yield Target.at_least("patches kept up", patching.result(), 0.98 * _PATCHES_PER_SECOND, "a second")
    after = server.call("GET", _PATH)
    yield Target.at_most("index changes from patches", after["status"] != "ready" or after["index_in_use"] != index, 0)


def _dot_recalls(server: Vicino, data: VectorSet) -> Iterator[Target]:
    """The points are centred, and stretched to lengths that vary as those of a recommender's factors do."""
    center = data.points.mean(axis=0)
    factors = (data.points - center) * np.random.default_rng(1).lognormal(0, 0.5, (len(data.points), 1)).astype("f4")
    path, users = upload.indexed(server.http, "factors", factors, {"metric": "dot"}), data.queries[:100] - center
    order = (-users.astype(np.float64) @ factors.T).argsort(axis=1)
    for k in (1, 10, 100, 1_000):
        found = batch_ids(server, path, users, k=k)
        recall = np.mean([np.isin(ids, truth[:k]).mean() for ids, truth in zip(found, order, strict=True)])
        yield Target.at_least(f"dot recall@{k} on {len(factors):,} unnormalised factors", float(recall), _WANTED_RECALL)


def _targets(bench: Bench) -> Iterator[Target]:
    data, seconds = bench.load("sift", _POINTS, _QUERIES), _CASE_LENGTH * bench.seconds
    fields = _fields(data)
    rows = zip(*(values.tolist() for values in fields.values()), strict=True)
    with Vicino() as server:
        metadata = [dict(zip(fields, row, strict=True), in_stock=True) for row in rows]
        upload.indexed(server.http, "sift", data.points, {}, metadata=metadata)
        yield from _recalls(server, data, fields)
        yield from _latencies(server, data, seconds, bench.rounds)
        yield from _under_patches(server, data, seconds)
        yield from _dot_recalls(server, VectorSet("sift", data.points[: len(data.points) // 5], data.queries))


def run(bench: Bench) -> Checks:
    return Checks.of(_targets(bench))
