import re
from contextlib import ExitStack, closing

import httpx
import psutil
import pytest

from tests.oracle import clustered
from tests.servers import Dataset, Server, eventually, ok


def process_behind(server, http):
    """The worker that holds this client's one connection."""
    port = http.get("/healthz").extensions["network_stream"].get_extra_info("client_addr")[1]
    for child in psutil.Process(server.process.pid).children():
        if any(each.raddr and each.raddr.port == port for each in child.net_connections()):
            return child
    raise AssertionError("no worker holds the connection")


def connect_to_each(server, stack):
    """One lasting connection to each of the two workers, by process."""
    clients, limits = {}, httpx.Limits(keepalive_expiry=None)

    def connect():
        http = stack.enter_context(httpx.Client(base_url=server.url, timeout=120, trust_env=False, limits=limits))
        with ExitStack() as paused:
            # The kernel favours one listener, so the known worker is held still while the connection is accepted.
            for known in clients:
                known.suspend()
                paused.callback(known.resume)
            http.get("/healthz")
        clients[process_behind(server, http)] = http
        eventually(lambda: http.get("/readyz").is_success)

    connect()
    connect()
    assert len(clients) == 2
    return clients


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("workers") / "data", "--workers", 2)) as server:
        yield server.start()
    assert "Traceback" not in server.log.read_text()


@pytest.fixture
def clients(two_workers):
    with ExitStack() as stack:
        yield connect_to_each(two_workers, stack)


def test_the_next_request_on_any_worker_sees_an_acknowledged_write(two_workers, clients):
    name = two_workers.create().name
    writer, reader = (Dataset(http, name) for http in clients.values())

    for number in range(30):
        writer.add([[float(number)]], id=["moving"])
        assert reader.neighbors([float(number)])["neighbors"] == [{"id": "moving", "distance": 0.0}]
        reader.patch([{"id": "moving", "label": number}])
        assert writer.get("points/moving")["label"] == number
        writer.delete(["moving"])
        assert reader.ids([0.0]) == []
        writer, reader = reader, writer
    writer.drop()
    assert reader.http.get(reader.path).status_code == 404


def test_every_worker_reports_the_same_status_and_totals(two_workers, clients):
    name, points = two_workers.create(index={"kind": "hnsw"}).name, clustered(500, 8)
    first, second = (Dataset(http, name) for http in clients.values())
    first.add(points)

    assert second.build() == first.get()
    for dataset, queries in [(first, 3), (second, 4)]:
        for point in points[:queries]:
            assert dataset.neighbors(point)["search"]["strategy"] == "hnsw"
    assert second.post("neighbors", vector=[1.0]).status_code == 422

    stats = first.get("stats")
    assert stats["operations"] == second.get("stats")["operations"]
    assert (stats["operations"]["neighbors"]["count"], stats["operations"]["neighbors"]["errors"]) == (8, 1)
    pattern = rf'^vicino_(?:request|points|status).*dataset="{name}".*$'
    metrics = [re.findall(pattern, http.get("/metrics").text, re.MULTILINE) for http in clients.values()]
    assert metrics[0] == metrics[1]
    assert f'vicino_requests_total{{dataset="{name}",operation="neighbors"}} 8.0' in metrics[0]
    mapped = [{each.path for each in worker.memory_maps() if each.path.endswith(".seg")} for worker in clients]
    assert mapped[0] & mapped[1]


def test_another_worker_builds_once_the_builder_is_killed(two_workers, clients):
    lock = str(two_workers.data_dir.resolve() / "run" / "builder.lock")

    def holders():
        return [worker for worker in clients if lock in [each.path for each in worker.open_files()]]

    # The other worker has the file open for an instant each time that it tries the lock.
    [builder] = eventually(lambda: len(found := holders()) == 1 and found)
    [survivor] = [http for worker, http in clients.items() if worker != builder]
    ok(survivor.post("/v1/datasets", json={"name": "orphan", "index": {"kind": "hnsw"}}), 201)
    dataset = Dataset(survivor, "orphan")

    builder.kill()
    dataset.add(clustered(500, 8))

    assert dataset.build()["index_in_use"]["kind"] == "hnsw"
    with ExitStack() as stack:
        for http in connect_to_each(two_workers, stack).values():
            assert Dataset(http, "orphan").get()["index_in_use"]["kind"] == "hnsw"
