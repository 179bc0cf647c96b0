"""The options of a neighbour query, and faults that users of other systems met."""

import numpy as np
import pytest

from tests import oracle
from tests.servers import b64, refused

KINDS = ["brute", "kd_tree", "ball_tree", "hnsw"]


@pytest.fixture(params=KINDS)
def indexed(request, create):
    def make(points, metric="euclidean", **columns):
        dataset = create(index={"kind": request.param}, metric=metric)
        dataset.add(np.array(points, float), **columns)
        dataset.build()
        return dataset

    return make


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("manhattan", [7, 6, 6, 7]), ("euclidean", [5, 5.099, 4.472, 6.083]), ("chebyshev", [4, 5, 4, 6])],
)
def test_the_textbook_distances(indexed, metric, expected):
    found = indexed([[3, 4], [5, 1], [-4, 2], [1, 6]], metric).call("neighbors", vector=[0, 0])["neighbors"]
    assert [each["distance"] for each in sorted(found, key=lambda each: each["id"])] == pytest.approx(
        expected, abs=5e-4
    )


def test_a_filter_and_a_delete_leave_the_one_point_that_qualifies(indexed):
    dataset = indexed(oracle.clustered(10, 3), metadata=[{"kept": row in (2, 7)} for row in range(10)])
    dataset.delete([2])
    assert dataset.ids(np.zeros(3), k=2, filter={"kept": True}) == [7]


@pytest.mark.parametrize("deleted", [10, 150])
def test_deleting_the_nearest_does_not_shorten_the_answer(indexed, deleted):
    points, query = oracle.clustered(1000, 12), np.zeros(12)
    dataset, order = indexed(points), oracle.nearest(query, points, 1000)[0][0]
    dataset.delete(order[:deleted])
    found = dataset.ids(query, k=10, ef_search=10)
    assert len(found) == 10
    assert set(found) <= set(order[deleted : deleted + 30])


def test_a_deleted_id_can_come_back(indexed):
    dataset = indexed([[1.1], [2.1], [3.1]])
    dataset.delete([0])
    dataset.add(np.array([[1.2]]), id=[0])
    assert dataset.ids(np.zeros(1), k=3) == [0, 1, 2]


def test_an_upsert_after_a_delete_leaves_one_point(indexed):
    dataset = indexed([[1], [2]], id="AB")
    dataset.delete(["B"])
    dataset.add(np.array([[5.0]]), id="A")
    assert dataset.neighbors(np.zeros(1), include=["vector"])["neighbors"] == [
        {"id": "A", "distance": 5, "vector": [5]}
    ]


def test_large_offsets_lose_no_precision(indexed):
    assert indexed([[10000], [10001]]).call("neighbors", id=0)["neighbors"] == [{"id": 1, "distance": 1.0}]
    grid = np.mgrid[:25, :25].reshape(2, -1).T.astype(float)
    queries = grid[::37] + np.array([0.3, 0.1])
    found = indexed(grid + 1e6).batch("neighbors", queries + 1e6, k=3)
    np.testing.assert_array_equal(oracle.ids_of(found), oracle.nearest(queries, grid, 3)[0])


def test_equidistant_points_come_in_write_order(indexed):
    dataset = indexed(np.vstack([np.eye(10), -np.eye(10)]))
    assert [dataset.ids(np.zeros(10), k=k) for k in (5, 20)] == [list(range(5)), list(range(20))]
    assert dataset.ids(np.zeros(10), k=5, exclude=list(range(5))) == list(range(5, 10))
    dataset.patch([{"id": 1, "label": "patched"}])
    dataset.add(np.eye(10)[:1], id=[0])
    assert dataset.ids(np.zeros(10), k=20) == [*range(1, 20), 0]


def test_a_zero_vector_is_at_cosine_distance_one(indexed):
    dataset = indexed([[0, 0], [1, 1], [-1, 0]], "cosine")
    found = dataset.call("neighbors", vector=[2, 2])["neighbors"]
    assert [(each["id"], each["distance"]) for each in found[:2]] == [(1, 0), (0, 1)]
    assert [each["distance"] for each in dataset.call("neighbors", vector=[0, 0])["neighbors"]] == [1, 1, 1]


def test_a_vector_that_centring_makes_zero_is_at_cosine_distance_one(create):
    dataset = create(metric="cosine", scaler="standard")
    dataset.add(np.array([[2.0, 2], [1, 1], [3, 3]]))
    found = dataset.call("neighbors", vector=[4, 4])["neighbors"]
    assert [each["id"] for each in found] == [2, 0, 1]
    assert found[1]["distance"] == 1


def test_a_radius_is_inclusive_and_overrides_the_default_k(indexed):
    dataset, origin = indexed(np.arange(400)[:, None]), np.zeros(1)
    answer = dataset.neighbors(origin, radius=300)
    assert ([each["id"] for each in answer["neighbors"]], answer["truncated"]) == (list(range(301)), False)
    assert dataset.ids(origin, radius=300, k=2) == [0, 1]
    assert dataset.ids(origin, radius=1, k=5) == [0, 1]
    results = dataset.call("neighbors/batch", ids=[0, 200], radius=1)["results"]
    assert [[each["id"] for each in result["neighbors"]] for result in results] == [[1], [199, 201]]
    assert refused(dataset.post("neighbors", id=0, radius=-1)).startswith("radius:")


def test_a_radius_says_when_it_was_cut_short(create):
    dataset = create()
    dataset.add(np.arange(10_001.0)[:, None])
    for radius, truncated in ((9_999, False), (10_000, True)):
        answer = dataset.call("neighbors", vector=[0], radius=radius)
        assert (len(answer["neighbors"]), answer["truncated"]) == (10_000, truncated)


def test_a_stored_point_is_left_out_of_its_own_answer_but_its_copies_are_not(indexed):
    dataset = indexed([[1], [1], [1], [9]])
    results = dataset.call("neighbors/batch", ids=[0, 2, "3"], k=1)["results"]
    assert oracle.ids_of(results).tolist() == [[1], [0], [0]]
    assert len(dataset.call("neighbors", id=3, k=10)["neighbors"]) == 3
    assert refused(dataset.post("neighbors/batch", ids=[0, 44]), 404).startswith("ids[1]:")


def test_whole_requests_in_a_batch_keep_their_own_options(create):
    dataset = create()
    dataset.add(np.arange(6.0)[:, None], metadata=[{"odd": bool(row % 2)} for row in range(6)])
    queries = [{"vector": [0], "filter": {"odd": True}}, {"id": 0, "exclude": [1]}, {"vector": b64([5.0]), "k": 1}]
    results = dataset.call("neighbors/batch", queries=queries, k=2, include=["metadata"])["results"]
    assert [[each["id"] for each in result["neighbors"]] for result in results] == [[1, 3], [2, 3], [5]]
    assert results[2]["neighbors"][0]["metadata"] == {"odd": True}
    detail = refused(dataset.post("neighbors/batch", queries=[*queries, {"vector": [1, 2]}]))
    assert detail == "queries[3]: vector: got 2 values; expected 1"


@pytest.mark.parametrize("settings", [{}, {"dim": 2}, {"dim": 2, "scaler": "standard", "index": {"kind": "hnsw"}}])
def test_an_empty_dataset_gives_empty_answers(create, settings):
    dataset = create(**settings)
    assert dataset.call("neighbors", vector=[1, 2], radius=3, filter={"a": 1}, exclude=[1])["neighbors"] == []
    assert dataset.call("classify", vector=[1, 2], include=["vector"])["label"] is None
    assert dataset.call("regress", vector=[1, 2])["value"] is None
    assert dataset.call("regress/batch", vectors=[])["results"] == []


def test_a_query_takes_one_input_and_one_effort(server):
    iris = server.dataset("iris")
    assert "exactly one" in refused(iris.post("neighbors"))
    assert "exactly one" in refused(iris.post("neighbors", id=1, vector=[1, 2, 3, 4]))
    assert "at most one" in refused(iris.post("neighbors", id=1, exact=True, ef_search=5))
