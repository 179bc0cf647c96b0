"""A segment is one index over a run of a table's rows. It is either built and mapped, or a chunk of the tail."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from vicino.arrays import Floats, Growing, Ints, frozen, positions_in
from vicino.features.space import Space
from vicino.indexes.base import CodedVectors, Index
from vicino.indexes.flat import FlatIndex
from vicino.indexes.quantizers.sq8 import NO_CODES, encoded_like
from vicino.indexes.registry import load_index
from vicino.kernels.sq8 import Codes
from vicino.snapshot.rows import RowTable
from vicino.snapshot.sparse_part import SparsePart
from vicino.sparse_rows import SparseRows
from vicino.store.disk.manifest import SegmentInfo, Signature, signature
from vicino.store.disk.segment_file import map_segment
from vicino.store.disk.spill import empty_on_disk

_log = logging.getLogger(__name__)
_counting = frozen(np.arange(1 << 12, dtype=np.int32))


def _numbers(start: int, stop: int) -> Ints:
    """`arange` as a slice of one shared array, so that a segment without gaps needs no maps of its own."""
    global _counting
    counting = _counting
    if stop > len(counting):
        counting = _counting = frozen(np.arange(stop * 3 // 2, dtype=np.int32))
    return counting[start:stop]


@dataclass(frozen=True, eq=False)
class SegmentData:
    """A segment's own arrays, which stay the same when the table is renumbered. `memo` caches what is derived."""

    seqs: Ints
    raw: Floats
    index: Index
    info: SegmentInfo | None = None
    file_signature: Signature = None
    memo: dict[str, Any] = field(default_factory=dict)
    is_on_disk: bool = False
    """Whether the vectors take no room in memory, so that reading one may wait for the disk."""
    sparse: SparsePart | None = None

    @property
    def sparse_part(self) -> SparsePart:
        assert self.sparse
        return self.sparse

    @classmethod
    def mapped(cls, folder: Path, info: SegmentInfo, space: Space, verify: bool) -> Self:
        file_signature = signature(folder / info.file)
        saved = map_segment(folder / info.file, verify)
        index = load_index(saved, space.metric)
        seqs, raw, sparse = saved.arrays["seqs"], saved.arrays["raw"], SparsePart.loaded(saved.arrays, space)
        return cls(seqs, raw, index, info, file_signature, is_on_disk=index.is_on_disk, sparse=sparse)


@dataclass(frozen=True, eq=False, slots=True)
class Segment:
    """Covers the table's rows from `start` up to `stop`.

    `table_rows[local]` and `local_rows[row - start]` translate between the two numberings. They hold -1 for a deleted
    point that only one of the two still has.
    """

    data: SegmentData
    start: int
    stop: int
    table_rows: Ints
    local_rows: Ints

    @classmethod
    def unbroken(cls, data: SegmentData, start: int) -> Self:
        size = len(data.seqs)
        return cls(data, start, start + size, _numbers(start, start + size), _numbers(0, size))

    @classmethod
    def placed(cls, data: SegmentData, table: RowTable, first_seq: int = 0) -> Self:
        """The points before `first_seq` are left to an earlier segment, and count as deleted here."""
        seqs = table.seqs.values
        start = int(seqs.searchsorted(max(first_seq, data.seqs[0])))
        stop = max(start, int(seqs.searchsorted(data.seqs[-1], "right")))
        if np.array_equal(seqs[start:stop], data.seqs):
            return cls.unbroken(data, start)
        table_rows = np.where(data.seqs < first_seq, -1, positions_in(seqs, data.seqs))
        maps = table_rows, positions_in(data.seqs, seqs[start:stop])
        return cls(data, start, stop, *(frozen(rows.astype(np.int32)) for rows in maps))


@dataclass(frozen=True, slots=True)
class TailChunk:
    """The growing arrays of a run of the tail. It is coded like the first built segment, for a quick scan."""

    space: Space
    coding: Codes
    seqs: Growing
    raw: Growing
    vectors: Growing | None
    codes: Growing
    errors: Growing
    is_on_disk: bool = False
    sparse: SparseRows | None = None

    @classmethod
    def empty(cls, space: Space, coding: Codes) -> Self:
        settings, transform = space.settings, space.transform
        return cls(
            space,
            coding,
            Growing.empty(np.int64),
            Growing.empty(settings.raw_dtype, settings.dim or 0),
            None if transform.is_identity else Growing.empty(settings.dtype or "float64", transform.width),
            Growing.empty(np.uint8, coding.rows.shape[1]),
            Growing.empty(np.float32),
        )

    @classmethod
    def on_disk(cls, space: Space, rows: int, folder: Path) -> Self:
        """With room for just this many rows, in a file. It stays in memory if the disk cannot take that."""
        chunk = cls.empty(space, NO_CODES)

        def moved(empty: Growing) -> Growing:
            buffer = empty_on_disk((rows, empty.values.shape[1]), empty.values.dtype, folder)
            return Growing(buffer[:0], buffer)

        try:
            return replace(chunk, raw=moved(chunk.raw), vectors=chunk.vectors and moved(chunk.vectors), is_on_disk=True)
        except OSError as error:
            _log.warning("points that await their index stay in memory, for want of a file: %s", error.strerror)
            return chunk

    def appended(self, seqs: Ints, raw: Floats, sparse: SparseRows | None) -> "TailChunk":
        vectors, codes, errors = self.space.vectors(raw, sparse), self.codes, self.errors
        if sparse is not None and self.sparse is not None:
            sparse = SparseRows.joined([self.sparse, sparse])
        if self.coding is not NO_CODES:
            coded = encoded_like(self.coding, np.ascontiguousarray(vectors), self.space.metric)
            codes, errors = codes.appended(coded.rows), errors.appended(coded.errors)
        grown = self.vectors and self.vectors.appended(vectors)
        all_seqs, all_raw = self.seqs.appended(seqs), self.raw.appended(raw)
        return TailChunk(self.space, self.coding, all_seqs, all_raw, grown, codes, errors, self.is_on_disk, sparse)

    def data(self) -> SegmentData:
        codes = self.coding._replace(rows=frozen(self.codes.values), errors=frozen(self.errors.values))
        index = FlatIndex(CodedVectors((self.vectors or self.raw).values, self.space.metric, codes))
        sparse = None if self.sparse is None else SparsePart(self.sparse, self.space)
        return SegmentData(self.seqs.values, self.raw.values, index, is_on_disk=self.is_on_disk, sparse=sparse)
