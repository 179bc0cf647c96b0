"""Where a delimited file's table begins, and what its columns are called."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

from vicino.errors import InvalidError, quoted
from vicino.files.formats.cells import is_number
from vicino.files.source import check_width
from vicino.messages.tables import ImportOptions


class Record(NamedTuple):
    """A row's trimmed cells, with the first and the last line that it stands on."""

    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def numbers(self) -> list[str]:
        cells = pa.array(self.cells, pa.string())
        return list(cells.filter(is_number(cells)).to_pylist())


@dataclass(frozen=True)
class Heading:
    """`names` has an entry for each column, empty where the file gives none; the header had `named` cells."""

    names: list[str]
    named: int
    lines_above_data: int


def _counts_up(numbers: list[str]) -> bool:
    """As the column names 1, 2, 3 or 2019, 2020, 2021 do."""
    if len(numbers) < 3 or not all(number.isdigit() and len(number) < 10 for number in numbers):
        return False
    return all(int(after) == int(before) + 1 for before, after in pairwise(numbers))


def _is_named_by(options: ImportOptions, record: Record) -> bool:
    given = [options.id, options.label, options.target, options.vector, *options.features, *options.categories]
    words = {cell.casefold() for cell in set(record.filled) - set(record.numbers)}
    return any(name and name.casefold() in words for name in [*given, *options.metadata, *options.ignore])


def _reads_as_header(record: Record, options: ImportOptions) -> bool:
    return not record.numbers or _counts_up(record.numbers) or _is_named_by(options, record)


def _titles(records: list[Record], width: int, options: ImportOptions) -> int:
    """How many sparse rows stand above a full header."""
    full = max(len(record.filled) for record in records)
    for at, record in enumerate(records):
        if len(record.cells) >= width - (width > 3) and len(record.filled) > full // 2:
            if not at:
                return 0
            is_sparse_header = len(records[0].cells) == width and _is_named_by(options, records[0])
            return at if _reads_as_header(record, options) and not is_sparse_header else 0
    return 0


def find_heading(records: list[Record], options: ImportOptions, warnings: list[str]) -> Heading:
    """From the first rows that are not empty."""
    if not records:
        raise InvalidError("the file has no rows" + (f" after the {options.skip} skipped" if options.skip else ""))
    width = max(Counter(len(record.cells) for record in records).items(), key=lambda use: (use[1], use[0]))[0]
    titles = _titles(records, width, options) if options.skip is None and options.header is not False else 0
    first = records[titles]
    if titles:
        warnings.append(
            f"the header is on line {first.line}, and the text above it was skipped, from {quoted(records[0].filled)} "
            "on; if that is wrong, give the option skip"
        )
    has_header = _reads_as_header(first, options) if options.header is None else options.header
    if options.header is None and first.numbers and not _is_named_by(options, first):
        reading = "the header; if it is data, give header=false"
        if not has_header:
            reading = "data, with the columns named column1 and so on; if it is the header, give header=true"
        warnings.append(f"line {first.line} holds numbers and was read as {reading}")
    names = [unicodedata.normalize("NFC", cell) for cell in first.cells] if has_header else []
    while len(names) > width and not names[-1]:
        names.pop()
    check_width(max(width, len(names)))
    padding = [""] * (width - len(names))
    return Heading(names + padding, len(names) or width, first.last_line if has_header else first.line - 1)
