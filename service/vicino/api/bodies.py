"""Reading a JSON body into its model, and writing a reply."""

from typing import Any, TypeVar

import orjson
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive

from vicino.api.problems import refusal
from vicino.api.runtime import Runtime
from vicino.errors import ContentTypeError, TooLargeError, quoted

_ModelT = TypeVar("_ModelT", bound=BaseModel)
# Up to this size a body is parsed on the event loop, in well under a millisecond.
INLINE_BYTES = 64 << 10
JSON_TYPE = b"application/json"


def _too_large(megabytes: int) -> TooLargeError:
    return TooLargeError(f"the body is over {megabytes} MB; send smaller batches, or raise VICINO_MAX_BODY_MB")


async def read_json(runtime: Runtime, headers: dict[bytes, bytes], receive: Receive) -> bytes:
    """The body, refused before it is read when its declared size is too large."""
    megabytes = runtime.settings.max_body_mb
    if int(headers.get(b"content-length", 0)) > megabytes << 20:
        raise _too_large(megabytes)
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size > megabytes << 20:
            raise _too_large(megabytes)
        if not message.get("more_body"):
            break
    if size and (content_type := headers.get(b"content-type", b"")) != JSON_TYPE:
        media_type = content_type.partition(b";")[0].strip().lower()
        if media_type != JSON_TYPE and not media_type.endswith(b"+json"):
            raise ContentTypeError(
                f"Content-Type: got {quoted(content_type.decode('latin-1'))}; expected application/json"
            )
    return b"".join(chunks)


def parse(model: type[_ModelT], body: bytes) -> _ModelT:
    try:
        parsed: _ModelT = model.__pydantic_validator__.validate_json(body)
    except ValidationError as error:
        raise refusal(error.errors(include_url=False)[:100]) from None
    return parsed


def to_json(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_reply(body: bytes) -> Response:
    return Response(body, media_type="application/json")
