"""Filters and recommendations on the first 500,000 of sift: recall, latency, and throughput under patches."""

import argparse
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from loadtest import sets, upload
from loadtest.curves import in_turns
from loadtest.generator import Pace, Traffic, generate
from loadtest.servers import Vicino
from loadtest.sets import VectorSet
from loadtest.targets import Target, show
from vicino.arrays import Array

_K, _SHARES, _WANTED_RECALL = 10, (0.5, 0.1, 0.01, 0.001), 0.95
_EXCLUSIONS, _PATCHES_PER_SECOND, _PATCHES_PER_REQUEST = 500, 500, (10, 1)
_TURNS = 9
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


def _ids(server: Vicino, path: str, queries: Array, **options: Any) -> list[list[int]]:
    body = {"vectors": [upload.base64_of(query) for query in queries], **options}
    results = server.call("POST", f"{path}/neighbors/batch", body)["results"]
    return [[point["id"] for point in result["neighbors"]] for result in results]


def _recalls(server: Vicino, data: VectorSet, fields: dict[str, Array]) -> Iterator[Target]:
    for field, values in fields.items():
        for share in _SHARES:
            found = _ids(server, _PATH, data.queries, k=_K, filter={field: {"$lt": share}})
            recall = data.truth(_K, values < share).recall(found)
            yield Target.at_least(f"recall@{_K}, {field} filter passing {share:.1%}", recall, _WANTED_RECALL)


def _p50(server: Vicino, route: str, bodies: list[Body], seconds: float) -> float:
    outcome = generate(server.http, [Traffic(route, f"{_PATH}/{route}", bodies)], Pace(seconds, connections=1))
    return outcome.tallies[0].flawless_latency_ms().p50


def _latencies(server: Vicino, data: VectorSet, seconds: float) -> Iterator[Target]:
    """Each query excludes its own nearest points among those that pass the filter, which is the hardest case."""
    vectors = [{"vector": upload.base64_of(query)} for query in data.queries]
    seen = _ids(server, _PATH, data.queries, k=_EXCLUSIONS, filter=_TENTH)
    plain_bodies: dict[str, list[Body]] = {
        "neighbors": [vector | {"k": _K} for vector in vectors],
        "recommend": [{"positive": [vector], "k": _K} for vector in vectors],
    }
    for route, bodies in plain_bodies.items():
        narrowed = [body | {"filter": _TENTH, "exclude": ids} for body, ids in zip(bodies, seen, strict=True)]
        cases = {"plain": bodies, "narrowed": narrowed}
        trials = {name: partial(_p50, server, route, each, seconds / _TURNS) for name, each in cases.items()}
        plain, slow = map(statistics.median, in_turns(trials, _TURNS).values())
        work = f"{route} p50 with a 10% filter and {_EXCLUSIONS} exclusions"
        yield Target.at_most(work, slow / plain, 4, f"x plain {route}", f"{slow:.2f} ms against {plain:.2f} ms")


def _patch(server: Vicino, count: int, size: int, seconds: float) -> float:
    """Flip the stock of random points at a fixed rate. Returns the patches a second that were acknowledged."""
    random = np.random.default_rng(size)
    groups = random.choice(count, (round(seconds * _PATCHES_PER_SECOND / size), size), replace=False).tolist()
    bodies = [
        {"points": [{"id": each, "metadata": {"in_stock": random.random() < 0.5}} for each in ids]} for ids in groups
    ]
    flips = Traffic("patch", f"{_PATH}/points", bodies, method="PATCH")
    outcome = generate(server.http, [flips], Pace(seconds, rate=_PATCHES_PER_SECOND / size, connections=32))
    outcome.tallies[0].flawless_latency_ms()
    return outcome.tallies[0].answered * size / outcome.seconds


def _under_patches(server: Vicino, data: VectorSet, seconds: float) -> Iterator[Target]:
    bodies = [{"vector": upload.base64_of(query), "k": _K, "filter": _TENTH} for query in data.queries]

    def per_second() -> float:
        outcome = generate(
            server.http, [Traffic("filtered", f"{_PATH}/neighbors", bodies)], Pace(seconds, connections=4)
        )
        outcome.tallies[0].flawless_latency_ms()
        return outcome.tallies[0].answered / outcome.seconds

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
    """Centred, and stretched to lengths that vary as those of trained factors do."""
    center = data.points.mean(axis=0)
    factors = (data.points - center) * np.random.default_rng(1).lognormal(0, 0.5, (len(data.points), 1)).astype("f4")
    path, users = upload.create(server.http, "factors", metric="dot"), data.queries[:100] - center
    upload.upload(server.http, "factors", factors)
    upload.build(server.http, "factors")
    order = (-users.astype(np.float64) @ factors.T).argsort(axis=1)
    for k in (1, 10, 100, 1_000):
        found = _ids(server, path, users, k=k)
        recall = np.mean([np.isin(ids, truth[:k]).mean() for ids, truth in zip(found, order, strict=True)])
        yield Target.at_least(f"dot recall@{k} on {len(factors):,} unnormalised factors", float(recall), _WANTED_RECALL)


def measure(points: int, seconds: float) -> Iterator[Target]:
    data = sets.load("sift", size=points, queries=200)
    fields = _fields(data)
    rows = zip(*(values.tolist() for values in fields.values()), strict=True)
    with Vicino() as server:
        upload.create(server.http, "sift")
        metadata = [dict(zip(fields, row, strict=True), in_stock=True) for row in rows]
        upload.upload(server.http, "sift", data.points, metadata=metadata)
        upload.build(server.http, "sift")
        yield from _recalls(server, data, fields)
        yield from _latencies(server, data, seconds)
        yield from _under_patches(server, data, seconds)
        yield from _dot_recalls(server, VectorSet("sift", data.points[: points // 5], data.queries))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="20,000 points and short runs")
    show(measure(20_000, 1) if parser.parse_args().quick else measure(500_000, 6))


if __name__ == "__main__":
    main()
