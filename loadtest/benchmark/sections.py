"""The sections, in the order that they run."""

from collections.abc import Callable
from typing import NamedTuple

from loadtest.benchmark import exact, growth, ingest, rebuild, serving, walk
from loadtest.benchmark.bench import Bench
from loadtest.benchmark.results import Result


class Section(NamedTuple):
    run: Callable[[Bench], Result]
    result: type[Result]


# `rebuild` changes the dataset that the five before it share.
SECTIONS = {
    "walk": Section(walk.run, walk.Walk),
    "exact": Section(exact.run, exact.Exact),
    "ingest": Section(ingest.run, ingest.Ingest),
    "http": Section(serving.single, serving.Single),
    "filter": Section(serving.filtered, serving.Filtered),
    "batches": Section(serving.batches, serving.Batches),
    "client": Section(serving.client, serving.Client),
    "rebuild": Section(rebuild.run, rebuild.Rebuild),
    "growth": Section(growth.growth, growth.Growth),
    "large": Section(growth.large, growth.Large),
}
