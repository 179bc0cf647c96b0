import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import numpy as np
import psycopg
import pytest

from tests import oracle
from tests.postgres import flags_for
from tests.servers import Server, b64, eventually, ok, refused


@pytest.fixture(scope="module")
def cluster_of_three(shared_cluster, tmp_path_factory):
    url = (shared_cluster if shared_cluster.is_running else shared_cluster.start()).new_database()
    folder = tmp_path_factory.mktemp("replicas")
    # They start together, so they also race to create the tables.
    servers = [Server(folder / f"replica{number}", *flags_for(url)).start(wait=False) for number in range(3)]
    try:
        yield url, servers
    finally:
        for server in servers:
            server.close()
    for server in servers:
        assert "Traceback" not in server.log.read_text()


def store_state(server):
    return server.is_ready() and ok(server.http.get("/readyz"))["store"]


@pytest.fixture
def replicas(cluster_of_three, postgres):
    for server in cluster_of_three[1]:
        eventually(lambda server=server: store_state(server) == "up", 180)
    return cluster_of_three[1]


def test_any_replica_takes_writes_and_min_version_reads_them_on_the_others(replicas):
    name = replicas[0].create().name

    for number, (writer, reader) in enumerate(list(itertools.permutations(replicas, 2)) * 3):
        written = writer.dataset(name).add([[float(number)]])
        answer = reader.dataset(name).neighbors([float(number)], k=1, min_version=written["version"])

        assert written["ids"] == [number]
        assert answer["neighbors"] == [{"id": number, "distance": 0.0}]
        assert answer["search"]["version"] >= written["version"]


def test_a_stored_fit_gives_every_replica_the_same_exact_answers(replicas):
    points, queries = oracle.clustered(600, 12), oracle.clustered(10, 12, seed=1)
    points[300:] *= 3
    name = replicas[0].create(scaler="standard", refit="manual").name
    replicas[1].dataset(name).add(points[:300])
    version = replicas[2].dataset(name).add(points[300:])["version"]

    answers = [each.dataset(name).batch("neighbors", queries, exact=True, min_version=version) for each in replicas]

    scale = points[:300].std(axis=0)
    rows, distances = oracle.nearest(queries / scale, points / scale, 5)
    for answer in answers:
        assert np.array_equal(oracle.ids_of(answer), rows)
        assert np.array_equal(oracle.distances_of(answer), oracle.distances_of(answers[0]))
    np.testing.assert_allclose(oracle.distances_of(answers[0]), distances)


def test_each_replica_builds_the_index_that_one_was_asked_for(replicas):
    dataset = replicas[0].create()
    dataset.add(oracle.clustered(500, 8))

    version = dataset.change(index={"kind": "hnsw"})["version"]

    for server in replicas:
        view = server.dataset(dataset.name)
        eventually(lambda view=view: view.get(min_version=version)["index_in_use"]["kind"] == "hnsw")


def test_an_absent_replica_is_current_when_ready_though_the_deletions_were_purged(replicas, cluster_of_three):
    absent, dataset = replicas[2], replicas[0].create(index={"kind": "kd_tree"})
    points = oracle.clustered(3_000, 4)
    absent.dataset(dataset.name).get(min_version=dataset.add(points)["version"])
    absent.dataset(dataset.name).build()
    absent.stop()
    dataset.patch([{"id": 2_999, "label": "patched"}])
    version = dataset.delete(range(2_000))["version"]
    with psycopg.connect(cluster_of_three[0], autocommit=True) as connection:
        purged = "SELECT purged_version FROM vicino_datasets WHERE name = %s"
        eventually(lambda: connection.execute(purged, [dataset.name]).fetchone()[0] == version)

    # From here on, this replica hashes strings otherwise than the others do.
    absent.fresh = True
    absent.start()

    assert ok(absent.http.get("/readyz"))["version"] == version
    assert absent.dataset(dataset.name).all_points() == dataset.all_points()
    assert absent.dataset(dataset.name).ids(points[0]) == list(
        2_000 + oracle.nearest(points[0], points[2_000:], 5)[0][0]
    )


def test_without_the_database_queries_go_on_and_writes_get_503_until_it_is_back(replicas, postgres, launch):
    server = replicas[0]
    dataset = server.create()
    dataset.add([[1.0], [2.0]])

    postgres.crash()
    newcomer = launch(*server.flags, wait=False)
    eventually(lambda: store_state(server) == "down")
    write = dataset.post("points", points=[{"vector": [3.0]}])

    assert "store cannot be used" in refused(write, 503)
    assert write.json()["code"] == "store_unavailable"
    assert "retry-after" in write.headers
    assert dataset.ids([2.1]) == [1, 0]
    assert dataset.get()["count"] == 2
    assert "vicino_store_up 0" in server.http.get("/metrics").text
    eventually(lambda: "not ready" in newcomer.log.read_text(), 180)
    assert not newcomer.is_ready()

    postgres.start()
    version = dataset.add([[3.0]])["version"]
    eventually(newcomer.is_ready)
    for each in [*replicas, newcomer]:
        eventually(lambda each=each: store_state(each) == "up")
        assert each.dataset(dataset.name).ids([3.0], min_version=version) == [2, 1, 0]


def test_no_acknowledged_write_is_lost_to_a_killed_replica_and_a_crashed_database(replicas, postgres):
    name, stop = replicas[0].create(dim=2).name, threading.Event()
    acknowledged = [[] for _ in replicas]

    def write_pairs(at):
        for number in itertools.takewhile(lambda _: not stop.wait(0.01), itertools.count()):
            pair = [{"id": f"{at}-{number}-{half}", "vector": b64([float(at), number])} for half in range(2)]
            with suppress(httpx.TransportError):
                reply = replicas[at].dataset(name).post("points", points=pair)
                assert reply.status_code in (200, 503), reply.text
                if reply.status_code == 200:
                    acknowledged[at].append((number, reply.json()["version"]))

    def more_writes_on(*which):
        for at, seen in [(at, len(acknowledged[at])) for at in which]:
            eventually(lambda at=at, seen=seen: len(acknowledged[at]) >= seen + 10 or writers[at].done())

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write_pairs, at) for at in range(3)]
        try:
            more_writes_on(0, 1, 2)
            replicas[1].kill()
            more_writes_on(0, 2)
            postgres.crash()
            postgres.start()
            more_writes_on(0, 2)
            replicas[1].start()
            more_writes_on(0, 1, 2)
        finally:
            stop.set()
    for each in writers:
        each.result()

    last = replicas[0].dataset(name).add([[9.0, 9.0]], id=["last"])["version"]
    for server in replicas:
        server.dataset(name).get(min_version=last)
    first, *others = (server.dataset(name).all_points() for server in replicas)
    stored, versions = {point["id"]: point["vector"] for point in first[:-1]}, []
    assert others == [first, first]
    for at, writes in enumerate(acknowledged):
        for number, version in writes:
            assert stored[f"{at}-{number}-0"] == [at, number]
            versions.append(version)
    assert len(set(versions)) == len(versions)
    assert {id_[:-1] + "0" for id_ in stored} | {id_[:-1] + "1" for id_ in stored} == stored.keys()
