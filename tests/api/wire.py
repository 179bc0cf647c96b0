"""Requests that an HTTP library will not send: a body that is only announced, a malformed head, a pipeline."""

import http.client
import socket
from contextlib import closing, contextmanager

import h11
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


def raw_request(method, path, body=b"", **headers):
    headers = {"host": "localhost", "content-type": "application/json", "content-length": len(body)} | headers
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items() if value is not None)
    return f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode() + body


def connect(server, sent=b""):
    caller = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    caller.sendall(sent)
    return caller


def replies_until_closed(caller):
    """Every reply on a socket, as read by h11, which is strict and shares no code with the server's parser."""
    with caller.makefile("rb") as stream:
        rest, replies = stream.read(), []
    while rest:
        parser = h11.Connection(h11.CLIENT)
        parser.send(h11.Request(method="GET", target="/", headers=[("host", "localhost")]))
        parser.receive_data(rest)
        parser.receive_data(b"")
        head, body = parser.next_event(), b""
        while isinstance(event := parser.next_event(), h11.Data):
            body += event.data
        replies.append(httpx.Response(head.status_code, headers=list(head.headers), content=body))
        rest = parser.trailing_data[0]
    return replies
