"""Time and memory at a usual size and at ten times that, and what a request beyond the limits costs."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import httpx
import numpy as np
import orjson

from loadtest import upload
from loadtest.benchmark.bench import Bench
from loadtest.benchmark.results import Checks
from loadtest.servers import Vicino, peak_rise
from loadtest.targets import Target, figure

_MB = 1 << 20
_JSON = {"content-type": "application/json"}
_DIM = 128
# A job ten times as large may cost this many times as much time and memory, which is linear with room for noise.
_IN_STEP = 15
# Less than this is lost in the allocator's own slack.
_MEMORY_NOISE = 4 * _MB
# Freed memory goes back to the system at once, so that a request cannot hide its peak in the last one's memory.
_PROMPT_FREEING = {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_TRIM_THRESHOLD_": "65536"}
_CAP_MB, _AT_ONCE = 512, 8


class Job(NamedTuple):
    """`on` is a dataset to query; a job without one writes to a new dataset."""

    work: str
    usual: int
    route: str
    body: Callable[[int], dict[str, Any]]
    on: str | None = None


def _vectors(count: int, dim: int = _DIM) -> np.ndarray[Any, Any]:
    return np.random.default_rng(count).random((count, dim), np.float32)


def _points(count: int, dim: int = _DIM, **fields: Any) -> dict[str, Any]:
    return {"points": [{"vector": upload.base64_of(vector), **fields} for vector in _vectors(count, dim)]}


def _batch(count: int, **options: Any) -> dict[str, Any]:
    return {"vectors": list(map(upload.base64_of, _vectors(count))), **options}


_JOBS = (
    Job("points in a write, as lists", 2_000, "points", lambda n: {"points": [{"vector": v} for v in _vectors(n)]}),
    Job("points in a write, as base64", 10_000, "points", _points),
    Job("dimensions of 1,000 points", 1_536, "points", lambda n: _points(1_000, n)),
    Job("metadata bytes of 1,000 points", 6_000, "points", lambda n: _points(1_000, metadata={"text": "x" * n})),
    Job("queries in a batch", 1_000, "neighbors/batch", lambda n: _batch(n, k=10), "stored"),
    Job("k of 100 queries", 1_000, "neighbors/batch", lambda n: _batch(100, k=n), "stored"),
    Job(
        "values in a filter",
        5_000,
        "neighbors/batch",
        lambda n: _batch(1, filter={"n": {"$in": np.random.default_rng().choice(100_000, n)}}),
        "stored",
    ),
    Job("ids to read", 1_000, "points/get", lambda n: {"ids": list(range(n))}, "stored"),
)


def _cost(server: Vicino, send: Callable[[], object]) -> tuple[float, int]:
    """The seconds that it takes, and how far the server's resident memory rises meanwhile."""
    rise, started = peak_rise(server.process.pid), time.perf_counter()
    send()
    return time.perf_counter() - started, rise()


def _post(server: Vicino, path: str, body: bytes) -> httpx.Response:
    return server.http.post(path, content=body, headers=_JSON)


def _run(server: Vicino, job: Job, size: int) -> tuple[float, int]:
    path = f"/v1/datasets/{job.on}" if job.on else upload.create(server.http, "written", index={"kind": "brute"})
    body = orjson.dumps(job.body(size), option=orjson.OPT_SERIALIZE_NUMPY)
    cost = _cost(server, lambda: _post(server, f"{path}/{job.route}", body).raise_for_status())
    if not job.on:
        server.call("DELETE", path)
    return cost


def _costs(server: Vicino, job: Job, size: int, rounds: int) -> list[tuple[float, int]]:
    """In a new process, since Python would fit a small job into the room that an earlier one left behind."""
    server.stop()
    server.start()
    _run(server, job, 1)
    return [_run(server, job, size) for _ in range(rounds)]


def _growth(bench: Bench) -> Iterator[Target]:
    with Vicino(env=_PROMPT_FREEING) as server:
        stored = bench.scaled(20_000, 100)
        metadata = [{"n": n} for n in range(stored)]
        upload.indexed(server.http, "stored", _vectors(stored), {"index": {"kind": "brute"}}, metadata=metadata)
        for job in _JOBS:
            usual = bench.scaled(job.usual)
            runs = [_costs(server, job, size, bench.rounds) for size in (usual, 10 * usual)]
            short, long = (statistics.median(seconds for seconds, _ in costs) for costs in runs)
            small, large = (max(memory for _, memory in costs) for costs in runs)
            work = f"{job.work}, {10 * usual:,} against {usual:,}"
            times = f"{figure(long * 1e3)} ms against {figure(short * 1e3)}"
            yield Target.at_most(f"{work}: time", long / short, _IN_STEP, "x", times)
            floor = f", counted as {_MEMORY_NOISE // _MB}" if small < _MEMORY_NOISE else ""
            sizes = f"{figure(large / _MB)} MB against {figure(small / _MB)}{floor}"
            yield Target.at_most(f"{work}: memory", large / max(small, _MEMORY_NOISE), _IN_STEP, "x", sizes)


def _beyond(size: int) -> Iterator[tuple[str, str, bytes]]:
    """Bodies of `size` bytes that must be refused, each with its route."""
    for work, item in (("tiny numbers", b"0,"), ("empty objects", b"{},"), ("fields", b'"a":0,')):
        opening, closing = (b"{", b'"a":0}') if b":" in item else (b'{"exclude":[', b"0]}")
        yield work, "neighbors", opening + item * (size // len(item)) + closing
    yield "base64 in one vector", "points", b'{"points":[{"vector":"%s"}]}' % (b"AAAA" * (size // 4))


def _refusals(bench: Bench) -> Iterator[Target]:
    cap, size = bench.scaled(_CAP_MB, 16), bench.scaled(255 * _MB, 2 * _MB)
    with Vicino(env=_PROMPT_FREEING | {"VICINO_MAX_REQUESTS_MB": str(cap)}) as server:
        path = upload.create(server.http, "d", dim=_DIM)

        def refuse(work: str, route: str, body: bytes, callers: int) -> Target:
            statuses: Counter[int] = Counter()

            def send_all() -> None:
                with ThreadPoolExecutor(callers) as pool:
                    statuses.update(
                        pool.map(lambda _: _post(server, f"{path}/{route}", body).status_code, range(callers))
                    )

            seconds, memory = _cost(server, send_all)
            if not statuses.keys() <= {413, 422, 503}:
                raise RuntimeError(f"{work}: expected refusals, and got {dict(statuses)}")
            detail = f"{figure(memory / _MB)} MB with a cap of {cap}; {figure(seconds)} s; statuses {dict(statuses)}"
            work = f"{callers} x {figure(len(body) / _MB)} MB of {work}: memory"
            return Target.at_most(work, memory / (cap * _MB), 1, "x VICINO_MAX_REQUESTS_MB", detail)

        for callers, each in ((1, size), (_AT_ONCE, size // 4), (_AT_ONCE, size // 64)):
            for work, route, body in _beyond(each):
                yield refuse(work, route, body, callers)


def run(bench: Bench) -> Checks:
    return Checks.of([*_growth(bench), *_refusals(bench)])
