import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler

from tests import oracle
from tests.servers import refused

SCALERS = {"none": FunctionTransformer, "standard": StandardScaler, "minmax": MinMaxScaler, "robust": RobustScaler}
FEATURES = [{"name": "mass"}, {"name": "island", "type": "category"}, {"name": "length"}, {"name": "depth"}]


def skewed(count, seed):
    return np.random.default_rng(seed).lognormal(size=(count, 5)) * [1, 30, 0.01, 500, 4] + [0, -9, 3, 0, 1e4]


def table(count, seed, islands):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(skewed(count, seed)[:, :3], columns=["mass", "length", "depth"])
    frame["mass"] = frame["mass"].mask(random.random(count) < 0.2)
    frame["island"] = pd.Series(random.choice(islands, count), dtype=object).mask(random.random(count) < 0.1)
    return frame


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def assert_same_neighbors(results, queries, points):
    rows, distances = oracle.nearest(queries, points, 5)
    np.testing.assert_array_equal(oracle.ids_of(results), rows)
    np.testing.assert_allclose(oracle.distances_of(results), distances, rtol=1e-7)


@pytest.mark.parametrize("scaler", SCALERS)
@pytest.mark.parametrize("pca", [None, 3])
@pytest.mark.parametrize("weights", [None, [4, 0, 1, 0.25, 9]])
def test_vectors_match_the_pipeline(create, scaler, pca, weights):
    points, queries = skewed(200, 0), skewed(20, 1)
    weighting = FunctionTransformer(lambda values: values * np.sqrt(weights or 1))
    steps = make_pipeline(SCALERS[scaler](), weighting, PCA(pca, svd_solver="full") if pca else "passthrough")
    dataset = create(scaler=scaler, pca=pca, feature_weights=weights)
    dataset.add(points)
    searched = steps.fit_transform(points)
    assert_same_neighbors(dataset.batch("neighbors", queries), steps.transform(queries), searched)


@pytest.mark.parametrize(("scaler", "pca"), [("standard", None), ("robust", 5), ("minmax", 2), ("none", None)])
def test_named_features_match_the_pipeline(create, scaler, pca):
    points, queries = table(200, 0, ["a", "b", "c"]), table(30, 1, ["a", "b", "unseen"])
    labels = np.random.default_rng(2).integers(3, size=200)
    numbers = make_pipeline(SimpleImputer(strategy="median"), SCALERS[scaler]())
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = ColumnTransformer([("numbers", numbers, ["mass", "length", "depth"]), ("one_hot", one_hot, ["island"])])
    steps = make_pipeline(columns, *[PCA(pca, svd_solver="full")] * bool(pca), KNeighborsClassifier(5))
    steps.fit(points, labels)
    dataset = create(features=FEATURES, missing="median", scaler=scaler, pca=pca)
    written = [{"features": row, "label": label} for row, label in zip(records(points), labels.tolist(), strict=True)]
    dataset.call("points", points=written)
    results = dataset.call("classify/batch", features=records(queries), include=["neighbors"])["results"]
    assert_same_neighbors(results, steps[:-1].transform(queries), steps[:-1].transform(points))
    assert [result["label"] for result in results] == steps.predict(queries).tolist()
    assert [point["features"] for point in dataset.all_points()] == records(points)


def test_a_category_s_weight_covers_all_its_columns(create):
    dataset = create(features=FEATURES[1:3], feature_weights=[8, 1])
    dataset.call("points", points=[{"features": {"island": island, "length": 0}} for island in ("a", 7)])
    for island, expected in (("a", [3, 5]), ("7", [3, 5]), ("new", [17**0.5] * 2)):
        found = dataset.call("neighbors", features={"island": island, "length": 3})["neighbors"]
        assert [neighbor["distance"] for neighbor in found] == pytest.approx(expected)


def test_pca_of_fewer_points_than_dimensions(create):
    points, queries = oracle.clustered(12, 40), oracle.clustered(4, 40, seed=1)
    dataset, pca = create(pca=4), PCA(4, svd_solver="full").fit(points)
    dataset.add(points)
    assert_same_neighbors(dataset.batch("neighbors", queries), pca.transform(queries), pca.transform(points))


def test_a_constant_column_is_zero_and_a_tiny_one_is_scaled(create):
    tiny = np.random.default_rng(0).normal(size=1_000) * 1e-9
    dataset = create(scaler="standard")
    dataset.add(np.column_stack([np.full(1_000, 14.62), tiny]))
    assert dataset.get()["fitted"]["scale"] == pytest.approx([1, tiny.std()], rel=1e-9, abs=0)
    found = dataset.neighbors([14.62, tiny.max() + tiny.std()], k=1)["neighbors"][0]
    assert (found["id"], found["distance"]) == (tiny.argmax(), pytest.approx(1))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"features": {"mas": 1, "island": "a"}}, "did you mean 'mass'"),
        ({"features": {"island": "a"}}, "'mass' has no value"),
        ({"features": {"mass": "1", "island": "a"}}, "got '1' for 'mass'"),
        ({"features": {"mass": True, "island": "a"}}, "got True for 'mass'"),
        ({"features": {"mass": 1, "island": 1.5}}, "expected a category"),
        ({"features": {"mass": 1, "island": 2**70}}, "expected a category"),
        ({"vector": [1, 2]}, "give features by name"),
    ],
)
def test_bad_named_values_are_refused_in_points_and_queries(create, given, words):
    dataset = create(features=FEATURES[:2])
    dataset.call("points", points=[{"features": {"mass": 1, "island": "a"}}])
    assert words in refused(dataset.post("points", points=[given]))
    assert words in refused(dataset.post("neighbors", **given))


def test_missing_cannot_become_reject_while_points_have_holes(create):
    dataset = create(features=FEATURES[:2], missing="median")
    dataset.call("points", points=[{"features": {"island": "a"}}])
    assert "1 stored points" in refused(dataset.http.patch(dataset.path, json={"missing": "reject"}))
