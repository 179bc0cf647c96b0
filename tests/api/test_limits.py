import gzip
import json
import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.api.wire import begun, reply_on
from tests.servers import Server, b64, eventually, ok, refused

MB = 1 << 20
JSON = {"content-type": "application/json"}
SMALL_LIMITS = {"BODY_MB": 4, "IMPORT_MB": 1, "REQUESTS_MB": 16, "MEMORY_MB": 4, "DATASETS": 3}


@pytest.fixture(scope="module")
def small_server(tmp_path_factory):
    env = {f"VICINO_MAX_{name}": str(value) for name, value in SMALL_LIMITS.items()}
    server = Server(tmp_path_factory.mktemp("small") / "data", env=env)
    try:
        yield server.start()
    finally:
        server.close()


@pytest.fixture
def small(small_server):
    yield small_server
    for info in ok(small_server.http.get("/v1/datasets"))["datasets"]:
        small_server.dataset(info["name"]).drop()


def nested(depth, wrap, core):
    return wrap(nested(depth - 1, wrap, core)) if depth > 1 else core


def point_with(**fields):
    return {"points": [{"vector": [0], **fields}]}


def query_with(**options):
    return {"vector": [0], **options}


SIZES = {
    "points": ("points", 100_000, lambda size: {"points": [{"vector": [0]}] * size}),
    "ids": ("points/delete", 100_000, lambda size: {"ids": list(range(size))}),
    "id": ("points", 1_024, lambda size: point_with(id="x" * size)),
    "label": ("points", 1_024, lambda size: point_with(label="x" * size)),
    "metadata bytes": ("points", 65_536, lambda size: point_with(metadata={"a": "x" * (size - len('{"a":""}'))})),
    "metadata depth": ("points", 16, lambda size: point_with(metadata=nested(size, lambda x: {"a": x}, {}))),
    "page": ("points/get", 10_000, lambda size: {"limit": size}),
    "k": ("neighbors", 10_000, lambda size: query_with(k=size)),
    "queries": ("neighbors/batch", 10_000, lambda size: {"vectors": [[0]] * size, "k": 1}),
    "filter depth": ("neighbors", 16, lambda size: query_with(filter=nested(size, lambda x: {"$not": x}, {"a": 1}))),
    "filter conditions": ("neighbors", 256, lambda size: query_with(filter={f"f{at}": 1 for at in range(size)})),
    "filter values": ("neighbors", 50_000, lambda size: query_with(filter={"a": {"$in": list(range(size))}})),
}


@pytest.mark.parametrize(("route", "limit", "body_of"), SIZES.values(), ids=SIZES)
def test_a_stated_limit_is_reached_but_not_passed(create, route, limit, body_of):
    dataset = create(index={"kind": "brute"})
    dataset.add([[0.0]])
    assert str(limit) in refused(dataset.post(route, **body_of(limit + 1)))
    assert dataset.get()["count"] == 1
    ok(dataset.post(route, **body_of(limit)))


@pytest.mark.parametrize("written", [list, lambda values: b64(np.float32(values)), b64], ids=["list", "f32", "f64"])
def test_the_dimension_is_bounded_however_the_vector_is_written(create, written):
    dataset = create()
    assert "16384" in refused(dataset.post("points", points=[{"vector": written([0.0] * 16_385)}]))
    dataset.call("points", points=[{"vector": written([0.0] * 16_384)}])


@pytest.mark.parametrize("body", [{"vectors": [[0]] * 101, "k": 10_000}, {"queries": [{"id": 0, "k": 10_000}] * 101}])
def test_a_batch_times_k_is_bounded(create, body):
    dataset = create()
    dataset.add(np.zeros((10_000, 1)))
    assert "1000000" in refused(dataset.post("neighbors/batch", **body))


def test_a_radius_cannot_get_round_that_bound(create):
    dataset = create()
    dataset.add(np.zeros((10_000, 1)))
    assert "1000000" in refused(dataset.post("neighbors/batch", vectors=[[0]] * 10_000, radius=1))


@pytest.mark.parametrize("included", ["vector", "metadata"])
def test_a_small_request_cannot_ask_for_a_huge_reply(create, included):
    dataset = create()
    dataset.add(np.zeros((10, 4_000), np.float32), metadata=[{"text": "x" * 60_000}] * 10)
    refused(dataset.post("neighbors/batch", ids=[0] * 600, k=9, include=[included]))
    refused(dataset.post("neighbors/batch", queries=[{"id": 0}] * 600, k=9, include=[included]))
    refused(dataset.post("points/get", ids=[0] * 5_400))


def test_the_one_hot_width_is_bounded(create):
    dataset = create(features=[{"name": "serial", "type": "category"}])
    detail = refused(dataset.post("points", points=[{"features": {"serial": f"s{at}"}} for at in range(4_097)]))
    assert "4096" in detail
    assert "'serial'" in detail


def test_the_number_of_datasets_is_bounded(small):
    made = [small.create() for _ in range(3)]
    assert "VICINO_MAX_DATASETS" in refused(small.http.post("/v1/datasets", json={"name": "fourth"}))
    assert "VICINO_MAX_DATASETS" in refused(small.http.post("/v1/datasets/fourth/import?format=csv", content="a\n1\n2"))
    made[0].drop()
    small.create("fourth")


LARGE_BODIES = [("neighbors", "BODY_MB"), ("points", "BODY_MB"), ("import?format=csv", "IMPORT_MB")]


@pytest.mark.parametrize(("route", "setting"), LARGE_BODIES)
def test_a_body_declared_too_large_is_refused_before_it_is_sent(small, route, setting):
    with begun(small, f"{small.create().path}/{route}", SMALL_LIMITS[setting] * MB + 1) as connection:
        assert f"VICINO_MAX_{setting}" in refused(reply_on(connection), 413)


@pytest.mark.parametrize("route", [route for route, _ in LARGE_BODIES])
def test_a_body_of_undeclared_size_is_refused_on_the_way(small, route):
    chunks = (b" " * MB for _ in range(8))
    refused(small.http.post(f"{small.create().path}/{route}", content=chunks, headers=JSON), 413)


@pytest.mark.parametrize(
    ("route", "setting"), [("neighbors", "REQUESTS_MB"), ("points", "REQUESTS_MB"), ("import?format=csv", "IMPORT_MB")]
)
def test_a_gzip_body_counts_at_its_expanded_size(small, route, setting):
    body, headers = gzip.compress(b" " * MB) * 500, JSON | {"content-encoding": "gzip"}
    response = small.http.post(f"{small.create().path}/{route}", content=body, headers=headers)
    assert f"VICINO_MAX_{setting}" in refused(response, 413)


@pytest.mark.parametrize("value", ["0", "[]", "{}", '""'])
def test_a_body_of_tiny_values_counts_for_the_memory_that_they_take(small, value):
    dataset, values = small.create(), ",".join([value] * 200_000)
    assert "VICINO_MAX_REQUESTS_MB" in refused(dataset.post_text("neighbors", f'{{"exclude": [{values}]}}'), 413)
    ok(dataset.post_text("neighbors", '{"vector": [0]}'.ljust(len(values))))


def test_large_bodies_share_their_memory_and_give_it_back(small):
    dataset, body = small.create(), '{"vector": [0]}'.ljust(2 * MB)

    def is_shed(holder):
        # The two bodies race for the room, and where the unfinished one loses, it has to be sent again.
        with begun(small, f"{dataset.path}/{holder}", 4 * MB, body.encode()):
            response = dataset.post_text("neighbors", body)
            dataset.call("neighbors", vector=[0])
            return response.status_code == 503 and response.headers["retry-after"]

    for holder in ("points", "neighbors"):
        eventually(lambda holder=holder: is_shed(holder))
        eventually(lambda: dataset.post_text("neighbors", body).status_code == 200)
    for _ in range(3):
        refused(dataset.post_text("points", body))


def test_the_datasets_memory_is_bounded_and_a_delete_makes_room(small):
    first, second, vectors = small.create(), small.create(), np.ones((250, 1_000), np.float32)
    points = [{"vector": b64(vector)} for vector in vectors]
    second.add(vectors)
    while (response := first.post("points", points=points)).status_code == 200:
        assert response.json()["count"] < 1_000
    assert "VICINO_MAX_MEMORY_MB" in refused(response, 507)
    assert response.json()["code"] == "memory_full"
    assert 2 * MB < sum(dataset.get("stats")["memory_bytes"] for dataset in (first, second)) <= 4 * MB
    count = first.get()["count"]
    assert first.add(vectors, id=range(250))["count"] == count
    assert len(first.ids(vectors[0], k=3)) == 3
    second.delete(range(250))
    assert first.call("points", points=points)["count"] == count + 250


def test_metadata_counts_toward_that_memory_in_a_write_or_a_patch(small):
    dataset, bulky = small.create(), {"text": "x" * 60_000}
    dataset.add(np.zeros((40, 1)), metadata=[bulky] * 40)
    refused(dataset.post("points", points=[{"vector": [0], "metadata": bulky}] * 40), 507)
    ids = dataset.add(np.zeros((40, 1)))["ids"]
    refused(
        small.http.patch(f"{dataset.path}/points", json={"points": [{"id": at, "metadata": bulky} for at in ids]}), 507
    )


def test_one_hot_columns_and_imports_count_toward_it(small):
    dataset = small.create(features=[{"name": "serial", "type": "category"}])
    refused(dataset.post("points", points=[{"features": {"serial": f"s{at}"}} for at in range(2_000)]), 507)
    refused(small.http.post("/v1/datasets/imported/import?format=csv", content="a,b\n" + "1,2\n" * 100_000), 507)
    refused(small.http.get("/v1/datasets/imported"), 404)


def test_under_a_memory_cap_large_bodies_are_refused_and_the_server_lives(launch):
    server = launch(env={"VICINO_MAX_REQUESTS_MB": "256"})
    dataset, process = server.create(), psutil.Process(server.process.pid)
    dataset.add([[0.0]])
    process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + 768 * MB,) * 2)
    # Parsed without a limit, either would take over a gigabyte.
    bodies = [
        json.dumps(point_with(metadata={"a": [0]})).replace("[0]}", f"[{item * 12_000_000}0]}}")
        for item in ("0,", "[],")
    ]
    with ThreadPoolExecutor(6) as callers:
        statuses = {response.status_code for response in callers.map(dataset.post_text, ["points"] * 6, bodies * 3)}
    assert statuses <= {413, 503}
    assert dataset.ids([0.0]) == [0]
    assert "out of memory" not in server.log.read_text()
