import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import vicino
from tests.servers import eventually, ok, refused
from tests.sparse.data import METRICS, assert_nearest, distances, random_rows
from vicino.errors import InvalidError, MemoryFullError


@pytest.mark.parametrize("metric", METRICS)
def test_answers_are_exact_in_segments_and_tail_with_filters_and_deletes(db, metric):
    rows, queries = random_rows(900), sparse.vstack([random_rows(40, seed=1), random_rows(900)[:20]])
    db.create("d", sparse={"metric": metric})
    db.upsert("d", rows[:600], metadata=[{"third": at % 3} for at in range(600)])
    assert [(each.kind, each.rows) for each in db.build("d").index_in_use.segments] == [("inverted", 600)]
    db.upsert("d", rows[600:], metadata=[{"third": at % 3} for at in range(600, 900)])
    db.delete("d", range(0, 900, 7))
    live = np.flatnonzero(np.arange(900) % 7)

    for ids, options in [(live, {}), (live[live % 3 == 1], {"filter": {"third": 1}})]:
        for k in (1, 10, len(ids)):
            found = db.kneighbors("d", queries, k=k, **options)
            assert_nearest(found, distances(metric, queries, rows[ids]), ids, ties=metric != "cosine")
    by_id = db.neighbors("d", id=1, k=5)
    truth = np.sort(distances(metric, rows[[1]], rows[live[1:]])[0])[:5]
    assert [each["distance"] for each in by_id["neighbors"]] == pytest.approx(truth, abs=1e-12)
    assert (by_id["search"]["strategy"], by_id["search"]["exact"]) == ("inverted", True)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
def test_copies_are_at_distance_zero_and_near_copies_keep_their_digits(db, metric):
    rows = sparse.csr_array([[1e9, 0.1, 0, 0], [1e9, 0.1, 3, 0], [1e9, 0.1, 0, 2], [1e9, 0.1, 0, 0]])
    db.create("d", sparse={"metric": metric})
    db.upsert("d", rows)

    found = db.kneighbors("d", rows[[0]], k=4)

    assert found.ids.tolist() == [[0, 3, 2, 1]]
    gaps = [2e-18, 4.5e-18] if metric == "cosine" else [2, 3]
    assert found.distances[0].tolist() == pytest.approx([0, 0, *gaps], rel=1e-6, abs=0)


def test_the_widest_vectors_survive_a_restart_and_are_never_made_dense(tmp_path):
    rows = sparse.csr_array(([1.0, -2.0, 0.5], [3, 2**32 - 1, 2**32 - 1], [0, 2, 3, 3]), shape=(3, 2**32))
    with vicino.open(tmp_path) as db:
        db.create("d", sparse={"metric": "dot"})
        db.upsert("d", rows[:2])
        db.build("d")
        db.upsert("d", rows[2:])
    with vicino.open(tmp_path) as db:
        assert [point["sparse"] for point in db.get("d")] == [
            {"indices": [3, 2**32 - 1], "values": [1, -2]},
            {"indices": [2**32 - 1], "values": [0.5]},
            {"indices": [], "values": []},
        ]
        assert [(each["id"], each["distance"]) for each in db.neighbors("d", rows[1:2])["neighbors"]] == [
            (1, -0.25),
            (2, 0),
            (0, 1),
        ]


def test_predictions_and_scores_are_scikit_learns(db):
    random = np.random.default_rng(0)
    rows = sparse.random_array((400, 30), density=0.3, rng=random, format="csr")
    labels, targets = (rows @ random.normal(size=30) > 0).astype(int), rows @ random.normal(size=30)
    db.create("d", sparse={})
    db.upsert("d", rows[:300], labels=labels[:300], targets=targets[:300])

    classifier = KNeighborsClassifier(7, metric="cosine", weights="distance").fit(rows[:300], labels[:300])
    answers = db.classify_batch("d", rows[300:], k=7, weights="distance", coverage=0.9)
    assert [each["label"] for each in answers] == classifier.predict(rows[300:]).tolist()
    assert np.mean([label in each["labels"] for label, each in zip(labels[300:], answers, strict=True)]) > 0.8
    regressor = KNeighborsRegressor(metric="cosine").fit(rows[:300], targets[:300])
    assert [each["value"] for each in db.regress_batch("d", rows[300:])] == pytest.approx(regressor.predict(rows[300:]))

    evaluation = db.evaluate("d", k=[3], metric=["cosine", "manhattan"], cv={"folds": 4}, apply=True)
    folds = RepeatedStratifiedKFold(n_splits=4, n_repeats=1, random_state=0)
    for result in evaluation.results:
        scores = cross_val_score(KNeighborsClassifier(3, metric=result.metric), rows[:300], labels[:300], cv=folds)
        assert result.score == pytest.approx(scores.mean())
    assert db.describe("d").sparse.metric == evaluation.best.metric


def test_flushes_and_merges_keep_up_with_writes(db):
    rows, queries = random_rows(26_000), random_rows(10, seed=1)
    db.create("d", sparse={"metric": "manhattan"})
    db.upsert("d", rows[:23_900])
    db.build("d")
    db.upsert("d", rows[23_900:])

    eventually(lambda: not db.describe("d").index_in_use.unindexed)
    assert_nearest(db.kneighbors("d", queries, k=20), distances("manhattan", queries, rows), ties=True)
    db.change("d", sparse={"metric": "jaccard"})
    assert_nearest(db.kneighbors("d", queries, k=20), distances("jaccard", queries, rows), ties=True)


def test_sparse_parts_count_against_the_memory_limit():
    with vicino.open(max_memory_mb=1) as db:
        db.create("d", sparse={})
        with pytest.raises(MemoryFullError):
            db.upsert("d", sparse.csr_array(np.ones((10, 10_000))))
        assert db.describe("d").count == 0


@pytest.mark.parametrize(
    ("point", "cause"),
    [
        ({"sparse": {"indices": [1, 2], "values": [1]}}, "points[1].sparse: got 2 indices and 1 values"),
        ({"sparse": {"indices": [5, 1, 5], "values": [1, 2, 3]}}, "points[1].sparse: has the index 5 twice"),
        ({"sparse": {"indices": [2**32], "values": [1]}}, "points[1].sparse.indices[0]"),
        ({"sparse": {"indices": [-1], "values": [1]}}, "points[1].sparse.indices[0]"),
        ({"sparse": {"indices": [1], "values": [1e39]}}, "got 1e+39 at the index 1"),
        ({"sparse": {"indices": [1], "values": [1e-200]}}, "got 1e-200 at the index 1"),
        ({"text": "hello"}, "points[1]: this dataset takes no text; give sparse"),
        ({"vector": [1]}, "points[1]: this dataset's points have only sparse"),
        ({"label": "x"}, "points[1]: has no sparse"),
    ],
)
def test_a_bad_point_is_named_and_nothing_is_stored(create, point, cause):
    dataset, good = create(sparse={}), {"sparse": {"indices": [9, 4, 7], "values": [1, 2, 0]}}
    dataset.call("points", points=[good])

    assert cause in refused(dataset.post("points", points=[good, point]))
    assert [each["sparse"] for each in dataset.all_points()] == [{"indices": [4, 9], "values": [2, 1]}]


def test_queries_and_settings_that_do_not_suit_are_refused(create, db):
    dataset, dense, query = create(sparse={"metric": "dot"}), create(dim=1), {"indices": [1], "values": [1]}
    assert dataset.call("neighbors", sparse=query)["neighbors"] == []
    dataset.call("points", points=[{"sparse": query, "label": "a"}])

    assert ok(dataset.post("neighbors/batch", sparse=[]))["results"] == []
    assert "have no dense part; give sparse" in refused(dataset.post("neighbors", vector=[1]))
    assert "takes no text; give sparse" in refused(dataset.post("neighbors", text="a"))
    assert "takes no sparse; create one" in refused(dense.post("neighbors", sparse=query))
    assert "give an id; or" in refused(dataset.post("neighbors", id=0, sparse=query))
    assert "dot is not a distance" in refused(dataset.post("classify", sparse=query, weights="distance"))
    for changes, cause in [
        ({"index": {"kind": "hnsw"}}, "hnsw needs dense vectors"),
        ({"sparse": None}, "cannot gain or lose"),
        ({"scaler": "standard"}, "needs a dense part"),
    ]:
        assert cause in refused(dataset.http.patch(dataset.path, json=changes))
    with pytest.raises(InvalidError, match="not both"):
        db.create("d", sparse={}, text={})
    with pytest.raises(InvalidError, match="svd needs the setting sparse or text"):
        db.create("d", svd=3)
