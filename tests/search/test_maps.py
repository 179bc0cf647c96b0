import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler, normalize

from tests.servers import refused


def positions(points):
    return np.array([[point["x"], point["y"]] for point in points])


def assert_same_up_to_flips(got, expected):
    np.testing.assert_allclose(got * np.sign((got * expected).sum(axis=0)), expected, atol=1e-3)


def test_components_are_those_of_the_scaled_space(server):
    wine = load_wine()
    scaler = StandardScaler().fit(wine.data)
    pca = PCA(2).fit(scaler.transform(wine.data))
    query = wine.data[3] * 1.1
    reply = server.dataset("wine").call("map", ids=[7, 100], queries=[query.tolist()])
    expected = pca.transform(scaler.transform([*wine.data, *wine.data[[7, 100]], query]))
    assert_same_up_to_flips(positions(reply["sample"] + reply["points"] + reply["queries"]), expected)
    assert reply["explained_variance"] == pytest.approx(pca.explained_variance_ratio_)
    assert [point["label"] for point in reply["sample"]] == wine.target_names[wine.target].tolist()


def test_cosine_ignores_length(create):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(60, 4)) * [4, 2, 1, 0.5] * random.uniform(1, 100, (60, 1))
    dataset = create(metric="cosine")
    dataset.add(vectors)
    assert_same_up_to_flips(positions(dataset.call("map")["sample"]), PCA(2).fit_transform(normalize(vectors)))


def test_chosen_features_come_as_written(create):
    features = [{"name": "kind", "type": "category"}, {"name": "width"}, {"name": "height"}]
    dataset = create(features=features, scaler="standard", missing="median")
    rows = [{"kind": "a", "width": 1.5, "height": 20}, {"kind": "b", "width": None, "height": 30}]
    dataset.call("points", points=[{"features": row, "target": 2.5} for row in rows])
    reply = dataset.call("map", axes={"x": "height", "y": 1}, queries=[{"width": 7, "height": 8}])
    assert reply["sample"] == [
        {"id": 0, "x": 20, "y": 1.5, "target": 2.5},
        {"id": 1, "x": 30, "y": None, "target": 2.5},
    ]
    assert (reply["queries"], reply["explained_variance"]) == ([{"x": 8, "y": 7}], None)
    assert "did you mean" in refused(dataset.post("map", axes={"x": "widht", "y": 2}))
    assert "is a category" in refused(dataset.post("map", axes={"x": "kind", "y": 2}))
    assert "axes.y: got position 3" in refused(dataset.post("map", axes={"x": 1, "y": 3}))
    assert "ids[1]" in refused(dataset.post("map", ids=[0, 99]), 404)


def test_sample_is_seeded_spread_out_and_alive(create):
    dataset = create()
    dataset.add(np.random.default_rng(0).normal(size=(3_000, 3)))
    dataset.delete(range(0, 3_000, 2))
    first, again, other = (dataset.call("map", size=400, seed=seed) for seed in (1, 1, 2))
    ids = np.array([point["id"] for point in first["sample"]])
    assert first == again != other
    assert (len(set(ids)), first["total"]) == (400, 1_500)
    assert (ids % 2 == 1).all()
    assert np.histogram(ids, 4, (0, 3_000))[0].min() > 70


def test_wide_vectors_give_a_smaller_sample(create):
    dataset = create()
    dataset.add(np.random.default_rng(0).random((130, 16_384), np.float32))
    assert len(dataset.call("map")["sample"]) == 2_000_000 // 16_384


@pytest.mark.parametrize(
    ("vectors", "shares"),
    [([], None), ([[1.0, 2.0]], [0, 0]), ([[1.0, 2.0]] * 3, [0, 0]), ([[1.0], [2.0], [4.0]], [1, 0])],
)
def test_datasets_with_fewer_than_two_directions(create, vectors, shares):
    dataset = create()
    if vectors:
        dataset.add(vectors)
    reply = dataset.call("map")
    assert [point["y"] for point in reply["sample"]] == [0] * len(vectors)
    assert reply["explained_variance"] == pytest.approx(shares)
