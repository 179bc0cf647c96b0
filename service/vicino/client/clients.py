"""The two HTTP clients: the same operations, run over blocking or asynchronous connections."""

import asyncio
import os
import time
from typing import Any, Self, TypeVar, cast

import httpx

from vicino.client.base import BlockingClient, Operations
from vicino.client.operations import Calls
from vicino.client.transport import Call, content_of, error_of
from vicino.errors import InvalidError, VicinoError, quoted

DEFAULT_URL = "http://127.0.0.1:8000"
_ResultT = TypeVar("_ResultT")


def _connection(url: str | None, api_key: str | None, timeout: float) -> dict[str, Any]:
    url = url or os.environ.get("VICINO_URL") or DEFAULT_URL
    api_key = api_key or os.environ.get("VICINO_API_KEY") or os.environ.get("VICINO_READ_KEY")
    try:
        if httpx.URL(url).scheme not in ("http", "https"):
            raise httpx.InvalidURL(url)
    except httpx.InvalidURL:
        raise InvalidError(f"url: got {quoted(url)}; expected one like {DEFAULT_URL}") from None
    if api_key and not (api_key.isascii() and api_key.isprintable() and api_key == api_key.strip()):
        raise InvalidError("api_key: expected printable ASCII with no space around it")
    return {"base_url": url, "timeout": timeout, "headers": {"Authorization": f"Bearer {api_key}"} if api_key else {}}


class _OverHttp:
    _retries: int
    _http: httpx.Client | httpx.AsyncClient

    def _pause(self, call: Call, failure: httpx.Response | httpx.TransportError, attempt: int) -> float:
        """The seconds to wait before the next try, or the failure as our own error when there is to be none."""
        pause = call.pause_before_retry(failure, attempt) if attempt < self._retries else None
        if pause is None:
            raise error_of(failure, self._http.base_url) from None
        if call.download:
            call.download.truncate(call.download.seek(0))
        return pause


class Client(_OverHttp, BlockingClient):
    """`url` and `api_key` default to VICINO_URL and VICINO_API_KEY. Only what is safe to repeat is retried."""

    _http: httpx.Client

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float = 60, retries: int = 3
    ) -> None:
        self._http, self._retries = httpx.Client(**_connection(url, api_key, timeout)), retries

    def _send(self, call: Call) -> httpx.Response | httpx.TransportError:
        try:
            response = self._http.send(call.request(self._http), stream=True)
            try:
                if call.download and response.is_success:
                    call.download.writelines(response.iter_bytes())
                else:
                    response.read()
            finally:
                response.close()
        except httpx.TransportError as error:
            return error
        return response

    def _make(self, call: Call) -> Any:
        attempt = 0
        while not (isinstance(outcome := self._send(call), httpx.Response) and outcome.is_success):
            time.sleep(self._pause(call, outcome, attempt))
            attempt += 1
        return None if call.download else content_of(outcome)

    def close(self) -> None:
        self._http.close()


class AsyncClient(_OverHttp, Operations):
    """As `Client`, with every method a coroutine."""

    _http: httpx.AsyncClient

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float = 60, retries: int = 3
    ) -> None:
        self._http, self._retries = httpx.AsyncClient(**_connection(url, api_key, timeout)), retries

    async def _send(self, call: Call) -> httpx.Response | httpx.TransportError:
        try:
            response = await self._http.send(call.request(self._http), stream=True)
            try:
                if call.download and response.is_success:
                    async for piece in response.aiter_bytes():
                        call.download.write(piece)
                else:
                    await response.aread()
            finally:
                await response.aclose()
        except httpx.TransportError as error:
            return error
        return response

    async def _make(self, call: Call) -> Any:
        attempt = 0
        while not (isinstance(outcome := await self._send(call), httpx.Response) and outcome.is_success):
            await asyncio.sleep(self._pause(call, outcome, attempt))
            attempt += 1
        return None if call.download else content_of(outcome)

    async def run(self, steps: Calls[_ResultT]) -> _ResultT:
        try:
            call = next(steps)
            while True:
                try:
                    reply = await self._make(call)
                except VicinoError as error:
                    call = steps.throw(error)
                else:
                    call = steps.send(reply)
        except StopIteration as end:
            return cast(_ResultT, end.value)
        finally:
            steps.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()
