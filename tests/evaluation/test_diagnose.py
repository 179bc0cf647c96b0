import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, load_wine

from tests import oracle


def findings(dataset):
    return {finding["code"]: finding for finding in dataset.get("diagnose")["findings"]}


def holding(create, vectors, label=None, **settings):
    dataset = create(**settings)
    dataset.add(vectors, **({} if label is None else {"label": label}))
    return dataset


def test_healthy_datasets_have_no_findings(create):
    assert findings(create()) == {}
    assert findings(holding(create, np.ones((1, 3)))) == {}
    assert findings(holding(create, *load_iris(return_X_y=True))) == {}
    assert findings(holding(create, load_diabetes().data)) == {}
    assert findings(holding(create, *load_breast_cancer(return_X_y=True), scaler="standard")) == {}
    for metric in ("euclidean", "cosine", "dot", "chebyshev"):
        assert findings(holding(create, oracle.clustered(600, 128, dtype=np.float32), metric=metric)) == {}


def test_proline_drowns_the_other_features_until_the_remedy_is_applied(create):
    wine = load_wine()
    dataset = holding(create, wine.data, wine.target, features=[{"name": name} for name in wine.feature_names])
    [finding] = dataset.get("diagnose")["findings"]
    assert (finding["code"], finding["feature"], round(finding["share"], 3)) == ("dominant_feature", "proline", 0.998)
    dataset.change(**finding["settings"])
    assert findings(dataset) == {}


def test_two_features_can_dominate_together_and_weights_can_be_the_cause(create):
    vectors = np.random.default_rng(0).normal(size=(200, 8))
    dataset = holding(create, vectors, scaler="standard", feature_weights=[1, 1, 900, 1, 1, 1000, 1, 1])
    found = dataset.get("diagnose")["findings"]
    assert [(each["feature"], each["share"]) for each in found] == [
        (5, pytest.approx(1000 / 1906)),
        (2, pytest.approx(900 / 1906)),
    ]
    dataset.change(**found[0]["settings"])
    assert findings(dataset) == {}


def test_a_feature_is_constant_only_if_no_point_at_all_differs(create):
    vectors = np.random.default_rng(0).normal(size=(12_000, 12))
    vectors[:, 2:] = 14.62
    vectors[np.arange(8) * 1_499, np.arange(4, 12)] = 15
    dataset = holding(create, vectors, scaler="standard")
    report = dataset.get("diagnose")
    assert report["sampled"] < report["points"] == 12_000
    [finding] = report["findings"]
    assert (finding["code"], finding["features"]) == ("constant_feature", [2, 3])
    dataset.change(**finding["settings"])
    assert findings(dataset) == {}


def test_a_missing_number_is_no_variation_but_a_missing_category_is(create):
    features = [{"name": "tag", "type": "category"}, {"name": "x"}, {"name": "year"}, {"name": "never"}]
    dataset = create(features=features, missing="median")
    rows = [{"x": row / 7} | ({"tag": "a", "year": 2020} if row % 2 else {}) for row in range(20)]
    dataset.call("points", points=[{"features": row} for row in rows])
    assert findings(dataset)["constant_feature"]["features"] == ["year", "never"]


def test_uniform_points_in_a_thousand_dimensions_have_low_contrast(create):
    dataset = holding(create, np.random.default_rng(0).random((1_000, 1_000), np.float32))
    [finding] = dataset.get("diagnose")["findings"]
    assert finding["code"] == "low_contrast"
    assert finding["contrast"] == pytest.approx(0.11, abs=0.015)
    assert 100 < finding["intrinsic_dimension"] <= 1_000


def test_duplicates_and_conflicting_labels_are_counted(create):
    vectors, labels = oracle.clustered(200, 6), np.arange(200) % 2
    vectors[0, 0] = 0.0
    dataset = holding(create, vectors, labels)
    vectors[0, 0] = -0.0
    dataset.add(vectors[[0, 0, 0, 1, 2]], label=[0, 0, None, 1, 0])
    [finding] = dataset.get("diagnose")["findings"]
    assert (finding["code"], finding["count"], finding["ids"]) == ("duplicates", 5, [0, 200, 201, 202])
    dataset.patch([{"id": 203, "label": 0}])
    conflict = findings(dataset)["conflicting_labels"]
    assert (conflict["count"], conflict["groups"], conflict["ids"]) == (2, 1, [1, 203])
    dataset.delete(range(200, 205))
    assert findings(dataset) == {}


def test_imbalance_names_both_classes(create):
    finding = findings(holding(create, oracle.clustered(200, 6), ["ok"] * 190 + ["fraud"] * 10))["imbalance"]
    assert (finding["ratio"], finding["rarest"], finding["commonest"]) == (19, "fraud", "ok")
    assert "class_weight" in finding["remedy"]


@pytest.mark.parametrize(("dim", "slow"), [(2, False), (40, True)])
def test_a_tree_is_too_slow_only_in_many_dimensions(create, dim, slow):
    dataset = holding(create, np.random.default_rng(0).normal(size=(8_000, dim)), index={"kind": "kd_tree"})
    dataset.build()
    assert list(findings(dataset)) == ["tree_too_slow"] * slow


def test_any_number_of_large_columns_can_drown_the_small_ones(create):
    vectors = np.random.default_rng(0).normal(size=(300, 7)) * [900, 1000, 1100, 1200, 1, 1, 1]
    found = holding(create, vectors).get("diagnose")["findings"]
    assert {(each["code"], each["feature"]) for each in found} == {("dominant_feature", at) for at in range(4)}
    assert found[0]["settings"] == {"scaler": "standard"}


def test_one_unscaled_number_can_drown_the_categories(create):
    dataset = create(features=[{"name": "price"}, *({"name": name, "type": "category"} for name in ("size", "sale"))])
    prices = np.random.default_rng(0).uniform(0, 1000, 300).tolist()
    points = [{"features": {"price": price, "size": at % 3, "sale": at < 3}} for at, price in enumerate(prices)]
    dataset.call("points", points=points)
    [finding] = dataset.get("diagnose")["findings"]
    assert (finding["feature"], finding["settings"]) == ("price", {"scaler": "standard"})
    dataset.change(**finding["settings"])
    assert findings(dataset) == {}
