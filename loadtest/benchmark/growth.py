"""How times and memory grow with the points of sift; and for all of it, the memory and the restart."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from loadtest.benchmark.bench import Bench, K, Served, fill, median_ms
from loadtest.benchmark.endpoints import neighbors_endpoint
from loadtest.benchmark.ingest import Timing
from loadtest.benchmark.results import Result, Table
from loadtest.generator import Pace, Traffic
from loadtest.servers import Vicino
from loadtest.targets import Target, figure
from loadtest.upload import base64_of

_SET, _SIZES, _RECALL = "sift", (10_000, 100_000), 0.95
_MB, _ALLOWANCE_MB = 1e6, 400
_UPSERTS = 200
# An idle build process ends by itself after a few seconds.
_BUILDER_LINGERS_SECONDS = 15
# Descendants this small are Python's own helpers, which stay.
_HELPER_MB = 40


class Size(BaseModel):
    """Latencies are medians in milliseconds, one request at a time over HTTP."""

    timing: Timing
    raw_mb: float
    ef: int
    query_ms: float
    exact_ms: float
    upsert_ms: float
    built_mb: float
    restarted_mb: float
    restart_seconds: list[float]

    @property
    def memory_mb(self) -> float:
        return max(self.built_mb, self.restarted_mb)

    @property
    def restart(self) -> float:
        return statistics.median(self.restart_seconds)


class Growth(Result):
    sizes: list[Size]

    def targets(self) -> Iterator[Target]:
        return iter(())

    def tables(self) -> Iterator[Table]:
        header = ["points", f"ef for recall {_RECALL}", "query ms", "exact query ms", "upsert ms"]
        header += ["upload s", "index s", "hnswlib's build s", "restart s", "memory MB", "raw vectors MB"]
        rows: list[list[str | float]] = [
            [
                *(size.timing.points, size.ef, size.query_ms, size.exact_ms, size.upsert_ms),
                *(
                    size.timing.upload,
                    size.timing.build,
                    size.timing.hnswlib,
                    size.restart,
                    size.memory_mb,
                    size.raw_mb,
                ),
            ]
            for size in self.sizes
        ]
        yield Table(f"Growth on {_SET}", header, rows)


class Large(Growth):
    def targets(self) -> Iterator[Target]:
        (size,) = self.sizes
        name = f"{_SET} ({size.timing.points:,})"
        yield size.timing.target()
        detail = f"2 x {figure(size.raw_mb)} MB of raw vectors + {_ALLOWANCE_MB} MB is the bound"
        detail += f"; {figure(size.built_mb)} MB after the build, {figure(size.restarted_mb)} MB after a restart"
        yield Target.at_most(f"serving memory, {name}", size.memory_mb, 2 * size.raw_mb + _ALLOWANCE_MB, "MB", detail)
        detail = f"{figure(size.restart)} against {figure(size.timing.build)} s"
        share = 100 * size.restart / size.timing.build
        yield Target.at_most(f"restart until ready, {name}", share, 5, "% of the build time", detail)


def _median_ms(bench: Bench, served: Served, route: str, bodies: list[dict[str, Any]]) -> float:
    traffic, pace = Traffic(route, f"{served.path}/{route}", bodies), Pace(bench.seconds, len(bodies), connections=1)
    return median_ms(bench.drive(served.server, traffic, pace))


def _serving_mb(server: Vicino) -> float:
    """Resident memory, after a wait for the build's process to end. If it does not end, its memory counts too."""
    main, deadline = server.processes()[0], time.monotonic() + _BUILDER_LINGERS_SECONDS
    while time.monotonic() < deadline and server.rss_bytes() - main.memory_info().rss > _HELPER_MB * _MB:
        time.sleep(0.2)
    return server.rss_bytes() / _MB


def _restart_seconds(served: Served, query: dict[str, Any]) -> float:
    served.server.stop()
    seconds = served.server.start()
    if (strategy := served.server.call("POST", f"{served.path}/neighbors", query)["search"]["strategy"]) != "hnsw":
        raise RuntimeError(f"the restarted server said that it was ready, but answered by {strategy}")
    return seconds


def _measure(bench: Bench, size: int | None) -> Size:
    vectors = bench.load(_SET, size)
    truth, encoded = vectors.truth(K), list(map(base64_of, vectors.queries))
    with Vicino() as server:
        served = fill(server, vectors)
        server.move_to(bench.one_core)
        ef, _ = neighbors_endpoint(server, served.path, vectors.queries).tuned(bench, truth, _RECALL)
        walks = [{"vector": vector, "k": K, "ef_search": ef} for vector in encoded]
        scans = [{"vector": vector, "k": K, "exact": True} for vector in encoded]
        query_ms, exact_ms = (_median_ms(bench, served, "neighbors", bodies) for bodies in (walks, scans))
        built_mb = _serving_mb(server)
        server.move_to(bench.all_cores)
        restarts = [_restart_seconds(served, walks[0]) for _ in range(bench.rounds if size is None else 1)]
        server.move_to(bench.one_core)
        # Mapped pages count only once a query has touched them.
        for bodies in (walks, scans):
            _median_ms(bench, served, "neighbors", bodies)
        restarted_mb = _serving_mb(server)
        upsert_ms = _median_ms(bench, served, "points", [{"points": [{"vector": new}]} for new in encoded[:_UPSERTS]])
    return Size(
        timing=Timing.of(served),
        raw_mb=vectors.points.nbytes / _MB,
        ef=ef,
        query_ms=query_ms,
        exact_ms=exact_ms,
        upsert_ms=upsert_ms,
        built_mb=built_mb,
        restarted_mb=restarted_mb,
        restart_seconds=restarts,
    )


def growth(bench: Bench) -> Growth:
    bench.stop_servers()
    return Growth(sizes=[_measure(bench, size) for size in _SIZES])


def large(bench: Bench) -> Large:
    bench.stop_servers()
    return Large(sizes=[_measure(bench, None)])
