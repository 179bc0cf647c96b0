"""What the text cells of a table mean: which are missing, and which columns hold numbers."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicino import limits
from vicino.arrays import Ints
from vicino.messages.tables import ColumnType

_NUMBER = r"^[-+]?([0-9]+(MARK[0-9]*)?|MARK[0-9]+)([eE][-+]?[0-9]+)?$"
_GROUPED = r"^[-+]?[1-9][0-9]{0,2}(SEPARATOR[0-9]{3})+(MARK[0-9]+)?$"
# Only a number with both kinds of mark shows which is which.
_BOTH_MARKS = "^[-+]?[1-9][0-9]{0,2}(([,' \u00a0\u202f][0-9]{3})+[.]|([.' \u00a0\u202f][0-9]{3})+,)[0-9]+$"
_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
# Data frames write whole numbers as 7.0, and numpy.savetxt as 7.000e+00.
_INTEGER = r"^(0|-?[1-9][0-9]*|(0|-?[1-9][0-9]{0,17})\.0+|-?[0-9]\.(0+e\+00|[0-9]0+e\+01|[0-9]{2}0+e\+02))$"
_BOOLEANS = ["true", "false", "True", "False", "TRUE", "FALSE"]
_NO_TEXT = pa.scalar(None, pa.string())


def without_marks(cells: Any, marks: list[str]) -> Any:
    return pc.if_else(pc.is_in(cells, pa.array(["", *marks])), _NO_TEXT, cells)


def is_number(cells: Any, decimal: str = ".,") -> Any:
    return pc.match_substring_regex(cells, _NUMBER.replace("MARK", f"[{decimal}]"))


def to_integers(numerals: Any) -> Any:
    has_exponent = pc.match_substring(numerals, "e")
    small = pc.if_else(has_exponent, numerals, _NO_TEXT).cast(pa.float64()).cast(pa.int64())
    return pc.if_else(has_exponent, small, pc.replace_substring_regex(numerals, r"\..*", "").cast(pa.int64()))


def _is_code(cells: Any, numerals: Any) -> Any:
    """A code such as 007, or an integer beyond 64 bits, would not come back from a number as it was written."""
    digits, most = pc.ascii_ltrim(numerals, "+-"), str(limits.MAX_INTEGER)
    length = pc.binary_length(digits)
    is_long = pc.or_(pc.greater(length, len(most)), pc.and_(pc.equal(length, len(most)), pc.greater(digits, most)))
    is_padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(length, 1))
    return pc.and_(pc.ascii_is_decimal(digits), pc.or_(is_long, is_padded))


class Notation(NamedTuple):
    """How a file writes numbers. With `grouped`, the other mark, a space or an apostrophe separates thousands."""

    decimal: str = "."
    grouped: bool = False

    def numerals(self, cells: Any) -> Any:
        """The numbers among the cells as Arrow reads them, and null for the rest."""
        if self.grouped:
            separator = f"[{'.,'.replace(self.decimal, '')} '\u2019\u00a0\u202f]"
            pattern = _GROUPED.replace("SEPARATOR", separator).replace("MARK", f"[{self.decimal}]")
            joined = pc.replace_substring_regex(cells, separator, "")
            cells = pc.if_else(pc.match_substring_regex(cells, pattern), joined, cells)
        dotted = cells if self.decimal == "." else pc.replace_substring(cells, self.decimal, ".")
        return pc.if_else(is_number(cells, self.decimal), dotted, _NO_TEXT)


class Survey:
    """For each trait of a cell, how many cells of each column have it, and the row and text of the first that does."""

    def __init__(self, width: int, notation: Notation) -> None:
        self._width, self._notation, self.rows = width, notation, 0
        self.counts: dict[str, Ints] = defaultdict(lambda: np.zeros(width, np.int64))
        self.first: dict[tuple[str, int], tuple[int, str]] = {}

    def add(self, cells: Any) -> None:
        """`cells` holds some rows, one after another, so that a wide table costs no more calls than a narrow one."""
        numerals = self._notation.numerals(cells)
        strays = pc.if_else(numerals.is_null(), cells, _NO_TEXT)
        numeric = pc.or_kleene(numerals.is_valid(), is_number(strays))
        traits = {
            "present": cells.is_valid(),
            "stray": strays.is_valid(),
            "integer": pc.match_substring_regex(numerals, _INTEGER),
            "code": _is_code(cells, numerals),
            "boolean": pc.is_in(cells, pa.array(_BOOLEANS)),
            "fraction": pc.match_substring(numerals, "."),
            "numeric": numeric,
            "comma": pc.and_(numeric, pc.match_substring(cells, ",")),
            "both marks": pc.match_substring_regex(strays, _BOTH_MARKS),
            "thousands": pc.match_substring_regex(cells, _THOUSANDS),
        }
        for trait, mask in traits.items():
            found = mask.fill_null(False).to_numpy(zero_copy_only=False).reshape(-1, self._width)
            for at in np.flatnonzero(found.any(axis=0) & (self.counts[trait] == 0)).tolist():
                row = int(found[:, at].argmax())
                self.first[trait, at] = self.rows + row, cells[row * self._width + at].as_py()
            self.counts[trait] += found.sum(axis=0)
        self.rows += len(cells) // self._width

    def with_decimal_commas(self) -> Ints:
        """The columns that are mostly numbers, and more so if the comma is the decimal mark and not the point."""
        counts = self.counts
        with_comma = counts["numeric"] - counts["fraction"]
        return np.flatnonzero((counts["comma"] > counts["fraction"]) & (with_comma > counts["present"] // 2))

    def type(self, at: int) -> ColumnType:
        count = {trait: int(self.counts[trait][at]) for trait in ("present", "stray", "integer", "code", "boolean")}
        if not count["present"]:
            return "empty"
        if not count["stray"] and not count["code"]:
            return "integer" if count["integer"] == count["present"] else "number"
        return "boolean" if count["boolean"] == count["present"] else "text"

    def stray(self, at: int) -> tuple[int, str] | None:
        """The first cell that is no number, in a column that is at least half numbers with either decimal mark."""
        present, strays, numeric = (self.counts[trait][at] for trait in ("present", "stray", "numeric"))
        return self.first.get(("stray", at)) if 2 * max(present - strays, numeric) >= present else None
