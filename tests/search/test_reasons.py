import numpy as np
import pandas as pd
import pytest

from tests.tuning.tables import store


def test_the_reasons_are_the_features_in_which_a_neighbour_is_nearer_than_a_usual_point(db):
    frame = pd.DataFrame({"size": [0, 1] * 50, "town": ["a", "a", "b", "b"] * 25, "same": 3, "off": range(100)})
    store(db, "homes", frame, {"feature_weights": {"off": 0}}, labels=["x"] * 100)
    answer = db.classify("homes", {"size": 0, "town": "a", "same": 3, "off": 0}, k=100, explain=True)
    reasons = {each["id"]: each["reasons"] for each in answer["neighbors"]}
    # Half of the points differ in size, which adds 4 to the squared distance, and half in town, which adds 2.
    assert reasons[0] == pytest.approx({"size": 2 / 3, "town": 1 / 3}, abs=0.05)
    assert [list(reasons[at]) for at in range(4)] == [["size", "town"], ["town"], ["size"], []]
    assert answer["neighbors"][0]["differences"] == {}
    assert answer["neighbors"][-1]["differences"] == pytest.approx({"size": 2 / 3, "town": 1 / 3})


def test_plain_vectors_are_explained_by_position_and_only_on_request(create):
    dataset = create()
    dataset.add(np.array([[0, 0], [0, 9], [9, 0], [9, 9]]))
    assert list(dataset.call("neighbors", vector=[0, 0], k=2, explain=True)["neighbors"][1]["reasons"]) == ["0"]
    assert "reasons" not in dataset.call("neighbors", vector=[0, 0])["neighbors"][0]
