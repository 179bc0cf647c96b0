"""`expected_recall` beside the truth while a real set is inserted cluster by cluster, and then loses a cluster."""

from collections.abc import Iterator

import numpy as np
from sklearn.cluster import KMeans

import vicino
from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.endpoints import neighbor_ids
from loadtest.benchmark.results import Checks
from loadtest.sets import VectorSet
from loadtest.targets import Target
from vicino.arrays import Bools
from vicino.client.options import Search
from vicino.in_process import InProcessClient

_CLUSTERS, _CLUSTERED_ROWS, _MOST_POINTS = 6, 5_000, 60_000
# The set's own queries are too few once they are cut down to one cluster's, so more are held out of its points.
_ROWS_PER_QUERY = 10
_TOLERANCE = 0.01
_EFFORTS: list[Search] = [{"ef_search": 12}, {"ef_search": 40}, {"target_recall": 0.9}, {"target_recall": 0.98}]


def _measured(engine: InProcessClient, data: VectorSet, live: Bools) -> Iterator[tuple[Search, float | None, float]]:
    """Each effort, its claim (None where there is none), and the true recall."""
    truth = data.truth(K, live)
    for effort in _EFFORTS:
        options: Search = {**effort, "k": K}
        answers = engine.neighbors_batch(data.name, data.queries, **options)
        yield effort, answers[0]["search"]["expected_recall"], truth.recall(list(map(neighbor_ids, answers)))


def _targets(whole: VectorSet) -> Iterator[Target]:
    held = len(whole.points) // _ROWS_PER_QUERY
    points, queries = whole.points[held:], whole.points[:held]
    clusters = KMeans(_CLUSTERS, random_state=0).fit(points[:_CLUSTERED_ROWS])
    of_points, of_queries = clusters.predict(points), clusters.predict(queries)
    measured: list[tuple[Search, float | None, float]] = []
    # Live recall would correct the very calibration that is being judged.
    with vicino.open(live_recall_share=0) as engine:
        engine.create(whole.name, index={"kind": "hnsw"})

        def measure(present: list[int]) -> None:
            data = VectorSet(whole.name, points, queries[np.isin(of_queries, present)])
            measured.extend(_measured(engine, data, np.isin(of_points, present)))

        for cluster in range(_CLUSTERS):
            rows = np.flatnonzero(of_points == cluster)
            engine.upsert(whole.name, points[rows], ids=rows)
            engine.build(whole.name)
            measure(list(range(cluster + 1)))
        smallest = int(np.bincount(of_points).argmin())
        engine.delete(whole.name, np.flatnonzero(of_points == smallest))
        measure([cluster for cluster in range(_CLUSTERS) if cluster != smallest])
    excess = [claim - recall for _, claim, recall in measured if claim is not None]
    detail = f"{len(excess)} claims, {np.mean(excess):+.4f} on average" if excess else "no claims"
    yield Target.at_most(f"{whole.name}: claim less truth, at worst", max(excess, default=0), _TOLERANCE, detail=detail)
    short = [effort["target_recall"] - recall for effort, _, recall in measured if "target_recall" in effort]
    yield Target.at_most(f"{whole.name}: target less truth, at worst", max(short), _TOLERANCE)


def run(bench: Bench) -> Checks:
    return Checks.of(target for name in bench.set_names for target in _targets(bench.load(name, _MOST_POINTS)))
