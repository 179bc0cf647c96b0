"""Group commit: small writes that arrive while one is being stored go into the next transaction together."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from vicino.api.pools import Pool
from vicino.catalog.catalog import Catalog
from vicino.messages.points import Written
from vicino.writes.group_commit import Write, commit_together

_SMALL_POINTS = 16
# A transaction costs about the same for one write as for ten, and takes that time from the queries. So once writes
# overlap, the next group waits for more, a few times as long as the last one took. That is longer on a busy server,
# where the queries need the time most. A caller who writes one after another never waits.
_LINGER_RATIO, _LONGEST_LINGER_SECONDS = 3, 0.015

_Waiting = list[tuple[Sequence[Any], "asyncio.Future[Written]"]]


class WriteBatcher:
    def __init__(self, catalog: Catalog, pool: Pool) -> None:
        self._catalog, self._pool = catalog, pool
        self._waiting: dict[Write, _Waiting] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def write(self, write: Write, points: Sequence[Any]) -> Written:
        if not 0 < len(points) <= _SMALL_POINTS:
            return await self._pool.run(write.carry_out, self._catalog, points)
        with self._pool.place():
            if write not in self._waiting:
                self._waiting[write] = []
                task = asyncio.create_task(self._store_groups(write))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
            outcome: asyncio.Future[Written] = asyncio.get_running_loop().create_future()
            self._waiting[write].append((points, outcome))
            return await outcome

    async def _store_groups(self, write: Write) -> None:
        try:
            while group := self._waiting[write]:
                self._waiting[write], started = [], time.monotonic()
                await self._store(write, group)
                if self._waiting[write] or len(group) > 1:
                    await asyncio.sleep(min(_LINGER_RATIO * (time.monotonic() - started), _LONGEST_LINGER_SECONDS))
        finally:
            del self._waiting[write]

    async def _store(self, write: Write, group: _Waiting) -> None:
        outcomes: Sequence[Written | Exception]
        try:
            outcomes = await self._pool.start(commit_together, self._catalog, write, [points for points, _ in group])
        except Exception as error:
            outcomes = [error] * len(group)
        for (_, future), outcome in zip(group, outcomes, strict=True):
            if future.cancelled():
                continue
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)
