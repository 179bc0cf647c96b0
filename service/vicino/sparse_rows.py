"""Rows of (term, value) pairs, laid out as a CSR matrix's are. Rows that were made from texts keep those too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from vicino.arrays import Array, Floats, Ints

Which = slice | Array
"""A run of rows, their numbers, or one boolean for each row."""

# Multiplying by a large odd number spreads each bit over all those above it.
_ODD = np.uint64(0x9E3779B97F4A7C15)


def bounds_of(lengths: Sequence[int] | Array) -> Ints:
    bounds = np.zeros(len(lengths) + 1, np.int64)
    bounds[1:] = lengths
    return bounds.cumsum(out=bounds)


def _picked(bounds: Ints, which: Which) -> tuple[Ints, Which]:
    """The bounds of some rows on their own, and where their elements lie."""
    if isinstance(which, slice):
        start, stop, _ = which.indices(len(bounds) - 1)
        return bounds[start : stop + 1] - bounds[start], slice(bounds[start], bounds[stop])
    starts = bounds[:-1][which]
    lengths = bounds[1:][which] - starts
    picked = bounds_of(lengths)
    return picked, np.arange(picked[-1]) + (starts - picked[:-1]).repeat(lengths)


def _joined_bounds(parts: Sequence[Ints]) -> Ints:
    return bounds_of(np.concatenate([np.diff(bounds) for bounds in parts]))


class Texts(NamedTuple):
    """UTF-8, end to end."""

    bounds: Ints
    content: Array

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Texts":
        encoded = [text.encode() for text in texts]
        return cls(bounds_of(list(map(len, encoded))), np.frombuffer(b"".join(encoded), np.uint8))

    def picked(self, which: Which) -> "Texts":
        if isinstance(which, slice):
            bounds, where = _picked(self.bounds, which)
            return Texts(bounds, self.content[where])
        # A position for each byte would take eight times the room of the texts.
        starts, stops, content = self.bounds[:-1][which], self.bounds[1:][which], self.content.data
        pieces = [content[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]
        return Texts(bounds_of(stops - starts), np.frombuffer(b"".join(pieces), np.uint8))

    def decoded(self) -> list[str]:
        content = self.content.tobytes()
        return [content[start:stop].decode() for start, stop in pairwise(self.bounds.tolist())]


@dataclass(frozen=True, slots=True, eq=False)
class SparseRows:
    """Row i has the pairs from `bounds[i]` up to `bounds[i + 1]`, by rising term, and no value is 0.

    A term is a sparse vector's index, or the 64-bit hash of a text's word or n-gram, whose value is then its count.
    """

    bounds: Ints
    terms: Array
    values: Array
    texts: Texts | None = None

    @classmethod
    def joined(cls, parts: Sequence["SparseRows"]) -> "SparseRows":
        """The texts are kept if every part has them."""
        if len(parts) == 1:
            return parts[0]
        texts = [part.texts for part in parts if part.texts]
        return cls(
            _joined_bounds([part.bounds for part in parts]),
            np.concatenate([part.terms for part in parts]),
            np.concatenate([part.values for part in parts]),
            Texts(_joined_bounds([each.bounds for each in texts]), np.concatenate([each.content for each in texts]))
            if len(texts) == len(parts)
            else None,
        )

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, which: Which) -> "SparseRows":
        bounds, where = _picked(self.bounds, which)
        return SparseRows(bounds, self.terms[where], self.values[where], self.texts and self.texts.picked(which))

    def without_texts(self) -> "SparseRows":
        return replace(self, texts=None)

    @property
    def owners(self) -> Ints:
        """The row of each pair."""
        return np.arange(len(self), dtype=np.int32).repeat(self.bounds[1:] - self.bounds[:-1])

    def unit_values(self, values: Floats) -> Floats:
        """`values`, scaled so that each row has length 1. A row of zeros stays as it is."""
        owners = self.owners
        lengths = np.sqrt(np.bincount(owners, values * values, len(self)))
        lengths[lengths == 0] = 1
        return np.asarray(values / lengths[owners])

    def with_values(self, values: Floats) -> "SparseRows":
        """The same terms with other values, but for those that are now 0."""
        if values.all():
            return SparseRows(self.bounds, self.terms, values)
        kept = values != 0
        return SparseRows(bounds_of(kept)[self.bounds], self.terms[kept], values[kept])

    def combined(self, shares: Floats) -> "SparseRows":
        """One row: the sum of each row times its share."""
        terms, places = np.unique(self.terms, return_inverse=True)
        values = np.bincount(places, self.values * shares[self.owners], len(terms)).astype(np.float64)
        return SparseRows(bounds_of([len(terms)]), terms, values).with_values(values)

    def fingerprints(self) -> Array:
        """64 bits a row, equal for equal rows."""
        mixed: Array = (self.terms.astype(np.uint64) * _ODD + _ODD) ^ self.values.astype(np.float64).view(np.uint64)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * _ODD
        totals = np.append(np.uint64(0), (mixed ^ (mixed >> np.uint64(29))).cumsum())
        return np.diff(totals[self.bounds])

    def as_written(self) -> list[Any]:
        """Each row's text, or else its `indices` and `values`."""
        if self.texts:
            return self.texts.decoded()
        terms, values = self.terms.tolist(), self.values.tolist()
        runs = pairwise(self.bounds.tolist())
        return [{"indices": terms[start:stop], "values": values[start:stop]} for start, stop in runs]

    def arrays(self) -> dict[str, Array]:
        texts = {"text_bounds": self.texts.bounds, "texts": self.texts.content} if self.texts else {}
        return {"bounds": self.bounds, "terms": self.terms, "values": self.values} | texts

    @classmethod
    def of_arrays(cls, arrays: dict[str, Array]) -> "SparseRows":
        texts = Texts(arrays["text_bounds"], arrays["texts"]) if "texts" in arrays else None
        return cls(arrays["bounds"], arrays["terms"], arrays["values"], texts)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays().values())

    @property
    def row_bytes(self) -> Ints:
        pairs = np.diff(self.bounds) * (self.terms.itemsize + self.values.itemsize)
        return np.asarray(pairs + np.diff(self.texts.bounds) if self.texts else pairs)
