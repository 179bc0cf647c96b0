"""A column's distinct strings, numbered so that the column can hold integers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vicino.arrays import Array, Bools, Growing, Ints, objects

_HEAD_BYTES = 16


def _heads(strings: list[str]) -> Array:
    """Each word's first bytes as two integers, which order as the words do: UTF-8 keeps the order of code points."""
    padded = np.array([word[:_HEAD_BYTES].encode() for word in strings], f"S{_HEAD_BYTES}")
    return padded.view(">u8").astype(np.uint64).reshape(len(strings), 2)


class Strings:
    """Only ever added to, by one thread at a time, so a code that a reader holds stays good."""

    def __init__(self) -> None:
        self.code_of: dict[str, int] = {}
        self._texts, self._heads = Growing.empty(object), Growing.empty(np.uint64, 2)

    def coded(self, strings: list[str]) -> list[int]:
        if new := [word for word in dict.fromkeys(strings) if word not in self.code_of]:
            self.code_of.update((word, code) for code, word in enumerate(new, len(self.code_of)))
            self._texts, self._heads = self._texts.appended(objects(new)), self._heads.appended(_heads(new))
        return [self.code_of[word] for word in strings]

    def texts(self, codes: Ints) -> Array:
        return self._texts.values.take(codes)

    def compared(self, codes: Ints, compare: Callable[[Any, Any], Any], bound: str) -> Bools:
        """`compare(word, bound)` for each code. Python compares only the words that start as the bound does."""
        heads, [(first, second)] = self._heads.values, _heads([bound])
        by_entry = len(codes) < len(heads) // 4
        firsts, seconds = (heads.take(codes, axis=0) if by_entry else heads).T
        alike = firsts == first
        results: Bools = (compare(firsts, first) & ~alike) | (compare(seconds, second) & alike)
        unsettled = np.flatnonzero(alike & (seconds == second))
        results[unsettled] = compare(self.texts(codes[unsettled] if by_entry else unsettled), objects([bound]))
        return results if by_entry else results.take(codes)
