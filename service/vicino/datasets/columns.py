"""One filterable field as typed arrays, read out of the attribute records once and extended as they grow."""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import orjson

from vicino.arrays import Array, Growing, Ints, objects
from vicino.store.records import Attributes

Kind = Literal["int", "float", "str", "bool", "null", "present"]
_DTYPES: dict[Kind, Any] = {
    "int": np.int64,
    "float": np.float64,
    "str": np.int32,
    "bool": np.bool_,
    "null": np.bool_,
    "present": np.bool_,
}
_KINDS: dict[type, Kind] = {int: "int", float: "float", str: "str", bool: "bool", type(None): "null"}
_RECORDS_PER_STEP = 2_048
_ABSENT = object()


@dataclass(frozen=True, slots=True)
class Entries:
    """The values of one type, each with its record's number, in ascending order of that."""

    records: Growing
    values: Growing

    def between(self, start: int, stop: int) -> tuple[Ints, Array]:
        """The entries of these records, numbered from `start`."""
        records = self.records.values
        first, last = records.searchsorted(np.array([start, stop], np.int32))
        return records[first:last] - start if start else records[first:last], self.values.values[first:last]


def _values_at(value: Any, path: str) -> Iterator[Any]:
    """What a dotted path leads to, through lists too. A key that holds dots is matched as it stands."""
    if isinstance(value, list):
        for element in value:
            yield from _values_at(element, path)
    elif isinstance(value, dict):
        first, dot, rest = path.partition(".")
        if path in value:
            yield value[path]
        elif dot and first in value:
            yield from _values_at(value[first], rest)


def _scalars(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for element in value:
            yield from _scalars(element)
    elif not isinstance(value, dict):
        yield value


def _field_of(attributes: Attributes, path: str) -> list[Any]:
    if path == "$label":
        return [_ABSENT if label is None else label for label in attributes.labels.tolist()]
    if path == "$target":
        return [_ABSENT if math.isnan(target) else target for target in attributes.targets.tolist()]
    documents = orjson.loads(b"[" + b",".join([text or b"{}" for text in attributes.metadata.tolist()]) + b"]")
    if "." in path:
        return [list(_values_at(document, path)) or _ABSENT for document in documents]
    return [document.get(path, _ABSENT) for document in documents]


class Column:
    """Shared by every view of one attribute log. Strings are held as codes into `words`."""

    def __init__(self, path: str) -> None:
        self.path, self.covered = path, 0
        self.entries = {kind: Entries(Growing.empty(np.int32), Growing.empty(dtype)) for kind, dtype in _DTYPES.items()}
        self.words, self.code_of_word = Growing.empty(object), dict[str, int]()
        self._extending = threading.Lock()

    def cover(self, attributes: Attributes) -> None:
        """Read the records that are new to this column."""
        while self.covered < len(attributes):
            with self._extending:
                stop = min(self.covered + _RECORDS_PER_STEP, len(attributes))
                if stop > self.covered:
                    self._add(_field_of(attributes[self.covered : stop], self.path))
                    self.covered = stop

    def _add(self, fields: list[Any]) -> None:
        found: dict[Kind, tuple[list[int], list[Any]]] = {}
        types = set(map(type, fields))
        if len(types) == 1 and (only := _KINDS.get(types.pop())):
            numbers = list(range(self.covered, self.covered + len(fields)))
            found = {only: (numbers, fields), "present": (numbers, [True] * len(fields))}
        else:
            for number, field in enumerate(fields, self.covered):
                if field is not _ABSENT:
                    for kind, value in [
                        ("present", True),
                        *((_KINDS[type(value)], value) for value in _scalars(field)),
                    ]:
                        numbers, values = found.setdefault(kind, ([], []))
                        numbers.append(number)
                        values.append(value)
        for kind, (numbers, values) in found.items():
            entries, typed = self.entries[kind], self._codes(values) if kind == "str" else values
            self.entries[kind] = Entries(
                entries.records.appended(np.array(numbers, np.int32)),
                entries.values.appended(np.array(typed, _DTYPES[kind])),
            )

    def _codes(self, words: list[str]) -> list[int]:
        new = [word for word in dict.fromkeys(words) if word not in self.code_of_word]
        self.code_of_word.update((word, code) for code, word in enumerate(new, len(self.words.values)))
        self.words = self.words.appended(objects(new))
        return [self.code_of_word[word] for word in words]

    def renumbered(self, new_number: Ints) -> "Column":
        """This column after its log dropped the records whose new number is -1."""
        column = Column(self.path)
        with self._extending:
            column.covered = int((new_number[: self.covered] >= 0).sum())
            for kind, entries in self.entries.items():
                numbers = new_number[entries.records.values]
                values = entries.values.values[numbers >= 0]
                if kind == "str":
                    used, values = np.unique(values, return_inverse=True)
                    column._codes(self.words.values[used].tolist())
                records = numbers[numbers >= 0].astype(np.int32)
                column.entries[kind] = Entries(Growing.of(records), Growing.of(values.astype(_DTYPES[kind])))
        return column
