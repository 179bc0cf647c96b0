"""A dataset's rows at one version, without their vectors. Rows stand in write order, and dead ones linger a while."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from vicino.arrays import Bits, Bools, Floats, Growing, Ints, positions_in
from vicino.kernels.bits import NO_BITS, count_bits, from_bools, list_bits, with_bits
from vicino.lazy import lazy
from vicino.snapshot.attributes import AttributeLog
from vicino.snapshot.ids import IdMap, keys_of
from vicino.spec import PointId
from vicino.store.records import Attributes, Block, Edit

_TOLERATED_RECORDS = 4_096
# A compaction takes time for each live row, so the dead metadata that calls for one grows with their number.
_TOLERATED_BYTES, _TOLERATED_BYTES_PER_ROW = 1 << 18, 64


def _no_bits() -> Bits:
    return NO_BITS


def _labelled(attributes: Attributes) -> Bools:
    return np.asarray(np.not_equal(attributes.labels, np.array(None)))


@dataclass(frozen=True)
class RowTable:
    """Immutable to its readers. Only the newest table of a dataset may be changed into another.

    `metadata_bytes` counts the live rows' metadata, and `dead_bytes` the rest of the metadata in the log.
    """

    seqs: Growing = field(default_factory=lambda: Growing.empty(np.int64))
    ids: IdMap = field(default_factory=IdMap)
    log: AttributeLog = field(default_factory=AttributeLog)
    live: Bits = field(default_factory=_no_bits)
    labelled: Bits = field(default_factory=_no_bits)
    targeted: Bits = field(default_factory=_no_bits)
    metadata_bytes: int = 0
    dead_bytes: int = 0
    has_expiries: bool = False

    @lazy
    def size(self) -> int:
        """How many rows there are, dead ones included."""
        return len(self.seqs.values)

    @lazy
    def count(self) -> int:
        return count_bits(self.live, 0, self.size)

    @lazy
    def has_labels(self) -> bool:
        return bool(self.labelled.any())

    @lazy
    def has_targets(self) -> bool:
        return bool(self.targeted.any())

    @property
    def is_wasteful(self) -> bool:
        return (
            len(self.log) > 2 * self.count + _TOLERATED_RECORDS
            or self.dead_bytes > self.metadata_bytes // 2 + _TOLERATED_BYTES_PER_ROW * self.count + _TOLERATED_BYTES
            or (self.size > 0 and self.count == 0)
        )

    def rows_in(self, bits: Bits, start: int = 0, limit: int | None = None) -> Ints:
        return list_bits(bits, start, self.size, count_bits(bits, start, self.size) if limit is None else limit)

    def find(self, ids: Sequence[PointId]) -> Ints:
        """The live row of each id, or -1."""
        return self.ids.find(keys_of(ids), self.live)

    def attributes(self, rows: Ints) -> Attributes:
        return self.log.records[self.log.records_of(rows)]

    @lazy
    def _first_expiry(self) -> float:
        return float(np.fmin.reduce(self._expiries(self.rows_in(self.live)), initial=np.inf))

    def _expiries(self, rows: Ints) -> Floats:
        return self.log.expiries.values[self.log.records_of(rows)]

    def expired_rows(self, now: float) -> Ints:
        """The live rows whose time has come."""
        if not self.has_expiries or now < self._first_expiry:
            return np.empty(0, np.int32)
        rows = self.rows_in(self.live)
        return rows[self._expiries(rows) <= now]

    def _described(self, rows: Ints, attributes: Attributes, seqs: Growing, ids: IdMap, live: Bits) -> "RowTable":
        size = len(seqs.values)
        return RowTable(
            seqs,
            ids,
            self.log.appended(rows, attributes, size),
            live,
            with_bits(self.labelled, size, rows, _labelled(attributes)),
            with_bits(self.targeted, size, rows, ~np.isnan(attributes.targets)),
            self.metadata_bytes + attributes.metadata_bytes,
            self.dead_bytes,
            self.has_expiries or attributes.has_expiries,
        )

    def appended(self, block: Block) -> "RowTable":
        seqs = self.seqs.appended(block.seqs)
        rows = np.arange(self.size, len(seqs.values))
        live = with_bits(self.live, len(seqs.values), rows, True)
        return self._described(rows, block.attributes, seqs, self.ids.appended(block.ids), live)

    def _live_rows(self, seqs: Ints) -> Ints:
        """The row of each seq, or -1 for a point that was deleted earlier."""
        rows = positions_in(self.seqs.values, seqs)
        found = rows[rows >= 0]
        rows[rows >= 0] = np.where(self.live[found >> 6] >> (found & 63).astype(np.uint64) & 1, found, -1)
        return rows

    def bytes_freed_by(self, edit: Edit) -> int:
        """The metadata that the edit deletes or replaces."""
        if not self.metadata_bytes:
            return 0
        rows = self._live_rows(np.union1d(edit.deleted, edit.patched) if len(edit.patched) else edit.deleted)
        return self.attributes(rows[rows >= 0]).metadata_bytes

    def edited(self, edit: Edit) -> "RowTable":
        live, freed = self.live, self.bytes_freed_by(edit)
        if len(edit.deleted):
            live = with_bits(live, self.size, positions_in(self.seqs.values, edit.deleted), False)
        table = replace(self, live=live, metadata_bytes=self.metadata_bytes - freed, dead_bytes=self.dead_bytes + freed)
        if not len(edit.patched):
            return table
        rows = table._live_rows(edit.patched)
        return table._described(rows[rows >= 0], edit.attributes[rows >= 0], self.seqs, self.ids, live)

    def compacted(self) -> "RowTable":
        """Only the live rows, numbered anew."""
        rows = self.rows_in(self.live)
        attributes = self.attributes(rows)
        return RowTable(
            Growing.of(self.seqs.values[rows]),
            self.ids.only(rows),
            self.log.only(rows),
            from_bools(np.ones(len(rows), bool)),
            from_bools(_labelled(attributes)),
            from_bools(~np.isnan(attributes.targets)),
            self.metadata_bytes,
            has_expiries=attributes.has_expiries,
        )
