"""CSV and TSV. DuckDB finds the dialect and splits the rows; every cell comes as text and is typed by its column."""

import csv
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import IO, Any

import duckdb
import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from vicino.arrays import Floats
from vicino.errors import InvalidError, UnreadableError, quoted
from vicino.files.formats.cells import MISSING_MARKS, Survey, is_number, to_integers, to_numbers, without_marks
from vicino.files.formats.header import Record, find_heading
from vicino.files.formats.text import encoding_of, lines_of
from vicino.files.scratch import path_of, scratch_file
from vicino.files.source import NUMBER_TYPES, Checkpoint, Chunk, Column, Source, rows_per_chunk
from vicino.messages.tables import ImportOptions

_SAMPLE_ROWS, _MAX_ROW_BYTES = 100, 4 << 20
_DUCKDB: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "memory_limit": "1GB",
    "temp_directory": "",
    "threads": 1,
}
# The first mode goes by the first line, which tells semicolons from decimal commas. The second looks below a title.
_SNIFF_MODES = ("ignore_errors", "null_padding")
_SNIFF = """SELECT Delimiter, len(Columns)
    FROM sniff_csv(?, header = false, quote = '"', comment = '', compression = 'none', all_varchar = true, {} = true)"""
_TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}
_READING: dict[str, Any] = {
    "auto_detect": False,
    "header": False,
    "quotechar": '"',
    "escapechar": '"',
    "compression": "none",
    "strict_mode": True,
    "max_line_size": _MAX_ROW_BYTES,
    "buffer_size": 2 * _MAX_ROW_BYTES,
}
csv.field_size_limit(_MAX_ROW_BYTES)


def _json_or_text(text: str | None) -> Any:
    if text and text[0] in "[{":
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(text)
    return text


class _Rows(Chunk):
    source: "DelimitedSource"

    def __init__(self, source: "DelimitedSource", start: int, cells: list[Any]) -> None:
        super().__init__(source, start, len(cells[0]))
        self._cells = cells

    def present(self, at: int) -> Any:
        return without_marks(self._cells[at], self.source.marks)

    def values(self, column: Column) -> list[Any]:
        cells = self.present(column.at)
        if column.type in ("vector", "json"):
            return [_json_or_text(text) for text in cells.to_pylist()]
        if column.type in NUMBER_TYPES:
            cells = to_integers(cells) if column.type == "integer" else to_numbers(cells, self.source.decimal)
        return list((cells.cast("bool") if column.type == "boolean" else cells).to_pylist())

    def spellings(self, column: Column, verbatim: bool = False) -> list[Any]:
        if verbatim:
            return [text or None for text in self._cells[column.at].to_pylist()]
        return [text and unicodedata.normalize("NFC", text) for text in self.present(column.at).to_pylist()]

    def numbers(self, column: Column) -> Floats:
        cells, decimal = self.present(column.at), self.source.decimal
        if column.type not in NUMBER_TYPES and (item := pc.index(is_number(cells, decimal), False).as_py()) >= 0:
            expected = f"a number with the decimal mark {decimal!r}; see the options decimal and na"
            raise self.refusal(item, column, cells[item].as_py(), expected)
        return np.asarray(to_numbers(cells, decimal).to_numpy(zero_copy_only=False))


class DelimitedSource(Source):
    has_untyped_cells = True

    def __init__(
        self, file: IO[bytes], options: ImportOptions, folder: Path, resources: ExitStack, checkpoint: Checkpoint
    ) -> None:
        super().__init__()
        self._file, self._checkpoint, self.marks = file, checkpoint, options.na or MISSING_MARKS
        self._encoding = options.encoding or encoding_of(file, self.warnings)
        self._duckdb = resources.enter_context(duckdb.connect(config=_DUCKDB))
        given = options.delimiter or ("tab" if options.format == "tsv" else None)
        self._delimiter = "\t" if given in ("tab", "\\t") else given or self._sniff(folder, options.skip or 0)
        records = list(islice(self._records(options.skip or 0), _SAMPLE_ROWS))
        self._heading = find_heading(records, options, self.warnings)
        if not given:
            self._check_delimiter(records)
        # DuckDB wants UTF-8 and one kind of line end.
        self._data = resources.enter_context(scratch_file(folder))
        self._data.writelines(line.encode() for line in self._lines(self._heading.lines_above_data))
        # DuckDB can drop all that follows an unclosed quote without a word, so a last row shows that it got through.
        self._end = secrets.token_hex(16)
        self._data.write(f'\n"{self._end}"{self._delimiter * (len(self._heading.names) - 1)}\n'.encode())
        self._survey(options.decimal)

    def _lines(self, skipped: int) -> Iterator[str]:
        for line in islice(lines_of(self._file, self._encoding), skipped, None):
            yield "\n" if line.isspace() else line

    def _sniff(self, folder: Path, skipped: int) -> str:
        with scratch_file(folder) as sample:
            sample.writelines(line.encode() for line in islice(self._lines(skipped), _SAMPLE_ROWS))
            for mode in _SNIFF_MODES:
                with suppress(duckdb.Error):
                    delimiter, width = self._duckdb.execute(_SNIFF.format(mode), [path_of(sample)]).fetchall()[0]
                    if width > 1:
                        return str(delimiter)
        # With the usual delimiter, reading names any line that is at fault.
        return ","

    def _check_delimiter(self, records: list[Record]) -> None:
        """In a file of `1,5;2,5` either mark makes even rows."""
        table = [record for record in records if record.line >= self._heading.lines_above_data]
        for rival in ";\t":
            if table and all(rival in "".join(record.cells) for record in table):
                raise InvalidError(
                    f"line {table[0].line}: its cells may be separated by {self._delimiter!r} or by {rival!r}; "
                    "give the option delimiter"
                )

    def _records(self, skipped: int, strict: bool = False) -> Iterator[Record]:
        """The rows that are not empty, with their line numbers, which DuckDB does not give."""
        reader = csv.reader(self._lines(skipped), delimiter=self._delimiter, skipinitialspace=True, strict=strict)
        line = skipped + 1
        try:
            for cells in reader:
                record = Record(line, skipped + reader.line_num, [cell.strip() for cell in cells])
                line = record.last_line + 1
                if any(record.cells):
                    yield record
        except csv.Error as error:
            raise UnreadableError(f"line {line}: a quote is not closed, or has text after it ({error})") from None

    def row_name(self, row: int) -> str:
        record = next(islice(self._records(self._heading.lines_above_data), row, None), None)
        return f"line {record.line}" if record else super().row_name(row)

    def _ragged(self, record: Record, width: int) -> InvalidError:
        return InvalidError(
            f"line {record.line}: has {len(record.cells)} cells, from {quoted(record.cells[0])} on; expected {width}, "
            f"separated by {self._delimiter!r}; correct the line, or see the options delimiter and skip"
        )

    def _batches(self) -> Iterator[_Rows]:
        width, start = len(self._heading.names), 0
        columns = {f"c{at}": "VARCHAR" for at in range(width)}
        try:
            table = self._duckdb.read_csv(path_of(self._data), delimiter=self._delimiter, columns=columns, **_READING)
            for batch in table.to_arrow_reader(rows_per_chunk(2 * width)):
                self._checkpoint()
                cells = [pc.utf8_trim_whitespace(column).fill_null("") for column in batch.columns]
                filled = reduce(pc.or_, (pc.not_equal(column, "") for column in cells))
                is_end = pc.equal(cells[0], self._end)
                filled = pc.and_not(filled, is_end)
                if filled.true_count:
                    yield _Rows(self, start, [column.filter(filled) for column in cells])
                    start += filled.true_count
                if is_end.true_count:
                    return
            reason = "a quote is not closed"
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            reason = " ".join(str(error).partition("Possible")[0].split())[:300]
        for record in self._records(self._heading.lines_above_data, strict=True):
            if len(record.cells) != width:
                raise self._ragged(record, width)
        raise UnreadableError(f"the rows below the header cannot be read: {reason}")

    def _survey(self, decimal: str | None) -> None:
        heading = self._heading
        surveys, self.rows = [Survey() for _ in heading.names], 0
        first_cells: list[Any] = [None] * len(surveys)
        last_row_start = ""
        for rows in self._batches():
            for at, survey in enumerate(surveys):
                survey.add(cells := rows.present(at), rows.start)
                if first_cells[at] is None and survey.present:
                    first_cells[at] = _json_or_text(cells.drop_null()[0].as_py())
            self.rows, last_row_start = self.rows + rows.size, rows.present(0)[-1].as_py() or ""
        if last_row_start.casefold().rstrip(":") in _TOTALS:
            self.warnings.append(
                f"the last row starts with {quoted(last_row_start)}; remove it if it sums up the others"
            )
        if any(survey.present for survey in surveys[heading.named :]):
            raise self._ragged(next(self._records(heading.lines_above_data)), heading.named)
        names = [name or f"column{at + 1}" for at, name in enumerate(heading.names)]
        self.decimal = decimal or self._decimal_mark(names, surveys)
        self.columns = []
        for at, (survey, first) in enumerate(zip(surveys, first_cells, strict=True)):
            kind = survey.type(self.decimal)
            if isinstance(first, dict):
                kind = "json"
            elif isinstance(first, list):
                kind = "vector" if first and set(map(type, first)) <= {int, float} else "json"
            # A separator at the end of each row makes a column with no name and no values.
            if heading.names[at] or survey.present:
                self.columns.append(Column(at, names[at], kind, self.rows - survey.present, survey.stray(self.decimal)))

    def _decimal_mark(self, names: list[str], surveys: list[Survey]) -> str:
        with_commas = {name: survey for name, survey in zip(names, surveys, strict=True) if survey.has_decimal_commas}
        if not with_commas:
            return "."
        name, survey = next(iter(with_commas.items()))
        if survey.first_comma and all(other.commas_may_be_thousands for other in with_commas.values()):
            row, text = survey.first_comma
            raise InvalidError(
                f"{self.row_name(row)}, column {quoted(name)}: the comma in {quoted(text)} may mark decimals or "
                "thousands; give decimal=, for decimals, or else save the numbers without separators"
            )
        return ","

    def chunks(self) -> Iterator[Chunk]:
        return self._batches()
