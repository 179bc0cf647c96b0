"""Compressed bodies, and replies without one."""

import gzip
import json

import pytest

from tests.api.operations import document_of, operations_in
from tests.servers import ok, refused

GZIP = {"content-type": "application/json", "content-encoding": "gzip"}
NEIGHBORS = "/v1/datasets/iris/neighbors"
QUERY = b'{"id": 0, "k": 7}'


def test_head_is_get_without_the_body(server):
    paths = [each.path for each in operations_in(document_of(server)) if each.method == "GET"]
    for path in (*paths, "/", "/docs", "/openapi.json", "/console/main.js", "/v1/datasets/absent"):
        # They share a connection, so a body after the head would spoil the second reply.
        head, get = server.http.head(path), server.http.get(path)
        assert head.status_code == get.status_code, path
        assert set(head.headers) == set(get.headers) - {"transfer-encoding"}, path
        assert head.headers["content-type"] == get.headers["content-type"], path
    point = "/v1/datasets/iris/points/0"
    assert int(server.http.head(point).headers["content-length"]) == len(server.http.get(point).content)
    assert server.http.head(NEIGHBORS).headers["allow"] == "POST"


def test_every_route_takes_a_gzip_body(server, create):
    for operation in operations_in(document_of(server)):
        if operation.json_body:
            body = gzip.compress(json.dumps(operation.json_body["example"] | {"colour": "red"}).encode())
            response = server.http.request(operation.method, operation.path, content=body, headers=GZIP)
            assert refused(response) == "colour: is not a known field", str(operation)
    table, path = gzip.compress(b"a,b\n" + b"1,2\n" * 100_000), f"{create().path}/import?format=csv"
    assert ok(server.http.post(path, content=table, headers={"content-encoding": "gzip"}))["count"] == 100_000


@pytest.mark.parametrize("step", [1, 1_000_000])
def test_gzip_members_are_joined_however_they_arrive(server, step):
    body = gzip.compress(QUERY[:5]) + gzip.compress(QUERY[5:].ljust(600_000))
    chunks = (body[start : start + step] for start in range(0, len(body), step))
    assert len(ok(server.http.post(NEIGHBORS, content=chunks, headers=GZIP))["neighbors"]) == 7


@pytest.mark.parametrize(
    ("encoding", "body", "status", "named"),
    [
        ("gzip", QUERY, 400, "says gzip, but the body is not"),
        ("gzip", gzip.compress(QUERY)[:-1], 400, "cut short"),
        ("gzip", gzip.compress(QUERY)[:-8] + bytes(8), 400, "incorrect data check"),
        ("br", QUERY, 415, "Content-Encoding: got 'br'; expected gzip"),
    ],
    ids=["plain", "cut short", "damaged", "brotli"],
)
def test_a_body_that_cannot_be_decoded_is_refused_as_such(server, encoding, body, status, named):
    response = server.http.post(NEIGHBORS, content=body, headers=GZIP | {"content-encoding": encoding})
    assert named in refused(response, status)
