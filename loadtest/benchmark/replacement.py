"""Throughput and recall while every point is replaced once, at a steady rate, beside the same server when idle."""

import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from pydantic import BaseModel

from loadtest import wrk
from loadtest.benchmark.bench import Bench, K, Served, fill, flawless
from loadtest.benchmark.results import Result, Table
from loadtest.generator import Pace, Traffic
from loadtest.servers import Vicino
from loadtest.sets import Truth
from loadtest.targets import Target, figure
from loadtest.upload import base64_of

_POINTS_A_SECOND, _POINTS_A_REQUEST = 2_000, 40
_TARGET_RECALL = 0.98
# All of sift would take eight minutes at this rate.
_MOST_POINTS = 200_000


class Window(BaseModel):
    """A few seconds of queries from wrk, and then the recall of every query of the set."""

    queries_a_second: float
    recall: float
    segments: int


class Run(BaseModel):
    name: str
    points: int
    points_a_second: float
    idle: list[Window]
    busy: list[Window]

    @property
    def idle_rate(self) -> float:
        return statistics.median(window.queries_a_second for window in self.idle)

    @property
    def busy_rate(self) -> float:
        return statistics.mean(window.queries_a_second for window in self.busy)

    @property
    def lowest_recall(self) -> float:
        return min(window.recall for window in self.busy)

    def targets(self) -> Iterator[Target]:
        detail = f"{figure(self.busy_rate)} against {figure(self.idle_rate)} queries a second"
        work = f"throughput while every point is replaced, {self.name} ({self.points:,})"
        yield Target.at_least(work, self.busy_rate / self.idle_rate, 0.5, "x idle", detail)
        yield Target.at_least(f"lowest recall meanwhile, {self.name}", self.lowest_recall, _TARGET_RECALL - 0.01, "")
        # The figures above mean nothing unless the writes really came that fast.
        yield Target.at_least(
            f"points replaced, {self.name}", self.points_a_second, 0.95 * _POINTS_A_SECOND, "a second"
        )


class Replacement(Result):
    runs: list[Run]

    def targets(self) -> Iterator[Target]:
        return (target for run in self.runs for target in run.targets())

    def tables(self) -> Iterator[Table]:
        header = ["set", "points", "idle", "meanwhile", "in the slowest window", "lowest recall", "most segments"]
        rows: list[list[str | float]] = [
            [
                *(run.name, run.points, run.idle_rate, run.busy_rate),
                *(min(window.queries_a_second for window in run.busy), f"{run.lowest_recall:.3f}"),
                max(window.segments for window in run.busy),
            ]
            for run in self.runs
        ]
        title = f"Queries a second at recall {_TARGET_RECALL}, while {_POINTS_A_SECOND:,} points a second are replaced"
        yield Table(title, header, rows)


def _window(bench: Bench, served: Served, truth: Truth) -> Window:
    server, options = served.server, {"k": K, "target_recall": _TARGET_RECALL}
    vectors = [base64_of(query) for query in served.vectors.queries]
    bodies = ({"vector": vector, **options} for vector in vectors)
    load = wrk.run(f"{server.url}{served.path}/neighbors", bodies, max(1, round(bench.seconds)))
    if load.errors:
        raise RuntimeError(f"{load.errors} queries failed")
    results = server.call("POST", f"{served.path}/neighbors/batch", {"vectors": vectors, **options})["results"]
    return Window(
        queries_a_second=load.per_second,
        recall=truth.recall([[neighbor["id"] for neighbor in result["neighbors"]] for result in results]),
        segments=len(server.call("GET", served.path)["index_in_use"]["segments"]),
    )


def _measure(bench: Bench, name: str) -> Run:
    """Each point is written again with its own vector, so that the true neighbours stay the same throughout."""
    vectors = bench.load(name, _MOST_POINTS)
    truth, points = (
        vectors.truth(K),
        [{"id": row, "vector": base64_of(each)} for row, each in enumerate(vectors.points)],
    )
    bodies = [{"points": points[at : at + _POINTS_A_REQUEST]} for at in range(0, len(points), _POINTS_A_REQUEST)]
    with Vicino() as server, ThreadPoolExecutor(1) as writer:
        served = fill(server, vectors)
        idle = [_window(bench, served, truth) for _ in range(bench.rounds)]
        rate = _POINTS_A_SECOND / _POINTS_A_REQUEST
        pace = Pace(2 * len(bodies) / rate, len(bodies), rate)
        writing = writer.submit(flawless, server, Traffic("upsert", f"{served.path}/points", bodies), pace)
        busy = [_window(bench, served, truth)]
        while not writing.done():
            busy.append(_window(bench, served, truth))
        written = writing.result()
    points_a_second = min(len(points), written.tallies[0].answered * _POINTS_A_REQUEST) / written.seconds
    # The writes ended within the last window.
    return Run(name=name, points=len(points), points_a_second=points_a_second, idle=idle, busy=busy[:-1] or busy)


def run(bench: Bench) -> Replacement:
    bench.stop_servers()
    return Replacement(runs=[_measure(bench, name) for name in bench.set_names])
