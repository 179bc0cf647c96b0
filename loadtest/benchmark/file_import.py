"""How fast a large file is stored, beside a bare SQLite `executemany`, and what memory the import itself takes."""

import sqlite3
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from loadtest import upload
from loadtest.benchmark.bench import Bench
from loadtest.benchmark.results import Checks
from loadtest.curves import seconds_of
from loadtest.servers import Vicino
from loadtest.targets import Target, percentiles

_POINTS, _DIM, _SMALLER = 500_000, 128, 4
_SAMPLE_SECONDS = 0.005
# What a dataset itself needs for a point beside its vector, as the server's memory limit reckons it.
_ROW_BYTES = 256

Points = NDArray[np.float32]


class Run(NamedTuple):
    """`extra_bytes` is the rise of the server's memory to its peak, less the vectors themselves."""

    seconds: float
    extra_bytes: int


def _save(points: Points, path: Path) -> Path:
    if path.suffix == ".npy":
        np.save(path, points)
    else:
        vectors = pa.FixedSizeListArray.from_arrays(points.ravel(), _DIM)
        pq.write_table(pa.table({"id": np.arange(len(points)), "vector": vectors}), path)
    return path


def _bare_sqlite_seconds(points: Points, path: Path) -> float:
    """One synced transaction, with the store's own journal mode."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE TABLE points (id INTEGER PRIMARY KEY, vector BLOB)"
        )
        started = time.perf_counter()
        database.executemany("INSERT INTO points VALUES (?, ?)", enumerate(row.data for row in points))
        database.commit()
        return time.perf_counter() - started


def _send(server: Vicino, path: Path, rows: int) -> float:
    started = time.perf_counter()
    with path.open("rb") as file:
        reply = server.http.post(f"/v1/datasets/{path.stem}/import", params={"index": "brute"}, content=file)
    if not reply.is_success or reply.json()["count"] != rows:
        raise RuntimeError(f"the import of {path.name} failed: {reply.text[:500]}")
    return time.perf_counter() - started


def _imported(points: Points, folder: Path, suffix: str) -> Run:
    path = _save(points, folder / f"points{suffix}")
    with Vicino() as server, ThreadPoolExecutor(1) as pool:
        # The first import of a format loads its libraries.
        _send(server, _save(points[:10], folder / f"warm{suffix}"), 10)
        process = psutil.Process(server.process.pid)
        before = peak = process.memory_info().rss
        sending = pool.submit(_send, server, path, len(points))
        while not sending.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(_SAMPLE_SECONDS)
        return Run(sending.result(), max(peak, process.memory_info().rss) - before - points.nbytes)


def _other_writes(points: Points, folder: Path) -> str:
    """How long single upserts to another dataset take, sent one after another throughout an import."""
    path, seconds = _save(points, folder / "points.npy"), []
    with Vicino() as server, ThreadPoolExecutor(1) as pool:
        other, point = upload.create(server.http, "other"), {"points": [{"id": 0, "vector": points[0]}]}
        sending = pool.submit(_send, server, path, len(points))
        while not sending.done():
            seconds.append(seconds_of(lambda: server.call("POST", f"{other}/points", point)))
        return f"{len(seconds):,} other writes during an import of {sending.result():.1f} s: {percentiles(seconds)}"


def _targets(bench: Bench) -> Iterator[Target]:
    count = bench.scaled(_POINTS, 100)
    points = np.random.default_rng(0).standard_normal((count, _DIM), np.float32)
    fewer = points[: count // _SMALLER]
    with tempfile.TemporaryDirectory(prefix="vicino-bench-") as scratch:
        bench.notes.append(_other_writes(points, Path(scratch)))
        bare = _bare_sqlite_seconds(points, Path(scratch) / "bare.db")
        for suffix in (".npy", ".parquet"):
            small, large = (_imported(rows, Path(scratch), suffix) for rows in (fewer, points))
            work = f"import {count:,} x {_DIM} from {suffix}"
            yield Target.at_least(work, count / large.seconds, 30_000, "points/s")
            times = f"{large.seconds:.2f} s against {bare:.2f} s"
            yield Target.at_most(work, large.seconds / bare, 2, "x the time of SQLite's executemany", times)
            memory = ", ".join(
                f"{run.extra_bytes / 2**20:.0f} MB above {rows.nbytes / 2**20:.0f} MB of vectors"
                for run, rows in ((small, fewer), (large, points))
            )
            growth = (large.extra_bytes - small.extra_bytes) / (count - len(fewer))
            yield Target.at_most(
                f"peak memory beyond the vectors, {suffix}",
                growth,
                _ROW_BYTES,
                "bytes more for each further point",
                memory,
            )


def run(bench: Bench) -> Checks:
    return Checks.of(_targets(bench))
