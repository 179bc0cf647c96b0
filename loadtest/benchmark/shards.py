"""All of sift in four shards on loopback: what the server and the nodes hold, and what a call to the shards costs."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

import vicino
from loadtest import upload
from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.results import Result, Table
from loadtest.curves import in_turns, seconds_of
from loadtest.ray_nodes import RayNodes
from loadtest.servers import Vicino
from loadtest.sets import VectorSet
from loadtest.targets import Target
from vicino.arrays import Floats
from vicino.indexes.base import Demand, Index, SearchTarget
from vicino.indexes.registry import load_index
from vicino.indexes.runner import search_index
from vicino.metrics import METRICS
from vicino.steps import finish
from vicino.store.disk.segment_file import map_segment

_SHARDS, _EFFORT, _SINGLES_A_TURN, _SHARD_TITLE = 4, 64, 200, "ray::Shard"
# A shard keeps replaced snapshots for ten seconds, and returns freed memory every five.
_SETTLING_SECONDS = 18.0
_OURS, _LOCAL = "through the shards", "one process on the same segments"


class Shards(Result):
    """Memory is the rise in resident size. Times are medians of the rounds, in milliseconds."""

    points: int
    recall: float
    index_seconds: float
    server_bytes: int
    server_peak_bytes: int
    node_bytes: list[int]
    held_bytes: int
    single_ms: dict[str, float]
    batch_ms: dict[str, float]

    def targets(self) -> Iterator[Target]:
        detail = f"{self.server_peak_bytes / self.points:.0f} at its peak during the import"
        yield Target.at_most(
            "the serving process's memory", self.server_bytes / self.points, 150, "bytes a point", detail
        )
        share = self.held_bytes / _SHARDS
        detail = f"{max(self.node_bytes) / 2**20:.0f} MB, where a quarter of all the arrays is {share / 2**20:.0f}"
        yield Target.at_most("the fullest node's memory", max(self.node_bytes) / share, 1.3, "x its share", detail)
        beyond, bare = self.single_ms[_OURS] - self.single_ms[_LOCAL], self.single_ms[_bare_name(_SHARDS)]
        yield Target.at_most(
            "a single query, beyond its search",
            beyond / bare,
            2,
            "x a bare round trip",
            f"{beyond:.2f} against {bare:.2f} ms",
        )
        detail = f"recall {self.recall:.3f} at effort {_EFFORT}"
        yield Target.at_least(
            "batches of 1,000", self.batch_ms[_LOCAL] / self.batch_ms[_OURS], 0.5, "x one process", detail
        )

    def tables(self) -> Iterator[Table]:
        rows: list[list[str | float]] = [[f"one query, {name}", ms] for name, ms in self.single_ms.items()]
        rows += [[f"a batch, {name}", ms] for name, ms in self.batch_ms.items()]
        title = f"{self.points:,} points in {_SHARDS} shards, imported and indexed in {self.index_seconds:.0f} seconds"
        yield Table(title, ["work", "milliseconds"], rows)


def _bare_name(actors: int) -> str:
    return f"a bare Ray round trip to {actors}"


def _bare_calls(query: Floats) -> dict[str, Callable[[], object]]:
    """To idle actors that are spread like the shards, and give back what they get."""
    import ray

    class Echo:
        def echo(self, content: bytes) -> bytes:
            return content

    actors = [ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(Echo).remote() for _ in range(_SHARDS)]

    def call(count: int) -> object:
        return ray.get([actor.echo.remote(query.tobytes()) for actor in actors[:count]])

    return {_bare_name(count): partial(call, count) for count in (1, _SHARDS)}


def _search_here(indexes: list[Index], queries: Floats) -> None:
    run, target = queries.astype(np.float64), SearchTarget(_EFFORT)
    found = [finish(search_index(index, run, Demand(K, len(index.vectors), target=target))) for index in indexes]
    np.hstack([hits.distances for hits in found]).argsort(axis=1)


def _medians(bench: Bench, calls: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    def milliseconds(call: Callable[[], object]) -> float:
        return 1e3 * statistics.median(seconds_of(call) for _ in range(repeats))

    rounds = in_turns({name: partial(milliseconds, call) for name, call in calls.items()}, bench.rounds)
    return {name: statistics.median(figures) for name, figures in rounds.items()}


def _times(bench: Bench, vectors: VectorSet, server: Vicino, nodes: RayNodes, folder: Path) -> dict[str, Any]:
    """A second server, in this process, shares the actors. So neither side's time holds any HTTP."""
    indexes = [load_index(map_segment(path, False), METRICS["euclidean"]) for path in folder.rglob("*.seg")]
    with vicino.open(server.data_dir, ray_address=nodes.address, live_recall_share=0) as db:
        searches: dict[str, Callable[[Floats], Any]] = {
            _OURS: partial(db.kneighbors, vectors.name, k=K, effort=_EFFORT),
            _LOCAL: partial(_search_here, indexes),
        }
        recall, rows = vectors.truth(K).recall(searches[_OURS](vectors.queries).ids), cycle(vectors.queries[:, None])
        singles = {name: partial(lambda search: search(next(rows)), search) for name, search in searches.items()}
        batches = {name: partial(search, vectors.queries) for name, search in searches.items()}
        single_ms = _medians(bench, {**singles, **_bare_calls(vectors.queries[0])}, bench.scaled(_SINGLES_A_TURN))
        return {"recall": recall, "single_ms": single_ms, "batch_ms": _medians(bench, {**batches}, 3)}


def _shard_sizes(nodes: RayNodes) -> list[int]:
    return [sum(each.memory_info().rss for each in nodes.processes(_SHARD_TITLE, number)) for number in nodes.nodes]


def _import(server: Vicino, vectors: VectorSet, file: Path) -> int:
    """Returns the server's peak of memory meanwhile."""
    np.save(file, vectors.points)
    with file.open("rb") as content:
        server.http.post(f"/v1/datasets/{vectors.name}/import", content=content).raise_for_status()
    return int(Path(f"/proc/{server.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) << 10


def run(bench: Bench) -> Shards:
    vectors = bench.load("sift")
    with tempfile.TemporaryDirectory(prefix="vicino-bench-") as scratch, closing(RayNodes(Path(scratch))) as nodes:
        os.environ |= nodes.token
        for number in range(_SHARDS):
            nodes.start(number)
        with Vicino(env={"VICINO_RAY_ADDRESS": nodes.address}) as server:
            path = upload.create(server.http, vectors.name, shards=_SHARDS, index={"kind": "hnsw"})
            while server.call("GET", path)["status"] != "ready":
                time.sleep(0.2)
            empty_server, empty_nodes, started = server.rss_bytes(), _shard_sizes(nodes), time.perf_counter()
            peak = _import(server, vectors, Path(scratch, "points.npy"))
            upload.build(server.http, vectors.name)
            index_seconds = time.perf_counter() - started
            server.call("POST", f"{path}/neighbors/batch", {"vectors": vectors.queries[:100], "exact": True})
            time.sleep(_SETTLING_SECONDS * bench.scale)
            times = _times(bench, vectors, server, nodes, Path(scratch))
            return Shards(
                points=len(vectors.points),
                index_seconds=index_seconds,
                server_bytes=server.rss_bytes() - empty_server,
                server_peak_bytes=peak - empty_server,
                node_bytes=[now - empty for now, empty in zip(_shard_sizes(nodes), empty_nodes, strict=True)],
                held_bytes=sum(shard["memory_bytes"] for shard in server.call("GET", f"{path}/stats")["shards"]),
                **times,
            )
