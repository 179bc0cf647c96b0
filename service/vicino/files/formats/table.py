"""A table whose cells come as text, from a delimited file or a sheet. Each cell is typed by its whole column."""

import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json

from vicino.arrays import Floats
from vicino.errors import InvalidError, quoted
from vicino.files.formats.cells import Notation, Survey, to_integers, without_marks
from vicino.files.formats.header import Heading, Record
from vicino.files.formats.records import type_of
from vicino.files.scratch import path_of, scratch_file
from vicino.files.source import NUMBER_TYPES, Chunk, Column, Source, Upload, batched
from vicino.json_values import json_value
from vicino.messages.tables import MISSING_MARKS

_TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}


def _json_or_text(text: str | None) -> Any:
    if text and text[0] in "[{":
        with suppress(ValueError):
            return json_value(from_json(text)) if "NaN" in text else from_json(text)
    return text


class _Rows(Chunk):
    source: "TextTable"

    def __init__(self, source: "TextTable", cells: Any, width: int) -> None:
        """`cells` holds the rows one after another."""
        super().__init__(source, len(cells) // width)
        self._cells, self._width = cells, width
        self.present = without_marks(self._cells, source.upload.options.na or MISSING_MARKS)

    def _of(self, column: Column, cells: Any) -> Any:
        return cells.take(np.arange(column.at, len(cells), self._width))

    def values(self, column: Column) -> list[Any]:
        cells = self._of(column, self.present)
        if column.type in ("vector", "json"):
            return [_json_or_text(text) for text in cells.to_pylist()]
        if column.type in NUMBER_TYPES:
            numerals = self.source.notation.numerals(cells)
            cells = to_integers(numerals) if column.type == "integer" else numerals.cast(pa.float64())
        return list((cells.cast("bool") if column.type == "boolean" else cells).to_pylist())

    def spellings(self, column: Column, verbatim: bool = False) -> list[Any]:
        if verbatim:
            return [text or None for text in self._of(column, self._cells).to_pylist()]
        return [text and unicodedata.normalize("NFC", text) for text in self._of(column, self.present).to_pylist()]

    def numbers(self, column: Column) -> Floats:
        cells, notation = self._of(column, self.present), self.source.notation
        numerals = notation.numerals(cells)
        if numerals.null_count > cells.null_count:
            item = pc.index(pc.and_(cells.is_valid(), numerals.is_null()), True).as_py()
            expected = f"a number with the decimal mark {notation.decimal!r}; see the options decimal and na"
            raise self.refusal(item, column, cells[item].as_py(), expected)
        return np.asarray(numerals.cast(pa.float64()).to_numpy(zero_copy_only=False))


class TextTable(Source):
    """`records` reads the file anew at each call. `separator` names the delimiter, and is None for a sheet."""

    has_untyped_cells = True

    def __init__(
        self, upload: Upload, records: Callable[[], Iterator[Record]], heading: Heading, separator: str | None
    ) -> None:
        super().__init__(upload)
        self._records, self._heading, self._separator = records, heading, separator
        self._names = [name or f"column{at + 1}" for at, name in enumerate(heading.names)]
        self.warnings += heading.warnings
        self._copy = upload.resources.enter_context(scratch_file(upload.folder))
        self._write_copy()
        decimal = upload.options.decimal
        survey = self._survey(Notation(decimal, grouped=True) if decimal else Notation())
        if not decimal and (shown := self._notation_shown(survey)) != self.notation:
            survey = self._survey(shown)
        self.rows, self.columns = survey.rows, []
        first_named = next((at for at, name in enumerate(heading.names) if name), 0)
        for at, name in enumerate(self._names):
            kind, present = survey.type(at), int(survey.counts["present"][at])
            if kind == "text":
                kind = type_of(_json_or_text(survey.first["present", at][1]))
            # A separator at the end of each row makes a column with no name and no values.
            if heading.names[at] or present:
                missing, is_corner = self.rows - present, at < first_named
                self.columns.append(Column(at, name, kind, missing, survey.stray(at), is_corner=is_corner))

    def _write_copy(self) -> None:
        """Splitting the rows is the slow part, so it is done once, and every later pass reads Arrow's copy of them."""
        last_start = ""
        with pa.ipc.new_stream(self._copy, pa.schema({"cells": pa.string()})) as writer:
            # A cell takes about four times the memory as a Python string that it does as a number.
            for rows in batched(self._rows(), 4 * len(self._names)):
                self.upload.checkpoint()
                cells, last_start = pa.array(list(chain.from_iterable(rows)), pa.string()), rows[-1][0].strip()
                writer.write_batch(pa.record_batch({"cells": pc.utf8_trim_whitespace(cells)}))
        if last_start.casefold().rstrip(":") in _TOTALS:
            self.warnings.append(f"the last row starts with {quoted(last_start)}; remove it if it sums up the others")

    def _survey(self, notation: Notation) -> Survey:
        self.notation, survey = notation, Survey(len(self._names), notation)
        for rows in self._read():
            self.upload.checkpoint()
            survey.add(rows.present)
        return survey

    def _notation_shown(self, survey: Survey) -> Notation:
        """A comma that may separate thousands wherever it stands is refused. Such a point is read, with a warning."""
        telling = next((text for (trait, _), (_, text) in survey.first.items() if trait == "both marks"), None)
        if telling and self._separator:
            decimal = telling.rstrip("0123456789")[-1]
            self.warnings.append(f"numbers were read as {quoted(telling)} is written; see the option decimal")
            return Notation(decimal, grouped=True)
        with_commas, counts = survey.with_decimal_commas(), survey.counts
        mark, trait = (",", "comma") if len(with_commas) else (".", "fraction")
        marked = with_commas if len(with_commas) else np.flatnonzero(counts[trait])
        if len(marked) and (counts["thousands"][marked] >= counts[trait][marked]).all():
            row, text = survey.first[trait, int(marked[0])]
            doubt = (
                f"{self.row_name(row)}, column {quoted(self._names[marked[0]])}: the {mark!r} in {quoted(text)} may "
                "mark decimals or thousands; give the decimal mark, as decimal=, or decimal=."
            )
            if mark == ",":
                raise InvalidError(doubt)
            if self._separator:
                self.warnings.append(f"{doubt} (it was read as decimals)")
        return Notation(mark)

    def _rows(self) -> Iterator[tuple[list[str], int]]:
        width = len(self._names)
        for record in islice(self._records(), self._heading.above, None):
            if not record.fits(width):
                raise InvalidError(
                    f"line {record.line}: has {len(record.cells)} cells, from {quoted(record.cells[0])} on; expected "
                    f"{width}, separated by {self._separator}; correct the line, or see the options delimiter, quote "
                    "and skip"
                )
            yield record.cells[:width], len("".join(record.cells))

    def _read(self) -> Iterator[_Rows]:
        with pa.OSFile(path_of(self._copy)) as copy:
            yield from (_Rows(self, batch["cells"], len(self._names)) for batch in pa.ipc.open_stream(copy))

    def row_name(self, row: int) -> str:
        line = next(islice(self._records(), self._heading.above + row, None)).line
        return f"line {line}" if self._separator else f"row {line}"
