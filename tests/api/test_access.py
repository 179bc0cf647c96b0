import json
import socket

import pytest

from tests.api.operations import document_of, operations_in
from tests.api.wire import begun, reply_on
from tests.forks import run_vicino
from tests.servers import Server, eventually, ok, refused

FULL_KEY, READ_KEY = "full-7Hq2xWv9", "read-3Lm8zRt5"
FULL, READ = ({"authorization": f"Bearer {key}"} for key in (FULL_KEY, READ_KEY))
FOREIGN = {"origin": "https://elsewhere.example"}
PUBLIC = {"GET /healthz", "GET /readyz"}
QUERIES = [task + form for task in ("neighbors", "classify", "regress", "recommend") for form in ("", "/batch")]
STUDIES = ["recall", "compare", "evaluate", "evaluate/file", "tune", "predict", "outliers", "duplicates", "map"]
READING_POSTS = {f"/v1/datasets/{{name}}/{route}" for route in (*QUERIES, *STUDIES, "points/get")}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    env = {"VICINO_API_KEY": FULL_KEY, "VICINO_READ_KEY": READ_KEY}
    server = Server(tmp_path_factory.mktemp("keyed") / "data", "--demo", "--access-log", env=env)
    try:
        yield server.start()
    finally:
        server.close()


def reads(operation):
    return operation.method == "GET" or (operation.method == "POST" and operation.template in READING_POSTS)


def version_of(server):
    return ok(server.http.get("/readyz"))["version"]


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", FULL_KEY, f"Basic {FULL_KEY}", f"Bearer {FULL_KEY}x"])
def test_every_route_but_the_health_checks_needs_a_key(keyed, header):
    for operation in operations_in(document_of(keyed)):
        response = operation.send_example(keyed.http, {"authorization": header})
        if str(operation) in PUBLIC:
            assert response.status_code == 200
            assert "security" not in operation.spec
        else:
            refused(response, 401)
            assert response.headers["www-authenticate"] == "Bearer"
            assert {"bearer": []} in operation.spec["security"]


def test_the_read_key_opens_every_read_and_no_write(keyed):
    before = version_of(keyed)
    for operation in operations_in(document_of(keyed)):
        response = operation.send_example(keyed.http, READ)
        assert response.status_code == (200 if reads(operation) else 403), (str(operation), response.text)
    assert version_of(keyed) == before


def test_evaluating_is_a_read_until_its_result_is_applied(keyed):
    path, study = "/v1/datasets/wine/evaluate", {"task": "classify", "k": [7]}
    before = version_of(keyed)
    assert "read-only" in refused(keyed.http.post(path, json=study | {"apply": True}, headers=READ), 403)
    assert version_of(keyed) == before
    ok(keyed.http.post(path, json=study | {"apply": True}, headers=FULL))
    assert ok(keyed.http.get("/v1/datasets/wine", headers=READ))["defaults"]["k"] == 7


def test_applying_a_tuning_needs_the_right_to_write(keyed):
    assert "read-only" in refused(keyed.http.post("/v1/datasets/wine/tune", json={"apply": True}, headers=READ), 403)
    scoring = keyed.http.post("/v1/datasets/wine/evaluate/file?apply=true", content=b"1,2", headers=READ)
    assert "read-only" in refused(scoring, 403)


def test_the_full_key_writes_under_any_host_and_origin(keyed):
    headers = {"authorization": f"bearer  {FULL_KEY}", "host": "vicino.example"} | FOREIGN
    ok(keyed.http.post("/v1/datasets", json={"name": "made"}, headers=headers), 201)
    ok(keyed.http.delete("/v1/datasets/made", headers=headers), 204)


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/v1/datasets/iris/some-later-route"),
        ("POST", "/v1/datasets/neighbors"),
        ("POST", "/v1/datasets/iris/points/neighbors"),
        ("DELETE", "/v1/datasets/iris/neighbors"),
        ("PATCH", "/v1/datasets/iris/points/get"),
    ],
)
def test_whatever_is_not_listed_as_a_read_is_a_write(keyed, method, path):
    refused(keyed.http.request(method, path, json={}, headers=READ), 403)


@pytest.mark.parametrize("path", ["/", "/docs", "/openapi.json"])
def test_the_pages_open_without_a_key(keyed, path):
    assert keyed.http.get(path).status_code == 200
    refused(keyed.http.post(path), 401)


@pytest.mark.parametrize("path", ["/docs/../v1/datasets", "/console/../v1/datasets", "/console/%2e%2e/settings.py"])
def test_a_public_folder_leads_nowhere_else(keyed, path):
    with begun(keyed, path, 0, method="GET") as connection:
        refused(reply_on(connection), 404)


@pytest.mark.parametrize(("route", "headers", "status"), [("neighbors", {}, 401), ("points", READ, 403)])
def test_a_key_is_checked_before_the_body_is_sent(keyed, route, headers, status):
    with begun(keyed, f"/v1/datasets/iris/{route}", 1_000_000, **headers) as connection:
        refused(reply_on(connection), status)


def test_no_key_reaches_the_log_or_a_reply(keyed):
    replies = [
        keyed.http.get("/v1/datasets", headers=FULL),
        keyed.http.delete("/v1/datasets/iris", headers=READ),
        keyed.http.get("/v1/datasets", headers={"authorization": f"Bearer {FULL_KEY}-mistyped"}),
        keyed.http.get("/v1/datasets", params={"api_key": FULL_KEY}, headers=READ),
    ]
    eventually(lambda: json.dumps(replies[-1].headers["x-request-id"]) in keyed.log.read_text())
    for text in (keyed.log.read_text(), *(reply.text for reply in replies)):
        assert FULL_KEY not in text
        assert READ_KEY not in text


def test_without_a_key_another_sites_page_cannot_write(server):
    before = version_of(server)
    for operation in operations_in(document_of(server)):
        if not reads(operation):
            assert "Origin" in refused(operation.send_example(server.http, FOREIGN), 403)
    refused(
        server.http.post("/v1/datasets/iris/evaluate", json={"task": "classify", "apply": True}, headers=FOREIGN), 403
    )
    assert version_of(server) == before


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("http://127.0.0.1:{port}", 200),
        ("http://127.0.0.1:1", 403),
        ("http://127.0.0.1:{port}.example", 403),
        ("null", 403),
    ],
)
def test_only_the_servers_own_page_is_the_same_origin(server, create, origin, status):
    headers = {"origin": origin.format(port=server.port)}
    assert server.http.post(f"{create().path}/points", json={"points": []}, headers=headers).status_code == status


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:80", "127.0.0.2:8000", "[::1]", "[::1]:8000"])
def test_loopback_names_are_this_server(server, host):
    ok(server.http.get("/v1/datasets", headers={"host": host}))


@pytest.mark.parametrize("host", ["rebound.example", "localhost.example:8000", "127.0.0.1.example", "192.0.2.1", ""])
def test_without_a_key_a_foreign_host_cannot_even_read(server, host):
    for response in (
        server.http.get("/v1/datasets", headers={"host": host}),
        server.http.post("/v1/datasets/iris/neighbors", json={"id": 0}, headers={"host": host}),
    ):
        assert "VICINO_ALLOWED_HOSTS" in refused(response, 403)


def test_an_open_server_answers_to_its_listed_names_and_to_addresses(launch):
    server = launch("--allow-open", env={"VICINO_ALLOWED_HOSTS": "vicino, Search.Example"})
    for host in ("vicino:8000", "search.example", "192.0.2.1:8000"):
        ok(server.http.get("/v1/datasets", headers={"host": host}))
    refused(server.http.get("/v1/datasets", headers={"host": "rebound.example"}), 403)
    ok(server.http.post("/v1/datasets", json={"name": "proxied"}, headers={"origin": "https://search.example"}), 201)
    refused(server.http.delete("/v1/datasets/proxied", headers=FOREIGN), 403)


def refusal_to_start(server):
    """The one line that it says. It must not have touched the data folder."""
    server.http.close()
    ended = run_vicino(*server.arguments, env=server.env)
    assert ended.returncode == 1
    assert not server.data_dir.exists()
    (line,) = ended.stderr.splitlines()
    return line


def test_without_a_key_it_does_not_listen_beyond_this_machine(tmp_path):
    # An address kept for documentation, which no machine has: even a broken check could bind nothing.
    line = refusal_to_start(Server(tmp_path / "data", "--host", "192.0.2.1"))
    assert "VICINO_API_KEY" in line
    assert "--allow-open" in line


@pytest.mark.parametrize(
    "env", [{"VICINO_API_KEY": "s3cret", "VICINO_READ_KEY": "s3cret"}, {"VICINO_API_KEY": "s3cret\n"}]
)
def test_a_key_that_cannot_work_is_refused_and_not_shown(tmp_path, env):
    line = refusal_to_start(Server(tmp_path / "data", env=env))
    assert "key" in line.lower()
    assert "s3cret" not in line


def test_a_port_that_is_taken_is_named(tmp_path):
    server = Server(tmp_path / "data")
    with socket.create_server(("127.0.0.1", server.port)):
        assert f"port {server.port} of 127.0.0.1: Address already in use" in refusal_to_start(server)
