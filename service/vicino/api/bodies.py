"""Reading a body within the limits, a JSON one into its model, and writing a reply."""

import asyncio
from collections.abc import AsyncIterator
from typing import TypeVar

from pydantic import BaseModel
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope

from vicino import limits
from vicino.api.auth import Headers
from vicino.api.runtime import Runtime
from vicino.errors import ContentTypeError, OverloadedError, TooLargeError, UnreadableError, quoted
from vicino.messages.validation import parse_body

_ModelT = TypeVar("_ModelT", bound=BaseModel)
JSON_TYPE = b"application/json"
# Keys of a request's scope: the process's `Bodies`, and the memory that this request has claimed from it.
BODIES, CLAIMED = "vicino.bodies", "vicino.claimed"
# Up to this size a body is parsed on the event loop, in well under a millisecond.
_INLINE_BYTES = 64 << 10
# The memory that a body takes on its way to the store, by what it is made of. Two bytes, "0,", make a value.
_PER_BYTE, _PER_VALUE, _PER_NAME, _PER_CONTAINER = 5, 100, 300, 400


def _too_large(megabytes: int, remedy: str) -> TooLargeError:
    return TooLargeError(f"the body is over {megabytes} MB; {remedy}")


async def _chunks(headers: Headers, receive: Receive, megabytes: int, remedy: str) -> AsyncIterator[bytes]:
    if int(headers.get(b"content-length", 0)) > megabytes << 20:
        raise _too_large(megabytes, remedy)
    size, more = 0, True
    while more:
        try:
            async with asyncio.timeout(limits.MAX_BODY_SILENCE_SECONDS):
                message = await receive()
        except TimeoutError:
            raise UnreadableError(f"the body stopped arriving after {size} bytes") from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk, more = message.get("body", b""), message.get("more_body", False)
        size += len(chunk)
        if size > megabytes << 20:
            raise _too_large(megabytes, remedy)
        yield chunk


def file_chunks(runtime: Runtime, request: Request) -> AsyncIterator[bytes]:
    """An uploaded file as it arrives, refused before it is read when its declared size is too large."""
    remedy = "split the file, or raise VICINO_MAX_IMPORT_MB"
    return _chunks(dict(request.scope["headers"]), request.receive, runtime.settings.max_import_mb, remedy)


def _check_type(headers: Headers) -> None:
    content_type = headers.get(b"content-type", b"")
    media_type = content_type.partition(b";")[0].strip().lower()
    if media_type != JSON_TYPE and not media_type.endswith(b"+json"):
        raise ContentTypeError(f"Content-Type: got {quoted(content_type.decode('latin-1'))}; expected application/json")


class Bodies:
    """One process's JSON bodies. A large one claims, as it arrives, the memory that parsing it will take."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._claimed = runtime, 0
        self._room = (runtime.settings.max_requests_mb << 20) // runtime.settings.workers

    async def read(
        self, model: type[_ModelT], scope: Scope, headers: Headers, receive: Receive, optional: bool = False
    ) -> _ModelT | None:
        """None only for an optional body that was left out."""
        body: bytes | bytearray = b""
        if b"transfer-encoding" in headers or int(headers.get(b"content-length", 0)) > _INLINE_BYTES:
            body = await self._read_large(scope, headers, receive)
            if len(body) > _INLINE_BYTES:
                return await self._runtime.reads.run(parse_body, model, body)
        else:
            while True:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                body += message.get("body", b"")
                if not message.get("more_body"):
                    break
            if headers.get(b"content-type") != JSON_TYPE and body:
                _check_type(headers)
        return parse_body(model, body) if body or not optional else None

    async def _read_large(self, scope: Scope, headers: Headers, receive: Receive) -> bytearray:
        remedy = "send smaller batches, or raise VICINO_MAX_BODY_MB"
        body, values = bytearray(), 0
        async for chunk in _chunks(headers, receive, self._runtime.settings.max_body_mb, remedy):
            if chunk and not body:
                _check_type(headers)
            # Marks inside strings are counted too, which errs on the safe side and needs no parser.
            commas, names, containers = chunk.count(b","), chunk.count(b":"), chunk.count(b"[") + chunk.count(b"{")
            values += commas + containers
            if values > limits.MAX_BODY_VALUES:
                raise TooLargeError(
                    f"the body has over {limits.MAX_BODY_VALUES} values; send smaller batches, or vectors as base64"
                )
            self._claim(
                scope, _PER_BYTE * len(chunk) + _PER_VALUE * commas + _PER_NAME * names + _PER_CONTAINER * containers
            )
            body += chunk
        return body

    def _claim(self, scope: Scope, size: int) -> None:
        claimed = scope.get(CLAIMED, 0) + size
        if claimed > self._room:
            raise TooLargeError(
                f"parsing the body would take over {self._room >> 20} MB of memory; "
                "send smaller batches or vectors as base64, or raise VICINO_MAX_REQUESTS_MB"
            )
        if self._claimed + size > self._room:
            raise OverloadedError("other large requests hold the memory that this one needs; try again shortly")
        self._claimed, scope[CLAIMED] = self._claimed + size, claimed

    def release(self, scope: Scope) -> None:
        self._claimed -= scope.pop(CLAIMED)


def json_reply(body: bytes) -> Response:
    return Response(body, media_type="application/json")
