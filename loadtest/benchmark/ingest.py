"""From the first upload until every point is indexed, against hnswlib's bare build on the same cores."""

from collections.abc import Iterator

from pydantic import BaseModel

from loadtest.benchmark.bench import Bench, Served, buckets
from loadtest.benchmark.results import Result, Table
from loadtest.benchmark.throughput import SET as CHROMA_SET
from loadtest.peers import chroma
from loadtest.peers.graphs import hnswlib_build
from loadtest.targets import Target, figure


class Timing(BaseModel):
    """In seconds."""

    name: str
    points: int
    upload: float
    build: float
    hnswlib: float
    chroma: float | None = None

    @classmethod
    def of(cls, served: Served) -> "Timing":
        name, points, bare = served.vectors.name, len(served.vectors.points), hnswlib_build(served.vectors).seconds
        return cls(name=name, points=points, upload=served.upload_seconds, build=served.build_seconds, hnswlib=bare)

    def target(self) -> Target:
        detail = (
            f"{figure(self.upload)} s to upload and {figure(self.build)} s to index, against {figure(self.hnswlib)} s"
        )
        work, ratio = f"upload until indexed, {self.name} ({self.points:,})", (self.upload + self.build) / self.hnswlib
        return Target.at_most(work, ratio, 0.4, "x hnswlib's build", detail)


class Ingest(Result):
    timings: list[Timing]

    def targets(self) -> Iterator[Target]:
        return map(Timing.target, self.timings)

    def tables(self) -> Iterator[Table]:
        header = ["set", "points", "Vicino over HTTP", "hnswlib's bare build", "Chroma over HTTP"]
        rows: list[list[str | float]] = [
            [each.name, each.points, each.upload + each.build, each.hnswlib, each.chroma or "not run"]
            for each in self.timings
        ]
        yield Table("Upload until indexed: seconds", header, rows)


def run(bench: Bench) -> Ingest:
    """Sift is left to the section `large`, which uploads it once for all its figures."""
    timings = []
    for served in [bench.served(name) for name in bench.set_names if name != "sift"]:
        timings.append(Timing.of(served))
        if served.vectors.name == CHROMA_SET and bench.has("Chroma", "chroma", chroma.installed):
            timings[-1].chroma = chroma.filled(served.vectors, buckets(served.vectors)).seconds
    return Ingest(timings=timings)
