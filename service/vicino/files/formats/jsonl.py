"""JSON Lines: an object on each line, either a point or a flat record."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import orjson

from vicino.errors import InvalidError, UnreadableError, quoted
from vicino.files.formats.text import encoding_of, lines_of
from vicino.files.source import CHUNK_VALUES, Checkpoint, Chunk, Column, Source, check_width, rows_per_chunk
from vicino.messages.tables import ColumnType

_Record = dict[str, Any]
_TYPES: dict[type, ColumnType] = {int: "integer", float: "number", bool: "boolean", str: "text"}


def _type_of(value: object) -> ColumnType:
    if isinstance(value, list) and value and type(value[0]) in (int, float):
        return "vector"
    return _TYPES.get(type(value), "json")


def _common_type(types: Counter[ColumnType]) -> ColumnType:
    if len(types) < 2:
        return next(iter(types), "empty")
    if types.keys() == {"integer", "number"}:
        return "number"
    return "vector" if "vector" in types else "json" if "json" in types else "text"


def _cells(record: _Record) -> Iterator[tuple[tuple[str, bool], Any]]:
    """Each value under its name, and whether it stands within `features`."""
    for name, value in record.items():
        if name == "features" and isinstance(value, dict):
            yield from (((feature, True), cell) for feature, cell in value.items())
        else:
            yield (name, False), value


class _Records(Chunk):
    def __init__(self, source: Source, start: int, records: list[_Record]) -> None:
        super().__init__(source, start, len(records))
        self._records = records

    def values(self, column: Column) -> list[Any]:
        holders = (record.get("features") for record in self._records) if column.in_features else self._records
        return [holder.get(column.name) if isinstance(holder, dict) else None for holder in holders]


class JsonLinesSource(Source):
    def __init__(self, file: IO[bytes], encoding: str | None, checkpoint: Checkpoint) -> None:
        super().__init__()
        self._file, self._checkpoint = file, checkpoint
        self._encoding = encoding or encoding_of(file, self.warnings)
        types: dict[tuple[str, bool], Counter[ColumnType]] = defaultdict(Counter)
        first_text: dict[tuple[str, bool], tuple[int, Any]] = {}
        self.rows = 0
        for _, _, record in self._records():
            for key, value in _cells(record):
                seen = types[key]
                if value is not None:
                    seen[_type_of(value)] += 1
                    if isinstance(value, str | bool):
                        first_text.setdefault(key, (self.rows, value))
            check_width(len(types))
            self.rows += 1
        self.columns = []
        for at, (key, seen) in enumerate(types.items()):
            stray = first_text.get(key) if 2 * (seen["integer"] + seen["number"]) >= seen.total() else None
            self.columns.append(Column(at, key[0], _common_type(seen), self.rows - seen.total(), stray, key[1]))

    def _records(self) -> Iterator[tuple[int, int, _Record]]:
        """Each object, after its line's number and length."""
        for number, line in enumerate(lines_of(self._file, self._encoding), 1):
            self._checkpoint()
            if line.isspace() or not line:
                continue
            try:
                record = orjson.loads(line)
            except orjson.JSONDecodeError as error:
                raise UnreadableError(
                    f"line {number}, character {error.pos + 1}: {error.msg}; expected one JSON object on each line"
                ) from None
            if not isinstance(record, dict):
                raise InvalidError(f"line {number}: got {quoted(record)}; expected one JSON object on each line")
            yield number, len(line), record

    def row_name(self, row: int) -> str:
        return f"line {next(islice(self._records(), row, None))[0]}"

    def chunks(self) -> Iterator[Chunk]:
        start, characters, most = 0, 0, rows_per_chunk(len(self.columns))
        records: list[_Record] = []
        for _, length, record in self._records():
            records.append(record)
            characters += length
            if len(records) == most or characters >= 4 * CHUNK_VALUES or start + len(records) == self.rows:
                yield _Records(self, start, records)
                start, characters, records = start + len(records), 0, []
