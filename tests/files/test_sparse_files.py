import io
import json
import time
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier

from vicino.errors import ConflictError, InvalidError, UnreadableError

NOTES = """id,body,stars,kind
1,"the soup was cold, and late",1,bad
2,warm bread and a kind waiter,5,good
3,NA,3,good
4,the waiter was rude to us,2,bad
"""
LATER = "2099-01-02T03:04:05.678901Z"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def roles_of(reply):
    return {column.name: column.role for column in reply.columns}


def matrix_of(points, width):
    dense = np.zeros((len(points), width))
    for row, point in zip(dense, points, strict=True):
        row[point["sparse"]["indices"]] = point["sparse"]["values"]
    return dense


def random_matrix(rows=40, seed=0):
    dense = np.random.default_rng(seed).normal(size=(rows, 12)).round(3)
    dense[np.abs(dense) < 0.7] = dense[3] = 0
    return scipy.sparse.csr_array(dense)


def npz_of(matrix):
    scipy.sparse.save_npz(file := io.BytesIO(), matrix)
    return file.getvalue()


def arrays(**named):
    np.savez(file := io.BytesIO(), **named)
    return file.getvalue()


def test_a_text_column_is_searched_alone_and_the_rest_is_metadata(db, saved):
    reply = db.import_file("d", saved(NOTES), text="body", label="kind", weighting="bm25", language="english", ngrams=2)
    assert roles_of(reply) == {"id": "id", "body": "text", "stars": "metadata", "kind": "label"}
    assert "the rest became metadata: ['stars']" in reply.warnings[0]
    text = reply.settings.text
    assert (reply.settings.dim, text.weighting, text.language, text.ngrams) == (0, "bm25", "english", 2)
    assert db.get("d")[2] == {"id": 3, "label": "good", "metadata": {"stars": 3}, "text": "NA"}
    assert db.neighbors("d", text="soups", k=1)["neighbors"][0]["id"] == 1

    again = db.import_file("d", saved(NOTES), label="kind", weighting="bm25")
    assert (roles_of(again), again.replaced) == (roles_of(reply), 4)
    with pytest.raises(ConflictError, match=r"ngrams: got 3, .* has 2"):
        db.import_file("d", saved(NOTES), label="kind", ngrams=3)


@pytest.mark.parametrize(
    ("content", "options", "dim", "metric", "ranking"),
    [
        (NOTES, {"text": "body", "metric": "dot"}, 0, "euclidean", "dot"),
        (NOTES, {"text": "body", "metric": "manhattan", "features": ["stars"]}, 1, "manhattan", "cosine"),
        (NOTES, {"text": "body", "svd": 2}, 0, "cosine", "cosine"),
        ('body,emb\nred fox,"[1,2]"\nold dog,"[3,4]"\n', {"text": "body"}, 2, "euclidean", "cosine"),
        ("text,label\nred fox,a\nold dog,b\n", {"text": "text"}, 0, "euclidean", "cosine"),
        ('text,emb\nred fox,"[1,2]"\nold dog,"[3,4]"\n', {}, 2, "euclidean", None),
    ],
)
def test_the_parts_and_the_metric_of_a_new_dataset(db, saved, content, options, dim, metric, ranking):
    settings = db.import_file("d", saved(content), **options).settings
    assert (settings.dim, settings.metric, settings.ranking) == (dim, metric, ranking)


@pytest.mark.parametrize("settings", [{}, {"text": {"weighting": "bm25"}}])
def test_an_empty_dataset_takes_its_shape_from_the_file(db, saved, settings):
    db.create("d", **settings)
    reply = db.import_file("d", saved(NOTES), text="body")
    assert (reply.settings.dim, reply.settings.ranking) == (0, "bm25" if settings else "cosine")
    assert db.neighbors("d", text="bread", k=1)["neighbors"][0]["id"] == 2


def test_a_table_without_a_header_keeps_the_quotes_in_its_texts(db, saved):
    texts = ['"Hi, you', 'say "no", please', 'fine, then"', "so; it goes"]
    file = saved("".join(f"ham\t{text}\n" for text in texts))
    db.import_file("d", file, label="1", text="2")
    assert [point["text"] for point in db.get("d")] == texts


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "libsvm"])
def test_a_sparse_matrix_keeps_its_indices(db, saved, layout):
    matrix, labels = random_matrix(), np.arange(40) % 2 * 2 - 1
    if layout == "libsvm":
        dump_svmlight_file(matrix.toarray(), labels, file := io.BytesIO(), zero_based=False, comment="made up")
    reply = db.import_file("d", saved(file.getvalue() if layout == "libsvm" else npz_of(matrix.asformat(layout))))
    points, first = db.get("d"), int(layout == "libsvm")
    assert reply.settings.sparse.metric == "cosine"
    np.testing.assert_allclose(matrix_of(points, 12 + first)[:, first:], matrix.toarray(), rtol=1e-15)
    assert [point.get("label") for point in points] == (labels.tolist() if first else [None] * 40)


def test_a_tall_and_wide_matrix_is_read_in_chunks(db, saved):
    rows = np.arange(17_000)
    db.import_file("d", saved(npz_of(scipy.sparse.csr_array((rows + 1, (rows, 2**32 - 1 - rows))))))
    [last] = db.get("d", [16_999])
    assert last["sparse"] == {"indices": [2**32 - 17_000], "values": [17_000]}


def test_libsvm_fractions_are_targets_and_groups_are_metadata(db, saved):
    db.import_file("d", saved("0.5 qid:7 1:2 # first\r\n\r\n2 qid:8 0:1 9:3\r\n"))
    assert db.get("d")[1] == {
        "id": 1,
        "target": 2,
        "metadata": {"qid": 8},
        "sparse": {"indices": [0, 9], "values": [1, 3]},
    }
    assert roles_of(db.import_file("e", saved("3 1:2\n4 2:1\n"), target="1"))["label"] == "target"


def test_a_column_of_sparse_vectors_is_found_by_its_name(db, saved, tmp_path):
    records = [{"sparse": {"indices": [9, 2], "values": [1, 0.5]}, "shop": "a"}, {"sparse": None, "shop": "b"}]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "table")
    for name, file in {"lines": saved("\n".join(map(json.dumps, records))), "table": tmp_path / "table"}.items():
        assert "1 rows have an empty sparse vector" in db.import_file(name, file).warnings
        assert [point["sparse"] for point in db.get(name)] == [
            {"indices": [2, 9], "values": [0.5, 1]},
            {"indices": [], "values": []},
        ]


CSR = {"format": "csr", "shape": [2, 3], "data": [1.0, 2.0], "indices": [0, 1], "indptr": [0, 1, 2]}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (NOTES, {"text": "body", "weighting": "bm25", "metric": "dot"}, "bm25 ranks by its own score"),
        (NOTES, {"text": "body", "metric": "chebyshev"}, "text is searched by cosine"),
        (NOTES, {"text": "body", "scaler": "standard"}, "scaler: needs a dense part"),
        (NOTES, {"text": "body", "expires_at": "kind"}, "line 2, column 'kind': got 'bad'; expected an ISO"),
        ("a,b\n1,2\n", {"weighting": "bm25"}, "weighting: applies to a column of texts"),
        ('{"text": "a"}\n{"text": ["b"]}', {"text": "text"}, "line 2, column 'text': .* expected a text"),
        ('{"id": 1, "sparse": {"indices": [1.5], "values": [1]}}', {}, "line 1, column 'sparse': .* indices from 0"),
        ('{"id": 1, "sparse": {"indices": [1, 1], "values": [1, 2]}}', {}, "line 1, column 'sparse': .* 1 twice"),
        ("1 1:1\n\n1 2:1 1:1\n1 1:1\n", {}, "line 3: got '1 2:1 1:1'; expected .* by rising index"),
        ("1,2 1:1\n1 1:1\n", {}, "line 1: .* expected one label"),
        ("1 1:1\n1 1:1 2:nan\n", {}, "line 2, column 'sparse': got nan"),
        (arrays(x=np.eye(2)), {}, r"the arrays \['x'\]"),
        (arrays(**CSR | {"data": np.array([1, None])}), {}, "pickled"),
        (arrays(**CSR | {"indptr": [0, 5, 0]}), {}, "rising positions"),
        (arrays(**CSR | {"indptr": [0, 1, 9]}), {}, "not a sound .npz"),
        (arrays(**CSR | {"format": "csc", "shape": [1, 2]}), {}, "not a sound .npz"),
        (arrays(**CSR)[:-30], {"format": "npz"}, "not a sound .npz"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_fault_is_named_and_nothing_is_stored(db, saved, content, options, message):
    with pytest.raises((InvalidError, UnreadableError), match=message):
        db.import_file("d", saved(content), **options)
    assert db.datasets() == []


def test_a_file_must_have_the_parts_of_its_dataset(db, saved):
    db.import_file("texts", saved(NOTES), text="body")
    db.import_file("dense", saved("id,stars\n1,2\n"))
    for name, content, options, message in [
        ("texts", "id,stars\n1,2\n", {}, "name that column with the option text"),
        ("texts", NOTES, {"features": ["stars"]}, "have only text, so column 'stars'"),
        ("dense", NOTES, {"text": "body"}, "takes no text"),
    ]:
        with pytest.raises(InvalidError, match=message):
            db.import_file(name, saved(content), **options)


def test_points_expire_by_their_column_or_by_the_dataset(db, saved):
    file = saved(f"x,expires_at\n1,{LATER}\n2,\n")
    assert "is plain data" in db.import_file("data", file, missing="median").warnings[0]
    assert db.get("data")[0] == {"id": 0, "features": {"x": 1, "expires_at": LATER}}
    db.import_file("plain", file, expires_at="expires_at")
    assert [point.get("expires_at") for point in db.get("plain")] == [LATER, None]
    before = time.time()
    db.import_file("brief", file, ttl_seconds=3600)
    own, given = (point["expires_at"] for point in db.get("brief"))
    assert own == LATER
    assert before <= datetime.fromisoformat(given).timestamp() - 3600 <= time.time()
    db.import_file("kept", file, metadata=["expires_at"])
    assert "expires_at" not in db.get("kept")[0]
    old = db.import_file("old", saved("x,expires_at\n1,2001-01-01\n"), expires_at=2)
    assert "1 rows have expired already" in old.warnings[-1]


TEXTS = [{"text": text} for text in ['Zürich, "old"\ntown', "", "NA", "[1, 2]"]]
SPARSE = [{"sparse": {"indices": [at, 2**32 - 1][:at], "values": [0.1, -3e20][:at]}} for at in (2, 0, 1, 2)]


@pytest.mark.parametrize("ending", ["parquet", "jsonl", "csv"])
@pytest.mark.parametrize(
    ("settings", "parts", "dense"),
    [
        ({"text": {"weighting": "bm25"}}, TEXTS, {}),
        ({"text": {}}, TEXTS, {"vector": [0.1, 2]}),
        ({"sparse": {"metric": "dot"}}, SPARSE, {}),
        ({"sparse": {}, "features": [{"name": "size"}]}, SPARSE, {"features": {"size": 1.5}}),
    ],
)
def test_an_export_is_imported_as_the_same_points(db, tmp_path, ending, settings, parts, dense):
    db.create("d", **settings)
    points = [{"id": at, "label": "a", **part, **dense} for at, part in enumerate(parts)]
    points[0] |= {"expires_at": LATER, "metadata": {"shop": 1}}
    [field] = parts[0]
    db.upsert(
        "d",
        list(dense.values()) * 4 or None,
        **{"texts" if field == "text" else field: [part[field] for part in parts]},
        ids=range(4),
        labels=["a"] * 4,
        **{name: [point.get(name) for point in points] for name in ("expires_at", "metadata")},
    )
    db.export_file("d", file := tmp_path / f"d.{ending}")
    options = {} if ending == "parquet" else {field: field, "expires_at": "expires_at"}
    options |= {"features": ["size"]} if "features" in dense and ending == "csv" else {}
    reply = db.import_file("copy", file, **options)
    assert db.get("copy") == points
    if ending == "parquet":
        assert reply.settings.ranking == db.describe("d").ranking


def test_an_exported_text_is_no_formula_and_long_ones_fill_several_row_groups(db, tmp_path):
    db.create("d", text={})
    texts = ["=1+1", *(f"{at}{'x' * 90_000}" for at in range(30))]
    db.upsert("d", texts)
    db.export_file("d", tmp_path / "d.csv")
    assert (tmp_path / "d.csv").read_text().splitlines()[1] == '0,"\'=1+1"'
    db.export_file("d", tmp_path / "d.parquet")
    assert pq.ParquetFile(tmp_path / "d.parquet").num_row_groups == 2
    assert pq.read_table(tmp_path / "d.parquet")["text"].to_pylist() == texts


@pytest.mark.parametrize("kind", ["text", "libsvm"])
def test_predictions_for_a_file_are_those_of_scikit_learn(db, saved, tmp_path, kind):
    rng = np.random.default_rng(1)
    labels = rng.integers(2, size=60)
    if kind == "text":
        texts = [" ".join(f"w{word}" for word in rng.integers(15, size=rng.integers(8, 20))) for _ in labels]
        matrix = TfidfVectorizer().fit(texts[:40]).transform(texts)
        lines, options = [f"{label}\t{text}\n" for label, text in zip(labels, texts, strict=True)], {"text": "2"}
    else:
        matrix, options = random_matrix(61)[np.arange(61) != 3].toarray(), {}
        dump_svmlight_file(matrix, labels, file := io.BytesIO())
        lines = file.getvalue().decode().splitlines(keepends=True)
    expected = KNeighborsClassifier(5, metric="cosine").fit(matrix[:40], labels[:40]).predict(matrix[40:])
    db.import_file("d", saved("".join(lines[:40])), label="1", **options)
    test = saved("".join(lines[40:]))
    db.predict_file("d", test, out := tmp_path / "out.jsonl")
    assert [json.loads(line)["prediction"] for line in out.read_text().splitlines()] == expected.tolist()
    assert db.evaluate_file("d", test).best.score == pytest.approx((expected == labels[40:]).mean())


@pytest.mark.parametrize(
    ("content", "query"),
    [
        ("text\nrude waiter\n", {"text": "rude waiter"}),
        ("stars\n5\n", {"features": {"stars": 5}}),
        ("text,stars\ncold soup,2\n", {"text": "cold soup", "features": {"stars": 2}}),
    ],
)
def test_a_file_asks_a_hybrid_dataset_by_the_parts_that_it_has(db, saved, tmp_path, content, query):
    db.import_file("d", saved(NOTES), text="body", features=["stars"], label="kind")
    predicted = db.predict_file("d", saved(content), out := tmp_path / "out.jsonl", k=3)
    answer = db.classify("d", query.get("features"), text=query.get("text"), k=3)
    assert json.loads(out.read_text())["probability_bad"] == pytest.approx(answer["probabilities"]["bad"], abs=1e-6)
    assert len(predicted.warnings) == 2 - len(query)
