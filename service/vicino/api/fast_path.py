"""The outermost ASGI layer: it admits and logs requests, serves the frequent ones, and hands the rest to FastAPI.

A small query does not even get a task: the server offers it to `query_of`, and then adds it to the `batcher`.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, cast

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from vicino.api import shutdown
from vicino.api.auth import NO_WRITES, SAFE_METHODS, Headers, KeyedAccess, OpenAccess
from vicino.api.bodies import BODIES, JSON_TYPE, Bodies, is_small_json, json_reply
from vicino.api.logs import ID_HEADER, REQUEST_ID, request_id_for
from vicino.api.problems import error_for, problem
from vicino.api.query_batcher import BEGUN, Caller, Query, QueryBatcher, Rest
from vicino.api.replies import STATUS, Reply
from vicino.api.request_memory import CLAIMED, SMALL_BYTES, RequestMemory
from vicino.api.runtime import Runtime
from vicino.engine.operations import Match, match
from vicino.errors import ForbiddenError, UnavailableError, VicinoError
from vicino.messages.common import Read
from vicino.snapshot.points import to_json

_log = logging.getLogger(__name__)
_JSON_HEADER = (b"content-type", JSON_TYPE)
_HEADER_LINES = b"content-type: %s\r\ncontent-length: %%d\r\n%s: %%s\r\n" % (JSON_TYPE, ID_HEADER)
_CALLER_LEFT = 499
_LOGGED_PATH_LENGTH = 256


def _log_request(scope: Scope, status: int, started: float, error: VicinoError | None = None) -> None:
    """Neither headers nor the query string are logged, nor what a refusal quotes: any of them may hold a secret."""
    fields: dict[str, Any] = {
        "method": scope["method"],
        "path": scope["path"][:_LOGGED_PATH_LENGTH],
        "status": status,
        "took_ms": round((time.perf_counter() - started) * 1e3, 3),
        "client": (scope.get("client") or (None,))[0],
    }
    if error:
        fields |= {"code": error.code} | ({"detail": error.detail} if status >= 500 else {})
    _log.log(logging.WARNING if status >= 500 else logging.INFO, "request", extra={"fields": fields})


class FastPath:
    def __init__(self, app: ASGIApp, runtime: Runtime, endpoints: Mapping[str, Callable[..., Any]]) -> None:
        """`endpoints` has each operation's route function."""
        self._endpoints = endpoints
        self.app, self._runtime, settings = app, runtime, runtime.settings
        self._admit = (KeyedAccess(settings) if settings.has_key else OpenAccess(settings)).admit
        self._memory, self._logs_reads = RequestMemory(settings), settings.access_log
        self._bodies = Bodies(runtime, self._memory)
        self.batcher = QueryBatcher(runtime, self._reply)

    def query_of(self, scope: Scope, caller: Caller) -> Query | None:
        """From a request's head. None for anything but an admitted query with a small JSON body."""
        started, method, path = time.perf_counter(), scope["method"], scope["path"]
        found = match(method, path)
        if not found or not found.operation.query or scope["query_string"]:
            return None
        headers = dict(scope["headers"])
        try:
            self._admit(method, path, headers)
            if is_small_json(headers):
                return Query(caller, scope, found.operation, found.arguments["name"], request_id_for(headers), started)
        except Exception:
            # The request's task meets the same failure, and reports it.
            pass
        return None

    def _reply(self, query: Query, reply: bytes) -> None:
        if len(reply) > SMALL_BYTES:
            # It must claim its memory for as long as the caller takes to read it.
            query.hand_over(lambda _: asyncio.sleep(0, reply))
            return
        if counter := query.operation.counter:
            self._runtime.engine.counters.record(query.name, counter, time.perf_counter() - query.started)
        query.caller.reply(_HEADER_LINES % (len(reply), query.request_id), reply)
        if self._logs_reads:
            REQUEST_ID.set(query.request_id)
            _log_request(query.scope, 200, query.started)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            shutdown.watch_signals()
            await self.app(scope, receive, send)
            return
        method, path, headers, query = scope["method"], scope["path"], dict(scope["headers"]), scope.pop(BEGUN, None)
        started = query.started if query else time.perf_counter()
        REQUEST_ID.set(request_id := query.request_id if query else request_id_for(headers))
        try:
            no_writes = self._admit(method, path, headers)
            found = match(method, path)
            # A request that names no operation is a write unless its method says otherwise.
            writes = found.operation.writes if found else method not in SAFE_METHODS
            if writes and no_writes:
                raise ForbiddenError(no_writes)
            if found and found.operation.frequent and not scope["query_string"]:
                reply = await self._serve(found, scope, headers, receive, started, query and query.rest)
                if len(reply) > SMALL_BYTES:
                    await json_reply(reply)(scope, receive, Reply(scope, send, self._memory, refusable=not writes))
                else:
                    head = (_JSON_HEADER, (b"content-length", b"%d" % len(reply)), (ID_HEADER, request_id))
                    await send({"type": "http.response.start", "status": 200, "headers": head})
                    await send({"type": "http.response.body", "body": reply})
                if self._logs_reads or writes:
                    _log_request(scope, 200, started)
            else:
                await self._pass_on(scope, receive, send, no_writes, writes, started)
        except ClientDisconnect:
            _log_request(scope, _CALLER_LEFT, started)
        except asyncio.CancelledError:
            if not shutdown.has_begun():
                raise
            stopped = UnavailableError("the server stopped before this request ended; a write may yet have been stored")
            await self._refuse(stopped, scope, receive, send, started)
        except Exception as error:
            await self._refuse(error, scope, receive, send, started)
        finally:
            if CLAIMED in scope:
                self._memory.release(scope)

    async def _serve(
        self, found: Match, scope: Scope, headers: Headers, receive: Receive, started: float, rest: Rest | None
    ) -> bytes:
        counter, seconds = found.operation.counter, None
        try:
            reply = await (rest(receive) if rest else self._perform(found, scope, headers, receive))
            seconds = time.perf_counter() - started
            return reply
        except ClientDisconnect:
            counter = None
            raise
        finally:
            if counter:
                self._runtime.engine.counters.record(found.arguments["name"], counter, seconds)

    async def _perform(self, found: Match, scope: Scope, headers: Headers, receive: Receive) -> bytes:
        (operation, arguments), runtime = found, self._runtime
        assert operation.body
        request = await self._bodies.read(operation.body, scope, headers, receive)
        if operation.query:
            return await runtime.answer(operation, arguments["name"], cast(Read, request), receive)
        await runtime.ready()
        return to_json(vars(await self._endpoints[operation.name](runtime, body=request, **arguments)))

    async def _pass_on(
        self, scope: Scope, receive: Receive, send: Send, no_writes: str | None, writes: bool, started: float
    ) -> None:
        scope[NO_WRITES], scope[BODIES] = no_writes, self._bodies
        # HEAD is routed as GET. The server reads the method from its own scope, so the routes get a copy.
        routed = {**scope, "method": "GET"} if scope["method"] == "HEAD" else scope
        await self.app(routed, receive, Reply(scope, send, self._memory, refusable=not writes))
        status = scope.get(STATUS, _CALLER_LEFT)
        if writes or status >= 400 or self._logs_reads:
            _log_request(scope, status, started)

    async def _refuse(self, cause: Exception, scope: Scope, receive: Receive, send: Send, started: float) -> None:
        error = error_for(cause)
        self._runtime.engine.refusals.count(error.status)
        # "Not yet" is what a readiness probe is there to hear, and the runtime logs the reason once.
        if scope["path"] != "/readyz" or self._logs_reads:
            _log_request(scope, error.status, started, error)
        # A reply that has begun is left unfinished. The server then drops the connection, and the caller notices.
        if STATUS not in scope:
            await problem(error)(scope, receive, Reply(scope, send, self._memory, refusable=False))
