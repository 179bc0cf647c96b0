"""Query latency at a fixed rate: idle, and through whole rebuilds with a steady stream of upserts."""

import statistics
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from pydantic import BaseModel

from loadtest import upload
from loadtest.benchmark.bench import Bench, K, Served, buckets, flawless, median_ms
from loadtest.benchmark.results import Result, Table
from loadtest.benchmark.throughput import SET
from loadtest.generator import Outcome, Pace, Traffic, generate
from loadtest.peers.builds import LIKE_OURS
from loadtest.targets import Target, figure
from loadtest.upload import base64_of
from vicino.messages.quality import Latency

_QUERY_RATE, _UPSERT_RATE = 500, 500
_REWRITTEN_POINTS, _LONGEST_SECONDS = 20_000, 120
_IDLE_UPSERTS = 500


class Phase(BaseModel):
    seconds: float
    queries_ms: Latency
    upserts_ms: Latency | None = None
    upserts_a_second: float = 0.0

    @classmethod
    def of(cls, outcome: Outcome) -> "Phase":
        queries, *writes = outcome.tallies
        phase = cls(seconds=outcome.seconds, queries_ms=queries.flawless_latency_ms())
        for upserts in writes:
            phase.upserts_ms, phase.upserts_a_second = upserts.flawless_latency_ms(), upserts.answered / outcome.seconds
        return phase


class Rebuild(Result):
    idle: list[Phase]
    busy: list[Phase]
    idle_upsert_ms: float

    def targets(self) -> Iterator[Target]:
        idle, busy = (statistics.median(phase.queries_ms.p99 for phase in each) for each in (self.idle, self.busy))
        work = f"p99 of queries during a rebuild and {_UPSERT_RATE} upserts a second"
        yield Target.at_most(work, busy / idle, 5, "x the idle p99", f"{figure(busy)} against {figure(idle)} ms")
        upserts = statistics.median(phase.upserts_ms.p99 for phase in self.busy if phase.upserts_ms)
        detail = f"{figure(upserts)} against {figure(self.idle_upsert_ms)} ms"
        yield Target.at_most(
            "p99 of those upserts", upserts / self.idle_upsert_ms, 20, "x an idle upsert's p50", detail
        )
        # The figures above mean nothing unless the writes really came that fast.
        kept_up = statistics.median(phase.upserts_a_second for phase in self.busy)
        yield Target.at_least("upserts acknowledged meanwhile", kept_up, 0.95 * _UPSERT_RATE, "a second")

    def tables(self) -> Iterator[Table]:
        header = ["round", "seconds", "p50 ms", "p95 ms", "p99 ms", "upserts a second", "upserts' p99 ms"]
        rows: list[list[str | float]] = [
            [
                name,
                phase.seconds,
                *dict(phase.queries_ms).values(),
                phase.upserts_a_second,
                phase.upserts_ms.p99 if phase.upserts_ms else "",
            ]
            for name, phases in [("idle", self.idle), ("rebuilding", self.busy)]
            for phase in phases
        ]
        yield Table(f"{_QUERY_RATE} queries a second on {SET}", header, rows)


def _through_a_rebuild(served: Served, mix: list[Traffic], m: int) -> Phase:
    built = threading.Event()
    change = {"index": {"kind": "hnsw", "m": m}}
    with ThreadPoolExecutor(1) as waiter:
        reply = waiter.submit(served.server.call, "PATCH", served.path, change, wait=_LONGEST_SECONDS)
        reply.add_done_callback(lambda _: built.set())
        outcome = generate(served.server.http, mix, Pace(_LONGEST_SECONDS, rate=_QUERY_RATE + _UPSERT_RATE), stop=built)
    if reply.result()["status"] == "failed" or outcome.seconds >= _LONGEST_SECONDS:
        raise RuntimeError(f"the rebuild did not end well within {_LONGEST_SECONDS} seconds: {reply.result()['error']}")
    return Phase.of(outcome)


def run(bench: Bench) -> Rebuild:
    served = bench.served(SET)
    served.server.move_to(bench.all_cores)
    bodies = [{"vector": base64_of(query), "k": K} for query in served.vectors.queries]
    queries = Traffic("neighbors", f"{served.path}/neighbors", bodies, _QUERY_RATE)
    stored = zip(served.vectors.points[:_REWRITTEN_POINTS], buckets(served.vectors), strict=False)
    writes = [
        {"points": [{"id": row, "vector": base64_of(point), "metadata": bucket}]}
        for row, (point, bucket) in enumerate(stored)
    ]
    mix = [queries, Traffic("upsert", f"{served.path}/points", writes, _UPSERT_RATE)]
    bench.drive(served.server, queries, Pace(bench.seconds, len(bodies)))
    quiet = Pace(2 * bench.seconds, rate=_QUERY_RATE)
    idle = [Phase.of(generate(served.server.http, [queries], quiet)) for _ in range(bench.rounds)]
    # Each change of m calls for a new graph.
    busy = [_through_a_rebuild(served, mix, LIKE_OURS.m + 1 - turn % 2) for turn in range(bench.rounds)]
    upload.build(served.server.http, served.vectors.name)
    one_at_a_time = flawless(served.server, mix[1], Pace(bench.seconds, _IDLE_UPSERTS, connections=1))
    bench.stop_servers()
    return Rebuild(idle=idle, busy=busy, idle_upsert_ms=median_ms(one_at_a_time))
