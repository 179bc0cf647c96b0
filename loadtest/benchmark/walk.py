"""Graph search in process, on one thread, at equal recall."""

from collections.abc import Iterator

from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.results import Result, Table
from loadtest.curves import Curve, measure_curves, speed_at
from loadtest.in_process import graph_of, search_of
from loadtest.peers.graphs import OPTIONAL, hnswlib_settings
from loadtest.servers import pinned
from loadtest.targets import Target, figure, geometric_mean, mean_and_least

RECALLS = (0.95, 0.98)
# The peers' graphs of all of sift take longer to build than everything else here takes to run.
MOST_POINTS = 300_000
_FLOORS = {"SymphonyQG": (1.15, 0.9), "hnswlib": (3.5, 2.3)}
"""Of the ratios to a peer: for their geometric mean, and for the least."""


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

    def _ratios(self, name: str, peer: str) -> dict[str, float]:
        """For each set and recall that the peer took part in and reached."""
        return {
            f"{on} at {recall}": self._best(on, name, recall)[0] / theirs
            for on in self.curves
            for recall in RECALLS
            if peer in self.curves[on] and (theirs := self._best(on, peer, recall)[0])
        }

    def targets(self) -> Iterator[Target]:
        work = "in process, one thread, recall 0.95 and 0.98"
        for peer, floors in _FLOORS.items():
            yield from mean_and_least(work, self._ratios("Vicino", peer), peer, *floors)

    def tables(self) -> Iterator[Table]:
        columns = [(set_name, recall) for set_name in self.curves for recall in RECALLS]
        yield Table(
            "In process, one thread: queries a second",
            ["", *(f"{name} ({self.points[name]:,}) at {recall}" for name, recall in columns), "Vicino's mean ratio"],
            [
                [
                    name,
                    *(self._cell(on, name, recall) for on, recall in columns),
                    geometric_mean(self._ratios("Vicino", name).values()),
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
