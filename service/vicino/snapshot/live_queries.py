"""Where a dataset's queries meet live recall: they leave a few samples here, and learn what effort to use."""

from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple

from vicino.arrays import Floats
from vicino.indexes.base import Drift
from vicino.messages.queries import SearchOptions
from vicino.sparse_rows import SparseRows
from vicino.spec import PointId

_KEPT_QUERIES = 200

Need = Literal["label", "target"] | None
"""What a point must have to count as a neighbour."""


class SampledQuery(NamedTuple):
    """A query as it was asked. It refers to no snapshot, so it keeps none alive."""

    raw: Floats
    own_id: PointId | None
    need: Need
    k: int
    options: SearchOptions
    sparse: SparseRows | None = None


class LiveQueries:
    """One for each dataset in an engine, handed on from snapshot to snapshot.

    Queries are sampled only while the replayer has made `room`. It sets `drift` while recall falls short of the target.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.room = 0
        self.on_sample: Callable[[], None] = lambda: None
        self.drift: Drift | None = None
        self.pending: deque[SampledQuery] = deque()
        self._recent: deque[Floats] = deque(maxlen=_KEPT_QUERIES)

    def add(self, sample: SampledQuery) -> None:
        self.room -= 1
        self.pending.append(sample)
        self.on_sample()
        if sample.own_id is None and sample.raw.size:
            self._recent.append(sample.raw)

    def distinct_queries(self) -> list[Floats]:
        """Raw rows of recent queries. Those asked by id are left out, since an index knows its own points too well."""
        return list({raw.tobytes(): raw for raw in self._recent.copy()}.values())
