"""Labels, targets and metadata as an append-only log of records, and the masks that filters make of it.

A patch appends a record, so a filter's mask is brought up to date by looking at the new records alone.
"""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from vicino import limits
from vicino.arrays import Array, Bits, Bools, Growing, Ints
from vicino.filters.columns import Column, read_step
from vicino.filters.language import Fields, ParsedFilter
from vicino.kernels.bits import NO_BITS, from_bools, with_bits
from vicino.snapshot.ids import IdMap
from vicino.store.records import Attributes

# The cache must hold all the columns of the largest filter, or that filter would read them anew after each write.
_KEPT_COLUMNS = limits.MAX_FILTER_CONDITIONS + 64
_KEPT_FILTERS, _FILTER_BYTES_PER_SLOT = 128, 1 << 16
# Reading one field of a record, parsing one byte of metadata, and one comparison.
_READ_NANOSECONDS, _PARSE_NANOSECONDS, _MATCH_NANOSECONDS = 2_000, 8, 2
# An estimate must itself be quick. Beyond these sizes the work takes over a millisecond anyway.
_MOST_RECORDS_WEIGHED, _MOST_FILTER_BYTES_PARSED = 500, 6_000
_KeyT = TypeVar("_KeyT")
_ValueT = TypeVar("_ValueT")


class _Recent(Generic[_KeyT, _ValueT]):
    """The most recently used values, shared between threads. A large key can take several of the slots."""

    def __init__(self, slots: int, slots_of: Callable[[_KeyT], int] = lambda _: 1) -> None:
        self._free, self._slots_of, self._lock = slots, slots_of, threading.Lock()
        self._values: OrderedDict[_KeyT, _ValueT] = OrderedDict()

    def get(self, key: _KeyT, make: Callable[[], _ValueT]) -> _ValueT:
        value = self._values.get(key) or make()
        with self._lock:
            if key not in self._values:
                self._free -= self._slots_of(key)
            value = self._values.setdefault(key, value)
            self._values.move_to_end(key)
            while self._free < 0:
                self._free += self._slots_of(self._values.popitem(last=False)[0])
        return value

    def __contains__(self, key: _KeyT) -> bool:
        return key in self._values

    def values(self) -> list[_ValueT]:
        with self._lock:
            return list(self._values.values())


def _slots_of_filter(key: bytes) -> int:
    return 1 + len(key) // _FILTER_BYTES_PER_SLOT


@dataclass
class _KnownFilter:
    """A parsed filter, with its two newest masks as (records covered, matching rows).

    There are two, so that a query on the snapshot from just before a write still finds one that it can use.
    """

    parsed: ParsedFilter
    masks: list[tuple[int, Bits]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class AttributeLog:
    """Record n belongs to table row `rows[n]`, and `earlier[n]` is that row's record before it.

    `newest[row]` is the row's latest record. All versions of a log share it, and a write changes it in place. An older
    log may find a record there that is beyond its own end, and then follows `earlier` back to one that it has.
    """

    labels: Growing = field(default_factory=lambda: Growing.empty(object))
    targets: Growing = field(default_factory=lambda: Growing.empty(np.float64))
    metadata: Growing = field(default_factory=lambda: Growing.empty(object))
    expiries: Growing = field(default_factory=lambda: Growing.empty(np.float64))
    rows: Growing = field(default_factory=lambda: Growing.empty(np.int32))
    earlier: Growing = field(default_factory=lambda: Growing.empty(np.int32))
    newest: Growing = field(default_factory=lambda: Growing.empty(np.int32))
    columns: _Recent[str, Column] = field(default_factory=lambda: _Recent(_KEPT_COLUMNS))
    filters: _Recent[bytes, _KnownFilter] = field(default_factory=lambda: _Recent(_KEPT_FILTERS, _slots_of_filter))
    # How many records the newest log has. It is a list of one number, so that all versions share it.
    latest_size: list[int] = field(default_factory=lambda: [0])
    # This many records at the start belong to the rows of the same number, so their matches need no reordering.
    in_row_order: int = 0

    def __len__(self) -> int:
        return len(self.rows.values)

    @property
    def records(self) -> Attributes:
        return Attributes(self.labels.values, self.targets.values, self.metadata.values, self.expiries.values)

    def appended(self, rows: Ints, attributes: Attributes, row_count: int) -> "AttributeLog":
        """With a new record for each of the distinct rows, in a table that now has `row_count`."""
        newest = self.newest.appended(np.full(row_count - len(self.newest.values), -1, np.int32))
        earlier = self.earlier.appended(newest.values[rows])
        if earlier.buffer is not self.earlier.buffer:
            # Older logs cannot follow records that only the new buffer holds, so they keep their own `newest`.
            newest = newest.copied()
        self.latest_size[0] = len(earlier.values)
        newest.values[rows] = np.arange(len(self), len(earlier.values))
        in_row_order = self.in_row_order
        if in_row_order == len(self):
            in_row_order += int(np.logical_and.accumulate(rows == np.arange(len(self), len(earlier.values))).sum())
        return AttributeLog(
            self.labels.appended(attributes.labels),
            self.targets.appended(attributes.targets),
            self.metadata.appended(attributes.metadata),
            self.expiries.appended(attributes.expiries),
            self.rows.appended(rows),
            earlier,
            newest,
            self.columns,
            self.filters,
            self.latest_size,
            in_row_order,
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

    def column_as_it_is(self, path: str) -> Column:
        """The field's column, which may not have read the newest records yet."""
        return self.columns.get(path, lambda: Column(path))

    def _columns_of(self, paths: Iterable[str]) -> dict[str, Column]:
        columns = {path: self.column_as_it_is(path) for path in paths}
        if behind := [column for column in columns.values() if column.covered < len(self)]:
            records = self.records
            while read_step(behind, records):
                pass
        return columns

    def column(self, path: str) -> Column:
        return self._columns_of([path])[path]

    def columns_nanoseconds(self, paths: Iterable[str]) -> float:
        """What it would take to bring these fields' columns up to date."""
        behind = [covered for path in paths if (covered := self.column_as_it_is(path).covered) < len(self)]
        if not behind:
            return 0
        texts = self.metadata.values[min(behind) :]
        if len(texts) > _MOST_RECORDS_WEIGHED:
            return math.inf
        return (
            len(texts) * len(behind) * _READ_NANOSECONDS + sum(len(text or b"") for text in texts) * _PARSE_NANOSECONDS
        )

    def _assigned(self, bits: Bits, start: int, matches: Bools) -> Bits:
        """`bits`, with each row that has a record from `start` on set to whether that record matches."""
        if start == 0:
            bits, matches, start = (
                from_bools(matches[: self.in_row_order]),
                matches[self.in_row_order :],
                self.in_row_order,
            )
        return with_bits(bits, len(self.newest.values), self.rows.values[start:], matches)

    def _having_ids(self, ids: IdMap, keys: Array, start: int, stop: int) -> Bools:
        return ids.newest_of(keys).take(self.rows.values[start:stop])

    def _known(self, key: bytes, document: object) -> tuple[_KnownFilter, int, Bits]:
        """The parsed filter, and its newest mask that this log can go on from: the records it covers, and its bits."""
        known = self.filters.get(key, lambda: _KnownFilter(ParsedFilter(document)))
        return known, *next((mask for mask in known.masks if mask[0] <= len(self)), (0, NO_BITS))

    def matching_nanoseconds(self, key: bytes, document: object) -> float:
        """What `matching` would take. A small filter is parsed to find out, and stays parsed."""
        if len(key) > _MOST_FILTER_BYTES_PARSED and key not in self.filters:
            return math.inf
        known, start, _ = self._known(key, document)
        if start == len(self):
            return 0
        comparisons = (len(self) - start + 2_000) * known.parsed.size
        return self.columns_nanoseconds(known.parsed.paths) + comparisons * _MATCH_NANOSECONDS

    def matching(self, key: bytes, document: object, ids: IdMap) -> Bits:
        """The rows whose current record passes the filter, and maybe some dead ones. `key` is the filter's JSON."""
        known, start, bits = self._known(key, document)
        if start == len(self):
            return bits
        fields = Fields(self._columns_of(known.parsed.paths), partial(self._having_ids, ids))
        bits = self._assigned(bits, start, known.parsed.condition.matches(fields, start, len(self)))
        known.masks = sorted([*known.masks, (len(self), bits)], key=lambda mask: -mask[0])[:2]
        return bits
