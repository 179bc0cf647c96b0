"""Queries a second on a small scaled dataset, whose fit follows every write: when quiet, and under a few writes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import numpy as np

from loadtest import upload
from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.results import Checks
from loadtest.curves import in_turns
from loadtest.generator import Traffic
from loadtest.servers import Vicino
from loadtest.targets import Target, figure

_ROWS, _DIM, _WRITES_A_SECOND, _QUERIES = 15_000, 32, 4, 500


def run(bench: Bench) -> Checks:
    random = np.random.default_rng(0)
    with Vicino() as server:
        path = upload.create(server.http, "scaled", scaler="standard")
        upload.upload(server.http, "scaled", random.normal(size=(bench.scaled(_ROWS, 500), _DIM)))
        server.move_to(bench.one_core)
        bodies = [{"vector": upload.base64_of(query), "k": K} for query in random.normal(size=(_QUERIES, _DIM))]
        rate = bench.throughput(server, Traffic("neighbors", f"{path}/neighbors", bodies))

        def write_until(stopped: threading.Event) -> None:
            while not stopped.wait(1 / _WRITES_A_SECOND):
                server.call(
                    "POST", f"{path}/points", {"points": [{"id": 0, "vector": random.normal(size=_DIM).tolist()}]}
                )

        def quiet() -> float:
            upload.build(server.http, "scaled")
            return rate()

        def under_writes() -> float:
            stopped = threading.Event()
            with ThreadPoolExecutor(1) as writer:
                writes = writer.submit(write_until, stopped)
                try:
                    return rate()
                finally:
                    stopped.set()
                    writes.result()

        still, busy = map(median, in_turns({"quiet": quiet, "busy": under_writes}, bench.rounds).values())
    work = f"queries under {_WRITES_A_SECOND} writes a second, with a fit that follows them"
    return Checks.of(
        [Target.at_least(work, busy / still, 0.5, "x the quiet rate", f"{figure(busy)} against {figure(still)}")]
    )
