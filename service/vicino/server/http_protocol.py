"""uvicorn's HTTP protocol, with a bound on a request's head, problem documents, and one system call for a reply."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from vicino.api.problems import problem
from vicino.errors import UnreadableError
from vicino.limits import MAX_HEAD_BYTES, MAX_URL_BYTES

_GOOD_HEAD = b"HTTP/1.1 200 "
# Closing on a caller that is still sending would reset the connection, and it would never read why.
_LINGER_SECONDS = 5


class _JoiningTransport:
    """Keeps the head of a successful reply back until the next write, `flush` or `close`.

    Apart, head and body cost two packets and wake the caller twice.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head = transport, b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if head := self._head:
            self._head = b""
            self._transport.writelines((head, data))
        elif data[: len(_GOOD_HEAD)] == _GOOD_HEAD:
            self._head = data
        else:
            self._transport.write(data)

    def flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()


class Connection(HttpToolsProtocol):
    _head_bytes, _refused = 0, False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._joining = _JoiningTransport(transport)
        super().connection_made(cast(asyncio.Transport, self._joining))

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        # uvicorn makes a new scope as a request begins, and a cycle once it has the whole head.
        scope = self.scope
        super().data_received(data)
        if self.scope is not scope:
            self._head_bytes = 0
        elif self.cycle is None or self.cycle.scope is not scope:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self._refused:
                self._refuse(f"the request's headers have over {MAX_HEAD_BYTES:,} bytes")

    def send_400_response(self, msg: str) -> None:
        self._refuse("the request is not well-formed HTTP/1.1; the server speaks neither TLS nor HTTP/2")

    def _refuse(self, cause: str) -> None:
        if len(getattr(self, "url", b"")) > MAX_URL_BYTES:
            cause = f"the request's path and query have over {MAX_URL_BYTES:,} bytes"
        reply, self._refused = problem(UnreadableError(cause), {"Connection": "close"}), True
        headers = b"".join(b"%s: %s\r\n" % header for header in reply.raw_headers)
        self.transport.write(b"HTTP/1.1 400 Bad Request\r\n%s\r\n%s" % (headers, reply.body))
        self.loop.call_later(_LINGER_SECONDS, self.transport.close)

    def on_response_complete(self) -> None:
        # A reply to HEAD has no body to carry its head out.
        self._joining.flush()
        super().on_response_complete()
