"""What a second worker gives and costs, and the sizing formula against measurement."""

import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from loadtest import upload, wrk
from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.results import Checks
from loadtest.servers import Vicino
from loadtest.targets import Target

_POINTS, _M, _CONNECTIONS = 500_000, 16, 32
# A turn lasts this many times `--seconds`, rounded to the whole seconds that wrk takes.
_TURN_LENGTH = 1.5
# Costly enough that wrk needs little of the cores. One worker spreads a batch of such walks over threads, so the
# figures say how many cores each server kept busy.
_EF_SEARCH = 512
_PATH, _MB = "/v1/datasets/sift", 1e6
# The constants of the formula in docs/deployment.md.
_PROCESS_BYTES, _PRIVATE_BYTES_PER_POINT, _STORED_BYTES_PER_POINT = 180e6, 100, 10


class _Served(NamedTuple):
    load: wrk.WrkResult
    busy_cores: float
    pss_bytes: int


def _segment_bytes(points: int, dim: int) -> int:
    """For float32 vectors with no scaler: vectors, codes, links, and 24 bytes of bookkeeping."""
    return points * (4 * dim + -(-dim // 32) * 32 + 8 * _M + 24)


def _serve(data_dir: Path, workers: int, bodies: list[Any], seconds: int) -> _Served:
    """One turn. The server runs alone, so that its PSS counts the whole of every file that it maps."""
    with Vicino(data_dir, workers=workers) as server:
        url = f"{server.url}{_PATH}/neighbors"
        # The first run is not timed. It lets every worker start and touch its pages.
        wrk.run(url, bodies, seconds, _CONNECTIONS)
        cpu_before = server.cpu_seconds()
        load = wrk.run(url, bodies, seconds, _CONNECTIONS)
        if load.errors:
            raise RuntimeError(f"{load.errors} requests failed with {workers} workers")
        return _Served(load, (server.cpu_seconds() - cpu_before) / load.seconds, server.pss_bytes())


def _median(turns: Sequence[_Served]) -> _Served:
    return sorted(turns, key=lambda turn: turn.load.per_second)[(len(turns) - 1) // 2]


def _described(served: _Served) -> str:
    share = served.load.cpu_share / len(os.sched_getaffinity(0))
    return f"{served.load.per_second:,.0f} a second on {served.busy_cores:.2f} cores (wrk took {share:.1%} of all)"


def _against_formula(what: str, measured: float, predicted: float) -> Target:
    detail = f"measured {measured / _MB:,.0f} MB, formula {predicted / _MB:,.0f} MB"
    return Target.at_most(f"error of the formula for {what}", abs(predicted / measured - 1), 0.2, detail=detail)


def _targets(bench: Bench) -> Iterator[Target]:
    data, seconds = bench.load("sift", _POINTS), math.ceil(_TURN_LENGTH * bench.seconds)
    (points, dim), cores = data.points.shape, len(bench.all_cores)
    bodies = [{"vector": upload.base64_of(query), "k": K, "ef_search": _EF_SEARCH} for query in data.queries]
    with tempfile.TemporaryDirectory(prefix="vicino-bench-") as scratch:
        data_dir = Path(scratch)
        with Vicino(data_dir) as server:
            upload.indexed(server.http, "sift", data.points, {"index": {"kind": "hnsw", "m": _M}})
        disk = sum(path.stat().st_size for path in data_dir.rglob("*") if path.is_file())
        turns = [[_serve(data_dir, workers, bodies, seconds) for workers in (1, 2)] for _ in range(bench.rounds)]
    one, two = map(_median, zip(*turns, strict=True))
    speeds = f"{points:,} x {dim}, ef {_EF_SEARCH}, {cores} cores; one: {_described(one)}; two: {_described(two)}"
    yield Target.at_least("two workers", two.load.per_second / one.load.per_second, 1.5, "x one worker", speeds)
    sizes = f"PSS {one.pss_bytes / _MB:,.0f} MB, then {two.pss_bytes / _MB:,.0f} MB with the supervisor"
    yield Target.at_most("memory of the second worker", two.pss_bytes / one.pss_bytes - 1, 0.35, "x the first", sizes)
    segments = _segment_bytes(points, dim)
    for workers, served in enumerate((one, two), 1):
        private = workers * (_PROCESS_BYTES + points * _PRIVATE_BYTES_PER_POINT)
        yield _against_formula(f"memory with {workers} workers", served.pss_bytes, segments + private)
    yield _against_formula("disk", disk, segments + points * (4 * dim + _STORED_BYTES_PER_POINT))


def run(bench: Bench) -> Checks:
    # Another server would share the libraries' pages, and so lower the PSS of these.
    bench.stop_servers()
    return Checks.of(_targets(bench))
