"""Predicting for a file and scoring on one, against scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import vicino
from tests.servers import refused
from tests.tuning.tables import store
from vicino.client import Client
from vicino.errors import InvalidError

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(300, 2)), columns=["x", "y"]).assign(
    size=lambda frame: frame.x + RANDOM.normal(size=300),
    side=lambda frame: np.where(frame.y + RANDOM.normal(size=300) > 0, "up", "down"),
)
TRAIN, TEST, FEATURES = TABLE[:200], TABLE[200:], ["x", "y"]
VOTER = KNeighborsClassifier().fit(TRAIN[FEATURES], TRAIN.side)
MEANS = KNeighborsRegressor().fit(TRAIN[FEATURES], TRAIN["size"]).predict(TEST[FEATURES])


@pytest.fixture(scope="module", params=["in process", "over HTTP"])
def client(request, server):
    with vicino.open() if request.param == "in process" else Client(server.url) as opened:
        store(opened, "sides", TRAIN[FEATURES], {"scaler": "none"}, labels=TRAIN.side, targets=TRAIN["size"])
        yield opened
        opened.drop("sides")


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
def test_a_file_comes_back_in_order_with_predictions(client, tmp_path, ending):
    frame, file = TEST[["side", "y", "x"]].assign(id=7, prediction="old"), tmp_path / f"new.{ending}"
    frame.to_json(file, orient="records", lines=True, double_precision=15)
    getattr(frame, f"to_{ending}", lambda *_, **__: None)(file, index=False)
    assert client.predict_file("sides", file, tmp_path / "out.csv").model_dump() == {
        "task": "classify",
        "rows": 100,
        "warnings": [],
    }
    expected = frame.rename(columns={"prediction": "prediction_input"}).assign(prediction=VOTER.predict(TEST[FEATURES]))
    expected[["probability_down", "probability_up"]] = VOTER.predict_proba(TEST[FEATURES])
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), expected.reset_index(drop=True))


def test_values_come_with_their_spread_and_interval_also_for_a_bare_matrix(client, tmp_path):
    np.save(file := tmp_path / "new.npy", TEST[FEATURES].to_numpy())
    client.predict_file("sides", file, out := tmp_path / "out.jsonl", task="regress", coverage=0.9)
    rows, answers = pd.read_json(out, lines=True), client.regress_batch("sides", TEST[FEATURES], coverage=0.9)
    assert rows.prediction.tolist() == pytest.approx(MEANS)
    assert rows[["prediction_std", "prediction_low", "prediction_high"]].to_numpy() == pytest.approx(
        np.array([[answer["std"], *answer["interval"]] for answer in answers])
    )


def test_other_columns_are_carried_along_as_text_and_doubts_are_told(client, tmp_path):
    (file := tmp_path / "new.csv").write_text("X;Y;zip;note\n0,5;;00501;NA\n-1,25;2;10001;=1+1 ☃\n")
    predicted = client.predict_file("sides", file, out := tmp_path / "out.csv")
    lines = out.read_text("utf-8-sig").splitlines()
    assert lines[1].startswith('0.5,"","00501","NA",')
    assert lines[2].startswith('-1.25,2,"10001","\'=1+1 ☃",')
    assert "In 1 of the 2 rows, 'y' has no value" in predicted.warnings[-1]


@pytest.mark.parametrize(
    ("text", "out", "reason"),
    [
        ("x,yy\n1,2\n", "out.csv", "no column is named 'y'; did you mean 'yy'"),
        ("x,y\n" + "1,2\n" * 20_000 + "1,far\n", "out.csv", "line 20002, column 'y': got 'far'"),
        ("x,y\n1,2\n", "out.xlsx", "ending in .csv or .jsonl"),
    ],
    ids=["column", "late cell", "ending"],
)
def test_a_fault_is_named_and_leaves_an_old_file_as_it_was(client, tmp_path, text, out, reason):
    (file := tmp_path / "new.csv").write_text(text)
    (tmp_path / out).write_text("old")
    with pytest.raises(InvalidError, match=reason):
        client.predict_file("sides", file, tmp_path / out)
    assert (tmp_path / out).read_text() == "old"


@pytest.mark.parametrize("missing", ["median", "reject"])
def test_a_feature_that_is_switched_off_needs_no_column(client, tmp_path, missing):
    frame = TRAIN.assign(echo=TRAIN.side, late=TRAIN["size"])[["size", "echo", "x", "late", "y"]]
    store(client, "leaky", frame, {"scaler": "none", "missing": missing}, labels=TRAIN.side)
    client.change("leaky", feature_weights={"size": 0, "echo": 0, "late": 0})
    TEST[["y", "x", "side"]].to_csv(file := tmp_path / "new.csv", index=False)
    predicted = client.predict_file("leaky", file, out := tmp_path / "out.csv")
    assert predicted.warnings == []
    assert pd.read_csv(out).prediction.tolist() == VOTER.predict(TEST[FEATURES]).tolist()
    scored = client.evaluate_file("leaky", file)
    assert (scored.best.score, scored.warnings) == (VOTER.score(TEST[FEATURES], TEST.side), [])
    client.change("leaky", feature_weights={"late": 1})
    with pytest.raises(InvalidError, match="no column is named 'late'"):
        client.predict_file("leaky", file, out)
    client.drop("leaky")


def test_a_test_file_is_scored_under_the_datasets_own_settings(client, tmp_path):
    TEST.to_csv(file := tmp_path / "test.csv", index=False)
    (result,) = client.evaluate_file("sides", file).results
    assert (result.k, result.score) == (5, VOTER.score(TEST[FEATURES], TEST.side))
    area = metrics.roc_auc_score(TEST.side, VOTER.predict_proba(TEST[FEATURES])[:, 1])
    assert client.evaluate_file("sides", file, scoring="roc_auc").best.score == pytest.approx(area)
    f1 = metrics.f1_score(TEST.side, VOTER.predict(TEST[FEATURES]), pos_label="up")
    assert client.evaluate_file("sides", file, scoring="f1", positive_label="up").best.score == pytest.approx(f1)
    error = metrics.mean_absolute_error(TEST["size"], MEANS)
    assert client.evaluate_file("sides", file, scoring="mae", k=[1, 5]).results[1].score == pytest.approx(error)


def test_a_test_file_may_spell_its_labels_otherwise_and_lack_some(client, tmp_path):
    frame = pd.concat([TEST.assign(side=TEST.side.str.title() + "."), TEST[:3].assign(side=None)])
    frame[[*FEATURES, "side"]].to_csv(file := tmp_path / "test.csv", index=False, header=False)
    evaluation = client.evaluate_file("sides", file, label=3, header=False)
    assert evaluation.best.score == VOTER.score(TEST[FEATURES], TEST.side)
    assert evaluation.warnings[:2] == [
        "3 of the 103 rows have no label, and were left out.",
        "The labels ['Down.', 'Up.'] were read as ['down', 'up'].",
    ]


@pytest.mark.parametrize(
    ("columns", "choice"), [({}, "a column that is no feature"), ({"a": 1, "b": 2}, r"one of \['a', 'b'\]")]
)
def test_a_test_file_whose_answers_cannot_be_told_is_refused(client, tmp_path, columns, choice):
    TEST[FEATURES].assign(**columns).to_csv(file := tmp_path / "test.csv", index=False)
    with pytest.raises(InvalidError, match=f"target: name the column that holds the true targets; expected {choice}"):
        client.evaluate_file("sides", file, task="regress")


def test_the_summary_header_is_short_and_plain_whatever_the_file_holds(server, create):
    dataset = create(features=[{"name": "town", "type": "category"}])
    dataset.call("points", points=[{"features": {"town": "a"}, "label": "x"}])
    text = "town\n" + "".join(f"{'☃' * 200}{row}\n" for row in range(30))
    response = server.http.post(f"{dataset.path}/predict", content=text.encode(), params={"header": True})
    summary = response.headers["vicino-summary"]
    assert (summary.isascii(), len(summary) <= 3_000, response.text.count("\n")) == (True, True, 31)
    assert "never saw '☃" in json.loads(summary)["warnings"][0]
    assert "not a known query" in refused(server.http.post(f"{dataset.path}/predict?mode=append", content=text), 422)
