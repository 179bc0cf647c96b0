"""Single queries that arrive in one turn of the event loop, and differ only in their vector, are answered as a batch.

Most of a lone query's time is Python's, which a batch pays once, and a scan reads each row once for several queries.
"""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from vicino.catalog.catalog import Catalog
from vicino.errors import VicinoError
from vicino.features.parse import WrittenVector
from vicino.messages.queries import OneQuery
from vicino.search.batch import Task, answer_alike
from vicino.snapshot.budget import INLINE_NANOSECONDS, Budget, OverBudgetError
from vicino.snapshot.points import Rendered

_LARGEST_GROUP = 16
# The last two cannot be compared by ==, which holds true equal to 1.
_ONLY_ALONE = ("features", "id", "exclude", "min_version", "filter", "positive_label")
_NONE_GIVEN = [None] * len(_ONLY_ALONE)


@dataclass(slots=True)
class _Group:
    options: dict[str, Any]
    vectors: list[WrittenVector] = field(default_factory=list)
    answers: list[Rendered] | None = None


class QueryBatcher:
    def __init__(self) -> None:
        self._open: dict[tuple[Task, str], _Group] = {}

    async def answer(self, catalog: Catalog, task: Task, name: str, request: OneQuery) -> Rendered | None:
        """None tells the caller to answer the query alone. So an error reaches only the query that caused it."""
        key, options = (task, name), request.__dict__ | {"vector": None}
        if request.vector is None or list(map(options.get, _ONLY_ALONE)) != _NONE_GIVEN:
            return None
        group = self._open.get(key)
        if group is None or len(group.vectors) == _LARGEST_GROUP or group.options != options:
            group = self._open[key] = _Group(options)
        place = len(group.vectors)
        group.vectors.append(request.vector)
        await asyncio.sleep(0)
        if group.answers is None:
            if self._open.get(key) is group:
                del self._open[key]
            group.answers = []
            if len(group.vectors) > 1 and not catalog.is_behind:
                group.answers = _answers(catalog, task, name, request, group.vectors)
        return group.answers[place] if group.answers else None


def _answers(
    catalog: Catalog, task: Task, name: str, options: OneQuery, vectors: list[WrittenVector]
) -> list[Rendered]:
    budget = Budget(INLINE_NANOSECONDS * len(vectors))
    try:
        return answer_alike(task, catalog.state, name, options, vectors, budget)
    except (OverBudgetError, VicinoError):
        return []
