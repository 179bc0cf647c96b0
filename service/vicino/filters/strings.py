"""A column's distinct strings, numbered so that the column can hold integers."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np

from vicino.arrays import Array, Bools, Growing, Ints, objects

_HEAD_BYTES = 16
_DATE_TIME = re.compile(
    r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?)(?:(?<=:\d\d:\d\d)[.,](\d+))? ?(Z|[-+]\d\d(?::?\d\d)?)?",
    re.ASCII | re.IGNORECASE,
)


def instant_of(text: str) -> complex | None:
    """An ISO date-time as seconds since 1970, with nanoseconds as the imaginary part. Without an offset it is UTC.

    No 64-bit number holds nanoseconds up to the year 9999. NumPy orders complex numbers by one part and then the other.
    """
    if found := _DATE_TIME.fullmatch(text):
        with suppress(ValueError):
            time = datetime.fromisoformat(f"{found[1]}{found[3] or 'Z'}".upper())
            return complex(time.timestamp(), int((found[2] or "")[:9].ljust(9, "0")))
    return None


def _heads(strings: list[str]) -> Array:
    """Each word's first bytes as two integers, which order as the words do: UTF-8 keeps the order of code points."""
    padded = np.array([word[:_HEAD_BYTES].encode() for word in strings], f"S{_HEAD_BYTES}")
    return padded.view(">u8").astype(np.uint64).reshape(len(strings), 2)


class Strings:
    """Only ever added to, by one thread at a time, so a code that a reader holds stays good."""

    def __init__(self) -> None:
        self.code_of: dict[str, int] = {}
        self._texts, self._heads = Growing.empty(object), Growing.empty(np.uint64, 2)
        self._instants = Growing.empty(np.complex128)

    def coded(self, strings: list[str]) -> list[int]:
        if new := [word for word in dict.fromkeys(strings) if word not in self.code_of]:
            self.code_of.update((word, code) for code, word in enumerate(new, len(self.code_of)))
            self._texts, self._heads = self._texts.appended(objects(new)), self._heads.appended(_heads(new))
            instants = [math.nan if instant is None else instant for instant in map(instant_of, new)]
            self._instants = self._instants.appended(np.array(instants, np.complex128))
        return [self.code_of[word] for word in strings]

    def texts(self, codes: Ints) -> Array:
        return self._texts.values.take(codes)

    def instants(self, codes: Ints) -> Array:
        """NaN for a word that is no date-time."""
        return self._instants.values.take(codes)

    def compared(self, codes: Ints, compare: Callable[[Any, Any], Any], bound: str) -> Bools:
        """`compare(word, bound)` for each code: as instants where both are date-times, and otherwise as text."""
        if (instant := instant_of(bound)) is None:
            return self._compared_as_text(codes, compare, bound)
        instants = self.instants(codes)
        with np.errstate(invalid="ignore"):
            results: Bools = compare(instants, instant)
        if (is_text := np.isnan(instants.real)).any():
            results[is_text] = self._compared_as_text(codes[is_text], compare, bound)
        return results

    def _compared_as_text(self, codes: Ints, compare: Callable[[Any, Any], Any], bound: str) -> Bools:
        """Python compares only the words that start as the bound does."""
        heads, [(first, second)] = self._heads.values, _heads([bound])
        by_entry = len(codes) < len(heads) // 4
        firsts, seconds = (heads.take(codes, axis=0) if by_entry else heads).T
        alike = firsts == first
        results: Bools = (compare(firsts, first) & ~alike) | (compare(seconds, second) & alike)
        unsettled = np.flatnonzero(alike & (seconds == second))
        results[unsettled] = compare(self.texts(codes[unsettled] if by_entry else unsettled), objects([bound]))
        return results if by_entry else results.take(codes)
