"""The estimators in process, beside scikit-learn's own."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import neighbors as theirs
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs, make_swiss_roll
from sklearn.exceptions import NotFittedError
from sklearn.manifold import Isomap
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from tests import oracle
from vicino import neighbors as ours

POINTS, QUERIES = oracle.clustered(600, 12), oracle.clustered(60, 12, seed=1)
LABELS = np.array(["ash", "elm", "oak"])[np.digitize(POINTS[:, 0], [-1, 1])]
OPTIONS = [
    {},
    {"weights": "distance", "p": 1},
    {"weights": lambda distances: np.exp(-distances), "algorithm": "kd_tree", "metric": "chebyshev"},
    {"algorithm": "ball_tree", "p": 3, "leaf_size": 5},
    {"metric": "cosine", "n_neighbors": 4, "n_jobs": -1},
    {"p": np.inf, "algorithm": "brute"},
]
# scikit-learn skips these for its own neighbour estimators too.
NOT_APPLICABLE = {"check_array_api_input", "check_classifiers_multilabel_output_format_decision_function"}


@pytest.mark.parametrize("name", ours.__all__)
def test_scikit_learns_own_checks_pass(name):
    results = check_estimator(getattr(ours, name)(), on_skip=None)
    assert {result["check_name"] for result in results if result["status"] != "passed"} <= NOT_APPLICABLE


@pytest.mark.parametrize("name", ours.__all__)
def test_every_argument_of_scikit_learns_is_taken_with_its_default(name):
    assert getattr(theirs, name)().get_params().items() <= getattr(ours, name)().get_params().items()


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("labels", [LABELS, np.column_stack([POINTS[:, 0] > 0, np.arange(600) % 4])], ids=["1", "2"])
def test_the_classifier_agrees(options, labels):
    mine, reference = (module.KNeighborsClassifier(**options).fit(POINTS, labels) for module in (ours, theirs))
    assert mine.effective_metric_ == reference.effective_metric_
    for queries in (QUERIES, None):
        np.testing.assert_array_equal(mine.predict(queries), reference.predict(queries))
        found, expected = (np.hstack(each.predict_proba(queries)) for each in (mine, reference))
        np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("columns", [0, [0], [0, 1, 2]])
def test_the_regressor_agrees(options, columns):
    targets = np.sin(POINTS[:, columns])
    mine, reference = (module.KNeighborsRegressor(**options).fit(POINTS, targets) for module in (ours, theirs))
    np.testing.assert_allclose(mine.predict(QUERIES), reference.predict(QUERIES), atol=1e-9, strict=True)


@pytest.mark.parametrize("queries", [QUERIES, None], ids=["queries", "training points"])
def test_neighbours_and_graphs_agree(queries):
    mine = ours.NearestNeighbors(radius=9).fit(POINTS)
    reference = theirs.NearestNeighbors(radius=9, algorithm="kd_tree").fit(POINTS)
    np.testing.assert_allclose(mine.kneighbors(queries), reference.kneighbors(queries))
    found, expected = (each.radius_neighbors(queries, sort_results=True) for each in (mine, reference))
    assert max(map(len, expected[1])) > 32 > min(map(len, expected[1]))
    for ours_of_query, theirs_of_query in zip([*found[0], *found[1]], [*expected[0], *expected[1]], strict=True):
        np.testing.assert_allclose(ours_of_query, theirs_of_query)
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        for mode in ("connectivity", "distance"):
            graph, wanted = (getattr(each, method)(queries, mode=mode) for each in (mine, reference))
            assert type(graph) is type(wanted)
            np.testing.assert_allclose(graph.toarray(), wanted.toarray())


def test_few_dimensions_and_long_batches_stay_exact():
    for points in (oracle.clustered(5000, 2), oracle.clustered(5000, 30).astype(np.float32)):
        rows = ours.NearestNeighbors().fit(points).kneighbors(points[:1500] + 0.01, return_distance=False)
        np.testing.assert_array_equal(rows, oracle.nearest(points[:1500] + 0.01, points, 5)[0])


def test_the_transformer_feeds_dbscan_and_isomap():
    blobs = make_blobs(400, centers=4, cluster_std=0.5, random_state=0)[0]
    clusters = make_pipeline(ours.KNeighborsTransformer(n_neighbors=100), DBSCAN(0.4, metric="precomputed"))
    np.testing.assert_array_equal(clusters.fit_predict(blobs), DBSCAN(0.4).fit_predict(blobs))
    roll, dense = make_swiss_roll(300, random_state=0)[0], {"n_neighbors": 10, "eigen_solver": "dense"}
    unrolled = make_pipeline(ours.KNeighborsTransformer(n_neighbors=10), Isomap(metric="precomputed", **dense))
    np.testing.assert_allclose(unrolled.fit_transform(roll), Isomap(**dense).fit_transform(roll), atol=1e-6)


def test_a_graph_takes_its_effort_after_the_fit_and_keeps_it_through_a_pickle():
    random = np.random.default_rng(0)
    points, queries = random.normal(size=(4000, 24)), random.normal(size=(200, 24))
    model, truth = ours.NearestNeighbors(algorithm="hnsw").fit(points), oracle.nearest(queries, points, 5)[0]

    def recall(**effort):
        rows = model.set_params(**{"ef_search": None, "target_recall": None} | effort).kneighbors(queries)[1]
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).kneighbors(queries)[1], rows)
        return (rows[:, :, None] == truth[:, None, :]).any(axis=2).mean()

    assert recall(ef_search=5) < 0.85 < 0.98 < recall(ef_search=np.int64(200))
    assert recall(target_recall=0.95) >= 0.93
    with pytest.raises(ValueError, match="at most one of"):
        recall(ef_search=5, target_recall=0.9)


def test_a_grid_search_agrees():
    grid = {"n_neighbors": np.array([1, 9]), "p": np.array([1, 2])}
    frame = pd.DataFrame(POINTS).add_prefix("x")
    searches = [GridSearchCV(module.KNeighborsClassifier(), grid, cv=3).fit(frame, LABELS) for module in (ours, theirs)]
    np.testing.assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches))


def test_changing_the_training_array_changes_no_answer():
    points = POINTS.copy()
    model = ours.NearestNeighbors().fit(points)
    points[:] = 0
    np.testing.assert_array_equal(model.kneighbors(QUERIES)[1], oracle.nearest(QUERIES, POINTS, 5)[0])


@pytest.mark.parametrize(
    ("options", "points", "cause"),
    [
        ({"metric": "mahalanobis"}, POINTS, "metric: got 'mahalanobis'; expected 'euclidean'"),
        ({"metric": np.dot}, POINTS, "metric: .* expected a name"),
        ({"p": 0.5}, POINTS, "p: got 0.5"),
        ({"algorithm": "cover"}, POINTS, "algorithm: got 'cover'; expected one of auto, brute"),
        ({"metric": "dot", "weights": "distance"}, POINTS, "dot is not a distance"),
        ({"metric_params": {"w": [1]}}, POINTS, "metric_params: got 'w'"),
        ({"weights": "near"}, POINTS, "weights: got 'near'"),
        ({"n_jobs": 0}, POINTS, "n_jobs: got 0"),
        ({"n_jobs": 1.5}, POINTS, "n_jobs: got 1.5"),
        ({}, POINTS * 1e39, r"X\[0\]\[\d+\]: got .*3.4e38"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(options, points, cause):
    model = ours.KNeighborsClassifier(**options)
    with pytest.raises(ValueError, match=cause):
        model.fit(points, LABELS)
    with pytest.raises(NotFittedError):
        model.kneighbors(QUERIES)


@pytest.mark.parametrize(("radius", "cause"), [(None, "got None"), ([1, 2], "one for each of 60 queries")])
def test_a_radius_that_does_not_fit_the_queries_is_refused(radius, cause):
    with pytest.raises(ValueError, match=cause):
        ours.NearestNeighbors(radius=radius).fit(POINTS).radius_neighbors(QUERIES)


def test_scikit_learns_effective_metric_is_taken_as_it_is():
    fitted = theirs.NearestNeighbors(p=3).fit(POINTS)
    model = ours.NearestNeighbors(metric=fitted.effective_metric_, metric_params=fitted.effective_metric_params_)
    np.testing.assert_array_equal(model.fit(POINTS).kneighbors(QUERIES)[1], fitted.kneighbors(QUERIES)[1])


LIFE = """
import multiprocessing, os, threading, numpy as np, psutil
from vicino.neighbors import KNeighborsRegressor

points = np.random.default_rng(0).normal(size=(6000, 16))
for algorithm in ("auto", "hnsw"):
    threads = threading.active_count()
    model = KNeighborsRegressor(algorithm=algorithm).fit(points, points[:, 0])
    expected = model.predict(points)
    assert threading.active_count() == threads and not psutil.Process().children() and not os.listdir()

    def inherited(start):
        return model.predict(points[start : start + 3000])

    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert (np.concatenate(pool.map_async(inherited, [0, 3000]).get(60)) == expected).all()
    pool.join()
print("sound")
"""


def test_an_estimator_leaves_nothing_behind_and_survives_a_fork(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", LIFE], cwd=tmp_path, text=True).strip() == "sound"


def test_a_failed_fit_leaves_no_old_index_behind():
    model = ours.KNeighborsClassifier().fit(POINTS, LABELS)
    with pytest.raises(ValueError, match="continuous"):
        model.fit(np.tile(POINTS, 9), POINTS[:, 0])
    with pytest.raises(NotFittedError):
        model.predict(np.tile(QUERIES, 9))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_query_that_is_not_finite_is_refused(dtype, value):
    with pytest.raises(ValueError, match="Input X contains"):
        ours.NearestNeighbors().fit(POINTS).kneighbors(np.full((1, 12), value, dtype))


def test_infinite_weights_take_the_whole_vote():
    model = ours.KNeighborsRegressor(weights=lambda distances: 1 / distances).fit(POINTS, POINTS[:, 0])
    with np.errstate(divide="ignore"):
        np.testing.assert_array_equal(model.predict(POINTS), POINTS[:, 0])
