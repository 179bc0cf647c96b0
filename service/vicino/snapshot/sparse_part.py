"""The sparse part of a segment's points: their rows as written, and the inverted index over them."""

from dataclasses import replace
from typing import Self

from vicino.arrays import Array
from vicino.features.space import Space
from vicino.indexes.inverted import INVERTING_NANOSECONDS, InvertedIndex
from vicino.kernels.postings import Postings
from vicino.lazy import lazy
from vicino.sparse_rows import SparseRows, Which

_ROWS, _POSTINGS, _FIT = "sparse.", "postings.", "term_fit"
_POSTING_BYTES = 12


def _under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def inverted(rows: SparseRows, space: Space) -> InvertedIndex:
    return InvertedIndex.build(rows, space.term_weights(rows), space.ranking)


def bytes_when_indexed(rows: SparseRows | None) -> int:
    """About what these rows take in memory, with their share of an inverted index."""
    return 0 if rows is None else rows.nbytes + len(rows.terms) * _POSTING_BYTES


class SparsePart:
    """A built segment maps its index. A chunk of the tail is inverted by the first query that needs it."""

    def __init__(self, rows: SparseRows, space: Space, vocabulary: Array | None = None) -> None:
        """With a `vocabulary`, the rows hold positions in it, which take half the room of the terms."""
        self._rows, self._space, self._vocabulary = rows, space, vocabulary

    @classmethod
    def loaded(cls, arrays: dict[str, Array], space: Space) -> Self | None:
        """From a segment file's arrays. None if its dataset has no sparse part."""
        if not (rows := _under(_ROWS, arrays)):
            return None
        postings = _under(_POSTINGS, arrays)
        part = cls(SparseRows.of_arrays(rows), space, postings.get("vocabulary"))
        if (fit := space.term_fit) and fit.content is None and _FIT in arrays:
            # A space that was read from a manifest gets its arrays from the first segment.
            fit.content = arrays[_FIT]
        if postings:
            part.__dict__["index"] = InvertedIndex(Postings(**postings), space.ranking)
        return part

    def saved(self, with_fit: bool) -> dict[str, Array]:
        """The arrays for a segment file. Under `svd` only the dense components are searched, so it has no postings."""
        rows, arrays = self._rows, {}
        if self._space.settings.searches_terms:
            postings = self.index.postings
            rows = replace(rows, bounds=postings.bounds, terms=postings.columns)
            arrays = {_POSTINGS + name: array for name, array in postings._asdict().items()}
        if with_fit and (fit := self._space.term_fit):
            arrays[_FIT] = fit.content
        return arrays | {_ROWS + name: array for name, array in rows.arrays().items()}

    @lazy
    def index(self) -> InvertedIndex:
        return inverted(self._rows, self._space)

    @property
    def index_nanoseconds(self) -> float:
        """What the next use of `index` will take."""
        return 0 if "index" in self.__dict__ else self.pairs * INVERTING_NANOSECONDS

    @property
    def pairs(self) -> int:
        return len(self._rows.terms)

    def rows(self, which: Which = slice(None), texts: bool = True) -> SparseRows:
        rows = (self._rows if texts else self._rows.without_texts())[which]
        return rows if self._vocabulary is None else replace(rows, terms=self._vocabulary[rows.terms])

    @property
    def resident_bytes(self) -> int:
        """An index that is yet to be made counts at about its size."""
        if not self._space.settings.searches_terms:
            return self._rows.nbytes
        if self._vocabulary is None:
            return bytes_when_indexed(self._rows)
        shared = self._rows.bounds.nbytes + self._rows.terms.nbytes
        return self._rows.nbytes + sum(array.nbytes for array in self.index.postings) - shared
