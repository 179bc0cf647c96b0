"""A dataset's vectors at one version: segments, then the tail, all in one space."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import ClassVar

import numpy as np

from vicino.arrays import Floats, Ints, row_slices
from vicino.features.space import Space
from vicino.features.terms import encode_sparse
from vicino.indexes.flat import FlatIndex
from vicino.indexes.quantizers.sq8 import NO_CODES
from vicino.indexes.registry import coded
from vicino.kernels.sq8 import Codes
from vicino.snapshot.rows import RowTable
from vicino.snapshot.segment import Segment, SegmentData, TailChunk
from vicino.snapshot.sparse_part import SparsePart
from vicino.sparse_rows import SparseRows
from vicino.store.disk.manifest import Manifest
from vicino.store.records import Block

# The tail grows a chunk at a time, so that a bulk load never copies more than this many values at once.
_CHUNK_VALUES = 1 << 23
# A chunk on disk is never copied, and keeps a file open.
_DISK_CHUNK_VALUES = 1 << 26
# The last chunk's sparse part is copied by each write, and inverted again by the next query. This takes about 2 ms.
_SPARSE_CHUNK_BYTES = 1 << 18


def _has_room(chunk: TailChunk, rows: int) -> bool:
    values, buffer = chunk.raw
    if chunk.sparse is not None and chunk.sparse.nbytes >= _SPARSE_CHUNK_BYTES:
        return False
    return len(values) + rows <= len(buffer) if chunk.is_on_disk else values.size < _CHUNK_VALUES


@dataclass(frozen=True, eq=False)
class SegmentSet:
    """The segments stand in write order: first the built ones, which `manifest` lists, and then the tail's.

    `chunk` has the growing arrays of the last segment, while points can still be appended to it. With a
    `spill_folder`, a tail of more than one chunk goes into files there.
    """

    space: Space
    segments: tuple[Segment, ...] = ()
    manifest: Manifest | None = None
    chunk: TailChunk | None = None
    spill_folder: Path | None = None

    is_remote: ClassVar[bool] = False
    """Whether shards hold the vectors; see `ShardedSet`."""

    @property
    def built(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.data.info]

    @property
    def is_approximate(self) -> bool:
        return any(segment.data.index.is_approximate for segment in self.segments)

    @property
    def is_on_disk(self) -> bool:
        return any(segment.data.is_on_disk for segment in self.segments)

    @property
    def may_wait(self) -> bool:
        """Whether reading a vector may wait for a disk or for another process."""
        return self.is_on_disk

    def at(self, version: int, table: RowTable, wanted: Space) -> "SegmentSet":
        """As the snapshot of this version and table has it."""
        return self

    def _coding(self) -> Codes:
        codes = self.segments[0].data.index.codes if self.segments and self.segments[0].data.info else NO_CODES
        return codes if len(codes.rows) else NO_CODES

    def _is_worth_a_file(self, block: Block) -> bool:
        """Whether the chunk that these points begin goes on disk. Each such chunk keeps a descriptor open."""
        if block.sparse is not None:
            return len(block.seqs) * self.space.transform.width > _CHUNK_VALUES // 16
        return self.chunk is not None or len(block.seqs) * (self.space.settings.dim or 0) > _CHUNK_VALUES

    def appended(self, start: int, block: Block) -> "SegmentSet":
        """With these points, which are the table's rows from `start` on."""
        chunk, segments, seqs, raw = self.chunk, self.segments, block.seqs, block.raw
        assert raw is not None
        if chunk and _has_room(chunk, len(seqs)):
            start, segments = segments[-1].start, segments[:-1]
        elif self.spill_folder and self._is_worth_a_file(block):
            # A sparse part fills its chunk long before the vectors could fill a file of the usual size.
            room = len(raw) if block.sparse is not None else max(len(raw), _DISK_CHUNK_VALUES // raw.shape[1])
            chunk = TailChunk.on_disk(self.space, room, self.spill_folder)
        else:
            chunk = TailChunk.empty(self.space, self._coding())
        chunk = chunk.appended(seqs, raw, block.sparse)
        segments = (*segments, Segment.unbroken(chunk.data(), start))
        return SegmentSet(self.space, segments, self.manifest, chunk, self.spill_folder)

    def rearranged(
        self,
        old: RowTable,
        table: RowTable,
        space: Space,
        manifest: Manifest | None = None,
        built: Sequence[SegmentData] = (),
    ) -> "SegmentSet":
        """The same points, numbered by `table` instead of `old`: the `built` segments, then a tail in `space`."""
        if not table.size:
            return SegmentSet(space, spill_folder=self.spill_folder)
        # A flush leaves the large segments as they are, and placing those again would take most of its time here.
        unmoved = takewhile(
            lambda pair: old is table and pair[0].data is pair[1], zip(self.segments, built, strict=False)
        )
        segments = [segment for segment, _ in unmoved]
        *first_seqs, indexed = [0, *(data.info.next_seq for data in built if data.info)]
        segments += [Segment.placed(built[at], table, first_seqs[at]) for at in range(len(segments), len(built))]
        coding = SegmentSet(space, tuple(segments))._coding()
        newer = old.rows_in(old.live, int(old.seqs.values.searchsorted(indexed)))
        segments += [Segment.placed(chunk.data(), table) for chunk in self._copied(old, newer, space, coding)]
        return SegmentSet(space, tuple(segments), manifest, spill_folder=self.spill_folder)

    def _copied(self, table: RowTable, rows: Ints, space: Space, coding: Codes) -> Iterator[TailChunk]:
        """These rows as a new tail."""
        dim = space.settings.values_a_point or 1
        folder = self.spill_folder if len(rows) * dim > _CHUNK_VALUES else None
        for run in row_slices(len(rows), dim, _DISK_CHUNK_VALUES if folder else _CHUNK_VALUES):
            some = rows[run]
            chunk = TailChunk.on_disk(space, len(some), folder) if folder else TailChunk.empty(space, coding)
            for part in row_slices(len(some), dim, _CHUNK_VALUES):
                points = some[part]
                chunk = chunk.appended(table.seqs.values[points], self.raw(points), self.sparse(points, texts=True))
            yield chunk

    def transformed(self, table: RowTable, rows: Ints, space: Space) -> "SegmentSet":
        """Some live rows in another space, coded for a quick scan. The result is only searched, and never grows."""
        if self.is_on_disk:
            return self.rearranged(table, table, space)
        if not len(rows):
            return SegmentSet(space)
        raw, sparse = self.raw(rows), self.sparse(rows)
        index = FlatIndex(coded(np.ascontiguousarray(space.vectors(raw, sparse)), space.metric))
        part = None if sparse is None else SparsePart(sparse, space)
        return SegmentSet(
            space, (Segment.placed(SegmentData(table.seqs.values[rows], raw, index, sparse=part), table),)
        )

    def sparse(self, rows: Ints, texts: bool = False) -> SparseRows | None:
        """The sparse parts of live rows, if the dataset has such parts."""
        if not self.space.settings.sparse_field:
            return None
        order = rows.argsort(kind="stable")
        ordered, parts = rows[order], []
        for segment in self.segments:
            inside = ordered[slice(*ordered.searchsorted([segment.start, segment.stop]))]
            if len(inside):
                parts.append(segment.data.sparse_part.rows(segment.local_rows[inside - segment.start], texts))
        if not parts:
            return encode_sparse([], self.space.settings, str)
        joined = SparseRows.joined(parts)
        return joined if np.array_equal(ordered, rows) else joined[order.argsort()]

    def raw(self, rows: Ints, columns: slice = slice(None)) -> Floats:
        """Live rows as they were written."""
        return self._gather(rows, [segment.data.raw[:, columns] for segment in self.segments])

    def vectors(self, rows: Ints) -> Floats:
        """Live rows as they are searched."""
        return self._gather(rows, [segment.data.index.vectors for segment in self.segments])

    def _gather(self, rows: Ints, matrices: list[Floats]) -> Floats:
        if not matrices:
            return np.empty((0, self.space.settings.dim or 0))
        if len(matrices) == 1:
            return matrices[0][self.segments[0].local_rows[rows - self.segments[0].start]]
        gathered = np.empty((len(rows), matrices[0].shape[1]), matrices[0].dtype)
        for segment, matrix in zip(self.segments, matrices, strict=True):
            inside = (rows >= segment.start) & (rows < segment.stop)
            gathered[inside] = matrix[segment.local_rows[rows[inside] - segment.start]]
        return gathered


@dataclass(frozen=True)
class RawPoints:
    """Some live rows of a segment set, readable a rectangle at a time without copying them all."""

    segment_set: SegmentSet
    rows: Ints

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rectangle: tuple[slice, slice], /) -> Floats:
        return self.segment_set.raw(self.rows[rectangle[0]], rectangle[1])
