"""One HTTP/1.1 connection: uvicorn's protocol, with bounds on size and time, and refusals as problem documents.

This overrides internals of uvicorn, which is why pyproject.toml bounds its version.
"""

import asyncio
import logging
from collections.abc import Sized
from contextvars import Context
from enum import Enum
from typing import TYPE_CHECKING, Any, cast

import httptools
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT, FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from vicino.api.logs import ID_HEADER, REQUEST_ID, request_id_for
from vicino.api.problems import problem
from vicino.api.request_memory import SMALL_BYTES
from vicino.errors import UnreadableError
from vicino.limits import MAX_HEAD_BYTES, MAX_URL_BYTES
from vicino.server.exchange import Exchange
from vicino.server.transport import ReplyTransport

if TYPE_CHECKING:
    # The kernels come with it, and a server that refuses to start must not wait for them.
    from vicino.api.query_batcher import Query

_log = logging.getLogger(__name__)
_MALFORMED = "the request is not well-formed HTTP/1.1; the server speaks neither TLS nor HTTP/2"
# Closing on a caller that is still sending would reset the connection, and it would never read why.
_LINGER_SECONDS = 5
_RESET_POLL_SECONDS = 0.05
# uvicorn stops reading a longer body until its task takes some, and a small query has no task.
assert SMALL_BYTES <= HIGH_WATER_LIMIT


class Wait(Enum):
    """What the server needs from the caller before it can go on."""

    REQUEST = "a request to begin"
    HEAD = "the rest of a head"
    BODY = "more of a body"
    READER = "a reply to be read"


class _Flow(FlowControl):
    """Reads no further while pipelined requests wait their turn. Otherwise they could pile up without bound."""

    def __init__(self, transport: asyncio.Transport, pipeline: Sized) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if self.read_paused and not self._pipeline:
            super().resume_reading()


class Connection(HttpToolsProtocol):
    # The request that is being answered. `cycle` is the last one that was read, which differs under pipelining.
    _running: RequestResponseCycle | None = None
    # The running request, while it is a small query whose body is still arriving. It has no task.
    _query: "Query | None" = None
    # The scope of the last request that arrived whole.
    _arrived: object = None
    _head_bytes = 0
    # These only count up, so that `waiting_for` can tell progress without reading a clock for each request.
    _reads = _drains = _answered = 0
    _sender_done = _refused = False
    # The 400 that is due once the earlier requests have their replies.
    _refusal = b""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._replies = ReplyTransport(transport)
        super().connection_made(cast(asyncio.Transport, self._replies))
        self.flow = _Flow(transport, self.pipeline)

    def connection_lost(self, exc: Exception | None) -> None:
        self._abandon_running()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._reads += 1
        # uvicorn makes a new scope as a request begins, and a cycle once it has the whole head.
        scope, size = self.scope, len(data)
        while data and not self._refused:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                self._refuse(_MALFORMED)
        if self.scope is not scope:
            self._head_bytes = 0
        elif self._is_in_head():
            self._head_bytes += size
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse(f"the request's headers have over {MAX_HEAD_BYTES:,} bytes")

    def _should_upgrade(self) -> bool:
        # This makes uvicorn leave every request that offers an upgrade to `_decline_upgrade`.
        return True

    def _decline_upgrade(self) -> bytes:
        """The head again without its offer, for a new parser. The old one takes the body for another protocol."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            self._refuse("the server is no proxy, and does not take CONNECT")
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        headers = b"".join(b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade")
        return b"%s %s HTTP/%s\r\n%s\r\n" % (method, self.url, version, headers)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._arrived, self.cycle.more_body = self.scope, False
            self.cycle.message_event.set()
            self._pass_query_on()

    def _is_in_head(self) -> bool:
        return self.scope is not self._arrived and (self.cycle is None or self.cycle.scope is not self.scope)

    def _is_in_body(self) -> bool:
        return self.scope is not self._arrived and not self._is_in_head()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running, exchange = cycle, Exchange(self, cycle, self._replies)
        self._query = None if cycle.waiting_for_100_continue else app.query_of(cycle.scope, exchange)
        if not self._query:
            exchange.start_task()
        elif not cycle.more_body:
            self._pass_query_on()

    def _pass_query_on(self) -> None:
        """To the batcher if it is whole. Otherwise to a task, which logs that its caller left or the server stopped."""
        if query := self._query:
            self._query = None
            if self._running and not self._running.more_body:
                self.app.batcher.add(query)
            else:
                query.hand_over()

    def shutdown(self) -> None:
        self._pass_query_on()
        super().shutdown()

    def _abandon_running(self) -> None:
        self._pass_query_on()
        if running := self._running:
            self._running, running.disconnected, running.waiting_for_100_continue = None, True, False
            running.message_event.set()

    def on_response_complete(self) -> None:
        """Unlike uvicorn's, this sets no timer: `timeouts.py` closes idle connections."""
        self._running = None
        self._answered += 1
        # A reply to HEAD has no body to carry its head out.
        self._replies.flush()
        if self.transport.is_closing():
            return
        if self.pipeline:
            self._start_asgi_task(*self.pipeline.pop())
        elif self._refused or self._sender_done:
            self._finish()
        self.flow.resume_reading()

    def resume_writing(self) -> None:
        self._drains += 1
        super().resume_writing()

    def eof_received(self) -> bool:  # type: ignore[override]
        """A caller that has finished sending still gets the replies to the requests that it sent."""
        self._sender_done = True
        if self.scope is not self._arrived and not self._refused:
            self._refuse("the connection was closed before the end of the request")
        elif not self._running:
            self.transport.close()
        self._watch_for_reset()
        return True

    def _watch_for_reset(self) -> None:
        """Long work stops when its caller has left, so that must be told from a half-closed connection."""
        if self._running and not self.transport.is_closing():
            if not self._running.response_started:
                self._replies.probe()
            if self._replies.was_reset():
                self.transport.abort()
            else:
                self.loop.call_later(_RESET_POLL_SECONDS, self._watch_for_reset)

    def _refuse(self, cause: str) -> None:
        """Give up the request that is arriving, and the connection with it. Earlier requests are answered first."""
        if self._refused:
            return
        self._refused, in_body = True, self._is_in_body()
        if len(getattr(self, "url", b"")) > MAX_URL_BYTES:
            cause = f"the request's path and query have over {MAX_URL_BYTES:,} bytes"
        if not (in_body and self.cycle.response_started):
            self._refusal = Context().run(self._bad_request, cause)
            if in_body and self.pipeline:
                self.pipeline.popleft()
            elif in_body:
                self._abandon_running()
        if not self._running:
            self._finish()

    def _bad_request(self, cause: str) -> bytes:
        request_id = request_id_for(dict(self.headers) if self.scope is not self._arrived else {})
        REQUEST_ID.set(request_id)
        fields = {"status": 400, "code": UnreadableError.code, "detail": cause, "client": (self.client or (None,))[0]}
        _log.info("request", extra={"fields": fields})
        reply = problem(UnreadableError(cause), {"Connection": "close"})
        headers = (*self.server_state.default_headers, *reply.raw_headers, (ID_HEADER, request_id))
        return b"HTTP/1.1 400 Bad Request\r\n%s\r\n%s" % (b"".join(b"%s: %s\r\n" % h for h in headers), reply.body)

    def _finish(self) -> None:
        if self.transport.is_closing():
            return
        if self._refusal:
            self.transport.write(self._refusal)
        if self._sender_done:
            self.transport.close()
        else:
            self.transport.write_eof()
            self.flow.resume_reading()
            self.loop.call_later(_LINGER_SECONDS, self.transport.close)

    def waiting_for(self) -> tuple[Wait, object] | None:
        """What the caller owes, with a value that changes when it makes progress. None when it owes nothing."""
        if unread := self.transport.get_write_buffer_size():
            return Wait.READER, (unread, self._drains)
        if self._refused or self.flow.read_paused or self.transport.is_closing():
            return None
        if self._is_in_body():
            return None if self.cycle.waiting_for_100_continue else (Wait.BODY, self._reads)
        if self._running:
            return None
        # Only a whole head counts as progress, so that sending it a byte at a time gains nothing.
        return Wait.HEAD if self._is_in_head() else Wait.REQUEST, self._answered

    def time_out(self, wait: Wait, seconds: int) -> None:
        if wait is Wait.REQUEST:
            self.transport.close()
        elif wait is Wait.READER:
            _log.info("a reply was not read for %d seconds, so its connection is cut", seconds)
            self.transport.abort()
        elif wait is Wait.HEAD:
            self._refuse(f"the request's head did not arrive within {seconds} seconds")
        else:
            self._refuse(f"the body stopped arriving for {seconds} seconds")
