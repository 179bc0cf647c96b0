"""Which search runs, as the reply's `strategy` shows it."""

import numpy as np
import pytest

from tests import oracle

COUNT = 12_000


@pytest.fixture(scope="module")
def points():
    return oracle.clustered(COUNT, 8)


@pytest.fixture(scope="module")
def graph(server, points):
    dataset = server.create(index={"kind": "hnsw", "ef_construction": 48, "ef_search": 16})
    dataset.add(points, metadata=[{"lot": row % 100, "x": x} for row, x in enumerate(points[:, 0].tolist())])
    dataset.build()
    yield dataset
    dataset.drop()


def strategy_for(dataset, query, **options):
    answer = dataset.neighbors(query, k=3, **options)
    assert len(answer["neighbors"]) == 3
    assert answer["search"]["exact"] == (answer["search"]["strategy"] != "hnsw")
    return answer["search"]["strategy"]


def test_a_wide_filter_is_walked_and_a_narrow_one_scanned(graph, points):
    assert strategy_for(graph, points[0], filter={"lot": {"$lt": 50}}) == "hnsw"
    assert strategy_for(graph, points[0], filter={"lot": 3}) == "brute"


def test_a_walk_that_finds_too_few_gives_way_to_the_scan(graph, points):
    farthest, passing = points[points[:, 0].argmin()], points[:, 0] > 0
    assert strategy_for(graph, farthest, filter={"x": {"$gt": 0}}) == "brute"
    expected = oracle.nearest(farthest, points, 3, allowed=passing)[0][0].tolist()
    assert graph.ids(farthest, k=3, filter={"x": {"$gt": 0}}) == expected


def test_a_target_that_no_walk_can_promise_is_scanned(graph, points):
    assert strategy_for(graph, points[0], target_recall=1) == "brute"


def test_expected_recall_is_given_only_where_it_was_measured(graph):
    assert 0.8 < graph.neighbors(np.zeros(8))["search"]["expected_recall"] <= 1
    assert graph.neighbors(np.zeros(8), filter={"lot": {"$lt": 50}})["search"]["expected_recall"] is None
    assert graph.neighbors(np.zeros(8), k=500)["search"]["expected_recall"] is None
