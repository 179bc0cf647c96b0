"""A dataset's vectors when shards hold them all, the newest too. The serving process keeps only its table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from vicino.arrays import Floats, Ints, row_slices
from vicino.features.space import Space
from vicino.features.terms import encode_sparse
from vicino.indexes.registry import only_scans
from vicino.lazy import lazy
from vicino.snapshot.rows import RowTable
from vicino.snapshot.segment import SegmentData
from vicino.snapshot.segment_set import SegmentSet
from vicino.snapshot.selection import Selection
from vicino.snapshot.shard_protocol import (
    FetchRaw,
    FetchSparse,
    FindExtent,
    PackedSeqs,
    Question,
    Selected,
    ShardReport,
    Shards,
    ShardSet,
    Task,
)
from vicino.sparse_rows import SparseRows
from vicino.store.disk.manifest import Manifest
from vicino.store.part import shards_of
from vicino.store.records import NO_SEQS, Block

# A reply holds its rows twice over while it is unpacked.
_FETCHED_VALUES = 1 << 22


@dataclass(frozen=True, eq=False, kw_only=True)
class ShardedSet(SegmentSet):
    """It has no segments of its own. `table` and `version` are those of its snapshot."""

    shards: Shards
    table: RowTable = field(default_factory=RowTable)
    version: int = 0

    is_remote = True

    @property
    def may_wait(self) -> bool:
        return True

    @property
    def is_approximate(self) -> bool:
        index = self.space.settings.index
        return any(index.default_target()) and not only_scans(index, self.table.count)

    @property
    def serving(self) -> ShardSet:
        return self.shards.serving(self.space.settings.shards or 1)

    @property
    def reports(self) -> list[ShardReport]:
        return self.shards.reports(self.space.settings.shards or 1)

    def at(self, version: int, table: RowTable, wanted: Space) -> SegmentSet:
        # Shards move to a new space at once, since their distances must agree with one another.
        return replace(self, space=wanted, table=table, version=version)

    def appended(self, start: int, block: Block) -> SegmentSet:
        return self

    def rearranged(
        self,
        old: RowTable,
        table: RowTable,
        space: Space,
        manifest: Manifest | None = None,
        built: Sequence[SegmentData] = (),
    ) -> SegmentSet:
        return self

    def ask_all(self, task: Task, selection: Selection) -> list[Any]:
        """Every shard's answer for its share of the selected points."""
        whole, seqs = selection.before_exclusions, self.table.seqs.values
        excluded = NO_SEQS if whole is selection else seqs[self.table.rows_in(whole.bits ^ selection.bits)]
        question = Question(task, self.version, self.space.key, Selected(whole.key, whole.narrowed, excluded))
        serving = self.serving

        @cache
        def seqs_and_owners() -> tuple[Ints, Ints]:
            selected = seqs[self.table.rows_in(whole.bits)]
            return selected, shards_of(selected, serving.count)

        def seqs_of(shard: int) -> PackedSeqs:
            selected, owners = seqs_and_owners()
            return PackedSeqs.of(selected[owners == shard])

        return list(serving.ask(dict.fromkeys(range(serving.count), question), seqs_of).values())

    def _fetched(self, rows: Ints, task_for: Callable[[Ints], Task]) -> tuple[list[Any], Ints]:
        """The rows shard by shard, and where each of `rows` then stands."""
        serving, seqs = self.serving, self.table.seqs.values[rows]
        owners = shards_of(seqs, serving.count)
        questions = {
            shard: Question(task_for(seqs[owners == shard]), self.version) for shard in np.unique(owners).tolist()
        }
        answers = serving.ask(questions)
        return [answers[shard] for shard in questions], owners.argsort(kind="stable").argsort()

    def raw(self, rows: Ints, columns: slice = slice(None)) -> Floats:
        settings = self.space.settings
        raw = np.empty((len(rows), len(range(settings.dim or 0)[columns])), settings.raw_dtype)
        for run in row_slices(len(rows), raw.shape[1], _FETCHED_VALUES) if raw.size else ():
            parts, places = self._fetched(rows[run], lambda seqs: FetchRaw(seqs, columns))
            raw[run] = np.concatenate(parts)[places]
        return raw

    def sparse(self, rows: Ints, texts: bool = False) -> SparseRows | None:
        if not self.space.settings.sparse_field:
            return None
        if not len(rows):
            return encode_sparse([], self.space.settings, str)
        parts, places = self._fetched(rows, lambda seqs: FetchSparse(seqs, texts))
        return SparseRows.joined(parts)[places]

    def vectors(self, rows: Ints) -> Floats:
        return self.space.vectors(self.raw(rows), self.sparse(rows) if self.space.settings.svd else None)

    @lazy
    def extents(self) -> list[tuple[Floats, Floats]]:
        serving = self.serving
        answers = serving.ask(dict.fromkeys(range(serving.count), Question(FindExtent(), self.version)))
        return [extent for extent in answers.values() if extent]
