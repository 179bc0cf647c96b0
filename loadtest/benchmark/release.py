"""This checkout beside another, such as the last release: single queries over HTTP, and graph search in process.

The other checkout builds each graph, and both search it. They take many short turns, and each turn is compared only
with the other's turn next to it, so that a drift in the machine's speed cancels out.
"""

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from loadtest.benchmark.bench import Bench, K, buckets, fill
from loadtest.benchmark.checkout import THIS_CHECKOUT, Checkout, Walker
from loadtest.benchmark.endpoints import neighbors_endpoint
from loadtest.benchmark.results import Result, Table
from loadtest.benchmark.throughput import RECALL, SET, TENTH, Effort, Filtered, Single, filtered_truth, warm_trial
from loadtest.benchmark.walk import MOST_POINTS, RECALLS
from loadtest.curves import least_ef
from loadtest.peers.builds import built_once
from loadtest.servers import Server
from loadtest.sets import Truth, VectorSet, cache_folder
from loadtest.targets import Target, spread

_FLOOR = 0.95
# Turns cannot cancel a process that happens to be slow for its whole life, so new processes take over this often.
_ROUNDS_PER_LAUNCH = 15
# A turn over HTTP lasts this share of `--seconds`.
_TURN_SHARE = 0.2
_RESAMPLES = 2_000


class Side(BaseModel):
    """One checkout's queries a second, one figure a round, at its own least ef for the recall."""

    effort: Effort
    rounds: list[float] = []


class Pair(BaseModel):
    ours: Side
    theirs: Side

    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.ours.rounds, self.theirs.rounds, strict=True)]

    def interval(self) -> tuple[float, float]:
        """A 95% bootstrap interval for the median of the ratios."""
        resamples = np.random.default_rng(0).choice(self.ratios(), (_RESAMPLES, len(self.ours.rounds)))
        low, high = np.percentile(np.median(resamples, axis=1), [2.5, 97.5])
        return low, high


class Release(Result):
    """`baseline` is the other checkout's commit, and `pairs` go by the work that was timed."""

    baseline: str
    pairs: dict[str, Pair]

    def targets(self) -> Iterator[Target]:
        for work, pair in self.pairs.items():
            detail = "95% interval {:.3f} to {:.3f}, from {} rounds".format(*pair.interval(), len(pair.ratios()))
            yield Target.at_least(work, statistics.median(pair.ratios()), _FLOOR, f"x {self.baseline}", detail)

    def tables(self) -> Iterator[Table]:
        rows: list[list[str | float]] = [
            [work, name, *side.effort, statistics.median(side.rounds), spread(side.rounds)]
            for work, pair in self.pairs.items()
            for name, side in [("this checkout", pair.ours), (self.baseline, pair.theirs)]
        ]
        yield Table("Both checkouts", ["work", "", "ef", "recall", "queries a second", "range"], rows)


class Contender(NamedTuple):
    """One checkout's process at one work. `warm_trial` readies it for an effort, and returns the turn to be timed."""

    tune: Callable[[], Effort]
    warm_trial: Callable[[Effort], Callable[[], float]]


def take_turns(pairs: dict[str, Pair], work: str, ours: Contender, theirs: Contender, rounds: range) -> None:
    """Add rounds to a work's pair. The two go first in alternate rounds, since the order can favour one of them."""
    if work not in pairs:
        pairs[work] = Pair(ours=Side(effort=ours.tune()), theirs=Side(effort=theirs.tune()))
    sides = [(pairs[work].ours, ours), (pairs[work].theirs, theirs)]
    turns = [(side, contender.warm_trial(side.effort)) for side, contender in sides]
    for number in rounds:
        for side, trial in reversed(turns) if number % 2 else turns:
            side.rounds.append(trial())


def _launches(bench: Bench) -> list[range]:
    """The rounds that each new pair of processes takes."""
    return [range(bench.rounds)[at : at + _ROUNDS_PER_LAUNCH] for at in range(0, bench.rounds, _ROUNDS_PER_LAUNCH)]


def _data_folder(baseline: Checkout, name: str, vectors: VectorSet) -> Path:
    def build(path: Path) -> float:
        with baseline.server(path) as server:
            return fill(server, vectors, metadata=buckets(vectors)).build_seconds

    return built_once(f"vicino-{name}", vectors, build).path


def _server_contender(bench: Bench, server: Server, truth: Truth, options: dict[str, Any]) -> Contender:
    endpoint = neighbors_endpoint(server, f"/v1/datasets/{SET}", truth.vectors.queries, **options)
    brief = replace(bench, seconds=bench.seconds * _TURN_SHARE)
    return Contender(partial(endpoint.tuned, bench, truth, RECALL), partial(warm_trial, brief, endpoint))


def _ready(bench: Bench, server: Server) -> Server:
    """A checkout may make an earlier one's graph anew, and must not be timed while it does."""
    while server.call("GET", f"/v1/datasets/{SET}")["status"] == "building":
        time.sleep(0.1)
    server.move_to(bench.one_core)
    return server


def _over_http(bench: Bench, baseline: Checkout, name: str) -> dict[str, Pair]:
    vectors, pairs = bench.load(SET), dict[str, Pair]()
    original = _data_folder(baseline, name, vectors)
    works = {Single.work: (vectors.truth(K), {}), Filtered.work: (filtered_truth(vectors), {"filter": TENTH})}
    for rounds in _launches(bench):
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vicino-bench-")))
            servers = [
                _ready(bench, stack.enter_context(checkout.server(shutil.copytree(original, scratch / str(at)))))
                for at, checkout in enumerate((THIS_CHECKOUT, baseline))
            ]
            for work, (truth, options) in works.items():
                ours, theirs = (_server_contender(bench, server, truth, options) for server in servers)
                take_turns(pairs, work, ours, theirs, rounds)
    return pairs


def _walk_contender(walker: Walker, truth: Truth, recall: float) -> Contender:
    search = partial(walker.search, truth.vectors.name, K)

    def warm(effort: Effort) -> Callable[[], float]:
        search(effort[0])
        return lambda: len(truth.vectors.queries) / search(effort[0])[0]

    return Contender(lambda: least_ef(lambda ef: truth.recall(search(ef)[1]), recall, K), warm)


def _in_process(bench: Bench, baseline: Checkout, name: str) -> dict[str, Pair]:
    truths = {set_name: bench.load(set_name, MOST_POINTS).truth(K) for set_name in bench.set_names}
    cache, pairs = cache_folder("peers", f"vicino-{name}"), dict[str, Pair]()
    with tempfile.TemporaryDirectory(prefix="vicino-bench-") as scratch:
        files = [Path(scratch, f"{set_name}.npz") for set_name in truths]
        for file, truth in zip(files, truths.values(), strict=True):
            np.savez(file, points=truth.vectors.points, queries=truth.vectors.queries)
        # This process has every core, and builds the graphs that are not cached yet before it answers.
        with baseline.walker(files, cache) as builder:
            builder.search(files[0].stem, K, K)
        for rounds in _launches(bench):
            with (
                THIS_CHECKOUT.walker(files, cache, bench.one_core) as our_walker,
                baseline.walker(files, cache, bench.one_core) as their_walker,
            ):
                for (set_name, truth), recall in product(truths.items(), RECALLS):
                    work = f"in process, one thread, {set_name}, recall {recall}"
                    ours, theirs = (_walk_contender(walker, truth, recall) for walker in (our_walker, their_walker))
                    take_turns(pairs, work, ours, theirs, rounds)
    return pairs


def run(bench: Bench) -> Release:
    baseline, name = bench.start_comparing("release")
    return Release(baseline=name, pairs=_over_http(bench, baseline, name) | _in_process(bench, baseline, name))
