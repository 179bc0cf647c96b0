"""Requests that an HTTP library will not send: a body that is only announced, or sent in two halves."""

import http.client
from contextlib import closing, contextmanager

import httpx


@contextmanager
def begun(server, path, length, start=b"", method="POST", **headers):
    """A connection on which a request's head and the start of its body were sent."""
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)) as connection:
        headers = {"content-type": "application/json", "content-length": str(length)} | headers
        connection.request(method, path, start, headers)
        yield connection


def reply_on(connection):
    reply = connection.getresponse()
    return httpx.Response(reply.status, headers=reply.getheaders(), content=reply.read())
