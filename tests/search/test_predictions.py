"""Classification and regression: textbook cases, and parity with scikit-learn."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from tests.servers import refused

SCALERS = {"none": "passthrough", "standard": StandardScaler(), "minmax": MinMaxScaler(), "robust": RobustScaler()}


def line(*positions):
    return np.array(positions, float)[:, None]


def wine_split():
    points, labels = load_wine(return_X_y=True)
    return train_test_split(points, labels, test_size=0.3, stratify=labels, random_state=0)


def labels_of(results):
    return np.array([result["label"] for result in results])


@pytest.mark.parametrize(
    ("scaler", "k", "accuracy"),
    [
        ("none", 5, 0.722),
        ("standard", 5, 0.963),
        ("standard", 1, 1.0),
        ("standard", 15, 0.981),
        ("standard", 124, 0.389),
    ],
)
def test_wine_has_its_published_accuracy(create, scaler, k, accuracy):
    points, queries, labels, expected = wine_split()
    dataset = create(scaler=scaler)
    dataset.add(points, label=labels)
    predicted = labels_of(dataset.batch("classify", queries, k=k))
    assert (predicted == expected).mean() == pytest.approx(accuracy, abs=5e-4)
    model = make_pipeline(SCALERS[scaler], KNeighborsClassifier(k)).fit(points, labels)
    np.testing.assert_array_equal(predicted, model.predict(queries))


@pytest.mark.parametrize("kind", ["brute", "kd_tree", "ball_tree", "hnsw"])
@pytest.mark.parametrize("scaler", ["standard", "minmax", "robust"])
def test_probabilities_equal_a_pipelines(create, kind, scaler):
    points, queries, labels, _ = wine_split()
    dataset = create(scaler=scaler, index={"kind": kind})
    dataset.add(points, label=labels)
    for metric in ("manhattan", "cosine", "euclidean"):
        dataset.change(metric=metric)
        for weights in ("uniform", "distance"):
            model = make_pipeline(SCALERS[scaler], KNeighborsClassifier(7, weights=weights, metric=metric))
            results = dataset.batch("classify", queries, k=7, weights=weights)
            shares = [[result["probabilities"].get(str(label), 0) for label in range(3)] for result in results]
            np.testing.assert_allclose(shares, model.fit(points, labels).predict_proba(queries), atol=1e-9)
            np.testing.assert_array_equal(labels_of(results), model.predict(queries))
            assert {result["search"]["strategy"] for result in results} == {kind}


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_regression_equals_scikit_learns(create, weights):
    points, targets = load_diabetes(return_X_y=True, scaled=False)
    dataset = create(scaler="standard", defaults={"k": 9, "weights": weights})
    dataset.add(points[:400], target=targets[:400])
    for options, regressor in [
        ({}, KNeighborsRegressor(9, weights=weights, algorithm="kd_tree")),
        ({"radius": 4.0}, RadiusNeighborsRegressor(4.0, weights=weights, algorithm="kd_tree")),
    ]:
        expected = make_pipeline(StandardScaler(), regressor).fit(points[:400], targets[:400]).predict(points[390:])
        values = [result["value"] for result in dataset.batch("regress", points[390:], **options)]
        np.testing.assert_allclose(values, expected, rtol=1e-9)


def test_the_demo_datasets_answer(server):
    iris = load_iris()
    assert server.dataset("iris").call("classify", vector=iris.data[0].tolist())["label"] == "setosa"
    assert server.dataset("digits").call("classify", id=0)["label"] == 0
    assert server.dataset("wine").get()["classes"] == ["class_0", "class_1", "class_2"]
    assert 25 <= server.dataset("diabetes").call("regress", id=0)["value"] <= 346


def test_the_textbook_vote(create):
    dataset = create()
    dataset.add(np.array([[1, 1], [2, 1], [4, 3], [5, 4], [3, 2]], float), label=["red"] * 2 + ["blue"] * 3)
    answer = dataset.call("classify", vector=[2, 2], k=3, include=["neighbors"])
    assert [neighbor["id"] for neighbor in answer["neighbors"]] == [1, 4, 0]
    assert (answer["label"], answer["tied"]) == ("red", False)
    assert answer["probabilities"] == pytest.approx({"red": 2 / 3, "blue": 1 / 3})


def test_distance_weights_can_turn_a_vote(create):
    dataset = create()
    dataset.add(line(1, 2, 3), label="ABB")
    assert dataset.call("classify", vector=[0], k=3)["label"] == "B"
    assert dataset.call("classify", vector=[0], k=3, weights="distance")["label"] == "A"


def test_a_tied_vote_goes_to_the_smallest_label_or_the_nearest(create):
    dataset = create()
    dataset.add(line(1, 2), label=[10, 9])
    answer = dataset.call("classify", vector=[0])
    assert (answer["label"], answer["tied"]) == (9, True)
    assert dataset.call("classify", vector=[0], tie_break="nearest")["label"] == 10


def test_a_threshold_decides_for_or_against_the_positive_label(create):
    dataset = create()
    dataset.add(line(*range(10)), label=["sick"] * 2 + ["well"] * 5 + ["unsure"] * 3)

    def label(**options):
        return dataset.call("classify", vector=[0], k=10, **options)["label"]

    assert label(positive_label="sick", threshold=0.2) == "sick"
    assert label(positive_label="sick", threshold=0.21) == "well"
    assert label(positive_label="well", threshold=0.9) == "unsure"
    assert "'sick'" in refused(dataset.post("classify", vector=[0], positive_label="sik"))
    assert "positive_label" in refused(dataset.post("classify", vector=[0], threshold=0.5))


def test_balanced_class_weights_divide_by_class_size(create):
    dataset = create()
    dataset.add(line(*range(10)), label=[True] + [False] * 9)
    answer = dataset.call("classify", vector=[0], k=4, class_weight="balanced")
    assert answer["label"] is True
    assert answer["probabilities"] == pytest.approx({"true": 0.75, "false": 0.25})


def test_the_k_are_chosen_among_points_that_can_vote(create):
    dataset = create()
    dataset.add(line(0, 1, 2, 3), label=[None, None, "far", None], target=[None, None, None, 8.0])
    assert dataset.call("classify", vector=[0], k=1)["label"] == "far"
    assert dataset.call("regress", vector=[0], k=1)["value"] == 8
    assert dataset.call("classify", vector=[0], exclude=[2])["label"] is None
    assert dataset.call("regress", id=3)["value"] is None


def test_the_textbook_mean(create):
    dataset = create()
    dataset.add(line(1, 2, 4), target=[10, 20, 40])
    assert dataset.call("regress", vector=[0], k=3)["value"] == pytest.approx(23.33, abs=5e-3)
    weighted = dataset.call("regress", vector=[0], k=3, weights="distance")
    assert (weighted["value"], weighted["std"]) == pytest.approx((17.14, 10.30), abs=5e-3)


def test_a_neighbor_at_distance_zero_takes_all_the_weight(create):
    dataset = create()
    dataset.add(line(1, 2, 3), target=[1, 2, 3])
    assert dataset.call("regress", vector=[1], weights="distance")["value"] == 1.0
    assert dataset.call("regress", vector=[-100], weights="distance", radius=1)["value"] is None


def test_dot_cannot_weight(create):
    dataset = create(metric="dot")
    dataset.add(line(1, 2), target=[1, 2])
    assert refused(dataset.post("regress", vector=[1], weights="distance")).startswith("weights:")


def test_queries_beyond_the_live_points_are_flagged(create):
    dataset, inputs = create(), np.linspace(0, 6, 61)
    dataset.add(inputs[:, None], target=np.sin(inputs))
    dataset.build()
    inside, at_7, at_10 = dataset.batch("regress", line(5.95, 7, 10))
    assert at_7["value"] == at_10["value"]
    assert [answer["extrapolating"] for answer in (inside, at_7, at_10)] == [False, True, True]
    dataset.delete([30])
    assert not dataset.call("regress", vector=[5.95])["extrapolating"]
    dataset.delete([60])
    assert dataset.call("regress", vector=[5.95])["extrapolating"]
    dataset.add(line(8), target=[0])
    assert not dataset.call("regress", vector=[7])["extrapolating"]
