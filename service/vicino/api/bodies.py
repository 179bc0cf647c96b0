"""Reading a body within the limits, plain or gzipped, and a JSON one into its model."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from typing import TypeVar

from pydantic import BaseModel
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope

from vicino import limits
from vicino.api.auth import Headers
from vicino.api.large_json import parse_large
from vicino.api.request_memory import SMALL_BYTES, RequestMemory
from vicino.api.runtime import Runtime
from vicino.errors import ContentTypeError, TooLargeError, UnreadableError, quoted
from vicino.messages.validation import parse_body

_ModelT = TypeVar("_ModelT", bound=BaseModel)
JSON_TYPE = b"application/json"
# The key of a request's scope that holds the process's `Bodies`.
BODIES = "vicino.bodies"
# The memory that a body takes on its way to the store, by what it is made of. Two bytes, "0,", make a value.
_PER_BYTE, _PER_VALUE, _PER_NAME, _PER_CONTAINER = 5, 100, 300, 400
_GZIP_FORMAT = 16 + zlib.MAX_WBITS
_EXPANDED_CHUNK_BYTES = 256 << 10


async def _received(receive: Receive) -> AsyncIterator[bytes]:
    more = True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        more = message.get("more_body", False)
        yield message.get("body", b"")


async def _gunzipped(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """In small pieces, since a few bytes can expand to a great many. Members that follow each other are joined."""
    member = None
    async for chunk in chunks:
        while chunk:
            if member is None or member.eof:
                member = zlib.decompressobj(_GZIP_FORMAT)
            try:
                yield member.decompress(chunk, _EXPANDED_CHUNK_BYTES)
            except zlib.error as error:
                raise UnreadableError(f"Content-Encoding says gzip, but the body is not: {error}") from None
            chunk = member.unused_data if member.eof else member.unconsumed_tail
            await asyncio.sleep(0)
    if member and not member.eof:
        raise UnreadableError("the body's gzip data is cut short")


async def _bounded(chunks: AsyncIterator[bytes], most: int, fault: str) -> AsyncIterator[bytes]:
    async for chunk in chunks:
        if (most := most - len(chunk)) < 0:
            raise TooLargeError(fault)
        yield chunk


def _chunks(headers: Headers, receive: Receive, megabytes: int, remedy: str) -> AsyncIterator[bytes]:
    """The body as it arrives, decoded. The limit holds both for what is sent and for what that expands to."""
    most, too_large = megabytes << 20, f"the body is over {megabytes} MB; {remedy}"
    if int(headers.get(b"content-length", 0)) > most:
        raise TooLargeError(too_large)
    chunks = _bounded(_received(receive), most, too_large)
    encoding = headers.get(b"content-encoding", b"").decode("latin-1")
    if encoding.lower() in ("gzip", "x-gzip"):
        return _bounded(_gunzipped(chunks), most, f"the body expands to over {megabytes} MB; {remedy}")
    if encoding.lower() not in ("", "identity"):
        raise ContentTypeError(f"Content-Encoding: got {quoted(encoding)}; expected gzip, or none")
    return chunks


def file_chunks(runtime: Runtime, request: Request) -> AsyncIterator[bytes]:
    """An uploaded file as it arrives, refused before it is read when its declared size is too large."""
    remedy = "split the file, or raise VICINO_MAX_IMPORT_MB"
    return _chunks(dict(request.scope["headers"]), request.receive, runtime.settings.max_import_mb, remedy)


def _is_json(content_type: bytes) -> bool:
    media_type = content_type.partition(b";")[0].strip().lower()
    return media_type == JSON_TYPE or media_type.endswith(b"+json")


def _check_type(headers: Headers) -> None:
    if not _is_json(content_type := headers.get(b"content-type", b"")):
        raise ContentTypeError(f"Content-Type: got {quoted(content_type.decode('latin-1'))}; expected application/json")


def _may_be_large(headers: Headers) -> bool:
    is_encoded = b"transfer-encoding" in headers or b"content-encoding" in headers
    return is_encoded or int(headers.get(b"content-length", 0)) > SMALL_BYTES


def is_small_json(headers: Headers) -> bool:
    """Whether the body needs nothing but `parse_body`."""
    content_type = headers.get(b"content-type", b"")
    return (content_type == JSON_TYPE or _is_json(content_type)) and not _may_be_large(headers)


class Bodies:
    """One process's JSON bodies. A large one claims, as it arrives, the memory that parsing it will take."""

    def __init__(self, runtime: Runtime, memory: RequestMemory) -> None:
        self._runtime, self._memory = runtime, memory

    async def read(
        self, model: type[_ModelT], scope: Scope, headers: Headers, receive: Receive, optional: bool = False
    ) -> _ModelT | None:
        """None only for an optional body that was left out."""
        body: bytes | bytearray = b""
        if _may_be_large(headers):
            body = await self._read_large(scope, headers, receive)
            # A small body is parsed on the event loop, in well under a millisecond.
            if len(body) > SMALL_BYTES:
                return await self._runtime.reads.run(parse_large, model, body)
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
            self._memory.claim_for_body(
                scope, _PER_BYTE * len(chunk) + _PER_VALUE * commas + _PER_NAME * names + _PER_CONTAINER * containers
            )
            body += chunk
        return body


def json_reply(body: bytes) -> Response:
    return Response(body, media_type="application/json")
