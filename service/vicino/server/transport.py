"""The socket under a connection, as uvicorn writes replies to it."""

import asyncio
import socket
from typing import Any

_GOOD_HEAD = b"HTTP/1.1 200 "


class ReplyTransport:
    """Keeps the head of a successful reply back until the next write, `flush` or `close`.

    Sent apart, head and body cost two packets and wake the caller twice.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head, self._probed = transport, b"", False
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if head := self._head:
            self._head = b""
            self._transport.writelines((head, data))
        elif data[: len(_GOOD_HEAD)] == _GOOD_HEAD and not self._probed:
            self._head = data
        else:
            self.write_now(data)

    def write_now(self, data: bytes) -> None:
        """For a reply that comes in one piece."""
        self._transport.write(data[1:] if self._probed else data)
        self._probed = False

    def flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def probe(self) -> None:
        """Send the next reply's first byte early, which is the same for every reply.

        A caller that has left and one that has only finished sending look alike until something is sent to them.
        The first then answers with a reset, which `was_reset` sees.
        """
        if not self._probed:
            self._probed = True
            self._transport.write(_GOOD_HEAD[:1])

    def was_reset(self) -> bool:
        return bool(self._transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
