"""`target_recall` on held-out queries: the recall that it reaches, and its time beside the best fixed ef."""

import argparse
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from statistics import median
from typing import Any

import numpy as np

from loadtest import sets, upload
from loadtest.servers import Vicino
from loadtest.targets import Target, show

TARGETS, KS, PASSING_PERCENTS = (0.90, 0.95, 0.99), (1, 10, 100), (50, 10)
_TOLERANCE, _SLOWDOWN, _LARGEST_EF, _TIMED_QUERIES, _TIMINGS = 0.01, 1.5, 2_000, 200, 3


class Subject:
    """One set, loaded and indexed."""

    def __init__(self, server: Vicino, name: str, data: sets.VectorSet) -> None:
        self._server, self._name, self._data = server, name, data
        self._queries = [upload.base64_of(query) for query in data.queries]
        self._path = upload.create(server.http, name, index={"kind": "hnsw"})
        self._lots = np.random.default_rng(0).integers(100, size=len(data.points))
        upload.upload(server.http, name, data.points, metadata=[{"lot": lot} for lot in self._lots.tolist()])
        upload.build(server.http, name)

    def _ask(self, truth: sets.Truth, **options: Any) -> tuple[float, int | None]:
        """The recall, and the ef that was used; None for exact search."""
        body = {"vectors": self._queries, **options}
        results = self._server.call("POST", f"{self._path}/neighbors/batch", body)["results"]
        found = [[neighbor["id"] for neighbor in result["neighbors"]] for result in results]
        return truth.recall(found), results[0]["search"]["ef_search"]

    def _microseconds(self, k: int, efs: list[int | None]) -> list[float]:
        """Of the search alone, one query at a time, with the efforts taking turns."""
        body = {"k": k, "queries": self._queries[:_TIMED_QUERIES], "ef_search": [ef or k for ef in efs] * _TIMINGS}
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


def measure(names: list[str], size: int, queries: int) -> Iterator[Target]:
    for name in names:
        # Live recall would correct the very calibration that is being judged.
        with Vicino(env={"VICINO_LIVE_RECALL_SHARE": "0"}) as server:
            subject = Subject(server, name, sets.load(name, size, queries))
            for k in KS:
                yield from subject.unfiltered(k)
            for percent in PASSING_PERCENTS:
                yield from subject.filtered(percent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=sets.NAMES, default=list(sets.NAMES))
    parser.add_argument("--size", type=int, default=100_000, help="the most points to take from a set")
    parser.add_argument("--queries", type=int, default=1_000)
    arguments = parser.parse_args()
    raise SystemExit(not show(measure(arguments.sets, arguments.size, arguments.queries)))


if __name__ == "__main__":
    main()
