"""Sending a reply: with its request's id, without a body for HEAD, and with its memory claimed until it is read."""

from starlette.types import Message, Scope, Send

from vicino.api.logs import ID_HEADER, REQUEST_ID
from vicino.api.request_memory import SMALL_BYTES, RequestMemory

_START, _BODY = "http.response.start", "http.response.body"
# The key of the request's scope that holds its reply's status, once that is sent.
STATUS = "vicino.status"


class Reply:
    """An ASGI `send`. Only the reply to a read may be refused for memory: a write has been stored by now."""

    def __init__(self, scope: Scope, send: Send, memory: RequestMemory, *, refusable: bool) -> None:
        self._scope, self._send, self._memory = scope, send, memory
        self._head_only, self._refusable, self._held = scope["method"] == "HEAD", refusable, 0

    async def __call__(self, message: Message) -> None:
        if message["type"] == _START:
            await self._start(message)
        elif not self._head_only:
            await self._continue(message)

    async def _start(self, message: Message) -> None:
        headers = [*message.get("headers", ()), (ID_HEADER, REQUEST_ID.get())]
        # A streamed reply states no length, and is taken to be large.
        size = int(dict(headers).get(b"content-length", SMALL_BYTES + 1))
        if size > SMALL_BYTES and not self._head_only:
            if self._refusable:
                self._memory.check_room_for_reply(self._scope, size)
            self._hold(size)
        self._scope[STATUS] = message["status"]
        await self._send({**message, "headers": headers})
        if self._head_only:
            # A streamed reply sees this end as its caller leaving, and stops.
            await self._send({"type": _BODY})

    async def _continue(self, message: Message) -> None:
        if len(body := message.get("body", b"")) > SMALL_BYTES:
            self._hold(len(body))
            await self._send({**message, "more_body": True})
            # The server takes a further message only once the socket has taken the last one, or the caller is gone.
            message = {**message, "body": b""}
        await self._send(message)

    def _hold(self, size: int) -> None:
        """A reply holds the memory of its largest piece until the request ends."""
        if size > self._held:
            self._memory.claim(self._scope, size - self._held)
            self._held = size
