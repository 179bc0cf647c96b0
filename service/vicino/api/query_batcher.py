"""Single queries that arrive in one turn of the event loop, and differ only in their vector, are answered as a batch.

Most of a lone query's time is Python's, which a batch pays once, and a scan reads each row once for several queries.
"""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from vicino.api.pools import Pool
from vicino.catalog.catalog import Catalog
from vicino.errors import VicinoError
from vicino.features.parse import WrittenVector
from vicino.search.batch import Answerer, answer_alike
from vicino.snapshot.points import Rendered
from vicino.steps import Steps, advance, finish

# A query may hold the event loop for this long, by estimate. Handing a quicker one to a thread would cost more.
INLINE_NANOSECONDS = 1_000_000
_LARGEST_GROUP = 16
# A query with any of these is answered alone. Equal filters or labels could share a batch, but Python's == cannot
# tell which are equal: it takes true for 1.
_ONLY_ALONE = ("features", "id", "exclude", "min_version", "filter", "positive_label", "sparse", "text")
_NONE_GIVEN = [None] * len(_ONLY_ALONE)


@dataclass(slots=True)
class _Group:
    """`unfinished` is a batch that outgrew the event loop, and `on_thread` is that batch once a thread has it."""

    options: dict[str, Any]
    vectors: list[WrittenVector] = field(default_factory=list)
    is_open: bool = True
    answers: list[Rendered] | None = None
    unfinished: Steps[list[Rendered]] | None = None
    on_thread: Awaitable[list[Rendered]] | None = None


class QueryBatcher:
    def __init__(self, catalog: Catalog, pool: Pool) -> None:
        self._catalog, self._pool = catalog, pool
        self._open: dict[tuple[Answerer, str], _Group] = {}

    async def answer(self, answerer: Answerer, name: str, request: Any) -> Rendered | None:
        """None tells the caller to answer the query alone. So an error reaches only the query that caused it."""
        key, options = (answerer, name), request.__dict__ | {"vector": None}
        if request.vector is None or list(map(options.get, _ONLY_ALONE)) != _NONE_GIVEN:
            return None
        group = self._open.get(key)
        if group is None or len(group.vectors) == _LARGEST_GROUP or group.options != options:
            group = self._open[key] = _Group(options)
        place = len(group.vectors)
        group.vectors.append(request.vector)
        await asyncio.sleep(0)
        if group.is_open:
            group.is_open = False
            if self._open.get(key) is group:
                del self._open[key]
            if len(group.vectors) > 1 and not self._catalog.is_behind_on(name):
                self._begin(group, answer_alike(answerer, self._catalog.state_for(name), name, request, group.vectors))
        if group.unfinished:
            with self._pool.place(), suppress(VicinoError):
                group.on_thread = group.on_thread or self._pool.start(finish, group.unfinished)
                group.answers = await asyncio.shield(group.on_thread)
        return group.answers[place] if group.answers else None

    @staticmethod
    def _begin(group: _Group, steps: Steps[list[Rendered]]) -> None:
        with suppress(VicinoError):
            if done := advance(steps, INLINE_NANOSECONDS * len(group.vectors)):
                group.answers = done.result
            else:
                group.unfinished = steps
