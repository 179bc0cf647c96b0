"""The estimators, the surveys and the command line on sparse data."""

import pickle

import numpy as np
import orjson
import pytest
from scipy import sparse
from sklearn import neighbors as theirs
from typer.testing import CliRunner

from tests.sparse.data import distances, random_rows, random_texts
from vicino import neighbors as ours
from vicino.cli import app
from vicino.client import estimators as remote
from vicino.errors import InvalidError


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
def test_the_estimators_take_a_matrix_too_wide_to_be_made_dense(server, metric):
    narrow = sparse.random_array((260, 40), density=0.3, rng=0, format="csr")
    wide = sparse.csr_array((narrow.data, narrow.indices.astype(np.int64) * 10**8, narrow.indptr), shape=(260, 2**32))
    labels = np.arange(200) % 3
    oracle = theirs.KNeighborsClassifier(weights="distance", metric=metric).fit(narrow[:200], labels)

    for estimator in (ours.KNeighborsClassifier(), remote.KNeighborsClassifier(url=server.url)):
        fitted = estimator.set_params(weights="distance", metric=metric).fit(wide[:200], labels)
        fitted = pickle.loads(pickle.dumps(fitted))
        np.testing.assert_allclose(fitted.predict_proba(wide[200:]), oracle.predict_proba(narrow[200:]))
        np.testing.assert_array_equal(fitted.kneighbors()[1], oracle.kneighbors()[1])


def test_an_estimator_takes_queries_in_the_other_form_and_refuses_other_metrics():
    rows = sparse.random_array((80, 9), density=0.6, rng=0, format="csr")
    expected = theirs.NearestNeighbors(radius=0.9).fit(rows).radius_neighbors_graph(rows[:9]).toarray()

    for points, queries in [(rows.tocoo(), rows[:9].toarray()), (rows.toarray(), rows[:9])]:
        found = ours.NearestNeighbors(radius=0.9).fit(points).radius_neighbors_graph(queries)
        np.testing.assert_array_equal(found.toarray(), expected)
    with pytest.raises(ValueError, match="metric of a sparse matrix: got 'chebyshev'"):
        ours.NearestNeighbors(metric="chebyshev").fit(rows)


def test_outliers_and_duplicates_go_by_the_sparse_distance(db):
    rows, others = random_rows(200), random_rows(3, seed=1)
    db.create("d", sparse={"metric": "manhattan"})
    db.upsert("d", rows)
    between = distances("manhattan", rows, rows)

    scores = np.sort(between, axis=1)[:, 1:4].mean(axis=1)
    assert [each.score for each in db.outliers("d", k=3, limit=5).results] == pytest.approx(np.sort(scores)[:-6:-1])
    given = np.sort(distances("manhattan", others, rows), axis=1)[:, :3].mean(axis=1)
    assert [each.score for each in db.outliers("d", others, k=3).results] == pytest.approx(given)
    groups = {tuple(np.flatnonzero(row == 0)) for row in between}
    assert set(map(tuple, db.duplicates("d").groups)) == {group for group in groups if len(group) > 1}


@pytest.mark.parametrize("settings", [{"text": {}}, {"text": {"weighting": "bm25"}}, {"text": {}, "svd": 3}])
def test_texts_can_be_diagnosed_and_mapped(create, settings):
    dataset, texts = create(**settings), ["free prize now", "lunch at home"] * 30 + random_texts(20)
    dataset.call("points", points=[{"text": text, "label": at % 3} for at, text in enumerate(texts)])

    assert {"duplicates", "conflicting_labels"} <= {each["code"] for each in dataset.get("diagnose")["findings"]}
    assert dataset.call("duplicates")["groups"][0] == list(range(0, 60, 2))
    first, second, third = ((each["x"], each["y"]) for each in dataset.call("map", ids=[0, 1, 2])["points"])
    assert first == pytest.approx(third)
    assert first != pytest.approx(second)


def test_tune_says_that_it_needs_dense_features(db):
    db.create("d", text={})
    db.upsert("d", ["a text"], labels=[1])

    with pytest.raises(InvalidError, match="the points have only text"):
        db.tune("d")


def test_the_command_line_asks_by_text_and_by_pairs(server, create):
    texts, vectors = create(text={}), create(sparse={"metric": "dot"})
    texts.call("points", points=[{"text": "lunch at home"}, {"text": "a free prize"}])
    vectors.call("points", points=[{"sparse": {"indices": [at], "values": [2]}} for at in (5, 70_000)])

    def nearest(dataset, *words):
        result = CliRunner().invoke(app, ["query", dataset.name, *words, "--json", "--url", server.url])
        return orjson.loads(result.stdout)["neighbors"][0]

    assert nearest(texts, "Free", "prize") == {"id": 1, "distance": 0, "text": "a free prize"}
    assert nearest(vectors, "5:-1", "70000:0.5") == {"id": 1, "distance": -1}
