"""CSV, TSV and whitespace tables. DuckDB finds the delimiter, and Python's `csv` splits the rows."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, product

import duckdb

from vicino.errors import InvalidError, UnreadableError
from vicino.files.formats.header import SAMPLE_ROWS, Heading, Record, find_heading, sample_of, usual_width
from vicino.files.formats.table import TextTable
from vicino.files.formats.text import DUCKDB_CONFIG, MAX_LINE_CHARACTERS, encoding_of, lines_of
from vicino.files.scratch import path_of, scratch_file
from vicino.files.source import Source, Upload

_WHITESPACE = "whitespace"
# The first mode goes by the first line, which tells semicolons from decimal commas. The second looks below a title.
_SNIFF_MODES = ("ignore_errors", "null_padding")
_SNIFF = """SELECT Delimiter
    FROM sniff_csv(?, header = false, quote = ?, comment = '', compression = 'none', all_varchar = true, {} = true)"""
csv.field_size_limit(MAX_LINE_CHARACTERS)


def _with_bare_header(lines: Iterator[str]) -> Iterator[str]:
    """numpy.savetxt puts "# " before the header. A row that was commented out keeps its mark, so it is never data."""
    is_above_data = True
    for line in lines:
        is_above_data = is_above_data and line[0] in "#\n"
        yield re.sub(r"^# +(?![-+. 0-9])", "", line) if is_above_data else line


@dataclass(frozen=True)
class _Reading:
    """One way to split the file into cells. Without a `quote`, quotes are plain text."""

    upload: Upload
    encoding: str
    delimiter: str
    quote: str | None

    def lines(self) -> Iterator[str]:
        return islice(lines_of(self.upload.file, self.encoding), self.upload.options.skip, None)

    def records(self) -> Iterator[Record]:
        lines, delimiter = self.lines(), self.delimiter
        if delimiter == _WHITESPACE:
            lines = _with_bare_header(line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
            delimiter = " "
        elif self.quote and delimiter != " ":
            # `csv` takes no spaces between a closing quote, which is the last of an odd run, and the delimiter.
            quote, padded = re.escape(self.quote), f"{self.quote} "
            padding = re.compile(rf"(?<!{quote})({quote}(?:{quote}{quote})*+) ++(?={re.escape(delimiter)}|\r|$)")
            lines = (padding.sub(r"\1", line) if padded in line else line for line in lines)
        reader = csv.reader(lines, delimiter=delimiter, quotechar=self.quote, skipinitialspace=True, strict=True)
        line = first_line = (self.upload.options.skip or 0) + 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield Record(line, cells)
                line = first_line + reader.line_num
        except csv.Error as error:
            raise UnreadableError(
                f"line {line}: a quote is not closed, or has text after it ({error}); "
                "correct it, give quote=none if quotes are plain text, or give the format if it is not a table"
            ) from None

    def heading(self) -> Heading:
        return find_heading(self.records(), self.upload.options, has_row_names=self.is_plain_table)

    @property
    def is_plain_table(self) -> bool:
        """Programs write tabs and spaces between cells with no rule for quotes, where CSV has one."""
        return self.delimiter in ("\t", _WHITESPACE)

    def even_rows(self) -> int:
        """How many rows the table has, or 0 where they do not all fit."""
        rows = 0
        with suppress(InvalidError, UnreadableError):
            heading = self.heading()
            for record in islice(self.records(), heading.above, None):
                self.upload.checkpoint()
                if not record.fits(len(heading.names)):
                    return 0
                rows += 1
            return rows
        return 0

    def sample(self) -> list[Record]:
        """The first rows, for judging the delimiter whatever the quotes turn out to mean."""
        with suppress(UnreadableError):
            return sample_of(self.records())
        return sample_of(replace(self, quote=None).records())


def _sniffed(reading: _Reading) -> Iterator[str]:
    with scratch_file(reading.upload.folder) as sample, duckdb.connect(config=DUCKDB_CONFIG) as database:
        lines = (line.rstrip("\r\n") for line in reading.lines() if line.strip())
        sample.write("\n".join(islice(lines, SAMPLE_ROWS)).encode() + b"\n")
        for quote, mode in product([reading.quote or "", ""], _SNIFF_MODES):
            with suppress(duckdb.Error):
                yield database.execute(_SNIFF.format(mode), [path_of(sample), quote]).fetchall()[0][0]


def _is_even(sample: list[Record]) -> bool:
    return len({len(record.cells) for record in sample}) == 1


def _with_delimiter(reading: _Reading) -> _Reading:
    for delimiter in chain(_sniffed(reading), ","):
        candidate = replace(reading, delimiter=delimiter)
        if delimiter != reading.quote and usual_width(sample := candidate.sample()) > 1:
            # In a file of `1,5;2,5` either mark makes even rows.
            for rival in ";\t":
                if all(rival in "".join(record.cells) for record in sample):
                    # Sentences between tabs have commas too, but not equally many in each row.
                    other = replace(reading, delimiter=rival)
                    if not _is_even(sample) and _is_even(other.sample()):
                        return other
                    raise InvalidError(
                        f"line {sample[0].line}: its cells may be separated by {delimiter!r} or by {rival!r}; "
                        "give the option delimiter"
                    )
            return candidate
    if reading.upload.options.text:
        return replace(reading, delimiter=",")
    # A single column of phrases has spaces too, but uneven rows and few numbers.
    spaced = replace(reading, delimiter=_WHITESPACE)
    sample = spaced.sample()
    if usual_width(sample) > 1 and (_is_even(sample) or (sample[-1].numbers and usual_width(sample[:1]) > 1)):
        return spaced
    return replace(reading, delimiter=",")


def _with_quote(quoted: _Reading) -> _Reading:
    """Whether quotes enclose cells. A plain one can swallow the lines up to the next, and leave even rows."""
    separator = r"\s" if quoted.delimiter == _WHITESPACE else re.escape(quoted.delimiter)
    opening = re.compile(rf'(^|{separator}) *"')
    if not any('"' in line and opening.search(line) for line in quoted.lines()):
        return quoted
    literal = replace(quoted, quote=None)
    if not (literal_rows := literal.even_rows()):
        return quoted
    rows, warnings = quoted.even_rows(), quoted.upload.warnings
    if literal_rows > rows and quoted.is_plain_table:
        warnings.append(f'quotes were read as plain text, for {literal_rows} rows; if they enclose cells, give quote="')
        return literal
    if rows and (literal_rows > rows or quoted.is_plain_table):
        warnings.append(
            f"quotes were read as enclosing cells, for {rows} rows; if they are plain text, give quote=none "
            f"for {literal_rows} rows"
        )
    return quoted


def read_delimited(upload: Upload) -> Source:
    options = upload.options
    delimiter = options.delimiter or ("tab" if options.format == "tsv" else "")
    quote = None if options.quote == "none" else options.quote or '"'
    if delimiter == quote:
        raise InvalidError(f"quote: got {quote!r}, which is the delimiter too")
    reading = _Reading(upload, encoding_of(upload), "\t" if delimiter in ("tab", "\\t") else delimiter, quote)
    reading = reading if delimiter else _with_delimiter(reading)
    reading = reading if options.quote else _with_quote(reading)
    return TextTable(upload, reading.records, reading.heading(), repr(reading.delimiter))
