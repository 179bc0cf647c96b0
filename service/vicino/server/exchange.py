"""One request on its way to a reply, which comes either from an ASGI task or in one piece."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from vicino.server.transport import ReplyTransport


class Exchange:
    """The server's side of `vicino.api.query_batcher.Caller`."""

    __slots__ = ("_connection", "_cycle", "_replies")

    def __init__(self, connection: HttpToolsProtocol, cycle: RequestResponseCycle, replies: ReplyTransport) -> None:
        self._connection, self._cycle, self._replies = connection, cycle, replies

    def body(self) -> bytearray | None:
        cycle = self._cycle
        return None if cycle.disconnected or cycle.flow.write_paused or self._replies.is_closing() else cycle.body

    def reply(self, headers: bytes, body: bytes) -> None:
        """What uvicorn's `send` does for a 200, without checking headers that we wrote ourselves."""
        cycle = self._cycle
        cycle.response_started = cycle.response_complete = True
        usual = b"".join([b"%s: %s\r\n" % header for header in cycle.default_headers])
        closing = b"" if cycle.keep_alive else b"connection: close\r\n"
        self._replies.write_now(b"HTTP/1.1 200 OK\r\n%s%s%s\r\n%s" % (usual, headers, closing, body))
        if closing:
            self._replies.close()
        self._connection.on_response_complete()

    def start_task(self) -> None:
        task, tasks = asyncio.create_task(self._cycle.run_asgi(self._connection.app)), self._connection.tasks
        task.add_done_callback(tasks.discard)
        tasks.add(task)
