"""The sections, in the order that they run."""

from collections.abc import Callable
from typing import NamedTuple

from loadtest.benchmark import (
    beyond_memory,
    build,
    compressed,
    console,
    estimators,
    evaluate,
    exact,
    file_import,
    gpu,
    growth,
    ingest,
    kinds,
    limits,
    memory_speed,
    rebuild,
    recall_history,
    refit,
    release,
    replacement,
    replicas,
    selectivity,
    shards,
    sparse,
    startup,
    target_recall,
    throughput,
    tune,
    walk,
    workers,
)
from loadtest.benchmark.bench import Bench
from loadtest.benchmark.results import Checks, Result


class Section(NamedTuple):
    """`rounds` is the number of turns that each contender gets, unless `--rounds` says otherwise."""

    run: Callable[[Bench], Result]
    result: type[Result] = Checks
    rounds: int = 3


# `rebuild` changes the dataset that the five sections before it share, so it must follow them.
DEFAULT_SECTIONS = {
    "walk": Section(walk.run, walk.Walk),
    "build": Section(build.run, build.Build, rounds=7),
    "exact": Section(exact.run, exact.Exact),
    "estimators": Section(estimators.run, estimators.Estimators),
    "ingest": Section(ingest.run, ingest.Ingest),
    "http": Section(throughput.single, throughput.Single),
    "filter": Section(throughput.filtered, throughput.Filtered),
    "batches": Section(throughput.batches, throughput.Batches),
    "client": Section(throughput.client, throughput.Client),
    "rebuild": Section(rebuild.run, rebuild.Rebuild, rounds=9),
    "growth": Section(growth.growth, growth.Growth),
    "large": Section(growth.large, growth.Large),
}
# The rest run only when `--only` names them. Each measures one feature, and some need another program or checkout.
SECTIONS = DEFAULT_SECTIONS | {
    "replacement": Section(replacement.run, replacement.Replacement),
    "target-recall": Section(target_recall.run),
    "recall-history": Section(recall_history.run),
    "memory-speed": Section(memory_speed.run, memory_speed.MemorySpeed, rounds=7),
    "kinds": Section(kinds.run, kinds.Kinds),
    "compressed": Section(compressed.run, rounds=5),
    "beyond-memory": Section(beyond_memory.run, beyond_memory.BeyondMemory),
    "sparse": Section(sparse.run, rounds=5),
    "gpu": Section(gpu.run, gpu.Gpu),
    "shards": Section(shards.run, shards.Shards, rounds=5),
    "refit": Section(refit.run),
    "evaluate": Section(evaluate.run),
    "tune": Section(tune.accuracy, tune.Tuned, rounds=5),
    "tune-time": Section(tune.speed, rounds=5),
    "selectivity": Section(selectivity.run, rounds=9),
    "import": Section(file_import.run),
    "workers": Section(workers.run, rounds=5),
    "replicas": Section(replicas.run),
    "limits": Section(limits.run, rounds=5),
    "console": Section(console.run, rounds=7),
    "release": Section(release.run, release.Release, rounds=45),
    "startup": Section(startup.run, rounds=9),
}
