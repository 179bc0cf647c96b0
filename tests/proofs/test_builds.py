"""Background builds: when they start, what they make, and that nobody else notices."""

import itertools
from collections import Counter

import numpy as np
import pytest

from tests import oracle
from tests.proofs.forms import LONG, report
from tests.proofs.watching import (
    QUICK_INDEX,
    SLOW_INDEX,
    assert_exact,
    build_processes,
    has_ended,
    once,
    repeating,
    segment_files,
    segments_of,
)
from tests.servers import Server, eventually, ok
from vicino.builds.delays import Failures, WritePace


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Not the common one, since these tests watch its files and processes."""
    own = Server(tmp_path_factory.mktemp("builds") / "data")
    try:
        yield own.start()
    finally:
        own.close()
    assert "Traceback" not in own.log.read_text()


def begin(dataset, **settings):
    info = ok(dataset.http.patch(dataset.path, params={"wait": 0}, json=settings), 202)
    assert info["status"] == "building"
    return info


def test_switches_disturb_no_query_and_no_write(create):
    """The writer's points are filtered out, so that the right answer is known whichever version gives it."""
    points, queries = oracle.clustered(4000, 128), oracle.clustered(4, 128, seed=1)
    dataset, counts, numbers = create(refit="manual", dtype="float64"), Counter(), itertools.count()
    dataset.add(points, label=["fixed"] * len(points))
    dataset.build()
    spaces, truths, seen = [], {}, []

    def learn_space(info):
        center, scale = (np.array(info["fitted"][key]) for key in ("center", "scale")) if info["fitted"] else (0, 1)
        spaces.append(info["scaler"])
        truths[len(spaces) - 1] = oracle.nearest((queries - center) / scale, (points - center) / scale, 10)

    def query():
        switches_done = len(spaces)
        results = dataset.batch("neighbors", queries, k=10, exact=True, filter={"$label": "fixed"})
        seen.append((switches_done - 1, len(spaces), oracle.ids_of(results), oracle.distances_of(results)))
        assert len(dataset.ids(queries[0], k=10)) == 10

    def write():
        number = next(numbers)
        vector, point_id = oracle.clustered(1, 128, seed=2 + number), f"w{number % 20}"
        dataset.add(vector, id=[point_id])
        assert dataset.ids(vector[0], k=1, exact=True) == [point_id]
        counts["writes"] += 1

    changes = [
        {"index": QUICK_INDEX},
        {"scaler": "standard"},
        {"index": {"kind": "kd_tree"}, "scaler": "minmax"},
        {"index": {"kind": "ball_tree"}},
        {"index": {"kind": "brute"}, "scaler": "none"},
    ]
    learn_space(dataset.get())
    with repeating(query, write, pause=0.02):
        for change in changes * (6 if LONG else 1):
            info = dataset.change(**change)
            assert (info["status"], info["index_in_use"]["kind"]) == ("ready", info["index"]["kind"])
            learn_space(info)
    for earliest, latest, ids, distances in seen:
        possible = [truths[at] for at in range(earliest, latest + 1) if at in truths]
        assert any((ids == rows).all() and np.allclose(distances, true, rtol=1e-9) for rows, true in possible)
    assert len(seen) >= len(changes)
    report("switching", dict(counts) | {"switches": len(spaces) - 1, "exact answers checked": len(seen) * len(queries)})


def test_old_settings_serve_until_the_new_are_built_and_a_useless_build_is_cancelled(server, create):
    points, queries = oracle.clustered(12_000, 128), oracle.clustered(5, 128, seed=1)
    dataset = create(index={"kind": "brute"}, dtype="float64")
    dataset.add(points)
    dataset.build()

    assert begin(dataset, scaler="standard", index=SLOW_INDEX)["scaler"] == "standard"
    first = eventually(lambda: dataset.get()["progress"], 120)
    assert first < eventually(lambda: (now := dataset.get()["progress"]) > first and now, 120) < 1
    assert (dataset.get()["fitted"], dataset.get()["index_in_use"]["kind"]) == (None, "brute")
    assert_exact(dataset, points, queries)
    [superseded] = build_processes(server)

    info = dataset.change(index={"kind": "kd_tree"})
    assert has_ended(superseded)
    assert (info["status"], info["progress"], segments_of(info)) == ("ready", 1, [("kd_tree", len(points), 0)])
    center, scale = points.mean(axis=0), points.std(axis=0)
    rows, _ = oracle.nearest((queries - center) / scale, (points - center) / scale, 10)
    np.testing.assert_array_equal(oracle.ids_of(dataset.batch("neighbors", queries, k=10)), rows)

    files = eventually(lambda: len(found := segment_files(server)) == 1 and found)
    begin(dataset, index=SLOW_INDEX)
    eventually(lambda: dataset.get()["progress"], 120)
    assert dataset.change(index={"kind": "kd_tree"})["status"] == "ready"
    eventually(lambda: not build_processes(server))
    assert segment_files(server) == files

    begin(dataset, index=SLOW_INDEX)
    [orphaned] = eventually(lambda: build_processes(server))
    dataset.drop()
    eventually(lambda: has_ended(orphaned) and not list(server.data_dir.glob("cache/*")))
    assert server.log.read_text().count(f"of {dataset.name} is cancelled") == 3


def test_a_graph_is_extended_past_a_tenth_newer_and_rebuilt_past_a_fifth_dead(create):
    points, queries = oracle.clustered(2300, 16), oracle.clustered(10, 16, seed=1)
    dataset, rows = create(index=QUICK_INDEX), np.arange(len(points))
    dataset.add(points[:2000])
    assert segments_of(once(dataset, "ready")) == [("hnsw", 2000, 0)]
    dataset.delete(rows[:100])
    dataset.add(points[2000:2200])
    info = dataset.get()
    assert (info["status"], info["index_in_use"]["unindexed"]) == ("ready", 200)

    dataset.add(points[2200:])
    assert segments_of(once(dataset, "ready")) == [("hnsw", 2300, 100)]
    assert_exact(dataset, points, queries, rows >= 100)
    assert oracle.ids_of(dataset.batch("neighbors", points[2000:], k=1)).ravel().tolist() == rows[2000:].tolist()

    dataset.delete(rows[:460])
    assert segments_of(once(dataset, "ready")) == [("hnsw", 2300, 460)]
    dataset.delete([460])
    assert segments_of(once(dataset, "ready")) == [("hnsw", 1839, 0)]
    assert_exact(dataset, points, queries, rows > 460)


def test_build_drops_the_dead_rows_of_a_graph_that_was_just_extended(create):
    points, dataset = oracle.clustered(1300, 8), create(index=QUICK_INDEX)
    dataset.add(points[:1000])
    dataset.build()
    dataset.add(points[1000:], id=range(990, 1290))
    assert segments_of(once(dataset, "ready")) == [("hnsw", 1300, 10)]
    assert segments_of(dataset.build()) == [("hnsw", 1290, 0)]


def test_a_long_build_holds_up_no_flush_and_no_other_dataset(server, create):
    """At the real thresholds: 1,024 values a point make a tail of 1,400 points full."""
    points = oracle.clustered(16_400, 1024, dtype=np.float32)
    slow, other = create(index={"kind": "hnsw", "m": 4, "ef_construction": 8}), create()
    slow.add(points[:15_000])
    slow.build()
    begin(slow, index=SLOW_INDEX)
    eventually(lambda: slow.get()["progress"], 120)

    slow.add(points[15_000:])
    eventually(lambda: segments_of(slow.get()) == [("hnsw", 15_000, 0), ("hnsw", 1400, 0)])
    slow.delete([0, 15_000])
    assert_exact(slow, points, points[[0, 15_000, -1]], ~np.isin(np.arange(len(points)), [0, 15_000]))
    other.add(points[:, :128])
    assert segments_of(other.change(index={"kind": "kd_tree"})) == [("kd_tree", len(points), 0)]
    assert server.log.read_text().count(f"of {other.name} begins") == 1
    assert slow.get()["status"] == "building"
    slow.drop()


def test_a_small_build_starts_no_process(server, create):
    dataset = create(index={"kind": "hnsw"})
    dataset.add(oracle.clustered(10_000, 128, dtype=np.float32))
    assert segments_of(dataset.build()) == [("hnsw", 10_000, 0)]
    assert f"of {dataset.name} begins" not in server.log.read_text()


def test_auto_is_exact_under_20000_points_and_chooses_an_index_from_there(create):
    points, queries = oracle.clustered(20_000, 3), oracle.clustered(10, 3, seed=1)
    dataset = create()
    dataset.add(points[:-1])
    assert segments_of(dataset.build()) == [("brute", 19_999, 0)]
    dataset.add(points[-1:])
    [(kind, rows, _)] = segments_of(once(dataset, "ready"))
    assert (kind != "brute", rows) == (True, 20_000)
    assert_exact(dataset, points, queries)
    dataset.delete([0])
    assert dataset.neighbors(queries[0])["search"]["exact"]
    assert segments_of(once(dataset, "ready")) == [(kind, 20_000, 1)]
    dataset.delete(range(4001))
    eventually(lambda: segments_of(dataset.get()) == [("brute", 15_999, 0)])


@pytest.mark.parametrize(
    ("rows_a_second", "load_seconds", "start"),
    [(50_000, 30, 30.5), (50_000, 500, 120), (100, 30, 2), (100, 1, 1.5)],
    ids=["bulk", "endless-bulk", "steady", "brief"],
)
def test_builds_are_held_back_during_a_load(rows_a_second, load_seconds, start):
    pace = WritePace(0, 0.0)
    for now in itertools.count(0, 0.125):
        pace.observe(int(min(now, load_seconds) * rows_a_second), now)
        if pace.has_waited_enough(now):
            break
    assert start <= now <= start + 0.125


def test_retries_slow_down_and_never_stop():
    failures, pauses = Failures(), []
    for _ in range(10):
        failures.add(0, "no luck")
        pauses.append(failures.retry_at)
    assert pauses == [0.5, 0.5, 10, 20, 40, 80, 160, 320, 600, 600]
