"""What can wreck a graph or its codes."""

import numpy as np
import pytest

from tests import oracle


def graph_of(create, points, columns=None, **settings):
    dataset = create(index={"kind": "hnsw"}, **settings)
    dataset.add(points, **columns or {})
    return dataset, dataset.build()["index_in_use"]["segments"][0]["walks_on"]


def recall_of(dataset, queries, points, k=10, metric="euclidean", allowed=None, **options):
    results = dataset.batch("neighbors", queries, k=k, **options)
    assert "hnsw" in {result["search"]["strategy"] for result in results}
    return oracle.recall(results, oracle.nearest(queries, points, k, metric, allowed=allowed)[0])


def test_ef_search_is_chosen_by_each_request_and_raised_to_k(create):
    points, queries = oracle.clustered(5000, 32, latent=24), oracle.clustered(50, 32, seed=1, latent=24)
    dataset, _ = graph_of(create, points)
    assert recall_of(dataset, queries, points, ef_search=10) < 0.95 < recall_of(dataset, queries, points, ef_search=200)
    answer = dataset.neighbors(queries[0], k=2000, ef_search=40)
    assert len({neighbor["id"] for neighbor in answer["neighbors"]}) == 2000
    assert (answer["search"]["strategy"], answer["search"]["ef_search"]) == ("hnsw", 2000)


def test_copies_of_one_vector_cost_no_recall_and_are_all_found(create):
    distinct = oracle.clustered(2000, 16)
    points = np.vstack([np.zeros((1000, 16)), distinct])
    dataset, _ = graph_of(create, points)
    found = oracle.ids_of(dataset.batch("neighbors", distinct, k=1))[:, 0]
    assert (found == np.arange(1000, 3000)).mean() >= 0.999
    dataset.delete([0, 1, 5])
    assert dataset.ids(np.zeros(16), k=997) == [2, 3, 4, *range(6, 1000)]


@pytest.mark.parametrize("builder", ["hnswlib", "partitions"])
def test_every_node_can_be_reached_in_a_graph_with_few_links(create, builder):
    centers = np.random.default_rng(0).normal(size=(40, 8)) * 100
    points = centers.repeat(30, axis=0) + oracle.clustered(1200, 8)
    dataset = create(index={"kind": "hnsw", "m": 2, "ef_construction": 2, "builder": builder})
    dataset.add(points)
    dataset.build()
    for answer in dataset.batch("neighbors", centers[:5], k=1200):
        assert (len(answer["neighbors"]), answer["search"]["strategy"]) == (1200, "hnsw")


def test_one_very_long_vector_does_not_flatten_the_codes(create):
    points, queries = oracle.clustered(3000, 48), oracle.clustered(50, 48, seed=1)
    points[7] *= 300
    dataset, walks_on = graph_of(create, points)
    assert walks_on == "codes"
    assert recall_of(dataset, queries, points) >= 0.99
    assert recall_of(dataset, queries * 1e3, points) >= 0.9


def test_the_walk_uses_floats_where_codes_would_lose_recall(create):
    both = oracle.clustered(3050, 16)
    both[:, 0] = np.random.default_rng(0).integers(0, 3, len(both)) * 1e5
    dataset, walks_on = graph_of(create, both[:3000])
    assert walks_on == "floats"
    assert recall_of(dataset, both[3000:], both[:3000]) >= 0.98


@pytest.mark.parametrize("factor", [1e-25, 1e25])
def test_tiny_and_huge_values_make_a_sound_graph(create, factor):
    points, queries = oracle.clustered(1500, 12) * factor, oracle.clustered(30, 12, seed=1) * factor
    assert recall_of(graph_of(create, points)[0], queries, points) >= 0.99


def test_whole_numbered_data_gets_its_true_distances(create):
    both = np.rint(oracle.clustered(2030, 70) * 9 + 120).clip(0, 255).astype(np.float32)
    both[5] = 900
    points, queries = both[:2000], np.vstack([both[2000:], both[2000:] + np.float32(0.25), both[5:6] - 1])
    results = graph_of(create, points)[0].batch("neighbors", queries, k=10)
    expected = np.take_along_axis(oracle.distances(queries, points), oracle.ids_of(results), axis=1)
    np.testing.assert_allclose(oracle.distances_of(results), expected, rtol=1e-12)
    assert oracle.recall(results, oracle.nearest(queries, points, 10)[0]) >= 0.98


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_wide_vectors_are_walked_on_a_sketch_also_after_an_extension(create, metric):
    both = oracle.clustered(6_140, 200, latent=12, dtype=np.float32) + 3
    points, queries = both[:6_100], both[6_100:]
    halves = [{"half": row % 2} for row in range(len(points))]
    dataset, walks_on = graph_of(create, points[:6_000], {"metadata": halves}, metric=metric)
    assert walks_on == "sketch"
    dataset.add(points[6_000:], metadata=halves[6_000:])
    assert dataset.build()["index_in_use"]["segments"] == [
        {"kind": "hnsw", "rows": 6_100, "dead_rows": 0, "walks_on": "sketch", "builder": "hnswlib"}
    ]
    assert recall_of(dataset, queries, points, metric=metric) >= 0.99
    even = np.arange(len(points)) % 2 == 0
    assert recall_of(dataset, queries, points, 5, metric, even, filter={"half": 0}, ef_search=20) >= 0.95


@pytest.mark.parametrize("positive", [False, True])
def test_dot_finds_short_vectors_too(create, positive):
    points, queries = oracle.clustered(4000, 24, latent=16), oracle.clustered(30, 24, seed=1, latent=16)
    if positive:
        points, queries = np.abs(points), np.abs(queries)
    points *= np.random.default_rng(0).lognormal(0, 0.6, (4000, 1))
    points[9] = 0
    dataset, _ = graph_of(create, points, metric="dot")
    for k in (1, 10, 500):
        assert recall_of(dataset, queries, points, k, "dot") >= 0.95


@pytest.mark.parametrize("metric", ["euclidean", "dot"])
def test_a_query_gets_the_same_answer_alone_as_beside_others(create, metric):
    points, queries = oracle.clustered(5000, 128, latent=24), oracle.clustered(11, 128, seed=1, latent=24)
    # The codes cannot hold this one, so it walks on the floats among others that do not.
    queries[3] *= 1e4
    dataset, _ = graph_of(create, points, metric=metric)
    for dead in ([], range(0, 5000, 3)):
        dataset.delete(list(dead) or [5000])
        together = oracle.ids_of(dataset.batch("neighbors", queries, k=10, ef_search=10)).tolist()
        assert together == [dataset.ids(query, k=10, ef_search=10) for query in queries]
