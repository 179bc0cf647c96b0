"""uvicorn's HTTP protocol, sending a reply's head and body in one system call.

Apart, they cost two packets and wake the caller twice.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_GOOD_HEAD = b"HTTP/1.1 200 "


class _JoiningTransport:
    """Keeps the head of a successful reply back until the next write, `flush` or `close`."""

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


class JoiningProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._joining = _JoiningTransport(transport)
        super().connection_made(cast(asyncio.Transport, self._joining))

    def on_response_complete(self) -> None:
        # A reply to HEAD has no body to carry its head out.
        self._joining.flush()
        super().on_response_complete()
