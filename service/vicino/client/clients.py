"""The two HTTP clients: the same operations, run over blocking or asynchronous connections."""

import asyncio
import time
from typing import Any, Self, TypeVar, cast

import httpx

from vicino.client.base import BlockingClient, Operations
from vicino.client.connections import DEFAULT_URL as DEFAULT_URL
from vicino.client.connections import Connections
from vicino.client.operations import Calls
from vicino.client.transport import Call, content_of, error_of, summary_of
from vicino.errors import VicinoError

_ResultT = TypeVar("_ResultT")


class _OverHttp:
    _retries: int
    _connections: Connections[Any]

    def _pause(self, call: Call, failure: httpx.Response | httpx.TransportError, attempt: int) -> float:
        """The seconds to wait before the next try, or the failure as our own error when there is to be none."""
        pause = call.pause_before_retry(failure, attempt) if attempt < self._retries else None
        if pause is None:
            raise error_of(failure, self._connections.url) from None
        if call.download:
            call.download.truncate(call.download.seek(0))
        return pause


class Client(_OverHttp, BlockingClient):
    """`url` and `api_key` default to VICINO_URL and VICINO_API_KEY. Only what is safe to repeat is retried."""

    _connections: Connections[httpx.Client]

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float = 60, retries: int = 3
    ) -> None:
        self._connections, self._retries = Connections(httpx.Client, url, api_key, timeout), retries

    def _send(self, call: Call) -> httpx.Response | httpx.TransportError:
        http = self._connections.pool
        try:
            response = http.send(call.request(http), stream=True)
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
        return summary_of(outcome) if call.download else content_of(outcome)

    def close(self) -> None:
        self._connections.pool.close()


class AsyncClient(_OverHttp, Operations):
    """As `Client`, with every method a coroutine."""

    _connections: Connections[httpx.AsyncClient]

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float = 60, retries: int = 3
    ) -> None:
        self._connections, self._retries = Connections(httpx.AsyncClient, url, api_key, timeout), retries

    async def _send(self, call: Call) -> httpx.Response | httpx.TransportError:
        http = self._connections.pool
        try:
            response = await http.send(call.request(http), stream=True)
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
        return summary_of(outcome) if call.download else content_of(outcome)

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
        await self._connections.pool.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()
