"""Callers that stop sending or reading cannot keep connections, descriptors or memory."""

import resource
import socket
import time
from contextlib import ExitStack, closing

import numpy as np
import psutil
import pytest

from tests.api.wire import connect, raw_request, replies_until_closed
from tests.servers import Server, eventually, ok, refused
from vicino.api.problems import error_for

QUERY = raw_request("POST", "/v1/datasets/wide/neighbors", b'{"id": 0}')
# Its reply has 12 MB, which is more than the kernel's buffers take.
PAGE = "/v1/datasets/wide/points?limit=200"


def filled_server(tmp_path_factory, env):
    with closing(Server(tmp_path_factory.mktemp("timeouts") / "data", env=env)) as server:
        dataset = server.start().create("wide")
        for _ in range(4):
            dataset.add(np.zeros((50, 1)), metadata=[{"text": "x" * 60_000}] * 50)
        yield server


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    yield from filled_server(tmp_path_factory, {"VICINO_IDLE_SECONDS": "2", "VICINO_STALL_SECONDS": "2"})


@pytest.fixture(scope="module")
def patient(tmp_path_factory):
    yield from filled_server(tmp_path_factory, {"VICINO_MAX_REQUESTS_MB": "32"})


def is_held(server, caller):
    """Whether the server still has its end of this connection."""
    port = caller.getsockname()[1]
    return any(each.raddr and each.raddr.port == port for each in psutil.Process(server.process.pid).net_connections())


def test_a_caller_that_stops_sending_is_closed_and_told_why(impatient):
    upload = raw_request("POST", "/v1/datasets/wide/import?format=csv", b"1\n" * 100_000)
    with ExitStack() as stack:
        silent, idle, head, *bodies = (
            stack.enter_context(connect(impatient, sent)) for sent in (b"", QUERY, QUERY[:30], QUERY[:-3], upload[:-3])
        )
        assert replies_until_closed(silent) == []
        assert [reply.status_code for reply in replies_until_closed(idle)] == [200]
        assert "head did not arrive within 2 seconds" in refused(*replies_until_closed(head), 400)
        for body in bodies:
            assert "body stopped arriving for 2 seconds" in refused(*replies_until_closed(body), 400)


def test_a_slow_body_a_slow_reader_and_a_long_wait_go_on_but_a_slow_head_does_not(impatient):
    last = {"connection": "close"}
    padded = raw_request("POST", "/v1/datasets/wide/neighbors", b'{"id": 0}'.ljust(50), **last)
    with (
        connect(impatient, padded[:-40]) as body,
        connect(impatient) as head,
        connect(impatient, raw_request("GET", PAGE, **last)) as reader,
        connect(impatient, raw_request("GET", "/v1/datasets?min_version=999999", **last)) as waiter,
    ):
        for at in range(40):
            time.sleep(0.1)
            body.sendall(b" ")
            head.sendall(QUERY[at : at + 1])
            assert len(reader.recv(200_000, socket.MSG_WAITALL)) > 0
        ok(*replies_until_closed(body))
        refused(*replies_until_closed(head), 400)
        with reader.makefile("rb") as rest:
            assert rest.read().endswith(b'"next":null}')
        assert "min_version" in refused(*replies_until_closed(waiter), 503)


def test_a_reply_that_is_not_read_is_cut(impatient):
    paths = (PAGE, "/v1/datasets/wide/export?format=jsonl")
    with ExitStack() as stack:
        callers = [stack.enter_context(connect(impatient, raw_request("GET", path))) for path in paths]
        for caller in callers:
            assert caller.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: not any(is_held(impatient, caller) for caller in callers))
    assert len(ok(impatient.http.get(PAGE))["points"]) == 200
    assert "Traceback" not in impatient.log.read_text()


def test_unread_replies_count_against_the_memory_for_requests(patient):
    server, dataset = patient, patient.dataset("wide")
    query = raw_request("POST", f"{dataset.path}/neighbors", b'{"id": 0, "k": 199, "include": ["metadata"]}')
    for sent in (raw_request("GET", PAGE), query):
        with ExitStack() as stack:
            statuses = [stack.enter_context(connect(server, sent)).recv(12)[-3:] for _ in range(5)]
            assert statuses == [b"200", b"200", b"503", b"503", b"503"]
            assert "hold the memory" in refused(dataset.post_text("neighbors", '{"id": 0}'.ljust(2 << 20)), 503)
            assert dataset.ids([0.0], k=1) == [0]
        eventually(lambda: dataset.post_text("neighbors", '{"id": 0}'.ljust(6 << 20)).status_code == 200)
    # A reply that is larger than the whole allowance could never be sent if it were refused too.
    assert len(dataset.call("neighbors/batch", ids=[0, 1, 2], k=199, include=["metadata"])["results"]) == 3


def test_a_compiled_module_that_cannot_be_opened_for_lack_of_descriptors_gives_503():
    assert error_for(ImportError("_duckdb.so: cannot open shared object file: Too many open files")).status == 503
    assert error_for(ImportError("_duckdb.so: undefined symbol")).status == 500


def test_without_descriptors_requests_get_503_and_silent_callers_make_room(patient):
    server, dataset, process = patient, patient.create(), psutil.Process(patient.process.pid)
    limit = process.num_fds() + 100
    process.rlimit(resource.RLIMIT_NOFILE, (limit, limit))
    requests = [
        lambda: dataset.post("points", points=[{"vector": [0]}]),
        lambda: server.http.post(f"/v1/datasets/d{time.time_ns()}/import?format=csv", content="a\n1\n2"),
        lambda: server.http.post("/v1/datasets", json={"name": f"d{time.time_ns()}"}),
        lambda: server.http.get("/console/main.js"),
    ]
    with ExitStack() as stack:
        for _ in range(120):
            stack.enter_context(connect(server))
        statuses = [request().status_code for request in requests]
        assert 503 in statuses
        assert set(statuses) <= {200, 201, 503}
        eventually(lambda: process.num_fds() < limit - 50)
        assert all(request().is_success for request in requests)
