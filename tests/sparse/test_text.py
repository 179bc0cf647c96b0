import sqlite3
from contextlib import closing
from typing import get_args

import bm25s
import numpy as np
import pytest
import Stemmer
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import RepeatedKFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import vicino
from tests.servers import refused
from tests.sparse.data import METRICS, assert_nearest, distances, random_texts
from vicino import limits
from vicino.errors import InvalidError
from vicino.spec import Language

TEXTS, QUERIES = random_texts(700), [*random_texts(30, seed=1), "unheard of", "", "FREE free prize!"]


def tfidf_distances(metric, fitted_on, texts, **options):
    vectorizer = TfidfVectorizer(**options).fit(fitted_on)
    return distances(metric, vectorizer.transform(QUERIES), vectorizer.transform(texts))


@pytest.mark.parametrize("metric", METRICS)
def test_a_small_dataset_answers_as_a_vectorizer_fitted_after_each_write(db, metric):
    db.create("d", text={"metric": metric})
    db.upsert("d", TEXTS[:400])
    db.build("d")
    db.upsert("d", TEXTS[400:])
    db.delete("d", range(100))

    truth = tfidf_distances(metric, TEXTS[100:], TEXTS[100:])
    assert_nearest(db.kneighbors("d", QUERIES, k=10), truth, range(100, 700))


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({"ngrams": 2}, {"ngram_range": (1, 2)}),
        ({"ngrams": [2, 3], "stop_words": "english"}, {"ngram_range": (2, 3), "stop_words": "english"}),
    ],
)
def test_a_stored_vocabulary_holds_until_a_refit_and_stays_out_of_json(tmp_path, settings, options):
    with vicino.open(tmp_path) as db:
        db.create("d", text=settings, refit="manual")
        db.upsert("d", TEXTS[:400])
        db.build("d")
        db.upsert("d", TEXTS[400:])
    with vicino.open(tmp_path) as db:
        assert_nearest(db.kneighbors("d", QUERIES, k=10), tfidf_distances("cosine", TEXTS[:400], TEXTS, **options))
        info = db.build("d", refit=True)
        assert_nearest(db.kneighbors("d", QUERIES, k=10), tfidf_distances("cosine", TEXTS, TEXTS, **options))
        assert info.fitted.terms == len(TfidfVectorizer(**options).fit(TEXTS).vocabulary_)
        assert [point["text"] for point in db.get("d")] == TEXTS
    with closing(sqlite3.connect(tmp_path / "store.db")) as store:
        assert len(store.execute("SELECT document FROM vicino_definitions").fetchone()[0]) < 1_000


def bm25_distances(texts, language=None, **parameters):
    def tokens(some):
        stemmer = language and Stemmer.Stemmer(language)
        return bm25s.tokenize(some, stopwords=None, stemmer=stemmer, return_ids=False, show_progress=False)

    peer = bm25s.BM25(dtype="float64", **parameters)
    peer.index(tokens(texts), show_progress=False)
    return -np.array([peer.get_scores(query or ["unheard"]) for query in tokens(QUERIES)])


@pytest.mark.parametrize("settings", [{}, {"language": "english", "k1": 1.2, "b": 0.5}])
def test_bm25_has_the_scores_of_bm25s_after_every_write(db, settings):
    texts = [text or "empty" for text in TEXTS]
    db.create("d", text={"weighting": "bm25", **settings})
    db.upsert("d", texts[:400], metadata=[{"early": True}] * 400)
    db.build("d")
    assert_nearest(db.kneighbors("d", QUERIES, k=10), bm25_distances(texts[:400], **settings))

    db.upsert("d", texts[400:])
    db.delete("d", range(50))

    truth = bm25_distances(texts[50:], **settings)
    assert_nearest(db.kneighbors("d", QUERIES, k=10), truth, range(50, 700))
    assert_nearest(db.kneighbors("d", QUERIES, k=10, filter={"early": True}), truth[:, :350], range(50, 400))


def test_the_weighting_can_change_but_not_how_terms_are_made(db):
    db.create("d", text={"weighting": "bm25", "ngrams": 2})
    db.upsert("d", TEXTS)

    db.change("d", text={"weighting": "tfidf"})

    assert_nearest(db.kneighbors("d", QUERIES, k=5), tfidf_distances("cosine", TEXTS, TEXTS, ngram_range=(1, 2)))
    with pytest.raises(InvalidError, match=r"text\.language cannot change"):
        db.change("d", text={"language": "german"})
    assert db.change("d", text={"weighting": "bm25"}).text.metric is None


def test_every_language_has_a_stemmer():
    assert set(get_args(Language)) <= set(Stemmer.algorithms())


@pytest.mark.parametrize("index", [{"kind": "brute"}, {"kind": "kd_tree"}, {"kind": "hnsw", "ef_search": 700}])
def test_svd_is_truncated_svd_and_any_dense_index_serves_it(tmp_path, index):
    pipeline = make_pipeline(TfidfVectorizer(), TruncatedSVD(8, algorithm="arpack", random_state=0)).fit(TEXTS[:650])
    truth = distances("euclidean", *(sparse.csr_array(pipeline.transform(some)) for some in (QUERIES, TEXTS)))
    with vicino.open(tmp_path) as db:
        db.create("d", text={"metric": "euclidean"}, svd=8, index=index)
        db.upsert("d", TEXTS[:650])
        assert db.build("d").index_in_use.kind == index["kind"]
    with vicino.open(tmp_path) as db:
        db.upsert("d", TEXTS[650:])
        found = db.kneighbors("d", QUERIES, k=5)
        np.testing.assert_allclose(found.distances, np.sort(truth, axis=1)[:, :5], atol=1e-5)
        assert db.recall("d", sample=20).results[0].recall > 0.9
        assert db.get("d", [3])[0]["text"] == TEXTS[3]


@pytest.mark.parametrize("texts", [["one"], ["", "?"], ["one", "one"], ["one two", "two three", "three"]])
def test_svd_copes_with_fewer_texts_or_terms_than_components(db, texts):
    db.create("d", text={}, svd=4)
    db.upsert("d", texts)

    found = db.kneighbors("d", texts[:1], k=1)

    assert (found.ids.item(), found.distances.item()) == (0, pytest.approx(0 if texts[0] else 1, abs=1e-6))


def test_evaluation_fits_the_vocabulary_on_each_training_fold(db):
    texts = [f"{text} the" + " of" * (at % 37) for at, text in enumerate(TEXTS[:200]) if len(text) > 20]
    targets = [len(text) for text in texts]
    db.create("d", text={})
    db.upsert("d", texts, targets=targets)

    evaluation = db.evaluate("d", k=[3], weights=["distance"], cv={"folds": 3})

    pipeline = make_pipeline(TfidfVectorizer(), KNeighborsRegressor(3, metric="cosine", weights="distance"))
    scores = cross_val_score(pipeline, texts, targets, cv=RepeatedKFold(n_splits=3, n_repeats=1, random_state=0))
    assert evaluation.best.score == pytest.approx(scores.mean())


def test_the_longest_text_is_served_and_a_longer_one_refused(create):
    dataset, text = create(text={"weighting": "bm25"}), ("ab " * limits.MAX_DOCUMENT)[: limits.MAX_DOCUMENT]
    dataset.call("points", points=[{"text": "other\x00\n"}, {"text": text}])

    [found] = dataset.call("neighbors", text="AB", k=1, include=["text"])["neighbors"]

    count = limits.MAX_DOCUMENT // 3
    assert found == {
        "id": 1,
        "text": text,
        "distance": pytest.approx(-np.log(2) * count / (count + 1.5 * (0.25 + 1.5 * count / (count + 1)))),
    }
    assert "points[0].text" in refused(dataset.post("points", points=[{"text": text + "x"}]))
    assert dataset.all_points()[0]["text"] == "other\x00\n"
