"""Every kind in the registry, under every metric in the table, against a float64 scan."""

from typing import get_args

import numpy as np
import pytest

from tests import oracle
from tests.indexes.kinds import installed
from tests.servers import refused
from vicino import metrics
from vicino.indexes.registry import KINDS
from vicino.spec import INDEX_SPECS, Metric, Strategy

# The metrics that take no scaling need points of their own, and test_metrics.py runs them on every kind.
METRICS = [
    {"metric": name} | ({"p": 3} if metric.takes_exponent else {})
    for name, metric in metrics.METRICS.items()
    if metric.takes_scaling
]
EXACT_KINDS = [kind for kind, index in KINDS.items() if not index.is_approximate]
CASES = [
    pytest.param(kind, metric, id=f"{kind}-{metric['metric']}")
    for kind, spec in INDEX_SPECS.items()
    for metric in METRICS
    if spec.serves(metrics.METRICS[metric["metric"]])
]


def test_the_settings_and_the_registry_name_the_same_kinds_and_metrics():
    assert set(KINDS) == set(INDEX_SPECS) - {"auto"} == set(get_args(Strategy))
    assert set(metrics.METRICS) == set(get_args(Metric))


def check(dataset, points, queries, metric, allowed, k=10, **options):
    results = dataset.batch("neighbors", queries, k=k, **options)
    rows, _ = oracle.nearest(queries, points, k, allowed=allowed, **metric)
    found = oracle.ids_of(results)
    assert found.shape == rows.shape
    assert allowed[found].all()
    true_distances = np.take_along_axis(oracle.distances(queries, points, **metric), found, axis=1)
    np.testing.assert_allclose(oracle.distances_of(results), true_distances, rtol=1e-9, atol=1e-12)
    assert all(result["search"]["exact"] == (result["search"]["strategy"] in EXACT_KINDS) for result in results)
    if all(result["search"]["exact"] for result in results):
        np.testing.assert_array_equal(found, rows)
    else:
        assert oracle.recall(results, rows) >= 0.95
    assert (np.diff(oracle.distances_of(results)) >= 0).all()
    return {result["search"]["strategy"] for result in results}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("kind", "metric"), CASES)
def test_index_agrees_with_the_oracle_through_its_whole_life(create, kind, metric, dtype):
    points, queries = oracle.clustered(2100, 21, dtype=dtype), oracle.clustered(25, 21, seed=1, dtype=dtype)
    groups = np.arange(len(points)) % 50
    metadata = [{"group": int(group)} for group in groups]
    # On so few points a scan is the quickest way to any target recall, so only a fixed effort uses the index.
    fixed = {"effort": 64} if kind in KINDS and KINDS[kind].is_approximate else {}
    dataset = create(index=installed(kind) | fixed, dtype=dtype, **metric)
    dataset.add(points[:2000], metadata=metadata)
    live, expected = np.arange(len(points)) < 2000, {"brute" if kind == "auto" else kind}
    check(dataset, points, queries, metric, live)

    dataset.build()
    assert check(dataset, points, queries, metric, live) == expected
    assert check(dataset, points, queries[:1], metric, live, k=1) == expected
    assert check(dataset, points, queries, metric, live, k=300, exact=True) <= set(EXACT_KINDS)

    dataset.add(points[2000:], metadata=metadata[2000:])
    doomed = np.unique(oracle.nearest(queries, points, 5, **metric)[0])
    dataset.delete(doomed)
    live = ~np.isin(np.arange(len(points)), doomed)
    assert check(dataset, points, queries, metric, live) == expected
    # Each kind has its own scale of effort. The graph's is known, so it is held to a low one.
    effort = {"ef_search": 20} if kind == "hnsw" else {"target_recall": 0.98}
    check(dataset, points, queries, metric, live & (groups < 40), filter={"group": {"$lt": 40}}, **effort)
    check(dataset, points, queries, metric, live & (groups == 7), filter={"group": 7}, k=100)
    check(dataset, points, queries, metric, live & (groups != 3), exclude=np.flatnonzero(groups == 3).tolist())

    info = dataset.build()
    assert [segment["rows"] for segment in info["index_in_use"]["segments"]] == [live.sum()]
    assert check(dataset, points, queries, metric, live) == expected


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("kind", EXACT_KINDS)
def test_ties_come_in_write_order(create, kind, metric):
    random = np.random.default_rng(0)
    points, queries = random.integers(0, 4, (1500, 5)).astype(float), random.integers(0, 4, (30, 5)).astype(float)
    dataset = create(index={"kind": kind}, metric=metric)
    dataset.add(points[:1400])
    dataset.build()
    dataset.add(points[1400:])
    for k in (1, 7, 60):
        found = oracle.ids_of(dataset.batch("neighbors", queries, k=k))
        np.testing.assert_array_equal(found, oracle.nearest(queries, points, k, metric)[0])


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric["metric"])
@pytest.mark.parametrize("hazard", ["outliers", "uneven columns", "tiny", "huge", "far queries"])
def test_the_scan_of_codes_stays_exact(create, metric, hazard):
    points, queries = oracle.clustered(1500, 40), oracle.clustered(12, 40, seed=1)
    if hazard == "outliers":
        points[::300] *= 300
        queries[:3] = points[:900:300] * 1.001
    factor = {"uneven columns": np.logspace(-3, 3, 40), "tiny": 1e-30, "huge": 1e30}.get(hazard, 1)
    points, queries = points * factor, queries * factor * (1e4 if hazard == "far queries" else 1)
    dataset = create(index={"kind": "brute"}, **metric)
    dataset.add(points)
    dataset.build()
    found = oracle.ids_of(dataset.batch("neighbors", queries, k=5))
    np.testing.assert_array_equal(found, oracle.nearest(queries, points, 5, **metric)[0])


@pytest.mark.parametrize(
    ("kind", "metric"), [case for case in CASES if case.values[0] in KINDS and case.values[1]["metric"] != "dot"]
)
def test_values_whose_squares_underflow_get_their_true_neighbours(create, kind, metric):
    points, queries = oracle.clustered(300, 6), oracle.clustered(10, 6, seed=1)
    dataset = create(index=installed(kind), **metric)
    dataset.add(points * 1e-170)
    dataset.build()
    results, (rows, distances) = (
        dataset.batch("neighbors", queries * 1e-170, exact=True),
        oracle.nearest(queries, points, 5, **metric),
    )
    np.testing.assert_array_equal(oracle.ids_of(results), rows)
    unit = 1 if metrics.METRICS[metric["metric"]].unit_length else 1e-170
    np.testing.assert_allclose(oracle.distances_of(results), distances * unit, rtol=1e-9)


def test_a_query_whose_products_would_underflow_is_refused(create):
    dataset = create(metric="dot")
    dataset.add(np.eye(2) * 1e-170)
    assert "at least 1e-150" in refused(dataset.post("neighbors", vector=[0, 1e-170]))
    assert dataset.ids(np.array([0.0, 1.0])) == [1, 0]


@pytest.mark.parametrize("kind", KINDS)
def test_cosine_tells_apart_vectors_that_share_a_large_offset(create, kind):
    points, queries = oracle.clustered(600, 6) + 1e9, oracle.clustered(10, 6, seed=1) + 1e9
    dataset = create(index=installed(kind), metric="cosine")
    dataset.add(points)
    dataset.build()
    # So near the diagonal, the angle is the distance across it over the length along it.
    across = [each - each.mean(axis=1, keepdims=True) for each in (queries, points)]
    rows, gaps = oracle.nearest(*across, 5)
    # A kind that aims at a recall of 0.98 may rightly miss one of these 50, so it gets the effort to miss none.
    results = dataset.batch(
        "neighbors", queries, **({"effort": 600} if dataset.get()["index"].get("target_recall") else {})
    )
    np.testing.assert_array_equal(oracle.ids_of(results), rows)
    np.testing.assert_allclose(oracle.distances_of(results), gaps**2 / (2 * 6e18), rtol=1e-4)
    assert dataset.neighbors(points[3] * 3, k=1)["neighbors"] == [{"id": 3, "distance": 0}]
