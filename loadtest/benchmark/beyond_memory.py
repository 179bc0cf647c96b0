"""Importing, building and serving 4 GB of generated vectors under `ivf`, in a quarter of that much memory."""

import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from loadtest import upload
from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.endpoints import batch_ids, neighbor_ids
from loadtest.benchmark.results import Result, Table
from loadtest.curves import least_ef
from loadtest.servers import Vicino
from loadtest.sets import cache_folder
from loadtest.targets import Target
from vicino.arrays import Array, Floats, row_slices
from vicino.indexes.extras import is_installed
from vicino.spec import IvfSpec

_POINTS, _DIM, _QUERIES, _RECALL = 1 << 20, 1_024, 300, 0.95
_CLUSTERS, _LATENT, _NOISE = 2_000, 48, 0.3
_BLOCK_VALUES, _SAMPLE_SECONDS, _MB = 1 << 24, 0.02, 1 << 20
_NAME, _PATH = "generated", "/v1/datasets/generated"


class BeyondMemory(Result):
    points: int
    seconds: dict[str, float] = {}  # noqa: RUF012
    peak_bytes: dict[str, int] = {}  # noqa: RUF012
    latency_ms: dict[str, list[float]] = {}  # noqa: RUF012
    effort: int = 0
    recall: float = 0
    recall_for_target: float = 0
    restart_read_bytes: int = 0

    def targets(self) -> Iterator[Target]:
        raw, peak = self.points * _DIM * 4, max(self.peak_bytes.values())
        work, sizes = f"{self.points:,} x {_DIM:,} generated vectors", f"of {raw / _MB:,.0f} MB"
        yield Target.at_most(f"{work}: anonymous memory", peak / raw, 0.25, "x raw", f"{peak / _MB:,.0f} MB {sizes}")
        yield Target.at_least(f"{work}: recall", self.recall, _RECALL, detail=f"effort {self.effort}")
        yield Target.at_least(f"{work}: recall for a target of {_RECALL}", self.recall_for_target, _RECALL - 0.01)
        read = self.restart_read_bytes
        yield Target.at_most(
            f"{work}: read by a cold start", read / raw, 0.25, "x raw", f"{read / _MB:,.0f} MB {sizes}"
        )

    def tables(self) -> Iterator[Table]:
        stages: list[list[str | float]] = [[at, self.seconds[at], self.peak_bytes[at] / _MB] for at in self.seconds]
        yield Table("Generated vectors under ivf", ["stage", "seconds", "peak of anonymous memory, MB"], stages)
        latencies: list[list[str | float]] = [[cache, *values] for cache, values in self.latency_ms.items()]
        yield Table("Single queries over HTTP, one at a time", ["page cache", "p50, ms", "p99, ms"], latencies)


def _points(count: int, seed: int) -> Floats:
    """Overlapping clusters in a few dozen dimensions, spread over all the columns, with noise in each."""
    shared, own = np.random.default_rng(0), np.random.default_rng([1, seed])
    centers = shared.standard_normal((_CLUSTERS, _LATENT), np.float32)
    mixing = shared.standard_normal((_LATENT, _DIM), np.float32) / _LATENT**0.5
    latent = centers[own.integers(_CLUSTERS, size=count)] + own.standard_normal((count, _LATENT), np.float32)
    points: Floats = latent @ mixing + _NOISE * own.random((count, _DIM), np.float32)
    return points


def _generate(path: Path, count: int, queries: Floats) -> Array:
    """Write the points a block at a time, and return the rows of each query's true neighbours."""
    rows, scores = np.empty((len(queries), 0), np.int64), np.empty((len(queries), 0), np.float32)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (count, _DIM)})
        for run in row_slices(count, _DIM, _BLOCK_VALUES):
            block = _points(run.stop - run.start, seed=run.start + 1)
            file.write(block.data)
            scores = np.hstack([scores, np.vecdot(block, block) - 2 * queries @ block.T])
            rows = np.hstack([rows, np.tile(np.arange(run.start, run.stop), (len(queries), 1))])
            best = scores.argpartition(K, axis=1)[:, :K]
            rows, scores = np.take_along_axis(rows, best, axis=1), np.take_along_axis(scores, best, axis=1)
    return rows


def _recall(found: list[list[int]], truth: Array) -> float:
    return sum(len(set(ours) & set(true)) for ours, true in zip(found, truth.tolist(), strict=True)) / truth.size


@contextmanager
def _stage(result: BeyondMemory, server: Vicino, name: str) -> Iterator[None]:
    ended, started = threading.Event(), time.perf_counter()
    result.peak_bytes[name] = server.anonymous_bytes()

    def watch() -> None:
        while not ended.wait(_SAMPLE_SECONDS):
            result.peak_bytes[name] = max(result.peak_bytes[name], server.anonymous_bytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        result.seconds[name] = time.perf_counter() - started
        ended.set()
        watcher.join()


def _evict(folder: Path) -> None:
    """Drop these files from the page cache. It leaves pages that are mapped, so the server must have stopped."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _one_by_one(server: Vicino, queries: Floats, effort: int) -> tuple[list[list[int]], list[float]]:
    """The neighbours, and the latency's median and 99th percentile."""
    found, seconds = [], []
    for query in map(upload.base64_of, queries):
        started = time.perf_counter()
        found.append(
            neighbor_ids(server.call("POST", f"{_PATH}/neighbors", {"vector": query, "k": K, "effort": effort}))
        )
        seconds.append(time.perf_counter() - started)
    return found, (np.percentile(seconds, [50, 99]) * 1e3).tolist()


def _measure(result: BeyondMemory, server: Vicino, file: Path, queries: Floats, truth: Array) -> None:
    def recall_with(**effort: float) -> float:
        return _recall(batch_ids(server, _PATH, queries, k=K, **effort), truth)

    with _stage(result, server, "import"), file.open("rb") as content:
        server.http.post(f"{_PATH}/import", params={"index": "ivf"}, content=content).raise_for_status()
    file.unlink()
    with _stage(result, server, "build"):
        upload.build(server.http, _NAME)
    with _stage(result, server, "batches"):
        result.recall_for_target = recall_with(target_recall=_RECALL)
        result.effort, _ = least_ef(lambda effort: recall_with(effort=effort), _RECALL, K)
    server.stop()
    _evict(server.data_dir)
    result.seconds["cold start"] = server.start()
    result.peak_bytes["cold start"] = server.anonymous_bytes()
    result.restart_read_bytes = psutil.Process(server.process.pid).io_counters().read_bytes
    for cache in ("cold", "warm"):
        with _stage(result, server, f"single queries, {cache}"):
            found, result.latency_ms[cache] = _one_by_one(server, queries, result.effort)
        result.recall = _recall(found, truth)


def run(bench: Bench) -> BeyondMemory:
    if not is_installed(IvfSpec):
        raise SystemExit('beyond-memory needs FAISS: run pip install ".[faiss]"')
    result, queries = BeyondMemory(points=bench.size or bench.scaled(_POINTS, 2_000)), _points(_QUERIES, seed=0)
    # Live recall's exact searches would read every vector into the page cache.
    env = {"VICINO_MAX_MEMORY_MB": str(result.points * _DIM // _MB + 1), "VICINO_LIVE_RECALL_SHARE": "0"}
    bench.notes.append(
        f"The vectors are generated: {_CLUSTERS:,} overlapping clusters in {_LATENT} dimensions, and noise"
    )
    bench.notes.append("Cold is each query's first run after a start on evicted files, and warm is its second")
    # Not in the system's temporary folder, which may itself be in memory.
    with tempfile.TemporaryDirectory(prefix="beyond-memory-", dir=cache_folder()) as scratch:
        file = Path(scratch, "points.npy")
        truth = _generate(file, result.points, queries)
        with Vicino(Path(scratch, "data"), env=env) as server:
            _measure(result, server, file, queries, truth)
    return result
