"""The kinds from FAISS and Annoy, where they need more than the contract's few points. Also `effort`, for all kinds."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vicino
from tests import oracle
from tests.indexes.kinds import installed
from tests.servers import eventually
from vicino.errors import InvalidError
from vicino.neighbors import NearestNeighbors

SHAPES = {
    "pq": {"kind": "ivf"},
    "sq8": {"kind": "ivf", "quantizer": "sq8", "lists": 50},
    "rabitq": {"kind": "ivf", "quantizer": "rabitq"},
    "lsh": {"kind": "lsh", "bits": 128},
    "forest": {"kind": "forest", "trees": 8},
}
KINDS = ["ivf", "lsh", "forest"]
POINTS, QUERIES = (oracle.clustered(count, 70, seed, 12, np.float32) for seed, count in enumerate([6_000, 400]))
TRUTH = oracle.nearest(QUERIES, POINTS, 10)[0]


@pytest.fixture(scope="module")
def shared():
    with vicino.open(live_recall_share=0) as db:
        yield db


@pytest.fixture(scope="module", params=SHAPES)
def name(shared, request):
    """A dataset of that shape. Do not change it."""
    shared.create(request.param, index=installed(**SHAPES[request.param]))
    shared.upsert(request.param, POINTS, metadata=[{"x": x} for x in POINTS[:, 0].tolist()])
    shared.build(request.param)
    return request.param


def filled(db, points, index, name="d", **settings):
    db.create(name, index=index, **settings)
    db.upsert(name, points)
    return db.build(name)


def test_the_description_shows_the_settings_that_were_built(shared, name):
    info = shared.describe(name)
    assert info.index.target_recall == 0.98
    assert info.index_in_use.segments[0].model_dump().items() >= SHAPES[name].items()


def test_recall_rises_with_effort_and_is_no_less_than_claimed(shared, name):
    recalls = []
    for effort in (10, 27, 200):
        results = shared.neighbors_batch(name, QUERIES, k=10, effort=effort)
        search = results[0]["search"]
        assert (search["strategy"], search["effort"]) == (SHAPES[name]["kind"], effort)
        recalls.append(oracle.recall(results, TRUTH))
        assert -0.015 <= recalls[-1] - search["expected_recall"] <= 0.08
    assert recalls[0] < recalls[1] < recalls[2] > 0.98


def test_the_recall_report_compares_efforts_and_says_which_way_stored_queries_err(shared, name):
    report = shared.recall(name, ef_search=[10, 200], sample=30)
    assert report.results[0].recall < report.results[1].recall
    assert "somewhat high" in report.note


def test_a_target_recall_is_kept(shared, name):
    for target in (0.6, 0.7, 0.8, 0.9, 0.98):
        assert oracle.recall(shared.neighbors_batch(name, QUERIES, k=10, target_recall=target), TRUTH) >= target - 0.01


def test_a_filter_that_leaves_out_the_query_s_surroundings_still_finds_the_nearest(shared, name):
    allowed, queries = POINTS[:, 0] > -1, QUERIES[QUERIES[:, 0].argsort()[:40]]
    results = shared.neighbors_batch(name, queries, k=10, effort=100, filter={"x": {"$gt": -1}})
    assert allowed[oracle.ids_of(results)].all()
    assert oracle.recall(results, oracle.nearest(queries, POINTS, 10, allowed=allowed)[0]) >= 0.85


def test_concurrent_requests_each_get_their_own_effort_and_exclusions(shared, name):
    asked = [{"effort": effort, "exclude": TRUTH[:20, at].tolist()} for at, effort in enumerate([10, 14, 20, 10])]
    asked += [{"effort": 10}, {"effort": 300}]

    def ids(options):
        return shared.kneighbors(name, QUERIES[:20], k=10, **options).ids.tolist()

    alone = list(map(ids, asked))
    assert len(set(map(str, alone))) == len(asked)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(ids, asked * 8)) == alone * 8
    assert [shared.kneighbors(name, query[None], k=10, effort=10).ids[0].tolist() for query in QUERIES[:20]] == alone[4]


@pytest.mark.parametrize("shape", SHAPES)
def test_few_equal_or_far_flung_points_get_full_answers_in_silence(db, shape, capfd):
    far = np.vstack([oracle.clustered(60, 5), np.full((1, 5), 3e38), np.zeros((1, 5))])
    for at, points in enumerate([np.ones((1, 1)), np.zeros((70, 3)), np.eye(3).repeat(9, axis=0), far]):
        for metric in ("euclidean", "dot"):
            filled(db, points, installed(**SHAPES[shape], effort=100), f"{metric}{at}", metric=metric)
            found = db.kneighbors(f"{metric}{at}", points[-3:], k=min(len(points), 4))
            np.testing.assert_allclose(found.distances, oracle.nearest(points[-3:], points, 4, metric)[1][:, :4])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", [*KINDS, "hnsw"])
def test_effort_is_a_setting_that_needs_no_build(db, kind):
    filled(db, POINTS[:400], installed(kind, effort=17))
    assert db.neighbors("d", QUERIES[0])["search"]["effort"] == 17
    assert db.change("d", index={"kind": kind, "effort": 23}, wait=0).status == "ready"
    for options, effort in [({}, 23), ({"effort": 31}, 31), ({"ef_search": 32}, 32)]:
        search = db.neighbors("d", QUERIES[0], **options)["search"]
        assert (search["effort"], search["ef_search"]) == (effort, effort)
    with pytest.raises(InvalidError, match=r"effort.*target_recall"):
        db.change("d", index={"kind": kind, "effort": 5, "target_recall": 0.9})
    with pytest.raises(InvalidError, match="at most one of exact, effort"):
        db.neighbors("d", QUERIES[0], effort=5, ef_search=6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_metric_that_the_library_cannot_rank_by_is_refused(db, kind):
    with pytest.raises(InvalidError, match=f"{kind} cannot search by manhattan; use one of auto"):
        db.create("d", index={"kind": kind}, metric="manhattan")


@pytest.mark.parametrize(("kind", "extra"), [("ivf", "faiss"), ("lsh", "faiss"), ("forest", "annoy")])
def test_a_missing_extra_is_refused_with_its_command_and_stored_points_still_answer(tmp_path, monkeypatch, kind, extra):
    with vicino.open(tmp_path / "data") as db:
        filled(db, POINTS[:300], installed(kind))
    np.save(tmp_path / "points.npy", POINTS[:10])
    monkeypatch.setitem(sys.modules, extra, None)

    with vicino.open(tmp_path / "data") as db:
        db.create("plain")
        for attempt in (
            lambda: db.create("other", index={"kind": kind}),
            lambda: db.change("plain", index={"kind": kind}),
            lambda: db.import_file("other", tmp_path / "points.npy", index=kind),
        ):
            with pytest.raises(InvalidError, match=rf'pip install "\.\[{extra}\]"'):
                attempt()
        assert {info.name: info.index.kind for info in db.datasets()} == {"d": kind, "plain": "auto"}
        found = db.kneighbors("d", QUERIES[:5], k=3).ids
    np.testing.assert_array_equal(found, oracle.nearest(QUERIES[:5], POINTS[:300], 3)[0])
    with pytest.raises(ValueError, match="pip install"):
        NearestNeighbors(algorithm=kind).fit(POINTS[:10])


@pytest.mark.parametrize("kind", KINDS)
def test_an_estimator_takes_the_kind_and_survives_pickling(kind):
    model = NearestNeighbors(algorithm=installed(kind)["kind"], effort=5).fit(POINTS[:450])
    rough = model.kneighbors(QUERIES)[1]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).kneighbors(QUERIES)[1], rough)
    truth = oracle.nearest(QUERIES, POINTS[:450], 5)[0]
    assert not np.array_equal(rough, truth)
    np.testing.assert_array_equal(model.set_params(effort=450).kneighbors(QUERIES)[1], truth)


@pytest.mark.parametrize("kind", KINDS)
def test_live_recall_measures_the_kind(kind):
    with vicino.open(live_recall_share=1) as db:
        filled(db, POINTS[:1_000], installed(kind, effort=10))

        def seen():
            db.neighbors_batch("d", QUERIES, k=10)
            live = db.stats("d").live_recall
            return live and live.queries >= 60 and live

        low, high = eventually(seen).recall_ci
        recall = oracle.recall(db.neighbors_batch("d", QUERIES, k=10), oracle.nearest(QUERIES, POINTS[:1_000], 10)[0])
    assert low - 0.05 <= recall <= high + 0.05 < 1.05


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("place", [0.02, 0.9])
def test_a_damaged_file_is_noticed_at_the_start_and_built_again(tmp_path, kind, place):
    with vicino.open(tmp_path) as db:
        filled(db, POINTS[:400], installed(kind, effort=400))
    (file,) = tmp_path.rglob("*.seg")
    with file.open("r+b") as content:
        content.seek(int(place * file.stat().st_size))
        content.write(b"damaged")

    with vicino.open(tmp_path) as db:
        assert db.build("d").index_in_use.kind == kind
        found = db.kneighbors("d", POINTS[:400], k=1)
    assert found.ids.ravel().tolist() == list(range(400))
    assert not found.distances.any()
    assert not file.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_faiss_reads_the_mapped_codes_and_starts_no_thread_that_a_fork_would_lose(tmp_path):
    points = np.random.default_rng(0).random((3_000, 16), np.float32)
    with vicino.open(tmp_path) as db:
        filled(db, points, installed("ivf"))
    (file,) = tmp_path.rglob("*.seg")
    script = f"""
import os, pathlib, numpy as np, faiss
from vicino.indexes.registry import load_index
from vicino.metrics import METRICS
from vicino.store.disk.segment_file import map_segment
saved = map_segment(pathlib.Path({str(file)!r}), verify=True)
index, queries = load_index(saved, METRICS["euclidean"]), np.random.default_rng(1).random((500, 16))
assert np.shares_memory(faiss.rev_swig_ptr(index._index.invlists.get_codes(0), 1), saved.arrays["lists"])
threads = len(os.listdir("/proc/self/task"))
before = index.search_at(queries, 5, None, 50)[0]
assert len(os.listdir("/proc/self/task")) == threads and faiss.omp_get_max_threads() == 4
if not os.fork():
    os._exit(not np.array_equal(index.search_at(queries, 5, None, 50)[0], before))
assert os.wait()[1] == 0
"""
    run = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"OMP_NUM_THREADS": "4"}, capture_output=True, timeout=120
    )
    assert (run.returncode, run.stderr) == (0, b"")


def test_every_worker_serves_each_kind_from_the_one_file(launch):
    server = launch("--workers", 2)
    for kind in KINDS:
        dataset = server.create(index=installed(kind, effort=10))
        dataset.add(POINTS[:450])
        dataset.build()
        answers = set()
        for _ in range(12):
            body = {"vectors": QUERIES[:20].tolist(), "k": 10}
            reply = server.http.post(f"{dataset.path}/neighbors/batch", json=body, headers={"connection": "close"})
            results = reply.json()["results"]
            answers.add((results[0]["search"]["strategy"], oracle.ids_of(results).tobytes()))
        assert [strategy for strategy, _ in answers] == [kind]
    assert len(list(server.data_dir.rglob("*.seg"))) == len(KINDS)
