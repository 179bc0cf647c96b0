"""How long after a write is acknowledged the other replicas answer with it."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import orjson
import uvloop

from loadtest import upload
from loadtest.benchmark.bench import Bench
from loadtest.benchmark.results import Checks
from loadtest.connection import HttpConnection, encode_requests
from loadtest.servers import Vicino
from loadtest.targets import Target, percentiles
from vicino.arrays import Floats

_REPLICAS, _DIM, _WRITES_PER_SECOND, _LAG_MS = 3, 128, 200, 100
_DATASET, _MOST_IN_FLIGHT = "/v1/datasets/lag", 64
_SECONDS, _FEWEST_SECONDS = 20, 2


class _Run:
    """The first `writers` replicas take writes in turn. A write's lag is how long its read then takes on another."""

    def __init__(self, replicas: list[Vicino], writers: int) -> None:
        self._replicas, self._writers = replicas, writers
        self._idle: list[list[HttpConnection]] = [[] for _ in replicas]
        self._in_flight = asyncio.Semaphore(_MOST_IN_FLIGHT)
        self.write_seconds: list[float] = []
        self.lag_seconds: list[float] = []

    async def _post(self, turn: int, route: str, body: Any) -> Any:
        http, idle = self._replicas[turn % _REPLICAS].http, self._idle[turn % _REPLICAS]
        connection = idle.pop() if idle else await HttpConnection.open(http.base_url)
        status, reply = await connection.exchange(encode_requests(http, f"{_DATASET}/{route}", [body])[0])
        idle.append(connection)
        if status != 200:
            raise RuntimeError(f"{route} answered {status}: {reply!r}")
        return orjson.loads(reply)

    async def _write_and_read(self, number: int, vector: Floats) -> None:
        try:
            started, point = (
                time.perf_counter(),
                {"id": f"{self._writers}-{number}", "vector": upload.base64_of(vector)},
            )
            writer = number % self._writers
            written = await self._post(writer, "points", {"points": [point]})
            acknowledged = time.perf_counter()
            query = {"vector": point["vector"], "k": 1, "min_version": written["version"]}
            found = await self._post(writer + 1 + number % (_REPLICAS - 1), "neighbors", query)
            if found["neighbors"][0]["id"] != point["id"]:
                raise RuntimeError(f"version {written['version']} was reached without its point")
            self.write_seconds.append(acknowledged - started)
            self.lag_seconds.append(time.perf_counter() - acknowledged)
        finally:
            self._in_flight.release()

    async def drive(self, vectors: Floats, rate: float) -> float:
        """Returns the writes a second that were really made."""
        started = time.perf_counter()
        async with asyncio.TaskGroup() as tasks:
            for number, vector in enumerate(vectors):
                await asyncio.sleep(started + number / rate - time.perf_counter())
                await self._in_flight.acquire()
                tasks.create_task(self._write_and_read(number, vector))
        for connection in (each for idle in self._idle for each in idle):
            connection.close()
        return len(vectors) / (time.perf_counter() - started)


def _targets(seconds: float) -> Iterator[Target]:
    # The PostgreSQL driver is optional, so only this section loads it.
    from loadtest.postgres import Cluster, find_programs

    programs = find_programs()
    if programs is None:
        raise SystemExit("PostgreSQL is not installed: run 'sudo apt install postgresql'")
    random = np.random.default_rng(0)
    with ExitStack() as stack:
        env = {"VICINO_DATABASE_URL": stack.enter_context(closing(Cluster(programs))).start().new_database()}
        replicas = [stack.enter_context(Vicino(env=env)) for _ in range(_REPLICAS)]
        upload.create(replicas[0].http, "lag", dim=_DIM)
        for writers in (1, _REPLICAS):
            run, case = _Run(replicas, writers), f"writing to {writers} of {_REPLICAS} replicas"
            vectors = random.normal(size=(int(seconds * _WRITES_PER_SECOND), _DIM)).astype(np.float32)
            rate = uvloop.run(run.drive(vectors, _WRITES_PER_SECOND))
            lag, writes = float(np.percentile(run.lag_seconds, 99)), f"each took {percentiles(run.write_seconds)}"
            yield Target.at_least(f"{case}, the rate", rate, 0.98 * _WRITES_PER_SECOND, "a second", writes)
            yield Target.at_most(f"{case}, p99 lag", lag * 1e3, _LAG_MS, "ms", percentiles(run.lag_seconds))


def run(bench: Bench) -> Checks:
    return Checks.of(_targets(bench.scaled(_SECONDS, _FEWEST_SECONDS)))
