"""Files of objects with typed values, each a point or a flat record: JSON Lines and JSON arrays."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from pydantic_core import from_json

from vicino.errors import InvalidError, UnreadableError, quoted
from vicino.files.formats.text import DUCKDB_CONFIG, encoding_of, lines_of
from vicino.files.scratch import path_of, scratch_file
from vicino.files.source import Chunk, Column, Source, Upload, batched, check_width
from vicino.json_values import json_value
from vicino.messages.tables import ColumnType

_TYPES: dict[type, ColumnType] = {int: "integer", float: "number", bool: "boolean", str: "text"}
_AS_RECORDS = "expected an array of objects, or one on each line; with pandas, save it by to_json(orient='records')"


class Entry(NamedTuple):
    """A record, with where a person finds it and the length of its text."""

    place: str
    length: int
    fields: dict[str, Any]


def type_of(value: object) -> ColumnType:
    if isinstance(value, list) and value and type(value[0]) in (int, float):
        return "vector"
    return _TYPES.get(type(value), "json")


def _common_type(types: Counter[ColumnType]) -> ColumnType:
    if len(types) < 2:
        return next(iter(types), "empty")
    if types.keys() == {"integer", "number"}:
        return "number"
    return "vector" if "vector" in types else "json" if "json" in types else "text"


def _cells(fields: dict[str, Any]) -> Iterator[tuple[tuple[str, bool], Any]]:
    """Each value under its name, and whether it stands within `features`."""
    for name, value in fields.items():
        if name == "features" and isinstance(value, dict):
            yield from (((feature, True), cell) for feature, cell in value.items())
        else:
            yield (name, False), value


class _Records(Chunk):
    def __init__(self, source: Source, records: list[dict[str, Any]]) -> None:
        super().__init__(source, len(records))
        self._records = records

    def values(self, column: Column) -> list[Any]:
        holders = (record.get("features") for record in self._records) if column.in_features else self._records
        values = [holder.get(column.name) if isinstance(holder, dict) else None for holder in holders]
        marks = self.source.upload.options.na
        return [None if value in marks else value for value in values] if marks else values


class RecordSource(Source):
    """`entries` reads the file anew at each call."""

    def __init__(self, upload: Upload, entries: Callable[[], Iterator[Entry]]) -> None:
        super().__init__(upload)
        self._entries, self.rows, self.columns = entries, 0, []
        types: dict[tuple[str, bool], Counter[ColumnType]] = defaultdict(Counter)
        first_text: dict[tuple[str, bool], tuple[int, Any]] = {}
        for entry in entries():
            upload.checkpoint()
            for key, value in _cells(entry.fields):
                seen = types[key]
                if value is not None and value not in upload.options.na:
                    seen[type_of(value)] += 1
                    if isinstance(value, str | bool):
                        first_text.setdefault(key, (self.rows, value))
            check_width(len(types))
            self.rows += 1
        for at, (key, seen) in enumerate(types.items()):
            stray = first_text.get(key) if 2 * (seen["integer"] + seen["number"]) >= seen.total() else None
            self.columns.append(Column(at, key[0], _common_type(seen), self.rows - seen.total(), stray, key[1]))

    def row_name(self, row: int) -> str:
        return next(islice(self._entries(), row, None)).place

    def _read(self) -> Iterator[Chunk]:
        rows = ((entry.fields, entry.length) for entry in self._entries())
        return (_Records(self, records) for records in batched(rows, len(self.columns)))


def _json_entry(place: str, text: str, expected: str) -> Entry:
    # Unlike orjson, this parser takes the NaN that Python writes, and keeps every digit of a long integer.
    try:
        value = from_json(text)
    except ValueError as error:
        reason = str(error).replace("line 1 column", "character")
        raise UnreadableError(f"{place}: {reason}; expected {expected}") from None
    if type_of(value) == "vector":
        value = {"vector": value}
    if not isinstance(value, dict):
        raise InvalidError(f"{place}: got {quoted(value)}; expected {expected}")
    return Entry(place, len(text), json_value(value) if "NaN" in text else value)


def read_json_lines(upload: Upload) -> Source:
    encoding = encoding_of(upload)

    def entries() -> Iterator[Entry]:
        for number, line in enumerate(lines_of(upload.file, encoding), 1):
            if (text := line.rstrip()) == "{":
                raise UnreadableError(f"line {number}: starts an object that takes several lines; {_AS_RECORDS}")
            if text:
                yield _json_entry(f"line {number}", text, "one JSON object on each line")

    source = RecordSource(upload, entries)
    # pandas writes a whole frame as one object: of columns or rows by default, or with its parts "split".
    types = {column.name: column.type for column in source.columns}
    if source.rows == 1 and (set(types.values()) == {"json"} or types.keys() == {"columns", "index", "data"}):
        raise InvalidError(f"the file is one JSON object, with the keys {quoted(list(types))}; {_AS_RECORDS}")
    return source


def read_json_array(upload: Upload) -> Source:
    """DuckDB cuts the array into its elements, so that it is never in memory as a whole."""
    import duckdb

    utf8, last = upload.resources.enter_context(scratch_file(upload.folder)), ""
    for piece in lines_of(upload.file, encoding_of(upload), split_long=True):
        utf8.write(piece.encode())
        last = piece.rstrip()[-1:] or last
    # DuckDB does not notice a file that was cut off after a comma.
    if last != "]":
        raise UnreadableError(f"the JSON array ends in {quoted(last)}, not in ']'; the file may be cut short")
    database = upload.resources.enter_context(duckdb.connect(config=DUCKDB_CONFIG))
    query = "FROM read_json_objects(?, format = 'array', compression = 'uncompressed')"

    def entries() -> Iterator[Entry]:
        try:
            with database.cursor() as cursor:
                for number, (text,) in enumerate(iter(cursor.execute(query, [path_of(utf8)]).fetchone, None), 1):
                    yield _json_entry(f"element {number}", text, "an object or a list of numbers")
        except duckdb.Error as error:
            reason = str(error).rpartition('", ')[2].strip()[:200]
            raise UnreadableError(f"the file is not a sound JSON array: {reason}") from None

    return RecordSource(upload, entries)
