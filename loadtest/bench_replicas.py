"""How long after a write is acknowledged the other replicas answer with it: python -m loadtest.bench_replicas"""

import argparse
import asyncio
import time
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import orjson
import uvloop

from loadtest import upload
from loadtest.connection import Connection, encode_posts
from loadtest.postgres import Cluster, find_programs
from loadtest.servers import Vicino
from loadtest.targets import Target, show
from vicino.arrays import Floats

_REPLICAS, _DIM, _WRITES_PER_SECOND, _LAG_MS = 3, 128, 200, 100
_DATASET, _MOST_IN_FLIGHT = "/v1/datasets/lag", 64


class _Run:
    """Writes go to the replicas in turn. Each write's lag is how long a read of it then takes on the next replica."""

    def __init__(self, replicas: list[Vicino]) -> None:
        self._replicas = replicas
        self._idle: list[list[Connection]] = [[] for _ in replicas]
        self._in_flight = asyncio.Semaphore(_MOST_IN_FLIGHT)
        self.write_seconds: list[float] = []
        self.lag_seconds: list[float] = []

    async def _post(self, turn: int, route: str, body: Any) -> Any:
        http, idle = self._replicas[turn % _REPLICAS].http, self._idle[turn % _REPLICAS]
        connection = idle.pop() if idle else await Connection.open(http.base_url)
        status, reply = await connection.exchange(*encode_posts(http, f"{_DATASET}/{route}", [body]))
        idle.append(connection)
        if status != 200:
            raise RuntimeError(f"{route} answered {status}: {reply!r}")
        return orjson.loads(reply)

    async def _write_and_read(self, number: int, vector: Floats) -> None:
        try:
            started, point = time.perf_counter(), {"id": f"w{number}", "vector": upload.base64_of(vector)}
            written = await self._post(number, "points", {"points": [point]})
            acknowledged = time.perf_counter()
            query = {"vector": point["vector"], "k": 1, "min_version": written["version"]}
            found = await self._post(number + 1, "neighbors", query)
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


def _percentiles(seconds: list[float]) -> str:
    return "p50 {:.1f} ms, p99 {:.1f} ms, most {:.1f} ms".format(*np.percentile(seconds, [50, 99, 100]) * 1e3)


def measure(seconds: float) -> list[Target]:
    programs = find_programs()
    if programs is None:
        raise SystemExit("PostgreSQL is not installed: run 'sudo apt install postgresql'")
    vectors = np.random.default_rng(0).normal(size=(int(seconds * _WRITES_PER_SECOND), _DIM)).astype(np.float32)
    with ExitStack() as stack:
        env = {"VICINO_DATABASE_URL": stack.enter_context(closing(Cluster(programs))).start().new_database()}
        replicas = [stack.enter_context(Vicino(env=env)) for _ in range(_REPLICAS)]
        upload.create(replicas[0].http, "lag", dim=_DIM)
        run = _Run(replicas)
        rate = uvloop.run(run.drive(vectors, _WRITES_PER_SECOND))
    lag, writes = float(np.percentile(run.lag_seconds, 99)) * 1e3, f"each took {_percentiles(run.write_seconds)}"
    return [
        Target.at_least(f"writes over {_REPLICAS} replicas", rate, 0.98 * _WRITES_PER_SECOND, "a second", writes),
        Target.at_most("p99 lag, with the read itself", lag, _LAG_MS, "ms", _percentiles(run.lag_seconds)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="write for 2 seconds instead of 30")
    show(measure(2 if parser.parse_args().quick else 30))


if __name__ == "__main__":
    main()
