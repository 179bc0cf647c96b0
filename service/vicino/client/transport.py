"""One HTTP call: how it is written, when it may be repeated, and which error its failure becomes."""

import math
import random
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import httpx
import numpy as np
import orjson

from vicino.arrays import Floats
from vicino.client.inputs import Rows, base64_of
from vicino.errors import InvalidError, UnavailableError, VicinoError, quoted
from vicino.json_values import json_value
from vicino.messages.predictions import SUMMARY_HEADER

_PIECE_BYTES = 1 << 20
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5.0
_PROXY_FAILURES = (502, 503, 504)


class UnreachableError(UnavailableError):
    """No reply came. A write may or may not have been stored."""

    code = "unreachable"


def _plain(value: Any) -> Any:
    """What orjson does not know: NumPy and pandas values, decimals, and sets."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, set | frozenset | range | Decimal | datetime):
        return json_value(value)
    raise TypeError


def _refuse_non_finite(value: Any, where: str) -> None:
    """orjson would write these as null, which means something else."""
    if isinstance(value, float | np.floating) and not np.isfinite(value):
        raise InvalidError(f"{where.removeprefix('.')}: got {value}; expected a finite number, or None")
    if isinstance(value, dict):
        for key, member in value.items():
            _refuse_non_finite(member, f"{where}.{key}")
    elif isinstance(value, list | tuple | np.ndarray):
        for at, element in enumerate(value):
            # Lists of ids and of sparse values are long, and naming each element's place would take most of a call.
            if type(element) not in (int, str) and not (type(element) is float and math.isfinite(element)):
                _refuse_non_finite(element, f"{where}[{at}]")


def json_of(body: Any) -> bytes:
    try:
        content = orjson.dumps(body, _plain)
    except TypeError as error:
        raise InvalidError(f"the request cannot be written as JSON: {error}") from None
    if b"null" in content:
        _refuse_non_finite(body, "")
    return content


@dataclass(frozen=True)
class Upload:
    """A file as a request body. `progress` is told the size of each piece."""

    path: Path
    progress: Callable[[int], object]

    def pieces(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            while piece := file.read(_PIECE_BYTES):
                yield piece
                self.progress(len(piece))

    async def pieces_async(self) -> AsyncIterator[bytes]:
        for piece in self.pieces():
            yield piece


class Attached(NamedTuple):
    """Rows that belong in a call's body. They stand apart from it, so that in process an array need not become text."""

    field: Literal["vector", "vectors", "queries", "points"]
    rows: Rows

    def put(self, body: dict[str, Any], form_of: Callable[[Floats], object]) -> None:
        """Put the rows into a body, or into its parsed model's fields, with each vector in the form that is asked."""
        named = isinstance(self.rows, list)
        items = self.rows if isinstance(self.rows, list) else list(map(form_of, self.rows))
        if self.field == "points":
            for point, item in zip(body["points"], items, strict=True):
                point["features" if named else "vector"] = item
        else:
            field = "features" if named and self.field != "queries" else self.field
            body[field] = items[0] if self.field == "vector" else items


@dataclass(frozen=True)
class Call:
    """`repeatable` means that doing it twice leaves what doing it once does. `slow` lifts the reply's time limit."""

    method: str
    path: str
    body: Any = None
    params: dict[str, Any] = field(default_factory=dict)
    repeatable: bool = True
    slow: bool = False
    upload: Upload | None = None
    download: IO[bytes] | None = None
    attached: Attached | None = None

    def json(self, form_of: Callable[[Floats], str] = base64_of) -> bytes:
        if self.attached:
            self.attached.put(self.body, form_of)
        return json_of(self.body)

    @property
    def given_params(self) -> dict[str, Any]:
        return {name: value for name, value in self.params.items() if value is not None}

    def request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
        content: Any = None
        headers = {}
        if self.upload:
            content = self.upload.pieces() if isinstance(http, httpx.Client) else self.upload.pieces_async()
            headers["Content-Type"] = "application/octet-stream"
            if self.upload.path.is_file():
                headers["Content-Length"] = str(self.upload.path.stat().st_size)
        elif self.body is not None:
            content, headers["Content-Type"] = self.json(), "application/json"
        timeout = httpx.Timeout(http.timeout.connect, read=None) if self.slow else http.timeout
        return http.build_request(
            self.method, self.path, content=content, headers=headers, params=self.given_params, timeout=timeout
        )

    def pause_before_retry(self, failure: httpx.Response | httpx.TransportError, attempt: int) -> float | None:
        """None when the call must not be made again."""
        never_sent = isinstance(failure, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
        passing = not isinstance(failure, httpx.Response) or failure.status_code in _PROXY_FAILURES
        if not (never_sent or (self.repeatable and passing)):
            return None
        asked = failure.headers.get("retry-after", "") if isinstance(failure, httpx.Response) else ""
        pause = float(asked) if asked.isdecimal() else _FIRST_PAUSE_SECONDS * 2.0**attempt
        return min(pause, _LONGEST_PAUSE_SECONDS) * random.uniform(1, 1.3)


def _error_types(base: type[VicinoError] = VicinoError) -> Iterator[type[VicinoError]]:
    yield base
    for subclass in base.__subclasses__():
        yield from _error_types(subclass)


def error_of(failure: httpx.Response | httpx.TransportError, url: httpx.URL) -> VicinoError:
    server = url.copy_with(userinfo=b"")
    if not isinstance(failure, httpx.Response):
        reason = str(failure) or type(failure).__name__
        return UnreachableError(f"no answer from {server} ({reason}); is `vicino serve` running there?")
    if not failure.headers.get("content-type", "").startswith("application/problem+json"):
        kind = UnavailableError if failure.status_code in _PROXY_FAILURES else VicinoError
        return kind(f"{server} answered {failure.status_code} with {quoted(failure.text)}")
    problem = failure.json()
    # A code from a newer server falls back on the most general type with its status.
    known = [kind for kind in _error_types() if kind.code == problem["code"]]
    similar = [kind for kind in _error_types() if kind.status == failure.status_code]
    chosen: type[VicinoError] = next(iter(known + similar), VicinoError)
    return chosen(problem["detail"])


def content_of(response: httpx.Response) -> Any:
    try:
        return orjson.loads(response.content) if response.content else None
    except orjson.JSONDecodeError:
        raise VicinoError(f"the reply is not JSON, so this is no Vicino server: {quoted(response.text)}") from None


def summary_of(download: httpx.Response) -> Any:
    """What a reply whose body is a file says about it, or None."""
    return orjson.loads(download.headers.get(SUMMARY_HEADER, "null"))
