"""Sharded datasets on a real cluster of a head and two nodes, beside an unsharded twin in this process."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from importlib.util import find_spec
from itertools import count

import numpy as np
import psutil
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import rule, run_state_machine_as_test

from loadtest.ray_nodes import RayNodes
from tests import oracle
from tests.conftest import needs
from tests.forks import run_vicino
from tests.postgres import postgres, shared_cluster
from tests.proofs import test_model
from tests.proofs.forms import LONG, SEEDED, report
from tests.proofs.watching import segments_of
from tests.servers import Server, eventually, free_port, ok, refused
from tests.sparse.data import random_texts
from vicino.client import Client
from vicino.store.part import Part, shards_of

__all__ = ["postgres", "shared_cluster"]
SHARD, BUILD = "ray::Shard", "ray::_build"
# The head offers no cores, so wherever Ray places a shard, it is on a node that a test may kill.
HOLDERS = (1, 2)


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    needs(find_spec("ray"), "The extra ray")
    with closing(RayNodes(tmp_path_factory.mktemp("nodes"))) as cluster, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN", cluster.token["RAY_AUTH_TOKEN"])
        cluster.start(0, cores=0)
        for number in HOLDERS:
            cluster.start(number)
        yield cluster


@pytest.fixture(scope="module")
def joined(nodes, shared_cluster, tmp_path_factory):
    """A server on PostgreSQL, as across machines."""
    flags = [
        "--ray-address",
        nodes.address,
        "--database-url",
        (shared_cluster if shared_cluster.is_running else shared_cluster.start()).new_database(),
    ]
    with closing(Server(tmp_path_factory.mktemp("joined") / "data", *flags)) as server:
        yield server.start()
    assert "Traceback" not in server.log.read_text()


@pytest.fixture
def client(joined, nodes):
    with Client(joined.url) as connected:
        yield connected
        for dataset in connected.datasets():
            connected.drop(dataset.name)
    eventually(lambda: not nodes.processes(SHARD))


def await_shards(dataset):
    """On a busy machine an actor takes longer to start than a request waits for it."""
    eventually(lambda: all(each["state"] == "serving" for each in dataset.get("stats").get("shards", ())), 120)


def said(answer):
    """A reply without what tells of the server that gave it."""
    if isinstance(answer, list):
        return list(map(said, answer))
    return {key: value for key, value in answer.items() if key != "search"} if isinstance(answer, dict) else answer


def assert_twins(client, db, calls):
    for number, call in enumerate(calls):
        assert said(call(client)) == said(call(db)), f"call {number}"


def test_every_seq_belongs_to_one_shard_which_reads_its_block():
    for shards in (1, 3, 8):
        seqs = np.arange(300_000)
        owners = shards_of(seqs, shards)
        assert np.bincount(owners).max() < 1.15 * len(seqs) / shards
        for first, size in np.random.default_rng(0).integers([0, 1], [280_000, 20_000], (100, 2)).tolist():
            reading = {each for each in range(shards) if Part("", each, shards).may_hold(first, first + size - 1)}
            assert reading >= set(owners[first : first + size].tolist())
            assert first < 1 << 16 or len(reading) <= 2 + size // 4096


def test_dense_answers_are_the_unsharded_ones_while_the_shards_change(client, db, joined, nodes, launch, tmp_path):
    random = np.random.default_rng(0)
    # Few distinct values, so that most neighbours tie.
    points, queries = random.integers(4, size=(3_000, 5)).astype(float), random.integers(5, size=(20, 5)).astype(float)
    columns = {"labels": random.integers(3, size=3_000), "targets": random.normal(size=3_000)}
    np.save(tmp_path / "more.npy", points[:500] + 1)
    for each, shards in [(client, {"shards": 3}), (db, {})]:
        each.create("d", scaler="standard", refit="manual", index={"kind": "hnsw"}, **shards)
        await_shards(joined.dataset("d"))
        each.upsert("d", points, **columns, metadata=[{"group": at % 7} for at in range(3_000)])
        each.build("d")
        each.import_file("d", tmp_path / "more.npy", mode="append")
        each.delete("d", range(0, 3_500, 11))
        each.patch("d", [{"id": 1, "metadata": {"group": 3}}])
    exact = {"exact": True, "k": 12}
    calls = [
        lambda each: each.neighbors_batch("d", queries, include=["vector", "metadata"], **exact),
        lambda each: each.neighbors_batch("d", ids=[1, 2, 3_400], filter={"group": 3}, exclude=range(300), **exact),
        lambda each: each.neighbors("d", queries[0], radius=1.3, exact=True),
        lambda each: each.classify_batch("d", queries, weights="distance", coverage=0.9, **exact),
        lambda each: each.regress_batch("d", queries, **exact),
        lambda each: each.recommend("d", [1, 2], [3], strategy="best", diversity=0.3, **exact),
        lambda each: each.evaluate("d", k=[3], cv={"folds": 2}),
        lambda each: each.duplicates("d", limit=3),
        lambda each: each.get("d"),
    ]
    assert_twins(client, db, calls)
    assert client.recall("d", sample=30).results[0].recall > 0.9
    eventually(lambda: client.neighbors_batch("d", queries) and client.stats("d").live_recall)

    eventually(lambda: sum(each.points for each in client.stats("d").shards) == db.describe("d").count)
    shards = client.stats("d").shards
    assert len({each.node for each in shards}) == len(HOLDERS)
    assert len(nodes.processes(SHARD)) == 3
    assert all(each.nice() <= psutil.Process().nice() for each in nodes.processes(SHARD))
    assert not nodes.processes(SHARD, 0)
    assert not list(joined.data_dir.rglob("*.seg"))
    assert all(list(nodes.folder_of(number).rglob("*.seg")) for number in HOLDERS)
    assert [each["state"] for each in ok(joined.http.get("/readyz"))["shards"]] == ["serving"] * 3
    assert 'vicino_shard_up{dataset="d",of="3",shard="2"} 1.0' in joined.http.get("/metrics").text

    with Client(launch(*joined.flags).url) as second:
        actors = nodes.processes(SHARD)
        assert_twins(second, db, calls[:2])
        assert nodes.processes(SHARD) == actors
        client.change("d", shards=2, wait=0)
        eventually(lambda: assert_twins(client, db, calls[:2]) or client.describe("d").status == "ready")
        assert [each.of for each in client.stats("d").shards] == [2, 2]
        eventually(lambda: len(nodes.processes(SHARD)) == 2)
    for each in (client, db):
        each.change("d", metric="manhattan", scaler="minmax")
    assert_twins(client, db, calls[:2])
    client.export_file("d", tmp_path / "d.parquet")
    assert db.import_file("copy", tmp_path / "d.parquet").settings.shards is None
    client.change("d", shards=None)
    assert_twins(client, db, calls[:2])
    eventually(lambda: not nodes.processes(SHARD))
    assert not [path for number in HOLDERS for path in nodes.folder_of(number).rglob("*.seg")]


def test_text_and_hybrid_answers_are_the_unsharded_ones(client, db):
    texts, vectors = random_texts(1_000), np.random.default_rng(0).normal(size=(1_000, 4))
    for each in (client, db):
        each.create("d", text={"weighting": "bm25"}, refit="manual")
        each.upsert("d", vectors, texts=texts, labels=np.arange(1_000) % 2)
    client.change("d", shards=2)
    for each in (client, db):
        each.upsert("d", vectors[:50], texts=texts[50:100], ids=range(50), labels=[1] * 50)
    calls = [
        lambda each: each.neighbors_batch("d", texts[:20], k=15, include=["text"]),
        lambda each: each.neighbors_batch("d", vectors[:20], texts=texts[:20], filter={"$label": 1}),
        lambda each: each.recommend("d", [{"text": "free prize"}, 70], strategy="best"),
        lambda each: each.evaluate("d", k=[3], cv={"folds": 2}),
    ]

    assert_twins(client, db, calls)
    for each in (client, db):
        each.change("d", text={"weighting": "tfidf"})
    assert_twins(client, db, calls)


def test_short_queries_are_answered_while_writes_replace_the_points(client):
    points, stopped = oracle.clustered(3_000, 4, 0), threading.Event()
    client.create("d", shards=1)
    client.upsert("d", points, ids=range(3_000))
    client.build("d")

    def replace():
        while not stopped.is_set():
            client.upsert("d", points, ids=range(3_000))

    with ThreadPoolExecutor(1) as writer:
        writing = writer.submit(replace)
        try:
            found = [client.neighbors("d", points[at], k=1)["neighbors"][0]["id"] for at in range(60)]
        finally:
            stopped.set()
    writing.result()
    assert found == list(range(60))


def test_a_copy_of_a_store_gets_shards_of_its_own(tmp_path):
    needs(find_spec("ray"), "The extra ray")
    from vicino.cluster.follower import Assignment

    def name(folder, url=None):
        return Assignment("uid", Part("d", 0, 2), tmp_path / folder, url).name

    assert name("original") != name("copy")
    assert name("a", "postgresql://v@db/live") != name("a", "postgresql://v@db/staging")
    assert name("a", "postgresql://v:old@db/live") == name("b", "postgresql://v:new@db/live")


def test_more_shards_than_the_cores_allow_and_a_wrong_head_are_refused(joined, tmp_path):
    assert "the cluster's cores allow 8" in refused(joined.http.post("/v1/datasets", json={"name": "s", "shards": 9}))
    for head, cause in [("127.0.0.1", "expected HOST:PORT"), (f"127.0.0.1:{free_port()}", "refused")]:
        assert cause in run_vicino("node", "--join", head, "--data-dir", tmp_path).stderr


class ShardedMachine(test_model.Machine):
    """An actor takes seconds to start, so the dataset is spread only once it has points."""

    shards = None

    def upsert(self, seed, size):
        super().upsert(seed, size)
        if not self.shards:
            self.reshard(2)

    upsert = rule(seed=test_model.SEEDS, size=st.sampled_from([2, 20, 100, 400]))(upsert)

    @rule(shards=st.integers(1, 3))
    def reshard(self, shards):
        self.shards = self.dataset.change(shards=shards)["shards"]
        await_shards(self.dataset)

    def read_everything(self):
        await_shards(self.dataset)
        super().read_everything()

    @rule(refit=st.booleans())
    def build(self, refit):
        self.have_two_points()
        segments = segments_of(self.dataset.build(refit=refit))
        assert len(segments) <= self.shards
        assert (sum(rows for _, rows, _ in segments), sum(dead for _, _, dead in segments)) == (len(self.points), 0)
        if refit or self.refit_rule == "auto":
            self.refitted()


def test_the_state_machine_agrees_with_a_sharded_dataset(nodes, launch):
    server, counts = launch("--ray-address", nodes.address), Counter()
    machine = ShardedMachine(server, None, counts)
    machine.create(6, "auto", "hnsw", "none")
    for step, *arguments in [
        (machine.upsert, 1, 400),
        (machine.patch, 2, 0.5),
        (machine.delete, 3, 0.4),
        (machine.build, False),
        (machine.switch_space, "robust", "cosine"),
        (machine.upsert, 4, 100),
        (machine.switch_space, "none", "manhattan"),
        (machine.switch_index, "kd_tree"),
        (machine.restart,),
        (machine.delete, 5, 1.0),
        (machine.upsert, 6, 20),
    ]:
        step(*arguments)
        machine.answers_agree()
        machine.query(0, 1000, 1, exact=True)
    machine.teardown()
    limits = settings(SEEDED, max_examples=12 if LONG else 2, stateful_step_count=30 if LONG else 8)
    run_state_machine_as_test(lambda: ShardedMachine(server, None, counts), settings=limits)
    report("state machine on shards", counts)

    await_shards(server.create(shards=1))
    assert nodes.processes(SHARD)
    server.stop()
    eventually(lambda: not nodes.processes(SHARD), seconds=20)


def test_every_port_is_on_loopback_and_wants_the_token(nodes, launch):
    listening = [
        each.laddr.ip
        for process in nodes.processes("")
        for each in process.net_connections()
        if each.status == psutil.CONN_LISTEN
    ]
    assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}

    stranger = launch("--ray-address", nodes.address, env={"RAY_AUTH_TOKEN": "not the token at all"}, wait=False)

    eventually(lambda: "RAY_AUTH_TOKEN" in stranger.log.read_text())
    assert "wants its token" in refused(stranger.http.get("/readyz"), 503)


def node_with_a_stopped_build(client, nodes):
    """Switches `d` to a graph, and stops a build's process in mid-work. If all end unseen, it switches once more."""
    efforts = count(400)

    def catch():
        for number in HOLDERS:
            for build in nodes.processes(BUILD, number):
                with suppress(psutil.NoSuchProcess):
                    build.suspend()
                    if build in nodes.processes(BUILD, number):
                        return number
                    build.resume()
        if client.describe("d").status == "ready":
            client.change("d", index={"kind": "hnsw", "builder": "hnswlib", "ef_construction": next(efforts)}, wait=0)
        return None

    return eventually(catch, seconds=120)


def test_a_node_dies_during_queries_writes_and_a_build(client, joined, nodes):
    points, queries = oracle.clustered(12_000, 16, 0), oracle.clustered(5, 16, 1)
    client.create("d", shards=3, index={"kind": "brute"})
    client.upsert("d", points)
    client.build("d")
    dataset, truth = (
        joined.dataset("d"),
        oracle.distances(queries, points, "euclidean").argsort(axis=1)[:, :10].tolist(),
    )
    stopped, replies, written = threading.Event(), [], []

    def keep(step):
        while not stopped.wait(0.1):
            step()

    def query():
        replies.append(dataset.post("neighbors/batch", vectors=queries.tolist(), k=10, exact=True))

    def write():
        written.append(dataset.post("points", points=[{"vector": [1e6 + len(written)] * 16}]))

    threads = [threading.Thread(target=keep, args=[step]) for step in (query, write)]
    for thread in threads:
        thread.start()
    try:
        nodes.kill(node_with_a_stopped_build(client, nodes))
        killed_at = len(replies)
        eventually(lambda: any(reply.status_code == 200 for reply in replies[killed_at + 1 :]), seconds=120)
    finally:
        stopped.set()
        for thread in threads:
            thread.join()

    for reply in replies:
        if reply.status_code == 200:
            assert [[each["id"] for each in result["neighbors"]] for result in reply.json()["results"]] == truth
        else:
            assert " of 3 of 'd' cannot answer" in refused(reply, 503)
    ids = [ok(reply)["ids"][0] for reply in written]
    assert client.build("d").index_in_use.kind == "hnsw"
    assert dataset.ids([2e6] * 16, k=len(ids), exact=True) == ids[::-1]

    frozen = nodes.processes(SHARD)[0]
    frozen.suspend()
    detail = refused(dataset.post("neighbors", vector=[0] * 16), 503)
    [down] = [each for each in ok(joined.http.get("/readyz"))["shards"] if each["state"] == "down"]
    assert detail == f"shard {down['shard']} of 3 of 'd' cannot answer just now: it does not answer"
    frozen.kill()
    eventually(lambda: dataset.post("neighbors", vector=[0] * 16).is_success, seconds=120)
    assert dataset.ids([2e6] * 16, k=len(ids), exact=True) == ids[::-1]


def test_without_an_address_ray_is_never_imported_and_shards_are_refused(server):
    assert "start it with --ray-address" in refused(server.http.post("/v1/datasets", json={"name": "s", "shards": 2}))
    assert not [each for each in psutil.Process(server.process.pid).memory_maps() if "_raylet" in each.path]
