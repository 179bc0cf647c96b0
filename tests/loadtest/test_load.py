import json
import signal

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tests.servers import eventually, free_port, ok

RANDOM = np.random.default_rng(0)
POINTS, QUERIES = RANDOM.normal(size=(1_500, 48)), RANDOM.normal(size=(40, 48))


@pytest.fixture
def load(tool, server):
    def run(dataset, *arguments):
        finished = tool("load", dataset.name, "--url", server.url, "--json", "--seconds", 100, *arguments)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return json.loads(finished.stdout)

    return run


def test_the_recall_is_that_of_what_was_served(create, load, tmp_path):
    dataset = create(index={"kind": "hnsw", "m": 4})
    dataset.add(POINTS)
    dataset.build()
    np.save(tmp_path / "queries.npy", QUERIES)
    true_rows = np.argsort(cdist(QUERIES, POINTS))[:, :10]
    recall = np.mean(
        [np.isin(dataset.ids(query, k=10, ef_search=10), rows) for query, rows in zip(QUERIES, true_rows, strict=True)]
    )
    assert recall < 0.9

    options = ["--queries", tmp_path / "queries.npy", "--options", '{"ef_search": 10}']
    for more in (["--requests", 80], ["--requests", 5, "--batch", 8]):
        served = load(dataset, *options, *more)["traffic"]["neighbors"]
        assert served["recall"] == pytest.approx(recall)
        assert (served["answered"], served["errors"]) == (more[1], {})


def test_writes_leave_the_points_and_the_id_counter_as_they_were(create, load):
    dataset = create(index={"kind": "brute"})
    dataset.add(POINTS[:50], label=np.arange(50) % 3, metadata=[{"row": row} for row in range(50)])
    before = dataset.all_points()
    report = load(dataset, "--mix", "neighbors=2,classify,upsert", "--requests", 120, "--rate", 500, "--base64")
    assert {name: kind["answered"] for name, kind in report["traffic"].items()} == {
        "neighbors": 60,
        "classify": 30,
        "upsert": 30,
    }
    # Scratch points crowd the answers, and must not read as misses.
    assert report["traffic"]["neighbors"]["recall"] == 1
    assert any("stored points" in note for note in report["notes"])
    assert dataset.all_points() == before
    assert dataset.add(POINTS[:1])["ids"] == [50]


def test_named_features_carry_a_load(create, load):
    dataset = create(features=[{"name": "mass"}, {"name": "island", "type": "category"}])
    points = [{"features": {"mass": row, "island": "ab"[row % 2]}, "target": row} for row in range(20)]
    dataset.call("points", points=points)
    report = load(dataset, "--mix", "regress,upsert", "--requests", 20, "--batch", 3)
    assert all(kind["answered"] for kind in report["traffic"].values())
    assert dataset.get()["count"] == 20


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_cleans_up_and_reports(create, server, start_tool, signal_number):
    dataset = create()
    dataset.add(POINTS[:50])
    process = start_tool("load", dataset.name, "--url", server.url, "--mix", "upsert", "--seconds", 100, "--rate", 50)
    eventually(lambda: dataset.get()["count"] > 50)
    process.send_signal(signal_number)
    assert "p99 ms" in process.communicate(timeout=90)[0]
    assert dataset.get()["count"] == 50


def test_a_key_is_sent_and_a_read_key_writes_nothing(launch, tool):
    writer, reader = "w" * 32, "r" * 32
    keys = {"VICINO_API_KEY": writer, "VICINO_READ_KEY": reader}
    server = launch(env=keys, headers={"authorization": f"Bearer {writer}"})
    dataset = server.create()
    dataset.add(POINTS[:20])
    arguments = ["load", dataset.name, "--url", server.url, "--requests", 10, "--key", reader]
    assert tool(*arguments).returncode == 0
    refusal = tool(*arguments, "--mix", "upsert")
    assert refusal.returncode == 1
    assert "403" in refusal.stderr
    assert ok(server.http.get(dataset.path))["count"] == 20


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent"], "404"),
        (["iris", "--options", '{"radius": "wide"}'], "radius"),
        (["iris", "--mix", "neighbors=-1"], "--mix"),
        (["iris", "--seconds", "inf"], "--seconds"),
        (["iris", "--queries", "absent.npy"], "absent.npy"),
    ],
)
def test_bad_input_is_named(server, tool, arguments, cause):
    finished = tool("load", *arguments, "--url", server.url)
    assert finished.returncode
    assert cause in finished.stderr


def test_a_server_that_is_down_is_named(tool):
    url = f"http://127.0.0.1:{free_port()}"
    assert f"cannot reach {url}" in tool("load", "iris", "--url", url).stderr
