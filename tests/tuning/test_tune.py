import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingRegressor

import vicino
from tests.tuning.tables import NOISE, checkers, houses, labels, store, values
from vicino.engine.engine import Engine
from vicino.errors import InvalidError
from vicino.messages.tuning import TuneRequest
from vicino.settings import ServerSettings
from vicino.tuning.budget import Budget


def held_out(count):
    """The documented rule, for the ids from 0."""
    return np.flatnonzero(np.arange(count) * (5**0.5 - 1) / 2 % 1 < 0.2)


def test_tuned_targets_are_as_good_as_boosting_on_new_points(db):
    (frame, prices), (new, truth) = houses(1_500), houses(600, seed=1)
    store(db, "houses", frame, targets=prices)
    plain = metrics.mean_absolute_error(truth, values(db.regress_batch("houses", new)))
    tuning = db.tune("houses", scoring="mae", apply=True)
    tuned = metrics.mean_absolute_error(truth, values(db.regress_batch("houses", new)))

    both = pd.concat([frame, new]).astype({"district": "category"})
    boosted = HistGradientBoostingRegressor(random_state=0).fit(both[:1_500], prices).predict(both[1_500:])
    assert tuning.applied
    assert tuned < min(plain / 4, 1.1 * metrics.mean_absolute_error(truth, boosted))
    assert (tuning.before.score, tuning.after.score) == pytest.approx((plain, tuned), rel=0.3)
    assert sum(tuning.importances.values()) == pytest.approx(1)
    assert set(list(tuning.importances)[:2]) == {"size", "district"}
    assert {tuning.settings["feature_weights"][name] for name in NOISE} == {0}
    assert {"rank of size", "effect of district"} <= {each.name for each in db.describe("houses").projections}


@pytest.mark.parametrize("scoring", ["accuracy", "f1", "roc_auc", "log_loss"])
def test_the_scores_are_those_that_queries_give_the_held_out_points(db, scoring):
    frame, colours = checkers(600)
    store(db, "board", frame, labels=colours)
    ids = held_out(600)

    def score():
        answers = db.classify_batch("board", ids=ids)
        white = [answer["probabilities"].get("white", 0) for answer in answers]
        return {
            "accuracy": metrics.accuracy_score(colours[ids], labels(answers)),
            "f1": metrics.f1_score(colours[ids], labels(answers), average="macro"),
            "roc_auc": metrics.roc_auc_score(colours[ids], white),
            "log_loss": metrics.log_loss(colours[ids], np.clip(white, 0, 1)),
        }[scoring]

    before = score()
    tuning = db.tune("board", scoring=scoring, apply=True)
    assert (tuning.applied, tuning.held_out) == (True, len(ids))
    assert (tuning.before.score, tuning.after.score) == pytest.approx((before, score()), abs=1e-3)
    assert tuning.importances["x"] + tuning.importances["y"] > 0.9


def test_the_held_out_answers_play_no_part_in_the_result(db):
    frame, prices = houses(400)
    spoilt = prices.copy()
    spoilt[held_out(400)] = -5
    store(db, "true", frame, targets=prices)
    store(db, "spoilt", frame, targets=spoilt)
    assert db.tune("true").settings == db.tune("spoilt").settings


@pytest.mark.parametrize("seed", range(4))
def test_on_random_labels_nothing_is_claimed_or_applied(db, seed):
    store(db, "dice", checkers(400, seed)[0], labels=np.random.default_rng(seed).integers(2, size=400))
    version = db.describe("dice").version
    tuning = db.tune("dice", apply=True)
    assert (tuning.better, tuning.applied, db.describe("dice").version) == (False, False, version)
    assert tuning.after.score == pytest.approx(0.5, abs=0.17)
    assert "Nothing was found" in tuning.warnings[-1]


def test_a_tuning_survives_a_restart_and_an_export_and_can_be_undone(tmp_path):
    (frame, prices), (new, _) = houses(300), houses(20, seed=1)
    with vicino.open(tmp_path / "data") as db:
        store(db, "houses", frame, {"metric": "manhattan", "pca": 5}, targets=prices, ids=[f"h{n}" for n in range(300)])
        plain = values(db.regress_batch("houses", new))
        tuning = db.tune("houses")
        assert (tuning.better, tuning.applied) == (True, False)
        assert values(db.regress_batch("houses", new)).tolist() == plain.tolist()
        db.change("houses", **tuning.settings)
        tuned = values(db.regress_batch("houses", new))
        db.export_file("houses", tmp_path / "houses.parquet")
    with vicino.open(tmp_path / "data") as db:
        db.import_file("copy", tmp_path / "houses.parquet")
        for kind in ("brute", "kd_tree", "hnsw"):
            db.change("copy", index={"kind": kind})
            assert values(db.regress_batch("copy", new, exact=True)) == pytest.approx(tuned)
        again = db.tune("copy", apply=True)
        assert (again.before.score, again.applied) == (pytest.approx(tuning.after.score), False)
        assert any("flatters this score" in each for each in db.evaluate("copy", k=[5]).warnings)

        assert values(db.regress_batch("houses", new)).tolist() == tuned.tolist()
        assert db.change("houses", **tuning.undo).projections is None
        assert values(db.regress_batch("houses", new)) == pytest.approx(plain)


def test_a_feature_that_was_switched_off_stays_off(db):
    frame, prices = houses(300)
    store(db, "houses", frame.assign(receipt=prices), {"feature_weights": {"receipt": 0}}, targets=prices)
    tuning = db.tune("houses")
    assert tuning.importances["receipt"] == 0
    assert "['receipt'] have the weight 0" in tuning.warnings[0]


def test_wide_vectors_get_a_projection_and_a_large_dataset_answers_with_it_at_once(db):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(2_600, 256)).astype(np.float32)
    sides = vectors @ random.normal(size=256) > 0
    db.create("wide", metric="cosine", index={"kind": "hnsw", "m": 8, "ef_construction": 40})
    db.upsert("wide", vectors[:2_200], labels=sides[:2_200])
    db.build("wide")
    tuning = db.tune("wide", apply=True, seconds=600)
    assert tuning.before.score < 0.7
    assert (labels(db.classify_batch("wide", vectors[2_200:])) == sides[2_200:]).mean() > 0.85


@pytest.mark.parametrize("seconds", [0.001, 5e-324])
def test_a_short_budget_takes_a_sample_and_says_so(db, seconds):
    pixels, digits = load_digits(return_X_y=True)
    db.create("digits")
    db.upsert("digits", pixels, labels=digits)
    tuning = db.tune("digits", seconds=seconds)
    assert tuning.points == 300
    assert [warning[:12] for warning in tuning.warnings[:2]] == ["A sample of ", "The time ran"]


def test_a_tuning_that_is_late_scores_fewer_points(db, monkeypatch):
    frame, colours = checkers(2_000)
    store(db, "board", frame, labels=colours)
    monkeypatch.setattr(Budget, "elapsed", 30)
    tuning = db.tune("board", seconds=30)
    assert (tuning.points, tuning.held_out) == (2_000, 200)


def test_an_uneven_split_of_the_labels_is_no_gain_over_the_baseline(db):
    answers = np.resize(["a", "a", "a", "b", "b"], 1_000)
    answers[held_out(1_000)] = "b"
    store(db, "dice", checkers(1_000)[0][NOISE], labels=answers)
    tuning = db.tune("dice")
    assert not tuning.better
    assert "Nothing was found" in tuning.warnings[-1]


def test_importances_that_were_not_learnt_are_not_passed_off_as_learnt(db):
    sides = np.arange(100) % 2
    store(db, "apart", pd.DataFrame({"x": sides, "y": sides * 2}), labels=sides)
    tuning = db.tune("apart")
    assert "feature_weights" not in tuning.settings
    assert "those of the present distance" in tuning.warnings[0]


def test_a_caller_who_leaves_stops_the_work_and_changes_nothing(tmp_path):
    frame, colours = checkers(300)
    with vicino.open(tmp_path) as db:
        store(db, "board", frame, labels=colours)
    engine, calls = Engine(ServerSettings(data_dir=tmp_path)), iter(range(20))
    engine.open()
    try:
        with pytest.raises(ConnectionError):
            engine.tune("board", TuneRequest(apply=True), lambda: next(calls, None) is None and leave())
        assert engine.describe_dataset("board").tuned is None
    finally:
        engine.close()


def leave():
    raise ConnectionError


@pytest.mark.parametrize(
    "column",
    [[1.0] * 100, [np.nan] * 100, [3e38, -3e38] * 50, [1e-300 * n for n in range(100)], ["a"] * 99 + [None]],
    ids=["constant", "empty", "huge", "tiny", "one category"],
)
@pytest.mark.parametrize("targets", [np.arange(100.0), np.zeros(100), np.arange(100.0) * 1e36], ids=range(3))
def test_odd_columns_give_finite_results(db, column, targets):
    store(db, "alone", pd.DataFrame({"odd": column}), targets=targets)
    store(db, "beside", pd.DataFrame({"odd": column, "x": range(100)}), targets=targets)
    for name in ("alone", "beside"):
        tuning = db.tune(name, apply=True)
        assert np.isfinite([tuning.before.score, tuning.after.score]).all()
        assert sum(tuning.importances.values()) == pytest.approx(1)


def test_what_cannot_be_tuned_is_refused_with_the_reason(db):
    frame, colours = checkers(100)
    store(db, "few", frame[:12], labels=colours[:12])
    store(db, "alike", frame, labels=["same"] * 100)
    store(db, "bare", frame)
    for name, reason in [("few", "needs 20 points"), ("alike", "different labels"), ("bare", "nothing to tune")]:
        with pytest.raises(InvalidError, match=reason):
            db.tune(name)
    with pytest.raises(InvalidError, match="scoring: got mae"):
        db.tune("few", task="classify", scoring="mae")
