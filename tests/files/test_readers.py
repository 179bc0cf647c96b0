"""The formats that the field's other programs write."""

import datetime
import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.files.files import extra, feather, npy, roles, send, vecs, warned, workbook
from tests.servers import ok, refused

ROWS = [
    {"id": "007", "town": "Málaga", "size": 61.5, "label": "flat"},
    {"id": "8", "town": "St. Gallen", "size": None, "label": "house"},
    {"id": "9", "town": "Málaga", "size": 2.251, "label": "flat"},
]
POINTS = [{"id": r["id"], "label": r["label"], "features": {"town": r["town"], "size": r["size"]}} for r in ROWS]
SHEET = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
CSV = "id,town,size,label\n007,Málaga,61.5,flat\n8,St. Gallen,,house\n9,Málaga,2.251,flat\n"
ARFF = """% Homes, 100% made up
@RELATION homes

@ATTRIBUTE\tid\tSTRING
@attribute 'town' {Málaga, 'St. Gallen'}
@attribute size integer
@attribute label {flat,house}
@data
007,Málaga,61.5,flat
% A comment.
8, 'St. Gallen', ?, house
{0 9, 2 2.251}
"""
TABLES = {
    "gzip": lambda: gzip.compress(CSV.encode()),
    "JSON array": lambda: json.dumps(ROWS),
    "JSON array by PowerShell": lambda: (
        json.dumps(ROWS, indent=4, ensure_ascii=False).replace("\n", "\r\n").encode("utf-16")
    ),
    "JSON array in gzip": lambda: gzip.compress(json.dumps(ROWS).encode()),
    "Feather": lambda: feather(pa.Table.from_pylist(ROWS)),
    "Arrow stream": lambda: feather(pa.Table.from_pylist(ROWS), pa.ipc.new_stream),
    "ARFF": lambda: ARFF,
    "ARFF from Windows": lambda: ARFF.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel": lambda: workbook(homes=SHEET),
    "Excel with a title and a margin": lambda: workbook(homes=[[], [None, "Homes"], [], *([None, *r] for r in SHEET)]),
}
MATRIX = np.random.default_rng(0).integers(0, 256, (5, 4)).astype(np.float32)


def hdf5(distance=None, **arrays):
    with extra("h5py").File(file := io.BytesIO(), "w") as root:
        for name, array in arrays.items():
            root.create_dataset(name, **array if isinstance(array, dict) else {"data": array})
        if distance:
            root.attrs["distance"] = distance
    return file.getvalue()


MATRICES = {
    "fvecs": lambda: vecs(MATRIX),
    "bvecs": lambda: vecs(MATRIX.astype(np.uint8)),
    "hdf5": lambda: hdf5(train=MATRIX, test=MATRIX[:2]),
    "json": lambda: json.dumps(MATRIX.tolist()),
    "npy": lambda: gzip.compress(npy(MATRIX)),
}


@pytest.mark.parametrize("write", TABLES.values(), ids=TABLES)
def test_a_table_gives_the_same_points_in_every_format(fresh, write):
    ok(send(fresh, write()))
    assert fresh.all_points() == POINTS


@pytest.mark.parametrize("kind", MATRICES)
def test_a_matrix_gives_the_same_points_in_every_format(fresh, kind):
    assert ok(send(fresh, MATRICES[kind](), preview=True))["format"] == kind
    ok(send(fresh, MATRICES[kind]()))
    assert fresh.all_points() == [{"id": row, "vector": vector} for row, vector in enumerate(MATRIX.tolist())]


@pytest.mark.parametrize(("counts", "line_end", "options"), [("", "\n", {"id": "1"}), ("5 2\n", " \r\n", {})])
def test_word_vectors_keep_every_word_and_are_not_scaled(fresh, counts, line_end, options):
    words = ["the", ",", '"', "NA", "007"]
    content = counts + "".join(f"{word} 0.{at} -1.5e-2{line_end}" for at, word in enumerate(words))
    assert ok(send(fresh, content, **options))["settings"]["scaler"] == "none"
    assert fresh.all_points() == [{"id": word, "vector": [at / 10, -0.015]} for at, word in enumerate(words)]


def test_a_whitespace_table_that_starts_with_labels_is_not_word_vectors(fresh):
    assert list(roles(ok(send(fresh, "a 0.1 0.2\nb 0.3 0.4\n", label="1"))).values()) == ["label", "feature", "feature"]


def test_a_workbook_gives_the_sheet_that_is_asked_for(unborn):
    sales = [
        ["x", "day", "at", "paid", "n"],
        [2.251, datetime.date(2024, 3, 5), datetime.datetime(2024, 3, 5, 9), True, 7],
    ]
    content = workbook(homes=SHEET, sales=sales, bad=[[], ["x"], [1], ["two"], [3]], empty=[])
    assert warned(ok(send(unborn(), content)), "'homes' was read", "'sales'", "sheet")
    assert ok(send(dataset := unborn(), content, sheet="sales", metadata="day,at,paid,n"))["warnings"] == []
    metadata = {"day": "2024-03-05", "at": "2024-03-05T09:00:00", "paid": True, "n": 7}
    assert dataset.all_points() == [{"id": 0, "features": {"x": 2.251}, "metadata": metadata}]
    for sheet, words in {"sale": "did you mean 'sales'", "bad": "row 4, column 'x'", "empty": "no rows"}.items():
        assert words in refused(send(unborn(), content, sheet=sheet))


def test_an_ann_benchmarks_file_brings_its_metric(unborn):
    content = hdf5("angular", train=MATRIX, test=MATRIX[:2])
    assert ok(send(unborn(), content))["settings"]["metric"] == "cosine"
    reply = ok(send(unborn(), content, sheet="test", metric="dot"))
    assert (reply["imported"], reply["settings"]["metric"]) == (2, "dot")


def test_hdf5_never_reads_another_file(fresh, tmp_path):
    (other := tmp_path / "other").write_bytes(MATRIX.tobytes())
    content = hdf5(train={"shape": MATRIX.shape, "dtype": "f4", "external": str(other)})
    assert "other files" in refused(send(fresh, content))


@pytest.mark.parametrize(
    ("write", "options", "status", "words"),
    [
        (lambda: gzip.compress(CSV.encode())[:-9], {}, 400, "gzip"),
        (lambda: json.dumps(ROWS).rpartition("{")[0], {}, 400, "cut short"),
        (lambda: '[{"x": 1} {"x": 2}]', {}, 400, "JSON array"),
        (lambda: '[{"x": 1}, 2]', {}, 422, "element 2"),
        (lambda: f'{{"vector": [{10**400}]}}', {}, 422, "line 1"),
        (lambda: f'{{"x": {10**400}}}', {}, 422, "line 1"),
        (lambda: feather(pa.Table.from_pylist(ROWS))[:-20], {}, 400, "Feather"),
        (lambda: ARFF.replace("61.5,flat", "61.5,100%"), {}, 400, "line 9"),
        (lambda: ARFF.replace("61.5", "big"), {}, 400, "line 9"),
        (lambda: "a 0.1 0.2\nb 0.1 0.2 0.3\n", {}, 422, "line 2"),
        (lambda: "a 0.1 0.2\nb 0.1\n", {"format": "glove"}, 422, "line 2"),
        (lambda: vecs(MATRIX)[:-1], {"format": "fvecs"}, 400, ".fvecs"),
        (lambda: vecs([MATRIX[0, :1], MATRIX[0, :3]]), {"format": "fvecs"}, 400, "row 2"),
        (lambda: vecs(MATRIX.astype(np.int32)), {}, 422, ".ivecs"),
        (lambda: pd.DataFrame(ROWS).to_json(), {}, 422, "orient='records'"),
        (lambda: pd.DataFrame(ROWS).to_json(orient="split"), {}, 422, "orient='records'"),
        (lambda: json.dumps({"data": ROWS}, indent=2), {}, 400, "array of objects"),
        (lambda: hdf5(train=MATRIX)[:-30], {}, 400, "HDF5"),
        (lambda: hdf5(a=MATRIX, b=MATRIX), {}, 422, "sheet: no array is named 'train'"),
        (lambda: workbook(homes=SHEET)[:-30], {}, 415, "workbook"),
    ],
)
def test_a_damaged_file_is_refused_and_creates_nothing(fresh, write, options, status, words):
    assert words in refused(send(fresh, write(), **options), status)
    refused(fresh.http.get(fresh.path), 404)


def test_the_size_limit_holds_for_what_a_file_expands_to(launch):
    dataset, text = launch(env={"VICINO_MAX_IMPORT_MB": "1"}).dataset("large"), b"x\n" + b"1\n" * 600_000
    with zipfile.ZipFile(archive := io.BytesIO(workbook(homes=SHEET)), "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/worksheets/sheet2.xml", text)
    zeros = np.zeros((150_000, 1))
    for content in (
        gzip.compress(text),
        archive.getvalue(),
        hdf5(train={"data": zeros, "compression": "gzip"}),
        feather(pa.table({"x": ["a" * 2_000_000]})),
    ):
        assert "expands to more than 1 MB" in refused(send(dataset, content), 413)
