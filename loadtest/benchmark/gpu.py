"""Exact batches on a GPU: against a bare `matmul` and `topk`, against the CPU, when it is full, and over HTTP."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from loadtest import upload
from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.results import Result, Table
from loadtest.curves import in_turns, seconds_of
from loadtest.servers import Vicino
from loadtest.targets import Target, figure, spread
from vicino.arrays import Array, Floats, frozen
from vicino.errors import StartupError
from vicino.indexes.base import Demand, Found, Index
from vicino.indexes.device.choice import check_device, using_device
from vicino.indexes.registry import build_index
from vicino.indexes.runner import search_index
from vicino.metrics import METRICS, MetricName
from vicino.spec import BruteSpec
from vicino.steps import finish

_POINTS, _WIDTH, _QUERIES = 1_000_000, 128, 10_000
_METRICS: tuple[MetricName, ...] = ("euclidean", "cosine", "dot")
_BARE_QUERIES_A_TILE = (256, 1_024, 4_096)
_FREE_MB = (1_000, 300, 0)
_WORKERS = 2


class Run(BaseModel):
    """One way to answer the batch. `proven` is the share of the queries that the device answered."""

    seconds: list[float]
    differing: int = 0
    proven: float = 0.0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


class Gpu(Result):
    device: str
    shape: tuple[int, int, int]
    bare: Run
    first: dict[str, Run] = Field(default_factory=dict)
    on_gpu: dict[str, Run] = Field(default_factory=dict)
    on_cpu: dict[str, Run] = Field(default_factory=dict)
    full: dict[int, Run] = Field(default_factory=dict)
    served: dict[str, Run] = Field(default_factory=dict)

    def _named(self) -> dict[str, Run]:
        groups: dict[str, dict[Any, Run]] = {
            "GPU, {}": self.on_gpu,
            "GPU, {}, the first batch, which sends the rows": self.first,
            "CPU, {}": self.on_cpu,
            "GPU with {:,} MB free": self.full,
            f"HTTP, {_WORKERS} workers, --device {{}}": self.served,
        }
        return {title.format(key): run for title, runs in groups.items() for key, run in runs.items()}

    def targets(self) -> Iterator[Target]:
        for metric, run in self.on_gpu.items():
            detail = f"{figure(run.median)} against {figure(self.bare.median)} seconds"
            yield Target.at_most(f"exact batch on a GPU, {metric}", run.median / self.bare.median, 2, "x bare", detail)
        differing = sum(run.differing for run in self._named().values())
        yield Target.at_most("answers from a GPU that differ from the CPU's", differing, 0)

    def tables(self) -> Iterator[Table]:
        runs = {"bare matmul and topk": self.bare} | self._named()
        rows: list[list[str | float]] = [
            [name, run.median, spread(run.seconds), run.median / self.bare.median, run.proven or ""]
            for name, run in runs.items()
        ]
        title = "{:,} queries over {:,} x {} generated values".format(*self.shape) + f", k {K}, {self.device}"
        yield Table(title, ["", "seconds", "range", "x bare", "share answered by the GPU"], rows)


def _bare(points: Floats, queries: Floats) -> Callable[[], object]:
    """At the quickest of a few tile sizes. It ranks by float32 dot products alone, which is the least work."""
    import torch

    rows = torch.tensor(points, device="cuda")

    def search(tile: int) -> Array:
        tiles = torch.tensor(queries, device="cuda").split(tile)
        return np.asarray(torch.cat([torch.matmul(each, rows.T).topk(K).indices for each in tiles]).cpu())

    fitting = [tile for tile in _BARE_QUERIES_A_TILE if 8 * tile * len(points) < torch.cuda.mem_get_info()[0]]
    searches = [partial(search, tile) for tile in fitting or [16]]
    return min(searches, key=lambda each: min(seconds_of(each), seconds_of(each)))


def _search(index: Index, queries: Floats) -> Found:
    """It takes the same float32 queries as the bare search, so widening them counts toward its time."""
    return finish(search_index(index, queries.astype(np.float64), Demand(K, len(index.vectors))))[:2]


def _timed(search: Callable[[], Found], expected: Found, rounds: int, device: Any = None) -> Run:
    answers: list[Found] = []
    before = device.proven if device else 0
    seconds = [seconds_of(lambda: answers.append(search())) for _ in range(rounds)]
    differing = sum(
        ((rows != expected[0]) | (distances != expected[1])).any(axis=1).sum() for rows, distances in answers
    )
    proven = (device.proven - before) / rounds / len(expected[0]) if device else 0
    return Run(seconds=seconds, differing=int(differing), proven=proven)


@contextmanager
def _leaving_free(megabytes: int) -> Iterator[None]:
    """Take the rest of the device's memory, as another program might."""
    import torch

    torch.cuda.empty_cache()
    taken, piece = [], 1 << 30
    while piece >= 1 << 21:
        try:
            if torch.cuda.mem_get_info()[0] - piece < megabytes << 20:
                raise torch.OutOfMemoryError
            taken.append(torch.empty(piece, dtype=torch.uint8, device="cuda"))
        except torch.OutOfMemoryError:
            piece //= 2
    try:
        yield
    finally:
        taken.clear()
        torch.cuda.empty_cache()


def _over_http(points: Floats, queries: Floats, expected: Found, rounds: int) -> dict[str, Run]:
    """The same data folder, served with the GPU and then without."""
    body, path, runs = {"vectors": list(map(upload.base64_of, queries)), "k": K}, "/v1/datasets/gpu/neighbors/batch", {}

    def search(server: Vicino) -> Found:
        results = server.call("POST", path, body)["results"]
        rows, distances = ([[one[key] for one in each["neighbors"]] for each in results] for key in ("id", "distance"))
        return np.array(rows), np.array(distances)

    with Vicino(workers=_WORKERS, env={"VICINO_DEVICE": "cuda"}) as server:
        upload.indexed(server.http, "gpu", points, {"index": {"kind": "brute"}, "dtype": "float32"})
        for device in ("cuda", "cpu"):
            search(server)
            runs[device] = _timed(partial(search, server), expected, rounds)
            if device == "cuda":
                if (log := server.log.read_text()).count("exact batches run on") != _WORKERS or "failed" in log:
                    raise RuntimeError(f"not every worker used the GPU:\n{log[-3_000:]}")
                server.stop()
                del server.env["VICINO_DEVICE"]
                server.start()
    return runs


def run(bench: Bench) -> Gpu:
    try:
        check_device("cuda")
    except StartupError as error:
        raise SystemExit(error.detail) from None
    import torch

    random = np.random.default_rng(0)
    points = frozen(random.standard_normal((bench.scaled(bench.size or _POINTS), _WIDTH), np.float32))
    queries = random.standard_normal((bench.queries or _QUERIES, _WIDTH), np.float32)
    bare, device_name = _bare(points, queries), f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"
    gpu = Gpu(device=device_name, shape=(len(queries), *points.shape), bare=Run(seconds=[]))
    # Euclidean comes last, since its search and answers serve the rest of the run.
    for metric in reversed(_METRICS):
        search = partial(_search, build_index(points, METRICS[metric], BruteSpec(kind="brute")), queries)
        expected = search()
        gpu.on_cpu[metric] = _timed(search, expected, 1)
        with using_device("cuda") as device:
            gpu.first[metric] = _timed(search, expected, 1, device)
            gpu.on_gpu[metric] = _timed(search, expected, 1, device)
            turns = in_turns({"bare": partial(seconds_of, bare), "ours": partial(seconds_of, search)}, bench.rounds)
        gpu.bare.seconds += turns["bare"]
        gpu.on_gpu[metric].seconds = turns["ours"]
    for megabytes in _FREE_MB:
        with using_device("cuda") as device, _leaving_free(megabytes):
            gpu.full[megabytes] = _timed(search, expected, 3, device)
    gpu.served = _over_http(points, queries, expected, 3)
    return gpu
