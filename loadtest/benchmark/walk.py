"""Graph search in process, on one thread, at equal recall."""

import statistics
from collections.abc import Iterator

from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.results import Result, Table
from loadtest.curves import Curve, measure_curves, speed_at
from loadtest.in_process import graph_of, search_of
from loadtest.peers.graphs import OPTIONAL, hnswlib_search
from loadtest.servers import pinned
from loadtest.targets import Target

RECALLS = (0.95, 0.98)
# Four graphs of all of sift take longer to build than everything else here takes to run.
MOST_POINTS = 300_000


class Walk(Result):
    points: dict[str, int]
    curves: dict[str, dict[str, Curve]]

    def _ratios(self, name: str) -> dict[str, float]:
        """To hnswlib, for each set and recall."""
        return {
            f"{set_name} at {recall}": speed_at(curves[name], recall) / speed_at(curves["hnswlib"], recall)
            for set_name, curves in self.curves.items()
            for recall in RECALLS
        }

    def _mean_ratio(self, name: str) -> float:
        ratios = self._ratios(name).values()
        return statistics.geometric_mean(ratios) if all(ratios) else 0.0

    def targets(self) -> Iterator[Target]:
        ratios, work = self._ratios("Vicino"), "in process, one thread, recall 0.95 and 0.98"
        yield Target.at_least(
            f"{work}: geometric mean", self._mean_ratio("Vicino"), 3.5, "x hnswlib", ", ".join(self.curves)
        )
        yield Target.at_least(
            f"{work}: the least", min(ratios.values()), 2.3, "x hnswlib", min(ratios, key=ratios.__getitem__)
        )

    def tables(self) -> Iterator[Table]:
        columns = [(set_name, recall) for set_name in self.curves for recall in RECALLS]
        yield Table(
            "In process, one thread: queries a second",
            ["", *(f"{name} ({self.points[name]:,}) at {recall}" for name, recall in columns), "mean ratio to hnswlib"],
            [
                [
                    name,
                    *(speed_at(self.curves[on][name], recall) or "not reached" for on, recall in columns),
                    self._mean_ratio(name),
                ]
                for name in next(iter(self.curves.values()))
            ],
        )


def run(bench: Bench) -> Walk:
    walk = Walk(points={}, curves={})
    if bench.reuse:
        bench.notes.append("Vicino's graphs were kept from an earlier run")
    for name in bench.set_names:
        vectors = bench.load(name, MOST_POINTS)
        searches = {"Vicino": search_of(graph_of(vectors, bench.reuse)), "hnswlib": hnswlib_search(vectors)}
        searches |= {peer: search(vectors) for peer, (module, search) in OPTIONAL.items() if bench.has(peer, module)}
        truth = vectors.truth(K)
        with pinned(bench.one_core):
            walk.curves[name], walk.points[name] = measure_curves(searches, truth, bench.rounds), len(vectors.points)
    return walk
