import json
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.servers import eventually, ok, refused

QUERY = "/v1/datasets/iris/neighbors"


def entries(server):
    """Every finished line, each of which must be one JSON object."""
    return [json.loads(line) for line in server.log.read_text().split("\n")[:-1]]


def entry_of(server, response):
    request_id = response.headers["x-request-id"]
    (entry,) = eventually(lambda: [entry for entry in entries(server) if entry.get("request_id") == request_id])
    return entry


def test_every_reply_has_an_id_of_its_own(server):
    replies = [server.http.post(QUERY, json={"id": 0}) for _ in range(2)]
    replies += [server.http.get(path) for path in ("/healthz", "/v1/datasets", "/v1/datasets/absent", "/absent")]
    assert len({reply.headers["x-request-id"] for reply in replies}) == len(replies)


@pytest.mark.parametrize("path", [QUERY, "/v1/datasets", "/absent"])
def test_a_callers_id_is_in_the_reply_the_problem_and_the_log(server, path):
    request_id = f"trace-{len(path)}"
    response = server.http.post(path, json={"wrong": 1}, headers={"x-request-id": request_id})
    assert response.headers["x-request-id"] == response.json()["request_id"] == request_id
    entry = entry_of(server, response)
    assert (entry["method"], entry["path"], entry["status"]) == ("POST", path, response.status_code)


@pytest.mark.parametrize("request_id", [b"x" * 129, b'a", "level": "error', b"two words", b"\xff\xfe", b""])
def test_a_strange_id_is_replaced(server, request_id):
    response = server.http.post(QUERY, json={"id": 0}, headers={b"x-request-id": request_id})
    ok(response)
    assert response.headers["x-request-id"].replace("-", "").isalnum()
    assert len(response.headers["x-request-id"]) < 32


def test_writes_are_logged_and_successful_reads_are_not(server, create):
    quiet = {server.http.post(QUERY, json={"id": 0}).headers["x-request-id"]}
    quiet.add(server.http.get("/v1/datasets").headers["x-request-id"])
    assert entry_of(server, create().post("points", points=[{"vector": [1]}]))["status"] == 200
    assert not quiet & {entry.get("request_id") for entry in entries(server)}


def test_the_access_log_has_queries_too(launch):
    server = launch(env={"VICINO_ACCESS_LOG": "true"})
    entry = entry_of(server, server.create("d").post("neighbors", vector=[1]))
    assert entry.keys() == {"time", "level", "logger", "pid", "message", "request_id"} | {
        *("method", "path", "status", "took_ms", "client")
    }
    assert (entry["path"], entry["status"]) == ("/v1/datasets/d/neighbors", 200)


@pytest.mark.parametrize("name", ['x\n{"level": "forged"}', 'x"} 1\nforged{a="b', "x\u2028\x1b[2Jforged", "forged\x00"])
def test_no_name_forges_a_log_line_or_a_metric(server, name):
    refused(server.http.post("/v1/datasets", json={"name": name}))
    response = server.http.post(f"/v1/datasets/{quote(name, safe='')}/neighbors", json={"id": 0})
    refused(response, 404)
    assert entry_of(server, response)["path"] == f"/v1/datasets/{name}/neighbors"
    assert "forged" not in {entry["level"] for entry in entries(server)}
    assert server.log.read_text().replace("\n", "").isprintable()
    metrics = server.http.get("/metrics").text
    assert list(text_string_to_metric_families(metrics))
    assert "forged" not in metrics


def test_no_name_is_part_of_a_path(server, create):
    dataset = create(name="telltale", index={"kind": "kd_tree"})
    dataset.add([[1.0], [2.0]], id=["../telltale", "/telltale"], label=["telltale"] * 2)
    dataset.build()
    assert not list(server.data_dir.parent.rglob("*telltale*"))
