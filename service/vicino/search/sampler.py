"""The query path's side of live recall: it hands over a few real queries, and takes the effort that they call for."""

import random
from collections import deque
from typing import NamedTuple

from vicino.arrays import Floats
from vicino.indexes.planner import SearchTarget
from vicino.messages.queries import SearchOptions
from vicino.search.query_vectors import QueryVectors
from vicino.snapshot.snapshot import Need, Snapshot
from vicino.spec import PointId

_KEPT_QUERIES = 200
_REPLAYED_OPTIONS = ("ef_search", "target_recall", "filter", "exclude")


class Sample(NamedTuple):
    """A query as it was asked. It refers to no snapshot, so it keeps none alive."""

    raw: Floats
    own_id: PointId | None
    need: Need
    k: int
    options: SearchOptions


class Drifted(SearchTarget):
    """An aim for queries that the calibration no longer speaks for. `recall` is what they were seen to get."""

    factor: int = 1
    recall: float | None = None


class QuerySampler:
    """One dataset in one process. Queries are sampled only while the replayer has made `room`."""

    def __init__(self) -> None:
        self.room, self.factor = 0, 1
        self.recall: float | None = None
        self.pending: deque[Sample] = deque()
        self._recent: deque[Floats] = deque(maxlen=_KEPT_QUERIES)

    def take(self, snapshot: Snapshot, need: Need, queries: QueryVectors, k: int, options: SearchOptions) -> None:
        kept = SearchOptions.model_construct(**{name: getattr(options, name) for name in _REPLAYED_OPTIONS})
        count, own_rows = len(queries.raw), queries.own_rows
        for item in random.sample(range(count), max(0, min(count, self.room))):
            self.room -= 1
            own_id = None if own_rows is None else snapshot.table.ids.of_rows(own_rows[item : item + 1])[0]
            raw = queries.raw[item : item + 1].copy()
            self.pending.append(Sample(raw, own_id, need, k, kept))
            if own_id is None:
                self._recent.append(raw)

    def distinct_queries(self) -> list[Floats]:
        """Raw rows of recent queries, without those by id, which start from their own node."""
        return list({raw.tobytes(): raw for raw in self._recent.copy()}.values())


WATCHES: dict[str, QuerySampler] = {}
"""By dataset uid, for the datasets that a graph serves."""
