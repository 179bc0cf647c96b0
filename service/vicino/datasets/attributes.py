"""Labels, targets and metadata as an append-only log of records, and the masks that filters make of it.

A patch appends a record, so a filter's mask is brought up to date by looking at the new records alone.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from vicino.arrays import Bits, Growing, Ints
from vicino.datasets.budget import UNLIMITED, Budget
from vicino.datasets.columns import Column
from vicino.datasets.filters import ParsedFilter
from vicino.kernels.bits import NO_BITS, with_bits
from vicino.store.records import Attributes

_KEPT_COLUMNS, _KEPT_FILTERS = 64, 128
_READ_NANOSECONDS, _MATCH_NANOSECONDS = 2_000, 2
_KeyT = TypeVar("_KeyT")
_ValueT = TypeVar("_ValueT")


class _Recent(Generic[_KeyT, _ValueT]):
    """The most recently used values, shared between threads."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._values: OrderedDict[_KeyT, _ValueT] = OrderedDict()

    def get(self, key: _KeyT, make: Callable[[], _ValueT]) -> _ValueT:
        value = self._values.get(key) or make()
        with self._lock:
            value = self._values.setdefault(key, value)
            self._values.move_to_end(key)
            if len(self._values) > self._size:
                self._values.popitem(last=False)
        return value

    def values(self) -> list[_ValueT]:
        with self._lock:
            return list(self._values.values())


@dataclass
class _KnownFilter:
    """`masks` has the two newest (records seen, matching rows), so that a query just behind a write finds its own."""

    parsed: ParsedFilter
    masks: list[tuple[int, Bits]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class AttributeLog:
    """`newest[row]` is shared and changed in place; an older log follows `earlier` back to a record that it knows."""

    labels: Growing = field(default_factory=lambda: Growing.empty(object))
    targets: Growing = field(default_factory=lambda: Growing.empty(np.float64))
    metadata: Growing = field(default_factory=lambda: Growing.empty(object))
    rows: Growing = field(default_factory=lambda: Growing.empty(np.int32))
    earlier: Growing = field(default_factory=lambda: Growing.empty(np.int32))
    newest: Growing = field(default_factory=lambda: Growing.empty(np.int32))
    columns: _Recent[str, Column] = field(default_factory=lambda: _Recent(_KEPT_COLUMNS))
    filters: _Recent[bytes, _KnownFilter] = field(default_factory=lambda: _Recent(_KEPT_FILTERS))
    # One item, shared by the logs: how many records the last of them has.
    latest_size: list[int] = field(default_factory=lambda: [0])

    def __len__(self) -> int:
        return len(self.rows.values)

    @property
    def records(self) -> Attributes:
        return Attributes(self.labels.values, self.targets.values, self.metadata.values)

    def appended(self, rows: Ints, attributes: Attributes, row_count: int) -> "AttributeLog":
        """With a new record for each of the distinct rows, in a table that now has `row_count`."""
        newest = self.newest.appended(np.full(row_count - len(self.newest.values), -1, np.int32))
        earlier = self.earlier.appended(newest.values[rows])
        if earlier.buffer is not self.earlier.buffer:
            # Older logs cannot follow records that only the new buffer holds, so they keep their own `newest`.
            newest = newest.copied()
        self.latest_size[0] = len(earlier.values)
        newest.values[rows] = np.arange(len(self), len(earlier.values))
        return AttributeLog(
            self.labels.appended(attributes.labels),
            self.targets.appended(attributes.targets),
            self.metadata.appended(attributes.metadata),
            self.rows.appended(rows),
            earlier,
            newest,
            self.columns,
            self.filters,
            self.latest_size,
        )

    def records_of(self, rows: Ints) -> Ints:
        numbers: Ints = self.newest.values.take(rows)
        if self.latest_size[0] > len(self):
            while (ahead := numbers >= len(self)).any():
                numbers[ahead] = self.earlier.buffer[numbers[ahead]]
        return numbers

    def only(self, rows: Ints) -> "AttributeLog":
        """A new log of just these rows' current records, with the rows numbered anew from 0."""
        numbers = self.records_of(rows)
        order = np.argsort(numbers, kind="stable")
        log = AttributeLog().appended(order, self.records[numbers[order]], len(rows))
        new_number = np.full(len(self), -1)
        new_number[numbers[order]] = np.arange(len(rows))
        for column in self.columns.values():
            log.columns.get(column.path, partial(column.renumbered, new_number))
        return log

    def column(self, path: str, budget: Budget = UNLIMITED) -> Column:
        column = self.columns.get(path, lambda: Column(path))
        if column.covered < len(self):
            budget.spend((len(self) - column.covered) * _READ_NANOSECONDS)
            column.cover(self.records)
        return column

    def matching(self, key: bytes, document: object, budget: Budget) -> Bits:
        """The rows, dead or live, whose current record passes the filter. `key` is the filter's JSON."""
        known = self.filters.get(key, lambda: _KnownFilter(ParsedFilter(document)))
        start, bits = next((mask for mask in known.masks if mask[0] <= len(self)), (0, NO_BITS))
        if start == len(self):
            return bits
        columns = {path: self.column(path, budget) for path in known.parsed.paths}
        budget.spend((len(self) - start + 5_000) * known.parsed.size * _MATCH_NANOSECONDS)
        matches = known.parsed.condition.matches(columns, start, len(self))
        bits = with_bits(bits, len(self.newest.values), self.rows.values[start:], matches)
        known.masks = sorted([*known.masks, (len(self), bits)], key=lambda mask: -mask[0])[:2]
        return bits
