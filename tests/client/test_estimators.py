"""The estimators beside scikit-learn's own."""

import gc
import pickle

import numpy as np
import pytest
from sklearn import neighbors
from sklearn.datasets import load_diabetes, load_wine
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.servers import ok
from vicino import client


@pytest.fixture(autouse=True)
def _aimed_at_the_server(server, monkeypatch):
    monkeypatch.setenv("VICINO_URL", server.url)
    yield
    gc.collect()
    names = [info["name"] for info in ok(server.http.get("/v1/datasets"))["datasets"]]
    assert not [name for name in names if name.startswith("estimator-")]


@pytest.mark.parametrize(
    "options", [{}, {"weights": "distance", "p": 1}, {"algorithm": "ball_tree", "p": 3}, {"metric": "cosine"}]
)
def test_the_classifier_predicts_as_scikit_learns(options):
    frame, codes = load_wine(return_X_y=True, as_frame=True)
    labels = np.array(["barolo", "grignolino", "barbera"])[codes]
    ours, theirs = (
        make_pipeline(StandardScaler(), module.KNeighborsClassifier(4, **options)).fit(frame[::2], labels[::2])
        for module in (client, neighbors)
    )
    np.testing.assert_array_equal(ours.predict(frame[1::2]), theirs.predict(frame[1::2]))
    np.testing.assert_allclose(ours.predict_proba(frame[1::2]), theirs.predict_proba(frame[1::2]), atol=1e-9)


def test_they_work_in_cross_validation_and_grid_search():
    points, targets = load_diabetes(return_X_y=True)
    scores = [cross_val_score(module.KNeighborsRegressor(7), points, targets) for module in (client, neighbors)]
    np.testing.assert_allclose(*scores)
    points, labels = load_wine(return_X_y=True)
    searches = [
        GridSearchCV(module.KNeighborsClassifier(), {"n_neighbors": np.array([1, 9])}, cv=3).fit(points, labels)
        for module in (client, neighbors)
    ]
    np.testing.assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches))


def test_kneighbors_agrees_and_survives_pickling():
    points = load_wine().data
    theirs = neighbors.NearestNeighbors(n_neighbors=3, algorithm="kd_tree").fit(points)
    ours = pickle.loads(pickle.dumps(client.NearestNeighbors(n_neighbors=3).fit(points)))
    gc.collect()
    np.testing.assert_allclose(ours.kneighbors(), theirs.kneighbors())
    np.testing.assert_array_equal(ours.kneighbors(points[:4], 6, False), theirs.kneighbors(points[:4], 6, False))
    with pytest.raises(ValueError, match="n_neighbors = 200"):
        ours.kneighbors(points, 200)


def test_a_copy_keeps_the_fit_whatever_was_set_since():
    points = load_wine().data
    fitted = client.NearestNeighbors(metric="manhattan").fit(points).set_params(metric="cosine", algorithm="kd_tree")
    expected = neighbors.NearestNeighbors(metric="manhattan").fit(points).kneighbors(points)[0]
    for each in (fitted, pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_allclose(each.kneighbors(points)[0], expected)
