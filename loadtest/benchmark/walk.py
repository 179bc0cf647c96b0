"""Graph search in process, on one thread, at equal recall."""

import statistics
from collections.abc import Iterator

from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.results import Result, Table
from loadtest.curves import Curve, measure_curves, speed_at
from loadtest.in_process import graph_of, search_of
from loadtest.peers.graphs import OPTIONAL, hnswlib_settings
from loadtest.servers import pinned
from loadtest.targets import Target, figure

RECALLS = (0.95, 0.98)
# Seven graphs of all of sift take longer to build than everything else here takes to run.
MOST_POINTS = 300_000


class Walk(Result):
    """`curves` go by set, contender and build setting. A contender is credited with its best at each recall."""

    points: dict[str, int]
    curves: dict[str, dict[str, dict[str, Curve]]]

    def _best(self, set_name: str, name: str, recall: float) -> tuple[float, str]:
        return max((speed_at(curve, recall), setting) for setting, curve in self.curves[set_name][name].items())

    def best_curves(self, set_name: str) -> dict[str, Curve]:
        """One for each contender: that of its best setting at the higher recall."""
        settings = {name: self._best(set_name, name, RECALLS[-1])[1] for name in self.curves[set_name]}
        return {f"{name}, {setting}": self.curves[set_name][name][setting] for name, setting in settings.items()}

    def _cell(self, set_name: str, name: str, recall: float) -> str:
        speed, setting = self._best(set_name, name, recall)
        return f"{figure(speed)} ({setting})" if speed else "not reached"

    def _ratios(self, name: str) -> dict[str, float]:
        """To hnswlib, for each set and recall."""
        return {
            f"{on} at {recall}": self._best(on, name, recall)[0] / self._best(on, "hnswlib", recall)[0]
            for on in self.curves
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
                [name, *(self._cell(on, name, recall) for on, recall in columns), self._mean_ratio(name)]
                for name in next(iter(self.curves.values()))
            ],
        )


def run(bench: Bench) -> Walk:
    walk = Walk(points={}, curves={})
    if bench.reuse:
        bench.notes.append("Vicino's graphs were kept from an earlier run")
    for name in bench.set_names:
        vectors = bench.load(name, MOST_POINTS)
        built = {
            "Vicino": {"defaults": search_of(graph_of(vectors, bench.reuse))},
            "hnswlib": hnswlib_settings(vectors),
        }
        built |= {peer: settings(vectors) for peer, (module, settings) in OPTIONAL.items() if bench.has(peer, module)}
        searches = {(who, setting): search for who in built for setting, search in built[who].items()}
        truth = vectors.truth(K)
        with pinned(bench.one_core):
            curves = measure_curves(searches, truth, bench.rounds)
        walk.curves[name] = {who: {setting: curves[who, setting] for setting in built[who]} for who in built}
        walk.points[name] = len(vectors.points)
    return walk
