"""Both HTTP clients against a real server, and the same methods of `vicino.open`."""

import asyncio
import inspect
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager, suppress
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest

import vicino
from tests import oracle
from tests.servers import free_port
from vicino import errors
from vicino.client import AsyncClient, Client, UnreachableError, features_of


class Awaiting:
    """An asynchronous client behind plain calls, so that one suite serves both."""

    def __init__(self, client, runner):
        self.client, self.runner = client, runner

    def __getattr__(self, name):
        return lambda *arguments, **options: self.runner.run(getattr(self.client, name)(*arguments, **options))


@contextmanager
def connecting(kind):
    made = []
    with asyncio.Runner() as runner:

        def make(url, **options):
            made.append(Client(url, **options) if kind == "sync" else Awaiting(AsyncClient(url, **options), runner))
            return made[-1]

        yield make
        for client in made:
            client.close()


@pytest.fixture(params=["sync", "async"])
def connect(request):
    with connecting(request.param) as make:
        yield make


@pytest.fixture(scope="module")
def engine():
    with vicino.open(demo=True) as opened:
        yield opened


@pytest.fixture(params=["sync", "async", "in process"])
def client(request):
    if request.param == "in process":
        yield request.getfixturevalue("engine")
    else:
        with connecting(request.param) as make:
            yield make(request.getfixturevalue("server").url)


@pytest.fixture
def name(client):
    chosen = f"c{uuid.uuid4().hex}"
    yield chosen
    with suppress(errors.NotFoundError):
        client.drop(chosen)


def test_importing_the_client_loads_nothing_heavy():
    code = (
        "import sys, vicino.client; print({'numba', 'fastapi', 'sqlalchemy', 'sklearn', 'hnswlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("dtype", ["float64", ">f8", "float32", "int64"])
def test_arrays_go_in_chunks_at_their_own_precision(client, name, dtype):
    points = np.asfortranarray(oracle.clustered(6000, 3) * 1e9).astype(dtype)
    client.create(name)
    written = client.upsert(name, points, labels=np.arange(6000) % 3, targets=np.arange(6000))
    assert (written.ids, written.count) == (list(range(6000)), 6000)
    np.testing.assert_array_equal([point["vector"] for point in client.get(name)], points)
    results = client.neighbors_batch(name, points, k=1)
    np.testing.assert_array_equal(oracle.ids_of(results)[:, 0], np.arange(6000))
    assert client.classify(name, points[5], k=1)["label"] == 2
    assert [answer["value"] for answer in client.regress_batch(name, ids=np.array([7]), k=1)] == [
        oracle.nearest(points[7], points, 2)[0][0, 1]
    ]


def test_frames_go_by_column_name(client, name):
    frame = pd.DataFrame({"size": [1.0, 2.0, None, 9.0], "colour": ["red", None, "blue", "blue"]})
    client.create(name, features=features_of(frame), missing="median")
    metadata = pd.DataFrame({"stock": [1, 0, 1, 1]})
    client.upsert(name, frame, ids=pd.Series(list("abcd")), labels=pd.Series(["x", "x", None, "y"]), metadata=metadata)
    assert client.get(name, ["c"]) == [
        {"id": "c", "features": {"size": None, "colour": "blue"}, "metadata": {"stock": 1}}
    ]
    results = client.neighbors_batch(name, frame[["colour", "size"]], k=1)
    assert oracle.ids_of(results).ravel().tolist() == list("abcd")
    assert client.classify(name, frame.iloc[3], k=1)["label"] == "y"
    assert client.classify(name, {"size": np.float32(8), "colour": "blue"}, k=1)["label"] == "y"
    with pytest.raises(errors.InvalidError, match="did you mean 'colour'"):
        client.classify(name, {"size": 1, "color": "red"})


def test_text_is_one_value_and_is_never_split_into_characters(client, name):
    client.create(name)
    client.upsert(name, [[1.0], [2.0], [11.0], [12.0]], ids=["1", "2", "11", "12"])
    assert oracle.ids_of([client.recommend(name, "12", k=1)]).tolist() == [["11"]]
    assert oracle.ids_of(client.neighbors_batch(name, ids="12", k=1)).tolist() == [["11"]]
    with pytest.raises(errors.InvalidError, match="got 1 values for 3 rows"):
        client.upsert(name, np.zeros((3, 1)), ids="abc")
    assert client.upsert(name, [[5.0]], ids="abc", labels="big", metadata={"a": 1}).ids == ["abc"]
    assert client.get(name, "abc") == [{"id": "abc", "label": "big", "metadata": {"a": 1}, "vector": [5.0]}]
    assert client.delete(name, "12").deleted == 1


def test_ids_that_pandas_made_floats_name_the_same_points_in_every_call(client, name):
    ids = pd.Series([1, 2, 3, None]).dropna()
    client.create(name)
    client.upsert(name, [[1.0], [2.0], [4.0]], ids=ids)
    assert [point["id"] for point in client.get(name, ids)] == [1, 2, 3]
    answers = [
        client.neighbors(name, id=ids[0], exclude=ids[1:2]),
        *client.neighbors_batch(name, ids=ids[:1], exclude=ids[1:2]),
        client.recommend(name, ids[:1], exclude=ids[1:2]),
        *client.recommend_batch(name, [{"positive": ids[0], "exclude": ids[1:2]}]),
    ]
    assert oracle.ids_of(answers).tolist() == [[3]] * 4
    assert client.delete(name, ids[:2]).deleted == 2


def test_a_name_that_is_not_text_is_refused(client):
    with pytest.raises(errors.InvalidError, match="name: got 7"):
        client.describe(7)


def test_a_frames_own_types_are_stored(client, name):
    frame = pd.DataFrame(
        {
            "embedding": [np.array([1, 2], np.float32), [3.0, 4.0]],
            "label": [0.0, 1.0],
            "seen": pd.to_datetime(["2024-03-05 12:30", None]),
            "stock": pd.array([3, pd.NA], "Int64"),
            "price": [Decimal("19.99"), Decimal("20.00")],
            "weight": [np.nan, 0.5],
        }
    )
    stored = [
        {"seen": "2024-03-05T12:30:00", "stock": 3, "price": 19.99, "weight": None},
        {"seen": None, "stock": None, "price": 20, "weight": 0.5},
    ]
    client.create(name)
    for metadata in (frame.iloc[:, 2:], [dict(row) for _, row in frame.iloc[:, 2:].iterrows()]):
        client.upsert(name, frame["embedding"], ids=[0, 1], labels=frame["label"], metadata=metadata)
        assert client.get(name) == [
            {"id": row, "label": row, "metadata": stored[row], "vector": [1.0 + 2 * row, 2.0 + 2 * row]}
            for row in (0, 1)
        ]
    client.patch(name, [{"id": 1, "label": 2.0, "metadata": {"seen": pd.Timestamp("2025-01-01")}}])
    [point] = client.get(name, filter={"seen": {"$gt": pd.Timestamp("2024-06-01")}, "price": Decimal(20)})
    assert (point["id"], point["label"]) == (1, 2)


def test_a_frames_times_are_compared_as_times(client, name):
    frame = pd.DataFrame({"at": pd.to_datetime(["2020-01-01 03:00", "2024-07-05 12:00"])})
    client.create(name, features=features_of(frame))
    client.upsert(name, frame, labels=["old", "new"])
    assert client.classify(name, frame.iloc[[1]] + pd.Timedelta(minutes=1), k=1)["label"] == "new"


def test_a_numeric_frame_is_put_in_the_datasets_order(client):
    frame = pd.DataFrame([point["features"] for point in client.get("iris", [0, 100])])
    results = client.neighbors_batch("iris", frame[frame.columns[::-1]], k=1)
    assert oracle.ids_of(results).ravel().tolist() == [0, 100]


def test_the_other_operations_reach_their_routes(client, name, tmp_path):
    client.create(name, index={"kind": "kd_tree"})
    client.upsert(name, [[float(row), 0] for row in range(30)], labels=[row < 15 for row in range(30)])
    assert client.change(name, index={"kind": "hnsw"}).index_in_use.kind == "hnsw"
    client.patch(name, [{"id": 3, "metadata": {"old": True}}])
    assert client.delete(name, filter={"old": True}).deleted == 1
    assert client.build(name).index_in_use.segments[0].rows == 29
    assert client.recall(name, np.zeros((2, 2)), k=3).results[0].recall == 1
    assert client.evaluate(name, k=[1]).best.score > 0.9
    assert "constant_feature" in [finding.code for finding in client.diagnose(name).findings]
    assert client.recommend(name, [np.array([2.9, 0])], k=1, exclude={2})["neighbors"][0]["id"] == 4
    assert oracle.ids_of(client.recommend_batch(name, [{"positive": [0]}], k=1)).tolist() == [[1]]
    assert client.stats(name).operations["upsert"].count == 1
    client.set_aliases({f"{name}-a": name})
    assert client.aliases()[f"{name}-a"] == name
    client.set_aliases({}, remove=[f"{name}-a"])
    points = client.get(name)
    client.export_file(name, tmp_path / "points.parquet")
    client.drop(name)
    assert name not in [info.name for info in client.datasets()]
    sent = []
    assert client.import_file(name, tmp_path / "points.parquet", progress=sent.append).imported == 29
    assert (client.get(name), sum(sent)) == (points, (tmp_path / "points.parquet").stat().st_size)


def test_failures_are_our_errors_and_name_the_callers_row(client, name, tmp_path):
    with pytest.raises(errors.NotFoundError):
        client.describe("a/../b?c")
    client.create(name)
    with pytest.raises(errors.ConflictError):
        client.create(name)
    points = np.zeros((6000, 2))
    with pytest.raises(errors.InvalidError, match="'7' is given 2 times"):
        client.upsert(name, points, ids=[*range(5999), "7"])
    with pytest.raises(errors.InvalidError, match="row 5999, column 1"):
        client.upsert(name, np.vstack([points[1:], [0, np.nan]]))
    with pytest.raises(errors.InvalidError, match=r"points\[0\].target: got inf"):
        client.upsert(name, points[:1], targets=[np.inf])
    with pytest.raises(errors.InvalidError, match=r"filter\.a: got nan"):
        client.delete(name, filter={"a": np.nan})
    assert client.describe(name).count == 0
    with pytest.raises(errors.InvalidError, match=r"points\[5999\].label.*rows were stored"):
        client.upsert(name, points, labels=[1] * 5999 + ["one"])
    (kept := tmp_path / "kept.csv").write_text("as it was")
    with pytest.raises(errors.NotFoundError):
        client.export_file("nowhere", kept)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["as it was"]


def test_a_server_that_is_not_there_is_named(connect):
    with pytest.raises(UnreachableError, match="vicino serve"):
        connect(f"http://127.0.0.1:{free_port()}", retries=0).datasets()


@pytest.fixture
def failing_proxy():
    """Answers every request with 502, as a proxy does that cannot tell whether the server acted."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(502)
            self.send_header("Retry-After", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{proxy.server_port}", seen
        proxy.shutdown()


def test_only_what_is_safe_to_repeat_is_retried(connect, failing_proxy):
    url, seen = failing_proxy
    client = connect(url, retries=2)
    for attempt, tries in [
        (lambda: client.neighbors("d", [1]), 3),
        (lambda: client.upsert("d", [[1]], ids=[5]), 3),
        (lambda: client.upsert("d", [[1]]), 1),
        (lambda: client.upsert("d", [[1]], ids=[5], mode="insert"), 1),
        (lambda: client.delete("d", filter={"a": 1}), 1),
        (lambda: client.create("d"), 1),
    ]:
        seen.clear()
        with pytest.raises(errors.UnavailableError, match="502"):
            attempt()
        assert len(seen) == tries


def test_methods_show_their_signatures():
    with Client() as client:
        assert list(inspect.signature(client.neighbors).parameters) == ["name", "query", "id", "options"]
