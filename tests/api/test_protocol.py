"""HTTP/1.1 as RFC 9110 and 9112 have it, on raw sockets."""

import json
import socket
import time

import pytest

from tests.api.operations import document_of, operations_in
from tests.api.wire import begun, connect, raw_request, replies_until_closed
from tests.servers import eventually, ok, refused
from vicino.store.disk.folder import DataFolder

NEIGHBORS = "/v1/datasets/iris/neighbors"
H2C = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAMAAABkAAQCAAAAAAIAAAAA"}
CHUNKED = {"content-length": None, "transfer-encoding": "chunked"}


def query(k, path=NEIGHBORS, **headers):
    return raw_request("POST", path, json.dumps({"id": 0, "k": k}).encode(), **headers)


def sizes(replies):
    return [len(ok(reply)["neighbors"]) for reply in replies]


def exchange(server, sent):
    with connect(server, sent) as caller:
        caller.shutdown(socket.SHUT_WR)
        return replies_until_closed(caller)


def test_every_route_reads_the_body_of_a_request_that_offers_an_upgrade(server, create):
    for operation in operations_in(document_of(server)):
        if operation.json_body:
            body = operation.json_body["example"] | {"colour": "red"}
            response = server.http.request(operation.method, operation.path, json=body, headers=H2C)
            assert refused(response) == "colour: is not a known field", str(operation)
    table = b"a,b\n" + b"1,2\n" * 50_000
    assert ok(server.http.post(f"{create().path}/import?format=csv", content=table, headers=H2C))["count"] == 50_000
    ok(server.http.get("/healthz", headers=H2C))


@pytest.mark.parametrize("offer", [H2C, {"connection": "upgrade", "upgrade": "websocket"}], ids=["h2c", "websocket"])
def test_offers_of_an_upgrade_are_declined_however_the_bytes_are_split(server, offer):
    chunked = raw_request("POST", NEIGHBORS, b'8\r\n{"id":0,\r\n6\r\n"k":2}\r\n0\r\n\r\n', **offer | CHUNKED)
    sent = query(1, **offer) + chunked + query(3) + query(4, **offer | {"connection": "close, upgrade"})
    for step in (len(sent), 100, 7):
        with connect(server) as caller:
            caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for start in range(0, len(sent), step):
                caller.sendall(sent[start : start + step])
                time.sleep(0.001)
            assert sizes(replies_until_closed(caller)) == [1, 2, 3, 4]


def test_a_query_without_a_task_gets_the_head_that_one_with_a_task_gets(server):
    # A query string sends a query through FastAPI.
    heads = []
    for path in (NEIGHBORS, f"{NEIGHBORS}?min_version=0"):
        with connect(server, query(1, path) + query(2, path, connection="close", x_request_id="mine")) as caller:
            replies = replies_until_closed(caller)
        assert sizes(replies) == [1, 2]
        assert replies[1].headers["x-request-id"] == "mine"
        heads.append([(sorted(each.headers), each.headers["content-type"]) for each in replies])
    assert heads[0] == heads[1]


def test_a_caller_that_has_finished_sending_gets_every_reply(server, create):
    assert sizes(exchange(server, query(1) + query(2, f"{NEIGHBORS}?min_version=0") + query(3))) == [1, 2, 3]
    # An import stops when its caller leaves, so it must not take this one for gone.
    [imported] = exchange(server, raw_request("POST", f"{create().path}/import?format=csv", b"a\n" + b"1\n" * 50_000))
    assert ok(imported)["count"] == 50_000
    [exported] = exchange(server, raw_request("GET", "/v1/datasets/iris/export?format=jsonl"))
    assert len(exported.text.splitlines()) == 150


def test_a_caller_that_has_left_is_told_from_one_that_has_finished_sending(launch, tmp_path):
    folder = DataFolder(tmp_path / "data")
    with folder.lock("builder"):
        server = launch(data_dir=folder.root)
        dataset = server.create(index={"kind": "hnsw"})
        dataset.add([[float(at)] for at in range(100)])
        stays, leaves = (
            connect(server, raw_request("POST", f"{dataset.path}/build?wait=600", b"{}", x_request_id=name))
            for name in ("stays", "leaves")
        )
        stays.shutdown(socket.SHUT_WR)
        leaves.close()
        eventually(lambda: '"leaves"' in server.log.read_text())
        assert '"stays"' not in server.log.read_text()
    with stays:
        assert [ok(reply)["status"] for reply in replies_until_closed(stays)] == ["ready"]
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize("earlier", [0, 1, 3])
@pytest.mark.parametrize(
    ("fault", "named"),
    [
        pytest.param(b"NONSENSE\r\n\r\n", "not well-formed", id="a method"),
        pytest.param(query(1, **{"content-length": "many"}), "not well-formed", id="a header"),
        pytest.param(raw_request("POST", NEIGHBORS, b"1\r\n{\r\nxyz\r\n", **CHUNKED), "not well-formed", id="a chunk"),
        pytest.param(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "HTTP/2", id="HTTP/2"),
        pytest.param(raw_request("CONNECT", "localhost:1"), "no proxy", id="CONNECT"),
        pytest.param(query(1)[:30], "closed before the end", id="half a head"),
        pytest.param(query(1)[:-3], "closed before the end", id="half a body"),
    ],
)
def test_a_400_comes_after_the_earlier_replies_and_has_a_request_id(server, fault, named, earlier):
    *replies, last = exchange(server, b"".join(query(k + 1) for k in range(earlier)) + fault)
    assert sizes(replies) == list(range(1, earlier + 1))
    assert named in refused(last, 400)
    assert last.json()["request_id"] == last.headers["x-request-id"] != ""
    assert f'"request_id": "{last.headers["x-request-id"]}"' in server.log.read_text()


def test_a_request_that_has_its_reply_gets_no_second_one_for_a_bad_body(server):
    with connect(server, raw_request("POST", "/absent", b"1\r\n{\r\n", **CHUNKED)) as caller:
        caller.recv(1, socket.MSG_PEEK)
        caller.sendall(b"xyz\r\n")
        assert [reply.status_code for reply in replies_until_closed(caller)] == [404]


def test_a_caller_may_leave_in_the_middle_of_a_pipeline(server):
    connect(server, raw_request("GET", "/v1/datasets/digits/export?format=csv") * 5).close()
    assert sizes(exchange(server, query(1))) == [1]


@pytest.mark.parametrize("route", ["classify", "evaluate"])
def test_a_caller_who_left_is_no_error_of_the_dataset(server, create, route):
    dataset = create()
    with begun(server, f"{dataset.path}/{route}", 100, b"{"):
        pass
    eventually(lambda: f'"path": "{dataset.path}/{route}", "status": 499' in server.log.read_text())
    assert {(each["count"], each["errors"]) for each in dataset.get("stats")["operations"].values()} == {(0, 0)}
