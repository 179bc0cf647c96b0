import csv
import datetime
import io
import pickle

import numpy as np
import pyarrow as pa
import pytest

from tests.files.files import exported, npy, parquet, roles, send
from tests.servers import ok, refused

MATRIX = np.random.default_rng(0).normal(size=(5, 3))
VECTOR_POINTS = [
    {"id": 2637283987631399372, "label": True, "vector": [0.1, 2.0], "metadata": {"a": {"b": [1, None, "é"]}}},
    {"id": "007", "target": -1.5, "vector": [1e-300, -3.0], "metadata": {}},
    {"id": "7", "label": False, "target": 0.1, "vector": [0.0, 0.0]},
]
NAMED_POINTS = [
    {"id": 5, "label": "1", "features": {"id": 1.5, "colour": "red", "mixed": 7}, "metadata": {"id": 1}},
    {"id": 2, "features": {"id": None, "colour": None, "mixed": "seven"}},
    {"id": 3, "label": "", "features": {"id": -2.0, "colour": "NA", "mixed": True}},
]
NAMED = [{"name": "id"}, {"name": "colour", "type": "category"}, {"name": "mixed", "type": "category"}]


@pytest.mark.parametrize(
    "array", [MATRIX, np.asfortranarray(MATRIX), MATRIX.astype(">f4"), MATRIX.astype("f2"), (MATRIX * 9).astype("i1")]
)
def test_npy_of_any_number_type_and_order(fresh, array):
    assert ok(send(fresh, npy(array)))["settings"]["scaler"] == "none"
    assert fresh.all_points() == [{"id": row, "vector": vector} for row, vector in enumerate(array.tolist())]


def test_parquet_columns_keep_their_types(fresh):
    content = parquet(
        sku=["a", "b"],
        embedding=pa.array([[1, 2], [3, 4]], pa.list_(pa.float32())),
        label=[1.0, None],
        day=[datetime.date(2024, 3, 1), None],
        tags=[["x"], []],
        price=[float("nan"), 2.5],
        shop=pa.array(["north", "north"]).dictionary_encode(),
    )
    assert roles(ok(send(fresh, content, id="sku", ignore="shop")))["embedding"] == "vector"
    assert fresh.all_points() == [
        {"id": "a", "label": 1, "vector": [1, 2], "metadata": {"day": "2024-03-01", "tags": ["x"]}},
        {"id": "b", "vector": [3, 4], "metadata": {"tags": [], "price": 2.5}},
    ]


@pytest.mark.parametrize(
    "content",
    [parquet(x=[1, None], c=["01", "2"], y=[0.5, 1]), '{"x": 1, "c": "01", "y": 0.5}\n\n{"c": "2", "y": 1}'],
    ids=["parquet", "jsonl"],
)
def test_flat_records_become_named_features(fresh, content):
    assert roles(ok(send(fresh, content, target="y"))) == {"x": "feature", "c": "category", "y": "target"}
    assert [point["features"] for point in fresh.all_points()] == [{"x": 1, "c": "01"}, {"x": None, "c": "2"}]


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        pytest.param(npy(np.array([[{}]], object)), 422, "pickled", id="pickle in npy"),
        pytest.param(pickle.dumps([1, 2, 3]), 415, "pickle", id="pickle"),
        pytest.param(npy(np.zeros(3)), 422, "shape", id="one axis"),
        pytest.param(npy(np.zeros((0, 3))), 422, "no rows", id="no rows"),
        pytest.param(npy(MATRIX)[:-1], 400, "not a whole .npy", id="cut npy"),
        pytest.param(npy(MATRIX)[:20], 400, ".npy", id="cut npy header"),
        pytest.param(npy(np.array([[1, 2], [3, np.nan]])), 422, "row 2", id="NaN"),
        pytest.param(parquet(x=[1.0])[:-9], 400, "Parquet", id="cut parquet"),
        pytest.param(parquet(v=[[1.0], [1.0, 2.0]]), 422, "row 2, column 'v': got 2 values", id="ragged"),
        pytest.param(parquet(v=[[1.0], None]), 422, "row 2, column 'v': has no value", id="null vector"),
        pytest.param(parquet(x=[1.0], label=[0.5]), 422, "target", id="fractional label"),
        pytest.param(parquet(v=[[1.0]], size=[np.inf]), 422, "row 1.metadata", id="infinite metadata"),
        pytest.param(b"PK\x03\x04sheet", 415, ".xlsx", id="workbook"),
        ('{"vector": [1]}\n\n{"vector": [1,]}', 400, "line 3"),
        ('{"vector": [1]}\n{"vector": [true]}', 422, "line 2, column 'vector'"),
        ('{"vector": [1], "label": 1}\n{"vector": [1], "label": "1"}', 422, "line 2, column 'label'"),
        pytest.param('{"deep": ' + "[" * 900 + "]" * 900 + "}", 400, "recursion limit", id="deep"),
        ('{"x": 1}\n{"x": 2}\n{"x": "3"}', 422, "line 3, column 'x'"),
        ('{"vector": [1], "id": 7}\n{"vector": [1], "id": "7"}', 422, "same id as line 1"),
        ('{"vector": [1], "metadata": ' + '{"a":' * 20 + "1" + "}" * 21, 422, "nested"),
    ],
)
def test_a_bad_file_is_refused_and_creates_nothing(fresh, content, status, words):
    assert words in refused(send(fresh, content), status)
    refused(fresh.http.get(fresh.path), 404)


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
@pytest.mark.parametrize(
    ("settings", "points"),
    [({}, VECTOR_POINTS), ({"features": NAMED, "missing": "median"}, NAMED_POINTS)],
    ids=["vectors", "features"],
)
def test_an_export_reads_back_whole_and_in_order(create, fresh, kind, settings, points):
    original = create(**settings)
    original.call("points", points=[points[0] | {"id": "deleted"}, *points])
    original.delete(["deleted"])
    content = exported(original, kind)
    ok(send(fresh, content))
    assert fresh.all_points() == points
    assert ok(send(original, content))["count"] == 3
    assert original.all_points() == points


def test_parquet_keeps_the_shape_that_its_values_cannot_show(create, unborn):
    wide, coded = (
        create(dim=70, dtype="float64", metric="cosine"),
        create(features=[{"name": "zip", "type": "category"}]),
    )
    wide.add(np.full((1, 70), 0.1))
    coded.call("points", points=[{"features": {"zip": 10115}}])
    for original in (wide, coded):
        copy = unborn()
        ok(send(copy, exported(original, "parquet")))
        assert (copy.get()["features"], copy.all_points()) == (original.get()["features"], original.all_points())
        assert copy.get()["metric"] == original.get()["metric"]


def test_a_preview_cuts_long_and_deep_values_short(fresh):
    reply = ok(send(fresh, f'{{"vector": {list(range(50))}, "deep": {"[" * 150 + "]" * 150}}}', preview=True))
    assert (reply["rows"][0][0], "nested" in reply["problem"]) == (list(range(8)), True)


def test_float32_survives_json_lines(create, fresh):
    original = create()
    original.add(np.random.default_rng(1).normal(size=(4, 70)).astype(np.float32))
    ok(send(fresh, exported(original, "jsonl")))
    assert fresh.all_points() == original.all_points()


def test_an_empty_dataset_exports_an_empty_table(create):
    dataset = create()
    assert exported(dataset, "jsonl") == b""
    assert exported(dataset, "csv").decode("utf-8-sig") == '"id"\r\n'
    assert "no rows" in refused(send(dataset, exported(dataset, "parquet")))


def test_no_text_becomes_a_formula_in_csv(create):
    dataset = create(features=[{"name": "=n"}, {"name": "c", "type": "category"}])
    point = {"id": "@a", "label": " =1+1", "target": -2, "features": {"=n": -1, "c": "+x"}, "metadata": {"k": "=1"}}
    dataset.call("points", points=[point, {"id": -3, "label": "a;=1", "features": {"=n": 0, "c": "\t-"}}])
    text = exported(dataset, "csv").decode("utf-8-sig")
    assert '"a;=1"' in text
    assert list(csv.reader(io.StringIO(text))) == [
        ["id", "label", "target", "'=n", "c", "metadata"],
        ["'@a", "' =1+1", "-2.0", "-1.0", "'+x", '{"k":"=1"}'],
        ["-3", "a;=1", "", "0.0", "'\t-", ""],
    ]
