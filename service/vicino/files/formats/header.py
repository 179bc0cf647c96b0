"""Where a table of text cells begins, and what its columns are called."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

import pyarrow as pa

from vicino.errors import InvalidError, quoted
from vicino.files.formats.cells import is_number
from vicino.files.source import check_width
from vicino.messages.tables import ReadOptions

SAMPLE_ROWS = 100
_FIELD_NAMES = {"id", "label", "vector", "text"}


class Record(NamedTuple):
    """A row that is not empty, with the line that it starts on."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def numbers(self) -> list[str]:
        cells = pa.array(self.cells, pa.string())
        return list(cells.filter(is_number(cells)).to_pylist())

    def fits(self, width: int) -> bool:
        """Separators at the end of a row do no harm."""
        return len(self.cells) == width or (len(self.cells) > width and not "".join(self.cells[width:]).strip())


class Heading(NamedTuple):
    """`names` has an entry for each column, empty where the file gives none. `above` records precede the data."""

    names: list[str]
    above: int
    warnings: list[str]


def sample_of(records: Iterable[Record]) -> list[Record]:
    return [Record(line, [cell.strip() for cell in cells]) for line, cells in islice(records, SAMPLE_ROWS)]


def usual_width(sample: list[Record]) -> int:
    widths = Counter(len(record.cells) for record in sample)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _is_named_by(options: ReadOptions, record: Record) -> bool:
    given = [
        options.id,
        options.label,
        options.target,
        options.vector,
        options.text,
        options.sparse,
        options.expires_at,
    ]
    given += [*options.features, *options.categories, *options.metadata, *options.ignore]
    words = {cell.casefold() for cell in set(record.filled) - set(record.numbers)}
    return any(name and name.casefold() in words for name in given)


def _may_be_header(record: Record, options: ReadOptions) -> bool:
    """Column names are words, or count up as 2019, 2020, 2021 do, and as 0, 1 do beside a pandas index."""
    numbers = record.numbers
    is_serial = len(numbers) >= 3 - (not record.cells[0]) and all(n.isdigit() and len(n) < 10 for n in numbers)
    counts_up = is_serial and all(int(after) == int(before) + 1 for before, after in pairwise(numbers))
    return not numbers or counts_up or _is_named_by(options, record)


def _titles(sample: list[Record], width: int, options: ReadOptions) -> int:
    """How many comments stand above the table, and how many sparse rows above a full header."""
    comments = len(list(takewhile(lambda record: record.cells[0][:1] == "#" and not record.fits(width), sample)))
    rest = sample[comments:]
    full = max(len(record.filled) for record in rest)
    is_sparse_header = len(rest[0].cells) == width and _is_named_by(options, rest[0])
    for at, record in enumerate([] if is_sparse_header else rest):
        if len(record.cells) >= width - (width > 3) and len(record.filled) > full // 2:
            return comments + (at if _may_be_header(record, options) else 0)
    return comments


def _guess_header(first: Record, rest: list[Record], options: ReadOptions) -> tuple[bool, bool]:
    """Whether the first row is the header, and whether that is sure."""
    if _is_named_by(options, first):
        return True, True
    if first.numbers:
        return _may_be_header(first, options), False
    if any(record.numbers for record in rest) or _FIELD_NAMES & set(map(str.casefold, first.cells)):
        return True, True
    # In a table of words alone, values come again in their column, and names do not.
    below = {cell for record in rest if record.cells != first.cells for cell in enumerate(record.cells) if cell[1]}
    return 2 * len(below.intersection(enumerate(first.cells))) < len(first.filled), False


def find_heading(records: Iterable[Record], options: ReadOptions, has_row_names: bool = False) -> Heading:
    """`has_row_names` says that a header may lack the first column, as R writes it."""
    if not (sample := sample_of(records)):
        raise InvalidError("the file has no rows" + (f" after the {options.skip} skipped" if options.skip else ""))
    width, warnings = usual_width(sample), []
    titles = _titles(sample, width, options) if options.skip is None and options.header is not False else 0
    first, *rest = sample[titles:]
    if titles:
        warnings.append(
            f"the table starts on line {first.line}, and the text above it was skipped, from "
            f"{quoted(sample[0].filled)} on; if that is wrong, give the option skip"
        )
    has_header, is_sure = _guess_header(first, rest, options) if options.header is None else (options.header, True)
    if not is_sure:
        reading = "the header; if it is data, give header=false"
        if not has_header:
            reading = "data, with the columns named column1 and so on; if it is the header, give header=true"
        warnings.append(f"line {first.line} was read as {reading}")
    names = [unicodedata.normalize("NFC", cell) for cell in first.cells] if has_header else [""] * width
    while len(names) > width and not names[-1]:
        names.pop()
    if has_row_names and len(names) == width - 1 and not all(record.fits(len(names)) for record in rest):
        names.insert(0, "")
    check_width(len(names))
    return Heading(names, titles + has_header, warnings)
