"""Recall on request, recall as a target, and live recall, each against the oracle."""

import httpx
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests import oracle
from tests.servers import Server, b64, eventually, ok, refused

POINTS = oracle.clustered(12_000, 256, latent=10, dtype=np.float32)
QUERIES = oracle.clustered(300, 256, seed=1, latent=10, dtype=np.float32)
# Far outside the data, where many points are nearly as near and a narrow walk loses its way.
DRIFTED = 100 * np.random.default_rng(2).normal(size=(300, 256)).astype(np.float32)
TARGET = 0.9


@pytest.fixture(scope="module")
def watchful(tmp_path_factory):
    own = Server(tmp_path_factory.mktemp("live") / "data", env={"VICINO_LIVE_RECALL_SHARE": "1"})
    try:
        yield own.start()
    finally:
        own.close()
    assert "held up" not in own.log.read_text()


@pytest.fixture(scope="module")
def graph(watchful):
    dataset = watchful.create(index={"kind": "hnsw", "m": 8, "ef_construction": 40, "target_recall": TARGET})
    dataset.add(POINTS)
    dataset.build()
    return dataset


def true_recall(dataset, queries, k=10, **options):
    results = dataset.batch("neighbors", queries, k=k, **options)
    return oracle.recall(results, oracle.nearest(queries, POINTS, k)[0]), results[0]["search"]


def metric(server, name, dataset):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and each.labels["dataset"] == dataset.name)


def test_recall_equals_the_oracles_and_stored_points_do_not_flatter_it(graph):
    stored = graph.call("recall", ef_search=[10], sample=300)
    given = graph.call("recall", ef_search=[10, 200], queries=[b64(query) for query in QUERIES])
    assert (stored["source"], given["source"]) == ("stored", "given")
    narrow, wide = given["results"]
    assert narrow["recall"] == pytest.approx(true_recall(graph, QUERIES, ef_search=10)[0])
    assert narrow["recall_ci"][0] < narrow["recall"] < narrow["recall_ci"][1] < wide["recall"]
    assert stored["results"][0]["recall"] <= narrow["recall_ci"][1]


def test_recall_is_fair_to_ties(watchful):
    dataset = watchful.create(index={"kind": "hnsw"})
    dataset.add(np.eye(60))
    dataset.build()
    assert dataset.call("recall", k=3, ef_search=[3], queries=[[0.0] * 60])["results"][0]["recall"] == 1


@pytest.mark.parametrize("k", [1, 10, 50])
def test_a_target_is_reached_and_the_expected_recall_is_true(graph, k):
    for target in (0.8, 0.95, 0.99):
        recall, search = true_recall(graph, QUERIES, k, target_recall=target)
        tolerance = 3 * (target * (1 - target) / len(QUERIES)) ** 0.5
        assert recall >= target - tolerance
        assert recall == pytest.approx(1 if search["exact"] else search["expected_recall"], abs=tolerance)
    assert true_recall(graph, QUERIES, k, target_recall=1.0)[0] == 1


def test_auto_is_exact_on_a_small_dataset_whatever_is_asked(server):
    answer = server.dataset("digits").call("neighbors", id=0, target_recall=0.5)
    assert answer["search"]["exact"]


def test_drift_raises_the_effort_until_the_queries_come_back(watchful, graph):
    def live_after(queries):
        graph.batch("neighbors", queries, k=10)
        return graph.get("stats")["live_recall"] or {"effort_factor": 1, "at_target": None}

    def holds_the_target():
        live = live_after(DRIFTED)
        aimed = live["at_target"]
        return (
            live["effort_factor"] > 1 and aimed and aimed["queries"] >= 200 and aimed["recall_ci"][1] >= TARGET and live
        )

    before, search = true_recall(graph, DRIFTED)
    assert before < TARGET - 0.05 < search["expected_recall"]
    live = eventually(holds_the_target)
    assert live["recall_ci"][0] <= live["recall"] <= live["recall_ci"][1]
    after, search = true_recall(graph, DRIFTED)
    assert after >= TARGET - 0.04
    assert search["exact"] or search["expected_recall"] in (None, pytest.approx(after, abs=0.05))
    assert "raising the effort" in watchful.log.read_text()
    assert metric(watchful, "vicino_effort_factor", graph) > 1
    assert graph.call("recall")["source"] == "live"
    eventually(lambda: live_after(QUERIES)["effort_factor"] == 1)
    assert "easing" in watchful.log.read_text()


def test_every_worker_follows_an_effort_that_one_has_raised(launch):
    server = launch("--workers", 2, env={"VICINO_LIVE_RECALL_SHARE": "1"})
    dataset = server.create(index={"kind": "hnsw", "m": 8, "ef_construction": 40, "target_recall": TARGET})
    dataset.add(POINTS)
    dataset.build()
    calibrated = dataset.neighbors(QUERIES[0], k=10)["search"]["ef_search"]

    def is_raised_on_a_new_connection():
        query = {"vector": b64(DRIFTED[0]), "k": 10}
        search = ok(httpx.post(f"{server.url}{dataset.path}/neighbors", json=query, trust_env=False))["search"]
        return search["exact"] or search["ef_search"] > calibrated

    # One connection, and so one worker, gets all the drifted queries.
    eventually(lambda: dataset.batch("neighbors", DRIFTED, k=10) and "raising the effort" in server.log.read_text())
    eventually(lambda: all(is_raised_on_a_new_connection() for _ in range(20)))


def test_stats_and_metrics_count_requests_and_errors(server, create):
    dataset = create()
    dataset.add(np.eye(3))
    for _ in range(4):
        dataset.neighbors(np.ones(3))
    refused(dataset.post("neighbors", vector=[1.0]))
    stats = dataset.get("stats")
    counted = stats["operations"]["neighbors"]
    assert (counted["count"], counted["errors"], stats["live_recall"]) == (5, 1, None)
    assert 0 < counted["latency_ms"]["p50"] <= counted["latency_ms"]["p99"]
    names = ("vicino_requests_total", "vicino_request_errors_total", "vicino_points")
    assert [metric(server, name, dataset) for name in names] == [6, 1, 3]
