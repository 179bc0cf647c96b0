"""Building a graph in process, calibration included: its time, its memory, and the speed of searches on it."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import get_args

from pydantic import BaseModel

from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.results import Result, Table
from loadtest.benchmark.walk import MOST_POINTS, RECALLS
from loadtest.curves import Curve, in_turns, measure_curves, seconds_of, speed_at
from loadtest.in_process import index_of, restored, search_of
from loadtest.peers.graphs import hnswlib_index
from loadtest.servers import peak_rise, pinned
from loadtest.sets import VectorSet
from loadtest.targets import Target, figure
from vicino.indexes.base import Saved
from vicino.indexes.registry import save_index
from vicino.spec import Builder, HnswSpec

_SMALL, _MB = 10_000, 1e6


class Built(BaseModel):
    """`peak_mb` is how far the process's resident memory rose above that of the vectors."""

    seconds: float
    peak_mb: float
    curve: Curve


class SetBuilds(BaseModel):
    """`bare` is hnswlib's own build. The small builds are of the set's first points, and are medians."""

    points: int
    segment_mb: float
    bare_seconds: float
    built: dict[Builder, Built]
    small_points: int
    small_seconds: float
    small_bare_seconds: float

    @property
    def time_ratio(self) -> float:
        return self.built["partitions"].seconds / self.bare_seconds

    def targets(self, name: str) -> Iterator[Target]:
        ours, theirs = self.built["partitions"], self.built["hnswlib"]
        yield Target.at_most(f"build, {name}", self.time_ratio, 0.3, "x bare hnswlib")
        for recall in RECALLS:
            ratio = speed_at(ours.curve, recall) / speed_at(theirs.curve, recall)
            yield Target.at_least(f"queries a second at {recall}, {name}", ratio, 0.95, "x the builder hnswlib")
        ratio = self.small_seconds / self.small_bare_seconds
        detail = f"{figure(self.small_seconds)} against {figure(self.small_bare_seconds)} s"
        yield Target.at_most(f"build of {self.small_points:,} points, {name}", ratio, 1, "x bare hnswlib", detail)
        detail = f"{figure(ours.peak_mb / self.segment_mb)} x the segment's {figure(self.segment_mb)} MB"
        yield Target.at_most(f"peak memory, {name}", ours.peak_mb / theirs.peak_mb, 1, "x the builder hnswlib", detail)

    def rows(self, name: str) -> Iterator[list[str | float]]:
        title = f"{name} ({self.points:,})"
        for builder, built in self.built.items():
            yield [title, builder, built.seconds, built.peak_mb, *(speed_at(built.curve, each) for each in RECALLS)]
        yield [title, "bare hnswlib", self.bare_seconds, "", "", ""]


class Build(Result):
    sets: dict[str, SetBuilds]

    def targets(self) -> Iterator[Target]:
        mean = statistics.geometric_mean(builds.time_ratio for builds in self.sets.values())
        yield Target.at_most("build: geometric mean", mean, 0.2, "x bare hnswlib", ", ".join(self.sets))
        for name, builds in self.sets.items():
            yield from builds.targets(name)

    def tables(self) -> Iterator[Table]:
        header = ["set", "builder", "seconds", "peak MB", *(f"queries a second at {recall}" for recall in RECALLS)]
        yield Table("Builds on all cores", header, [row for name in self.sets for row in self.sets[name].rows(name)])


def _build(vectors: VectorSet, builder: Builder) -> tuple[float, int, Saved]:
    """The seconds, the rise of memory in bytes, and the index without its vectors."""
    rise, started = peak_rise(os.getpid()), time.perf_counter()
    index = index_of(vectors, HnswSpec(kind="hnsw", builder=builder))
    seconds, saved = time.perf_counter() - started, save_index(index)
    del saved.arrays["vectors"]
    return seconds, rise(), saved


def _measure(bench: Bench, vectors: VectorSet) -> SetBuilds:
    builders: tuple[Builder, ...] = get_args(Builder)
    # A new process for each build, since memory that an earlier one freed would hide some of the next one's.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        done = {builder: pool.submit(_build, vectors, builder).result() for builder in builders}
    bare_seconds = seconds_of(partial(hnswlib_index, vectors))

    small = VectorSet(vectors.name, vectors.points[:_SMALL], vectors.queries)
    works = {"ours": partial(index_of, small, HnswSpec(kind="hnsw")), "bare": partial(hnswlib_index, small)}
    small_seconds = in_turns({who: partial(seconds_of, work) for who, work in works.items()}, min(3, bench.rounds))

    indexes, truth = {builder: restored(vectors, done[builder][2]) for builder in builders}, vectors.truth(K)
    with pinned(bench.one_core):
        curves = measure_curves({builder: search_of(indexes[builder]) for builder in builders}, truth, bench.rounds)
    return SetBuilds(
        points=len(vectors.points),
        segment_mb=indexes["partitions"].resident_bytes / _MB,
        bare_seconds=bare_seconds,
        built={
            builder: Built(seconds=seconds, peak_mb=rise / _MB, curve=curves[builder])
            for builder, (seconds, rise, _) in done.items()
        },
        small_points=len(small.points),
        small_seconds=statistics.median(small_seconds["ours"]),
        small_bare_seconds=statistics.median(small_seconds["bare"]),
    )


def run(bench: Bench) -> Build:
    return Build(sets={name: _measure(bench, bench.load(name, MOST_POINTS)) for name in bench.set_names})
