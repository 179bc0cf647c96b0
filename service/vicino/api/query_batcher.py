"""The queries that arrive in one turn of the event loop are answered at its end, as batches where they are alike.

Most of a lone query's time is Python's, which a batch pays once, and a scan reads each row once for several queries.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from operator import itemgetter
from typing import Any, Protocol

from starlette.types import Receive, Scope

from vicino.api.logs import REQUEST_ID
from vicino.api.runtime import INLINE_NANOSECONDS, Runtime
from vicino.engine.operations import Operation
from vicino.engine.queries import query_steps
from vicino.engine.waits import version_wanted
from vicino.errors import VicinoError
from vicino.lazy import lazy
from vicino.messages.validation import parse_body
from vicino.search.batch import answer_alike
from vicino.snapshot.points import Rendered, to_json
from vicino.steps import advance, finish

# The key of a request's scope that holds the `Query` which its task takes over.
BEGUN = "vicino.begun"
_LARGEST_GROUP = 16
# A query with any of these is answered alone.
_ONLY_ALONE = ("features", "id", "exclude", "min_version", "sparse", "text")
_only_alone, _NONE_GIVEN = itemgetter(*_ONLY_ALONE), (None,) * len(_ONLY_ALONE)

Rest = Callable[[Receive], Awaitable[bytes]]
"""What a task has yet to do for a query's reply."""


class Caller(Protocol):
    """A request as the server holds it. It must get either `reply` or `start_task`, once."""

    def body(self) -> bytearray | None:
        """None if the caller cannot take a reply now."""

    def reply(self, headers: bytes, body: bytes) -> None:
        """Send a whole 200. `headers` are whole lines."""

    def start_task(self) -> None:
        """Serve the request through ASGI."""


@dataclass(slots=True)
class Query:
    """An admitted request with a small JSON body. A task that takes it over does the `rest`, or else all of it."""

    caller: Caller
    scope: Scope
    operation: Operation
    name: str
    request_id: bytes
    started: float
    request: Any = None
    rest: Rest | None = None

    def hand_over(self, rest: Rest | None = None) -> None:
        self.rest, self.scope[BEGUN] = rest, self
        self.caller.start_task()

    def likeness(self) -> object:
        """Equal for queries that differ only in their vector. It is text, because Python's == takes true for 1."""
        options = vars(self.request)
        if not self.operation.answerer or options["vector"] is None or _only_alone(options) != _NONE_GIVEN:
            return id(self)
        return self.operation, self.name, repr([*(options | {"vector": None}).values()])


async def _fail(error: Exception, _receive: Receive) -> bytes:
    raise error


def _parsed_groups(arrived: list[Query]) -> Iterator[list[Query]]:
    alike: dict[object, list[Query]] = {}
    for query in arrived:
        assert query.operation.body
        if (body := query.caller.body()) is None:
            query.hand_over()
            continue
        try:
            query.request = parse_body(query.operation.body, body)
            alike.setdefault(query.likeness() if len(arrived) > 1 else None, []).append(query)
        except Exception as error:
            query.hand_over(partial(_fail, error))
    for group in alike.values():
        for start in range(0, len(group), _LARGEST_GROUP):
            yield group[start : start + _LARGEST_GROUP]


class QueryBatcher:
    """It neither waits nor refuses. A query that must wait, or that fails, is handed over to a task."""

    def __init__(self, runtime: Runtime, reply: Callable[[Query, bytes], None]) -> None:
        self._runtime, self._catalog, self._reply = runtime, runtime.engine.catalog, reply
        self._arrived: list[Query] = []

    @lazy
    def _loop(self) -> asyncio.AbstractEventLoop:
        # Kept, since asking for it costs a system call.
        return asyncio.get_running_loop()

    def add(self, query: Query) -> None:
        """Once its whole body has arrived."""
        if not self._arrived:
            self._loop.call_soon(self._end_turn)
        self._arrived.append(query)

    def _end_turn(self) -> None:
        arrived, self._arrived = self._arrived, []
        for group in _parsed_groups(arrived):
            for query, outcome in zip(group, self._outcomes(group), strict=True):
                try:
                    if isinstance(outcome, bytes):
                        self._reply(query, outcome)
                    else:
                        query.hand_over(outcome)
                except Exception as error:
                    # The other queries of this turn must still get their replies.
                    query.hand_over(partial(_fail, error))

    def _outcomes(self, group: list[Query]) -> list[bytes | Rest]:
        first = group[0]
        REQUEST_ID.set(first.request_id)
        try:
            if not (self._runtime.not_ready or self._catalog.is_behind_on(first.name) or version_wanted(first.request)):
                return self._together(group) if len(group) > 1 else [self._alone(first)]
        except Exception as error:
            if len(group) == 1 or not isinstance(error, VicinoError):
                return [partial(_fail, error)] * len(group)
        # The group must wait, or one of its queries is at fault. Each goes on alone, so an error reaches only its own.
        return [partial(self._anew, query) for query in group]

    def _alone(self, query: Query) -> bytes | Rest:
        steps = query_steps(self._catalog, query.operation, query.name, query.request)
        done = advance(steps, INLINE_NANOSECONDS)
        return to_json(done.result) if done else partial(self._runtime.finish_on_thread, steps)

    def _together(self, group: list[Query]) -> list[bytes | Rest]:
        first, vectors = group[0], [query.request.vector for query in group]
        assert first.operation.answerer
        state = self._catalog.state_for(first.name)
        steps = answer_alike(first.operation.answerer, state, first.name, first.request, vectors)
        if done := advance(steps, INLINE_NANOSECONDS * len(group)):
            return list(map(to_json, done.result))
        on_thread = cache(partial(self._runtime.reads.start, finish, steps))
        return [partial(self._share, on_thread, place, query) for place, query in enumerate(group)]

    async def _share(
        self, on_thread: Callable[[], Awaitable[list[Rendered]]], place: int, query: Query, receive: Receive
    ) -> bytes:
        """One query's reply from a batch that outgrew the event loop. The first to find room in the pool starts it."""
        with self._runtime.reads.place(), suppress(VicinoError):
            return to_json((await asyncio.shield(on_thread()))[place])
        return await self._anew(query, receive)

    async def _anew(self, query: Query, receive: Receive) -> bytes:
        return await self._runtime.answer(query.operation, query.name, query.request, receive)
