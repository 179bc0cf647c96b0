"""What the text cells of a delimited file mean: which are missing, and which columns hold numbers."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vicino.messages.tables import ColumnType

MISSING_MARKS = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?"]
_INTEGER = r"^(0|-?[1-9][0-9]{0,18})(MARK0+)?$"
_NUMBER = r"^[-+]?([0-9]+(MARK[0-9]*)?|MARK[0-9]+)([eE][-+]?[0-9]+)?$"
# A code such as 007, or one too long for any number type, would not come back as it was written.
_CODE = r"^(0[0-9]+|[0-9]{20,})$"
_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2},[0-9]{3}$"
_BOOLEANS = ["true", "false", "True", "False", "TRUE", "FALSE"]

Cell = tuple[int, str]
"""A row, and the text in it."""


def _matching(cells: Any, pattern: str, decimal: str = ".") -> Any:
    return pc.match_substring_regex(cells, pattern.replace("MARK", f"[{decimal}]"))


def _count(mask: Any) -> int:
    return pc.sum(mask).as_py() or 0


def _first(cells: Any, mask: Any, start: int) -> Cell | None:
    item = pc.index(mask, True).as_py()
    return None if item < 0 else (start + item, cells[item].as_py())


def without_marks(cells: Any, marks: list[str]) -> Any:
    return pc.if_else(pc.is_in(cells, pa.array(["", *marks])), pa.scalar(None, cells.type), cells)


def is_number(cells: Any, decimal: str = ".,") -> Any:
    return _matching(cells, _NUMBER, decimal)


def to_numbers(cells: Any, decimal: str) -> Any:
    """Of cells that are all numbers or missing."""
    return (cells if decimal == "." else pc.replace_substring(cells, decimal, ".")).cast(pa.float64())


def to_integers(cells: Any) -> Any:
    return pc.replace_substring_regex(cells, "[.,]0+$", "").cast(pa.int64())


@dataclass
class Survey:
    """One column's cells so far. `numbers` and `strays` are by decimal mark, which is settled only at the end."""

    present: int = 0
    numbers: dict[str, int] = field(default_factory=lambda: {".": 0, ",": 0})
    strays: dict[str, Cell | None] = field(default_factory=lambda: {".": None, ",": None})
    has_codes: bool = False
    integers: bool = True
    booleans: bool = True
    first_comma: Cell | None = None
    commas_may_be_thousands: bool = True

    def add(self, cells: Any, start: int) -> None:
        present = len(cells) - cells.null_count
        self.present += present
        for decimal in self.numbers:
            numeric = is_number(cells, decimal)
            self.numbers[decimal] += _count(numeric)
            self.strays[decimal] = self.strays[decimal] or _first(cells, pc.invert(numeric), start)
        commas = cells.filter(has_comma := pc.and_(numeric, pc.match_substring(cells, ",")))
        if len(commas):
            self.first_comma = self.first_comma or _first(cells, has_comma, start)
            self.commas_may_be_thousands &= _count(_matching(commas, _THOUSANDS)) == len(commas)
        self.has_codes = self.has_codes or bool(_count(_matching(cells, _CODE)))
        self.booleans = self.booleans and _count(pc.is_in(cells, pa.array(_BOOLEANS))) == present
        self.integers = self.integers and _count(_matching(cells, _INTEGER, ".,")) == present
        if self.integers:
            try:
                to_integers(cells)
            except pa.ArrowInvalid:
                self.has_codes = True

    @property
    def has_decimal_commas(self) -> bool:
        return self.first_comma is not None and self.numbers[","] > max(self.numbers["."], self.present // 2)

    def type(self, decimal: str) -> ColumnType:
        if not self.present:
            return "empty"
        if self.numbers[decimal] == self.present and not self.has_codes:
            return "integer" if self.integers else "number"
        return "boolean" if self.booleans else "text"

    def stray(self, decimal: str) -> Cell | None:
        return self.strays[decimal] if 2 * max(self.numbers.values()) >= self.present else None
