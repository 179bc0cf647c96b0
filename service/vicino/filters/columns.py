"""One filterable field as typed arrays, read out of the attribute records once and extended as they grow."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from vicino.arrays import Array, Bools, Floats, Growing, Ints
from vicino.filters.paths import ABSENT, Records, scalars
from vicino.filters.strings import Strings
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
_NUMBER_KINDS: tuple[Kind, ...] = ("int", "float")
_VALUE_KINDS: tuple[Kind, ...] = (*_NUMBER_KINDS, "str", "bool")
# A step holds the interpreter, and the lock that a query may wait for, for about a millisecond.
_STEP_RECORDS, _STEP_BYTES = 1_024, 1 << 16


@dataclass(frozen=True, slots=True)
class Entries:
    """The values of one type, each with its record's number, in ascending order of that.

    `single` says that no record has two.
    """

    records: Growing
    values: Growing
    single: bool = True

    def appended(self, records: Ints, values: Array) -> "Entries":
        single = self.single and not (records[1:] == records[:-1]).any()
        return Entries(self.records.appended(records), self.values.appended(values), single)

    def passing(self, test: Callable[[Array], Bools], start: int, stop: int) -> Bools:
        """Whether each record from `start` up to `stop` has a value that passes."""
        records = self.records.values
        first, last = records.searchsorted(np.array([start, stop], np.int32))
        passed = test(self.values.values[first:last])
        if self.single and last - first == stop - start:
            return passed
        matches = np.zeros(stop - start, bool)
        matches[records[first:last].compress(passed) - start] = True
        return matches

    def of(self, wanted: Ints) -> tuple[Ints, Array]:
        """Every value of these records, after the position in `wanted` of the record that it belongs to."""
        records, wanted = self.records.values, wanted.astype(np.int32, copy=False)
        firsts = records.searchsorted(wanted)
        if self.single:
            owners = np.flatnonzero(records.take(firsts, mode="clip") == wanted)
            return owners, self.values.values[firsts[owners]]
        counts = records.searchsorted(wanted, "right") - firsts
        owners = np.repeat(np.arange(len(wanted)), counts)
        return owners, self.values.values[np.arange(len(owners)) + (firsts + counts - counts.cumsum())[owners]]


_NO_ENTRIES = {kind: Entries(Growing.empty(np.int32), Growing.empty(dtype)) for kind, dtype in _DTYPES.items()}


def _by_kind(fields: list[Any], start: int) -> dict[Kind, tuple[Any, list[Any]]]:
    """The record numbers and the values of each kind, for the records from `start` on."""
    types, numbers = set(map(type, fields)), np.arange(start, start + len(fields))
    if object in types:
        present = [field is not ABSENT for field in fields]
        numbers, fields = numbers[present], [field for field in fields if field is not ABSENT]
        types.remove(object)
    found: dict[Kind, tuple[Any, list[Any]]] = {"present": (numbers, [True] * len(fields))} if fields else {}
    if len(types) == 1 and (only := _KINDS.get(types.pop())):
        return found | {only: (numbers, fields)}
    for number, field in zip(numbers.tolist(), fields, strict=True):
        for value in scalars(field):
            owners, values = found.setdefault(_KINDS[type(value)], ([], []))
            owners.append(number)
            values.append(value)
    return found


class Column:
    """Shared by every snapshot of one attribute log. Strings are held as codes into `strings`."""

    def __init__(self, path: str) -> None:
        self.path, self.covered = path, 0
        self.entries, self.strings = dict(_NO_ENTRIES), Strings()
        self._extending = threading.Lock()

    def has(self, kind: Kind) -> bool:
        return len(self.entries[kind].records.values) > 0

    def read(self, records: Records, start: int, stop: int) -> None:
        """Add what is new here of the records from `start` up to `stop`. It has all before them."""
        if self.covered < stop:
            with self._extending:
                if self.covered < stop:
                    self._add(records.field(self.path)[self.covered - start :])

    def _add(self, fields: list[Any]) -> None:
        for kind, (numbers, values) in _by_kind(fields, self.covered).items():
            typed = np.array(self.strings.coded(values) if kind == "str" else values, _DTYPES[kind])
            self.entries[kind] = self.entries[kind].appended(np.array(numbers, np.int32), typed)
        self.covered += len(fields)

    def numbers_of(self, records: Ints) -> Floats:
        """Each record's number: the largest where it has several, and 0 where it has none."""
        numbers = np.full(len(records), -np.inf)
        for kind in filter(self.has, _NUMBER_KINDS):
            owners, values = self.entries[kind].of(records)
            np.maximum.at(numbers, owners, values.astype(np.float64))
        numbers[numbers == -np.inf] = 0
        return numbers

    def values_of(self, records: Ints) -> Iterator[tuple[int, Any]]:
        """These records' numbers, strings and booleans, each after its record's position in `records`."""
        for kind in filter(self.has, _VALUE_KINDS):
            owners, values = self.entries[kind].of(records)
            yield from zip(
                owners.tolist(), (self.strings.texts(values) if kind == "str" else values).tolist(), strict=True
            )

    def renumbered(self, new_number: Ints) -> "Column":
        """This column after its log dropped the records whose new number is -1."""
        column = Column(self.path)
        with self._extending:
            column.covered = int((new_number[: self.covered] >= 0).sum())
            for kind in filter(self.has, _DTYPES):
                entries = self.entries[kind]
                numbers = new_number[entries.records.values]
                values = entries.values.values[numbers >= 0]
                if kind == "str":
                    used, values = np.unique(values, return_inverse=True)
                    column.strings.coded(self.strings.texts(used).tolist())
                column.entries[kind] = column.entries[kind].appended(numbers[numbers >= 0], values)
        return column


def read_step(columns: Sequence[Column], attributes: Attributes) -> bool:
    """Read a few more records into the columns that are farthest behind. False when none is behind."""
    start = min((column.covered for column in columns), default=len(attributes))
    if start >= len(attributes):
        return False
    sizes = np.cumsum([len(text or b"") for text in attributes.metadata[start : start + _STEP_RECORDS].tolist()])
    stop = start + max(1, int(sizes.searchsorted(_STEP_BYTES, "right")))
    records = Records(attributes[start:stop])
    for column in columns:
        column.read(records, start, stop)
    return True
