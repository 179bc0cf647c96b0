"""`target_recall` on held-out queries: the recall that it reaches, and its time beside the best fixed ef."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from statistics import median
from typing import Any

import numpy as np

from loadtest import sets, upload
from loadtest.benchmark.bench import Bench, fill
from loadtest.benchmark.endpoints import batch_answers, neighbor_ids
from loadtest.benchmark.results import Checks
from loadtest.servers import Vicino
from loadtest.targets import Target

TARGETS, KS, PASSING_PERCENTS = (0.90, 0.95, 0.99), (1, 10, 100), (50, 10)
_TOLERANCE, _SLOWDOWN, _LARGEST_EF, _TIMED_QUERIES = 0.01, 1.5, 2_000, 200
_MOST_POINTS = 100_000


class Subject:
    """One set, loaded and indexed."""

    def __init__(self, server: Vicino, data: sets.VectorSet, rounds: int) -> None:
        self._server, self._name, self._data, self._rounds = server, data.name, data, rounds
        self._lots = np.random.default_rng(0).integers(100, size=len(data.points))
        self._path = fill(server, data, metadata=[{"lot": lot} for lot in self._lots.tolist()]).path

    def _ask(self, truth: sets.Truth, **options: Any) -> tuple[float, int | None]:
        """The recall, and the ef that was used; None for exact search."""
        answers = batch_answers(self._server, self._path, self._data.queries, **options)
        return truth.recall(list(map(neighbor_ids, answers))), answers[0]["search"]["ef_search"]

    def _microseconds(self, k: int, efs: list[int | None]) -> list[float]:
        """A query's time at each ef, as the server measures it without HTTP. The efs take turns."""
        queries = list(map(upload.base64_of, self._data.queries[:_TIMED_QUERIES]))
        body = {"k": k, "queries": queries, "ef_search": [ef or k for ef in efs] * self._rounds}
        report = self._server.call("POST", f"{self._path}/recall", body)
        rates = [median(result["qps"] for result in report["results"][at :: len(efs)]) for at in range(len(efs))]
        return [1e6 / (rate if ef else report["exact"]["qps"]) for ef, rate in zip(efs, rates, strict=True)]

    def unfiltered(self, k: int) -> Iterator[Target]:
        truth, efs = self._data.truth(k), range(k, _LARGEST_EF)
        recall_at = cache(lambda ef: self._ask(truth, k=k, ef_search=ef)[0])
        for target in TARGETS:
            work, (recall, chosen) = f"{self._name}, k={k}, {target}", self._ask(truth, k=k, target_recall=target)
            enough = k
            while enough < efs.stop and recall_at(enough) < target:
                enough *= 2
            at = bisect_left(efs, target, hi=min(enough - k, len(efs)), key=recall_at)
            best = efs[at] if at < len(efs) else None
            ours, fixed = self._microseconds(k, [chosen, best])
            detail = f"ef {chosen or 'exact'}: {ours:.0f} us; ef {best or 'exact'}: {fixed:.0f} us"
            yield Target.at_least(f"{work}: recall", recall, target - _TOLERANCE)
            yield Target.at_most(f"{work}: time", ours / fixed, _SLOWDOWN, "x the best fixed ef", detail)

    def filtered(self, percent: int, k: int = 10) -> Iterator[Target]:
        truth = self._data.truth(k, self._lots < percent)
        for target in TARGETS:
            recall, ef = self._ask(truth, k=k, target_recall=target, filter={"lot": {"$lt": percent}})
            work = f"{self._name}, k={k}, {target}, {percent}% pass a filter: recall"
            yield Target.at_least(work, recall, target - _TOLERANCE, detail=f"ef {ef or 'exact'}")


def _targets(bench: Bench) -> Iterator[Target]:
    for name in bench.set_names:
        # Live recall would correct the very calibration that is being judged.
        with Vicino(env={"VICINO_LIVE_RECALL_SHARE": "0"}) as server:
            subject = Subject(server, bench.load(name, _MOST_POINTS), bench.rounds)
            for k in KS:
                yield from subject.unfiltered(k)
            for percent in PASSING_PERCENTS:
                yield from subject.filtered(percent)


def run(bench: Bench) -> Checks:
    return Checks.of(_targets(bench))
