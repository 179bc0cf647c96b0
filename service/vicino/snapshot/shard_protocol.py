"""What a server asks of a dataset's shards, and what they answer. Points go by seq, since rows are a process's own."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from vicino.arrays import Array, Floats, Ints
from vicino.indexes.base import SearchTarget
from vicino.indexes.inverted import TermQueries
from vicino.messages.datasets import IndexInUse, Status
from vicino.messages.shards import ShardInfo
from vicino.store.records import Head, Stamp


class Search(NamedTuple):
    """Answered by `Hits` that have seqs for rows. `hidden` has a seq, or -1, for each query that hides its point."""

    queries: Floats | TermQueries
    k: int
    target: SearchTarget
    hidden: Ints | None


class FetchRaw(NamedTuple):
    seqs: Ints
    columns: slice


class FetchSparse(NamedTuple):
    seqs: Ints
    texts: bool


class CountTerms(NamedTuple):
    """Answered by how many of the selected points have each term, and by the sum of those points' lengths."""

    terms: Array


class FindExtent(NamedTuple):
    """Answered by the lowest and the highest value of each column, or by None without points.

    It only serves to flag a query that lies outside the data, so a shard that is ahead may count later writes too.
    """


Task = Search | FetchRaw | FetchSparse | CountTerms | FindExtent


class PackedSeqs(NamedTuple):
    """Rising seqs, as the gaps between them in the fewest bytes that hold the widest."""

    first: int
    gaps: Array

    @classmethod
    def of(cls, seqs: Ints) -> "PackedSeqs":
        first = int(seqs[0]) if len(seqs) else 0
        gaps = np.diff(seqs, prepend=first)
        return cls(first, gaps.astype(np.min_scalar_type(gaps.max(initial=0))))

    def unpacked(self) -> Ints:
        return np.asarray(self.first + self.gaps.cumsum(dtype=np.int64))


class Selected(NamedTuple):
    """The points that a task is about. `seqs` is sent only to a shard that does not know them by `key` yet.

    Unless `narrowed`, they are all the live ones, which a shard at the same version knows anyway.
    """

    key: str
    narrowed: bool
    excluded: Ints
    seqs: PackedSeqs | None = None


class Question(NamedTuple):
    """A task, for the dataset as it was at `version`, and in the space with the key `space` if that matters."""

    task: Task
    version: int
    space: str | None = None
    selected: Selected | None = None


class UnknownSelectionError(Exception):
    """A shard must be sent the seqs."""


class ShardReport(NamedTuple):
    """`is_built` tells whether the build that the asking server requested has ended."""

    info: ShardInfo
    version: int = -1
    status: Status = "building"
    progress: float = 0.0
    is_built: bool = False
    build_token: str = ""
    in_use: IndexInUse | None = None


class ShardSet(Protocol):
    """The actors that hold one dataset in `count` parts."""

    count: int

    def ask(self, questions: dict[int, Question], seqs_of: Callable[[int], PackedSeqs] | None = None) -> dict[int, Any]:
        """Each shard's answer, or else an error that names a shard. `seqs_of` gives a shard's selected seqs."""


class Cluster(Protocol):
    """A server's link to the machines that hold shards."""

    def most_shards(self) -> int:
        """Of one dataset."""

    def shards_of(self, stamp: Stamp, head: Head) -> "Shards": ...


class Shards(Protocol):
    """A server's link to one dataset's shards."""

    def serving(self, count: int) -> ShardSet:
        """The set of this count, or an earlier one while that gets ready."""

    def reports(self, count: int) -> list[ShardReport]:
        """The latest, of the set of this count and then of an earlier one that still serves."""
