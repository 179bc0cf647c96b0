"""Datetimes, ordinals, projections, weights by name and gaussian weights, each against its documented formula."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from vicino.errors import InvalidError
from vicino.features.space import Space
from vicino.spec import DatasetSettings

SIZE = {"name": "size", "type": "ordinal", "order": ["S", "M", "L", 4]}
WHEN = {"name": "when", "type": "datetime"}


def distances(db, name, query):
    found = db.neighbors(name, query, k=100)["neighbors"]
    return [each["distance"] for each in sorted(found, key=lambda each: each["id"])]


def test_settings_without_the_new_ones_keep_the_released_bytes_and_key():
    settings = DatasetSettings(features=[{"name": "a"}, {"name": "b", "type": "category"}], feature_weights=[1.0, 2.0])
    assert settings.model_dump_json() == (
        '{"dim":2,"dtype":"float64","metric":"euclidean","p":null,"scaler":"none","refit":"auto","feature_weights"'
        ':[1.0,2.0],"pca":null,"features":[{"name":"a","type":"number"},{"name":"b","type":"category"}],"missing":'
        '"reject","index":{"kind":"auto","target_recall":0.98},"defaults":{"k":5,"weights":"uniform"}}'
    )
    assert Space(settings=settings, fit=None).key == "c04e1a298061d945bb9177a1cf3ae2d7"


@pytest.mark.parametrize("scaler", ["none", "standard"])
def test_a_datetime_is_a_trend_and_three_circles(db, scaler):
    texts = ["2024-02-29T23:59:00Z", "2024-03-01 00:01", "2024-03-01T14:00:00.25+02:00", "1969-07-20"]
    db.create("log", features=[WHEN], scaler=scaler, dtype="float32")
    db.upsert("log", [{"when": text} for text in texts])
    times = [datetime.fromisoformat(text) for text in texts]
    days = np.array([time.replace(tzinfo=time.tzinfo or UTC).timestamp() for time in times]) / 86_400
    turns = np.exp(2j * np.pi * days[:, None] / [1, 7, 365.2425])
    columns = np.column_stack([days / (days.std() if scaler == "standard" else 365.2425), turns.real, turns.imag])
    expected = np.linalg.norm(columns - columns[0], axis=1)
    assert distances(db, "log", {"when": texts[0]}) == pytest.approx(expected, abs=1e-4)
    assert [point["features"]["when"] for point in db.get("log")] == [
        "2024-02-29T23:59:00Z",
        "2024-03-01T00:01:00Z",
        "2024-03-01T12:00:00.250000Z",
        "1969-07-20T00:00:00Z",
    ]


def test_an_ordinal_counts_its_steps_and_comes_back_as_written(db):
    db.create("shirts", features=[SIZE], missing="median")
    db.upsert("shirts", [{"size": size} for size in ["S", "M", "4", None]])
    assert distances(db, "shirts", {"size": "L"}) == [2, 1, 1, 1]
    assert [point["features"]["size"] for point in db.get("shirts")] == ["S", "M", 4, None]


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ({"size": "XL", "when": "2024-01-01"}, r"got 'XL' for 'size'; expected one of \['S', 'M', 'L', 4\]"),
        ({"size": "S", "when": "2024-02-30"}, "expected an ISO date or time"),
        ({"size": "S", "when": 20240101}, "expected an ISO date or time"),
        ({"size": "S", "when": "0001-01-01T00:00+02:00"}, "expected an ISO date or time"),
        ([0, 0], "has datetimes and ordinals; give features by name"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused(db, query, reason):
    db.create("orders", features=[SIZE, WHEN])
    with pytest.raises(InvalidError, match=reason):
        db.upsert("orders", [query])


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_times_are_recognised_in_a_file_and_both_kinds_are_exported_whole(db, tmp_path, ending):
    frame = pd.DataFrame({"when": pd.to_datetime(["2024-01-01 08:30", None, "2024-06-01 00:00"]), "size": list("SLM")})
    file = tmp_path / f"orders.{ending}"
    writers = {
        "csv": lambda: frame.to_csv(file, index=False),
        "jsonl": lambda: frame.to_json(file, orient="records", lines=True, date_format="iso"),
        "parquet": lambda: frame.to_parquet(file),
    }
    writers[ending]()
    imported = db.import_file("guessed", file, header=True if ending == "csv" else None)
    assert [feature.type for feature in imported.settings.features] == ["datetime", "category"]
    assert (imported.columns[0].type, imported.warnings) == ("datetime", [])
    assert db.import_file("text", file, categories=["when"]).settings.features[0].type == "category"

    for name in ("declared", "copy"):
        db.create(name, features=[WHEN, SIZE], missing="median")
        db.import_file(name, file)
        db.export_file(name, file)
    assert [point["features"] for point in db.get("copy")] == [
        {"when": "2024-01-01T08:30:00Z", "size": "S"},
        {"when": None, "size": "L"},
        {"when": "2024-06-01T00:00:00Z", "size": "M"},
    ]


def test_a_cell_that_is_no_time_is_named(db, tmp_path):
    db.create("log", features=[WHEN])
    (file := tmp_path / "log.csv").write_text("when\n2024-01-01\nyesterday\n")
    with pytest.raises(InvalidError, match="line 3, column 'when': got 'yesterday'; expected an ISO"):
        db.import_file("log", file)


def test_tuning_finds_the_time_of_day(db):
    random = np.random.default_rng(0)
    times = pd.Timestamp("2022-01-01") + pd.to_timedelta(random.integers(700 * 24 * 60, size=500), "min")
    db.create("traffic", features=[WHEN], scaler="standard")
    db.upsert("traffic", pd.DataFrame({"when": times}), targets=np.sin((times.hour + times.minute / 60) * np.pi / 4))
    tuning = db.tune("traffic", apply=True)
    assert tuning.before.score < 0.7 < 0.98 < tuning.after.score
    assert db.regress("traffic", {"when": "2023-05-05T02:00"})["value"] == pytest.approx(1, abs=0.1)


FEATURES = [{"name": "x"}, {"name": "town", "type": "category"}]
CURVES = [
    {"feature": "x", "values": [0, 1, 5, None], "positions": [[0, 0], [10, 1], [2, 3], [-7, 0]]},
    {"feature": 1, "values": ["a", 7], "positions": [[1, 0], [0, 4]]},
]


def test_a_projection_adds_the_sum_of_its_curves_as_columns(db):
    xs, towns = np.array([-3, 0, 0.25, 1, 2, 9, np.nan]), ["a", "7", "b", None, "a", "b", "a"]
    db.create("p", features=FEATURES, missing="median", projections=[{"curves": CURVES}], feature_weights=[1e-20] * 2)
    db.upsert("p", pd.DataFrame({"x": xs, "town": towns}))
    of_x = np.column_stack([np.interp(xs, [0, 1, 5], [0, 10, 2]), np.interp(xs, [0, 1, 5], [0, 1, 3])])
    of_x[-1] = [-7, 0]
    of_town = np.array([{"a": [1, 0], "7": [0, 4]}.get(town, [0, 0]) for town in towns])
    assert distances(db, "p", {"x": 0, "town": "b"}) == pytest.approx(np.linalg.norm(of_x + of_town, axis=1), abs=1e-6)
    assert db.change("p", feature_weights={"x": 0}).feature_weights == [0, 1e-20]
    assert distances(db, "p", {"x": 0, "town": "b"}) == pytest.approx(np.linalg.norm(of_town, axis=1), abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"projections": [{"curves": [CURVES[0] | {"feature": "y"}]}]}, "no feature is named 'y'"),
        ({"projections": [{"curves": [CURVES[0] | {"feature": 2}]}]}, "expected one below 2"),
        ({"projections": [{"curves": [CURVES[0] | {"values": [0, 1, 1, 2]}]}]}, "expected rising numbers"),
        ({"projections": [{"curves": [CURVES[0] | {"values": [0, None, 1, 2]}]}]}, "null only as the last"),
        ({"projections": [{"curves": [CURVES[0] | {"values": [0]}]}]}, "expected 1 lists of 2 numbers"),
        ({"projections": [{"curves": [CURVES[0] | {"cycle": "day"}]}]}, "only a datetime has cycles"),
        ({"projections": [{"curves": [CURVES[1] | {"values": [7, "7"]}]}]}, "expected distinct categories"),
        ({"feature_weights": {"twon": 1}}, "did you mean 'town'"),
        ({"features": None, "feature_weights": {"x": 1}}, "have no names"),
        ({"features": [{"name": "x", "type": "ordinal"}]}, "needs its order"),
        ({"features": [SIZE | {"order": [1, "1"]}]}, "holds a value twice"),
        ({"metric": "dot", "defaults": {"weights": "gaussian"}}, "not a distance"),
    ],
)
def test_wrong_settings_are_refused(db, settings, reason):
    with pytest.raises(InvalidError, match=reason):
        db.create("p", **{"features": FEATURES} | settings)


def test_gaussian_weights_fall_with_the_squared_distance_however_far_the_query(db):
    xs, targets = np.array([0, 0.5, 2]), [1, 10, 100]
    db.create("line")
    db.upsert("line", xs[:, None], targets=targets)
    near, far = db.regress_batch("line", [[0.4], [1e6]], weights="gaussian")
    assert near["value"] == pytest.approx(np.average(targets, weights=np.exp(-((xs - 0.4) ** 2))))
    assert far["value"] == 100
    assert db.regress("line", [9], weights="gaussian", radius=1)["value"] is None
