"""A dataset's vectors at one version: segments, then the tail, all in one space."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vicino.arrays import Floats, Ints, row_slices
from vicino.features.space import Space
from vicino.indexes.quantizers.sq8 import NO_CODES
from vicino.kernels.sq8 import Codes
from vicino.snapshot.rows import Table
from vicino.snapshot.segment import Chunk, Part, Stored
from vicino.store.disk.manifest import Manifest

# The tail grows a chunk at a time, so that a bulk load never copies more than this many values at once.
_CHUNK_VALUES = 1 << 23


@dataclass(frozen=True, eq=False)
class Layout:
    """The parts stand in write order. `manifest` lists the segments among them; `chunk` is the last, if it grows."""

    space: Space
    parts: tuple[Part, ...] = ()
    manifest: Manifest | None = None
    chunk: Chunk | None = None

    @property
    def segments(self) -> list[Part]:
        return [part for part in self.parts if part.stored.segment]

    def _coding(self) -> Codes:
        return self.parts[0].stored.index.codes if self.parts and self.parts[0].stored.segment else NO_CODES

    def appended(self, start: int, seqs: Ints, raw: Floats) -> "Layout":
        """With these points, which are the table's rows from `start` on."""
        chunk, parts = self.chunk, self.parts
        if chunk is None or chunk.raw.values.size >= _CHUNK_VALUES:
            chunk = Chunk.empty(self.space, self._coding())
        else:
            start, parts = parts[-1].start, parts[:-1]
        chunk = chunk.appended(seqs, raw)
        return Layout(self.space, (*parts, Part.unbroken(chunk.stored(), start)), self.manifest, chunk)

    def rearranged(
        self, old: Table, table: Table, space: Space, manifest: Manifest | None = None, segments: Sequence[Stored] = ()
    ) -> "Layout":
        """This layout of `old` as one of `table`: the given segments, then the newer live rows as a fresh tail."""
        if not table.size:
            return Layout(space)
        parts = [Part.placed(stored, table) for stored in segments]
        coding = Layout(space, tuple(parts))._coding()
        indexed = segments[-1].segment.next_seq if segments and segments[-1].segment else 0
        newer = old.rows_in(old.live, int(old.seqs.values.searchsorted(indexed)))
        for run in row_slices(len(newer), space.settings.dim or 1, _CHUNK_VALUES):
            chunk = Chunk.empty(space, coding).appended(old.seqs.values[newer[run]], self.raw(newer[run]))
            parts.append(Part.placed(chunk.stored(), table))
        return Layout(space, tuple(parts), manifest)

    def raw(self, rows: Ints, columns: slice = slice(None)) -> Floats:
        """Live rows as they were written."""
        return self._gather(rows, [part.stored.raw[:, columns] for part in self.parts])

    def vectors(self, rows: Ints) -> Floats:
        """Live rows as they are searched."""
        return self._gather(rows, [part.stored.index.vectors for part in self.parts])

    def _gather(self, rows: Ints, matrices: list[Floats]) -> Floats:
        if not matrices:
            return np.empty((0, self.space.settings.dim or 0))
        if len(matrices) == 1:
            return matrices[0][self.parts[0].local_rows[rows - self.parts[0].start]]
        gathered = np.empty((len(rows), matrices[0].shape[1]), matrices[0].dtype)
        for part, matrix in zip(self.parts, matrices, strict=True):
            inside = (rows >= part.start) & (rows < part.stop)
            gathered[inside] = matrix[part.local_rows[rows[inside] - part.start]]
        return gathered


@dataclass(frozen=True)
class RawPoints:
    """Some live rows of a layout, readable a rectangle at a time without copying them all."""

    layout: Layout
    rows: Ints

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rectangle: tuple[slice, slice], /) -> Floats:
        return self.layout.raw(self.rows[rectangle[0]], rectangle[1])
