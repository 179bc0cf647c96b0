"""Callers that stop sending or reading cannot keep connections, descriptors or memory."""

import socket
import time
from contextlib import ExitStack, closing

import numpy as np
import psutil
import pytest

from tests.api.wire import connect, raw_request, replies_until_closed
from tests.servers import Server, eventually, ok, refused

SETTINGS = {"VICINO_IDLE_SECONDS": "2", "VICINO_STALL_SECONDS": "2", "VICINO_MAX_REQUESTS_MB": "32"}
QUERY = raw_request("POST", "/v1/datasets/wide/neighbors", b'{"id": 0}')
# Its reply has 12 MB, which is more than the kernel's buffers take.
PAGE = "/v1/datasets/wide/points?limit=200"


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("impatient") / "data", env=SETTINGS)) as server:
        dataset = server.start().create("wide")
        for _ in range(4):
            dataset.add(np.zeros((50, 1)), metadata=[{"text": "x" * 60_000}] * 50)
        yield server
    assert "Traceback" not in server.log.read_text()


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
