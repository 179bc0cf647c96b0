"""The outermost ASGI layer: it serves queries itself, hands the rest to FastAPI, and turns failures into problems."""

import logging
import time

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from vicino.api.bodies import INLINE_BYTES, JSON_TYPE, parse, read_json
from vicino.api.problems import problem
from vicino.api.routes.queries import QUERY_ROUTES, QueryRoute, reply_to
from vicino.api.runtime import Runtime
from vicino.errors import VicinoError

_log = logging.getLogger(__name__)
_DATASETS = "/v1/datasets/"
_JSON_HEADER = (b"content-type", JSON_TYPE)


class Gateway:
    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self.app, self._runtime = app, runtime

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        try:
            path = scope["path"]
            name, _, rest = path[len(_DATASETS) :].partition("/")
            route = QUERY_ROUTES.get(rest)
            if route and scope["method"] == "POST" and path.startswith(_DATASETS) and not scope["query_string"]:
                await self._query(route, name, dict(scope["headers"]), receive, send)
            else:
                await self.app(scope, receive, send)
        except ClientDisconnect:
            pass
        except VicinoError as error:
            self._runtime.refusals.count(error.status)
            await problem(error)(scope, receive, send)
        except Exception:
            _log.exception("a request failed")
            self._runtime.refusals.count(500)
            await problem(VicinoError("the server failed; its log has the cause"))(scope, receive, send)

    async def _query(
        self, route: QueryRoute, name: str, headers: dict[bytes, bytes], receive: Receive, send: Send
    ) -> None:
        runtime, started, seconds = self._runtime, time.perf_counter(), None
        try:
            body = await read_json(runtime, headers, receive)
            inline = len(body) <= INLINE_BYTES
            request = parse(route.request, body) if inline else await runtime.reads.run(parse, route.request, body)
            reply = await reply_to(runtime, route, name, request)
            seconds = time.perf_counter() - started
        finally:
            runtime.record(name, route.operation, seconds)
        length = (b"content-length", b"%d" % len(reply))
        await send({"type": "http.response.start", "status": 200, "headers": (_JSON_HEADER, length)})
        await send({"type": "http.response.body", "body": reply})
