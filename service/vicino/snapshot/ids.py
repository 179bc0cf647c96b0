"""Point ids: which are repeated, and which row each names."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from vicino.arrays import Array, Bits, Bools, Growing, Ints, objects
from vicino.filters.ids import all_integers
from vicino.filters.ids import keys_of as keys_of
from vicino.kernels.hashing import earlier_equal_rows, empty_slots, find_rows, insert_rows
from vicino.spec import PointId


def highest_integer(keys: Array) -> int:
    return int(keys[keys[:, 1] == 0, 0].max(initial=-1))


def first_repeat(keys: Array) -> tuple[int, int] | None:
    """Both positions of the first id that is repeated."""
    if len(keys) < 2:
        return None
    earlier = earlier_equal_rows(keys)
    repeats = np.flatnonzero(earlier >= 0)
    return (int(earlier[repeats[0]]), int(repeats[0])) if len(repeats) else None


@dataclass(frozen=True, slots=True)
class IdMap:
    """The id of each row, and the way back. `texts` is None for an id that was written as an integer."""

    keys: Growing = field(default_factory=lambda: Growing.empty(np.int64, 2))
    texts: Growing | None = None
    earlier: Growing = field(default_factory=lambda: Growing.empty(np.int32))
    slots: Ints = field(default_factory=lambda: empty_slots(0))

    def appended(self, ids: Sequence[PointId]) -> "IdMap":
        texts = None if all_integers(ids) else objects([text if isinstance(text, str) else None for text in ids])
        return self._appended(keys_of(ids), texts)

    def _appended(self, more_keys: Array, more_texts: Array | None) -> "IdMap":
        start, texts = len(self.keys.values), self.texts
        if more_texts is not None or texts is not None:
            texts = texts or Growing.of(np.empty(start, object))
            texts = texts.appended(np.empty(len(more_keys), object) if more_texts is None else more_texts)
        keys, earlier = self.keys.appended(more_keys), self.earlier.appended(np.empty(len(more_keys), np.int32))
        slots = self.slots
        # Older maps share the hash table, and look its rows up in their own key buffer. When the keys move to a new
        # buffer, they could not find the newer rows there, so this map gets a table of its own.
        if 2 * len(keys.values) > len(slots) or keys.buffer is not self.keys.buffer:
            slots, start, earlier = empty_slots(len(keys.buffer)), 0, earlier.copied()
        insert_rows(slots, keys.values, earlier.values, start)
        return IdMap(keys, texts, earlier, slots)

    def only(self, rows: Ints) -> "IdMap":
        return IdMap()._appended(self.keys.values[rows], self.texts.values[rows] if self.texts else None)

    def find(self, keys: Array, live: Bits) -> Ints:
        """The live row of each key, or -1."""
        return find_rows(self.slots, self.keys.buffer, self.earlier.buffer, len(self.keys.values), live, keys)

    def newest_of(self, keys: Array) -> Bools:
        """Whether each row is the newest one of any of the keys. An id's other rows are all dead."""
        size = len(self.keys.values)
        rows, is_newest = self.find(keys, ~np.zeros((size + 63) >> 6, np.uint64)), np.zeros(size, bool)
        is_newest[rows[rows >= 0]] = True
        return is_newest

    def of_rows(self, rows: Ints) -> list[PointId]:
        """The ids as they were written."""
        numbers: list[PointId] = self.keys.values.take(rows, 0)[:, 0].tolist()
        if self.texts is None:
            return numbers
        return [text or number for text, number in zip(self.texts.values.take(rows).tolist(), numbers, strict=True)]
