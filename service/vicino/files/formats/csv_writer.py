"""Writing CSV that a spreadsheet opens as it was meant, and in which it runs nothing."""

import codecs
import csv
import io
from collections.abc import Iterable
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def _defused(cell: Any) -> Any:
    """A spreadsheet shows a cell that starts with an apostrophe as text."""
    if isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r", "\n"))):
        return f"'{cell}"
    return cell


def csv_rows(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    # Text is always quoted, so that a spreadsheet that splits at semicolons finds no new cell within it.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_defused, row) for row in rows)
    return text.getvalue().encode()


def csv_header(names: list[str]) -> bytes:
    # Excel takes a file without the byte-order mark for Windows-1252.
    return codecs.BOM_UTF8 + csv_rows([names])
