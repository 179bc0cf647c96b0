"""What a request searches from: vectors, named features, sparse vectors, texts or stored points."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vicino.arrays import Floats, Ints
from vicino.errors import InvalidError
from vicino.features.named import Inputs, encode
from vicino.features.parse import Place
from vicino.features.terms import SparseInputs, encode_sparse, encoding_nanoseconds
from vicino.indexes.inverted import TermQueries
from vicino.messages.queries import Fusion, ManyQueries, OneQuery
from vicino.search.fusion import HybridQueries
from vicino.snapshot.corpus import Corpus
from vicino.snapshot.points import rows_of
from vicino.snapshot.snapshot import Snapshot
from vicino.sparse_rows import SparseRows

Queries = Floats | TermQueries | HybridQueries
"""What the executor takes. A matrix is C-ordered float64."""

_EVEN = Fusion()
_TERM_NANOSECONDS = 100


class QueryVectors(NamedTuple):
    """`raw` and `sparse` are as a point would be stored. `vectors` and `terms` are what is searched.

    Queries without a dense part have matrices with no columns. `own_rows` is for stored points.
    """

    raw: Floats
    vectors: Floats
    own_rows: Ints | None = None
    sparse: SparseRows | None = None
    terms: TermQueries | None = None

    @classmethod
    def among(cls, corpus: Corpus, raw: Floats, sparse: SparseRows | None) -> "QueryVectors":
        """In the space of these points, and weighed by their statistics."""
        space = corpus.space
        is_dense = raw.shape[1] or space.settings.svd
        vectors = np.ascontiguousarray(space.vectors(raw, sparse), np.float64) if is_dense else raw
        terms = corpus.queries(sparse) if sparse is not None and space.settings.searches_terms else None
        return cls(raw, vectors, None, sparse, terms)

    @classmethod
    def from_raw(cls, snapshot: Snapshot, raw: Floats, sparse: SparseRows | None = None) -> "QueryVectors":
        if not snapshot.table.count:
            # Nothing is fitted, and nothing will be searched.
            return cls(raw, raw[:, :0])
        if sparse is not None:
            return cls.among(snapshot.corpus, raw, sparse)
        return cls(raw, np.ascontiguousarray(snapshot.searched().space.transform(raw), np.float64))

    @classmethod
    def written(cls, snapshot: Snapshot, inputs: Inputs, place: Place) -> "QueryVectors":
        return cls.from_raw(snapshot, encode(inputs, snapshot.settings, place))

    @classmethod
    def of_parts(
        cls, snapshot: Snapshot, dense: Inputs | None, place: Place, sparse: SparseInputs, sparse_place: Place
    ) -> "QueryVectors":
        """Queries with a sparse part, and maybe a dense one too."""
        rows = encode_sparse(sparse, snapshot.settings, sparse_place, keep_texts=False)
        raw = np.empty((len(rows), 0)) if dense is None else encode(dense, snapshot.settings, place)
        if len(raw) != len(rows):
            raise InvalidError(f"got {len(raw)} dense parts and {len(rows)} sparse ones; expected as many of each")
        return cls.from_raw(snapshot, raw, rows)

    @classmethod
    def stored(cls, snapshot: Snapshot, rows: Ints) -> "QueryVectors":
        searched = snapshot.searched()
        raw, vectors, sparse = snapshot.segment_set.raw(rows), searched.vectors(rows), searched.sparse(rows)
        terms = (
            snapshot.corpus.queries(sparse) if sparse is not None and searched.space.settings.searches_terms else None
        )
        return cls(raw, vectors.astype(np.float64), rows, sparse, terms)

    def searched(self, fusion: Fusion | None = None) -> Queries:
        """Both parts where there are two, unless one of them has the weight 0."""
        has_dense, has_sparse = self.vectors.shape[1] > 0, self.terms is not None
        if fusion and has_dense != has_sparse and not (fusion.dense if has_dense else fusion.sparse):
            raise InvalidError("fusion: gives the weight 0 to the only part that this query has")
        if self.terms is None:
            return self.vectors
        fusion = fusion or _EVEN
        if not has_dense or not fusion.dense:
            return self.terms
        # A point that shares no term has no rank to speak of, and would get one only by being written early.
        return (
            HybridQueries(self.vectors, replace(self.terms, sharing_only=True), fusion)
            if fusion.sparse
            else self.vectors
        )

    @property
    def dense_first(self) -> Floats | TermQueries:
        """The dense part, unless there is none."""
        return self.vectors if self.terms is None or self.vectors.shape[1] else self.terms

    def with_parts_of(self, other: "QueryVectors") -> "QueryVectors":
        """Without the parts that the other queries lack."""
        dense = {} if other.vectors.shape[1] else {"raw": self.raw[:, :0], "vectors": self.vectors[:, :0]}
        return self._replace(**dense, **({"sparse": None, "terms": None} if other.sparse is None else {}))  # type: ignore[arg-type]

    def some(self, run: slice) -> "QueryVectors":
        return QueryVectors(*(None if part is None else part[run] for part in self))  # type: ignore[arg-type]

    def only(self, item: int) -> "QueryVectors":
        return self.some(slice(item, item + 1))


def vectors_nanoseconds(snapshot: Snapshot, count: int, sparse: Sequence[Any] | None = None) -> float:
    """What it takes to bring this many queries into the searched space, with the fit if that has yet to be made."""
    if fitting := snapshot.fit_policy.nanoseconds:
        return fitting
    if snapshot.segment_set.is_remote:
        return math.inf
    space = snapshot.searched().space
    cost = count * space.transform.nanoseconds
    if space.settings.sparse_field:
        terms = count * (space.settings.values_a_point - (space.settings.dim or 0))
        cost += encoding_nanoseconds(sparse) if sparse else terms * _TERM_NANOSECONDS
        cost += snapshot.corpus.nanoseconds(terms) + terms * (space.settings.svd or 0)
    return cost


def sparse_part_of(request: OneQuery) -> list[Any] | None:
    if request.text is None:
        return None if request.sparse is None else [request.sparse]
    return [request.text]


def query_of(snapshot: Snapshot, request: OneQuery) -> QueryVectors:
    vector, features, point_id, sparse = request.vector, request.features, request.id, sparse_part_of(request)
    dense: Any = features if vector is None else vector
    field = "features" if vector is None else "vector"
    if (vector is not None) + (features is not None) + (point_id is not None) != 1 or sparse:
        both = (vector is not None and features is not None) or (
            request.text is not None and request.sparse is not None
        )
        if not sparse and not snapshot.settings.sparse_field:
            raise InvalidError("give exactly one of vector, features and id")
        if not sparse or both or point_id is not None:
            raise InvalidError("give an id; or one of vector and features, one of text and sparse, or one of each")
        sparse_field = "sparse" if request.text is None else "text"
        inputs = None if dense is None else (dense,)
        return QueryVectors.of_parts(snapshot, inputs, lambda _: field, sparse, lambda _: sparse_field)
    if dense is not None:
        return QueryVectors.written(snapshot, (dense,), lambda _: field)
    return QueryVectors.stored(snapshot, rows_of(snapshot, [point_id or 0]))


def sparse_parts_of(request: ManyQueries) -> list[Any] | None:
    return request.sparse if request.texts is None else request.texts


def count_of(request: ManyQueries) -> int:
    lists = (request.ids, request.vectors, request.features, request.texts, request.sparse)
    return max(0 if given is None else len(given) for given in lists)


def batch_of(
    snapshot: Snapshot, dense: Inputs | None, field: str, sparse: SparseInputs | None, sparse_field: str
) -> QueryVectors:
    """The fields name the two lists in an error."""

    def place(item: int) -> str:
        return f"{field}[{item}]"

    if sparse is None or not (len(sparse) or dense is not None):
        return QueryVectors.written(snapshot, () if dense is None else dense, place)
    return QueryVectors.of_parts(snapshot, dense, place, sparse, lambda item: f"{sparse_field}[{item}]")


def queries_of(snapshot: Snapshot, request: ManyQueries) -> QueryVectors:
    if request.ids is not None:
        return QueryVectors.stored(snapshot, rows_of(snapshot, request.ids, "ids"))
    field, dense = ("features", request.features) if request.vectors is None else ("vectors", request.vectors)
    return batch_of(snapshot, dense, field, sparse_parts_of(request), "sparse" if request.texts is None else "texts")
