"""Talking to a server at next to no cost for the client: requests encoded ahead, one at a time on a raw connection."""

import asyncio
from collections.abc import Iterable
from typing import Any, Self, cast

import httptools
import httpx
import orjson

Reply = tuple[int, bytes]
"""A status and a body. A protocol other than HTTP gives 200 for an answer, and 500 for an error."""


def encode_requests(http: httpx.Client, path: str, bodies: Iterable[Any], method: str = "POST") -> list[bytes]:
    """Whole requests, to the address and with the key that `http` would use."""
    model = http.build_request(method, path)
    lines = [b"%s %s HTTP/1.1" % (method.encode(), model.url.raw_path), b"content-type: application/json"]
    lines += [b"%s: %s" % field for field in model.headers.raw if field[0].lower() in (b"host", b"authorization")]
    head = b"\r\n".join(lines)
    contents = (orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY) for body in bodies)
    return [b"%s\r\ncontent-length: %d\r\n\r\n%s" % (head, len(content), content) for content in contents]


class Connection(asyncio.Protocol):
    """A subclass speaks one protocol: it reads what arrives, and calls `finish` when a reply is whole."""

    _reply: asyncio.Future[Reply] | None = None

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    def close(self) -> None:
        self._transport.abort()

    async def exchange(self, request: bytes, seconds: float = 30.0) -> Reply:
        """Raises TimeoutError after so many seconds. A bare timer costs a fraction of `asyncio.timeout`."""
        self._reply, timer = self._loop.create_future(), self._loop.call_later(seconds, self._end_with, TimeoutError())
        self._transport.write(request)
        try:
            return await self._reply
        finally:
            timer.cancel()

    def finish(self, status: int, body: bytes) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result((status, body))

    def fail(self, reason: str) -> None:
        self._end_with(ConnectionError(reason))

    def _end_with(self, error: OSError) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(error)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self._loop = cast(asyncio.Transport, transport), asyncio.get_running_loop()

    def connection_lost(self, exc: Exception | None) -> None:
        self.fail("the server closed the connection")


class HttpConnection(Connection):
    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._chunks: list[bytes] = []

    @classmethod
    async def open(cls, url: httpx.URL) -> Self:
        secure = url.scheme == "https"
        port, tls = url.port or (443 if secure else 80), httpx.create_ssl_context(trust_env=False) if secure else None
        return (await asyncio.get_running_loop().create_connection(cls, url.host, port, ssl=tls))[1]

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError:
            self.fail("the reply is not HTTP")
            self.close()

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self.finish(self._parser.get_status_code(), b"".join(self._chunks))
        self._chunks.clear()
        if not self._parser.should_keep_alive():
            self.close()
