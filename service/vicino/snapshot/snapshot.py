"""A dataset at one version. A query reads one snapshot from start to end, and takes no lock."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import orjson

from vicino.arrays import Bits, row_slices
from vicino.features.fit import fit
from vicino.features.space import Space
from vicino.features.transform import Fit
from vicino.filters.language import ParsedFilter
from vicino.kernels.bits import count_bits
from vicino.lazy import lazy
from vicino.snapshot.budget import UNLIMITED, Budget
from vicino.snapshot.rows import RowTable
from vicino.snapshot.segment_set import RawPoints, SegmentSet
from vicino.snapshot.selection import Selection
from vicino.spec import DatasetSettings, Label
from vicino.store.disk.manifest import Cache, RequestedBuild
from vicino.store.records import Change, Definition, Head

# Up to this many values, `refit: auto` follows every write, and a change of space needs no build to take effect.
SMALL_VALUES = 500_000
_KEPT_SELECTIONS = 32
_FIT_MEMOS = ("wanted_space", "_lazily_fitted")

Need = Literal["label", "target"] | None


def is_small(count: int, settings: DatasetSettings) -> bool:
    return count * (settings.dim or 0) <= SMALL_VALUES


def _filter_key(document: dict[str, Any]) -> bytes:
    try:
        key = orjson.dumps(document)
    except orjson.JSONEncodeError:
        key = b"null"
    if b"null" in key:
        # NaN is written as null, and must not pass for a known filter. The parser names whatever is wrong.
        ParsedFilter(document)
    return key


@dataclass(frozen=True, eq=False)
class Snapshot:
    head: Head
    definition: Definition
    cache: Cache
    table: RowTable
    segment_set: SegmentSet
    requested_build: RequestedBuild

    @property
    def settings(self) -> DatasetSettings:
        return self.definition.settings

    def fit_now(self, settings: DatasetSettings) -> Fit | None:
        return fit(settings, RawPoints(self.segment_set, self.table.rows_in(self.table.live)))

    @lazy
    def wanted_space(self) -> Space:
        """The space that the settings call for. The segment set may still be in an older one."""
        if self.definition.fits_lazily:
            return Space(settings=self.settings, fit=self.fit_now(self.settings))
        return self.definition.space

    @lazy
    def _lazily_fitted(self) -> SegmentSet:
        if self.wanted_space.key == self.segment_set.space.key:
            return self.segment_set
        return self.segment_set.rearranged(self.table, self.table, self.wanted_space)

    def searched(self, budget: Budget = UNLIMITED) -> SegmentSet:
        """The segment set that answers queries."""
        if not self.definition.fits_lazily:
            return self.segment_set
        if "_lazily_fitted" not in self.__dict__:
            budget.spend_a_lot()
        return self._lazily_fitted

    @lazy
    def _selections(self) -> dict[tuple[Need, bytes | None], Selection]:
        return {}

    def matching(self, conditions: dict[str, Any] | None, budget: Budget = UNLIMITED) -> Bits:
        """The live rows that pass the filter."""
        if not conditions:
            return self.table.live
        return self.table.live & self.table.log.matching(_filter_key(conditions), conditions, budget)

    def select(self, need: Need, conditions: dict[str, Any] | None, budget: Budget = UNLIMITED) -> Selection:
        """The live rows that have what is needed and pass the filter."""
        key = _filter_key(conditions) if conditions else None
        selection = self._selections.get((need, key))
        if selection is None:
            table, bits = self.table, self.matching(conditions, budget)
            if need:
                bits = bits & (table.labelled if need == "label" else table.targeted)
            narrowed = bits is not table.live and not np.array_equal(bits, table.live)
            selection = Selection(self.searched(budget), bits, narrowed)
            if len(self._selections) >= _KEPT_SELECTIONS:
                self._selections.clear()
            self._selections[need, key] = selection
        return selection

    @lazy
    def _class_counts(self) -> dict[Label, int]:
        table = self.table
        records = table.log.records_of(table.rows_in(table.live & table.labelled))
        return dict(sorted(Counter(table.log.labels.values[records].tolist()).items()))

    def class_counts(self, budget: Budget = UNLIMITED) -> dict[Label, int]:
        """How many points each label has, in the labels' order."""
        if "_class_counts" not in self.__dict__:
            budget.spend(50 * self.table.count)
        return self._class_counts

    def rows_with_missing_values(self) -> int:
        rows = self.table.rows_in(self.table.live)
        runs = row_slices(len(rows), self.settings.dim or 1)
        return sum(int(np.isnan(self.segment_set.raw(rows[run])).any(axis=1).sum()) for run in runs)

    def in_wanted_space(self, was_lazy: bool = False) -> "Snapshot":
        """Moved to its settings' space now, unless it is large and has segments to serve until a build is done."""
        definition, segment_set = self.definition, self.segment_set
        if segment_set.space.key == definition.space.key or (definition.fits_lazily and segment_set.segments):
            return self
        # Requests may leave values out as soon as the settings allow it, and the old space has no medians for them.
        old_space_serves = not was_lazy and (segment_set.space.settings.imputes or not self.settings.imputes)
        has_indexed_points = any(
            count_bits(self.table.live, segment.start, segment.stop) for segment in segment_set.built
        )
        if has_indexed_points and old_space_serves and not is_small(self.table.count, self.settings):
            return self
        return replace(self, segment_set=segment_set.rearranged(self.table, self.table, definition.space))

    def after(self, change: Change, indexed_until: int = 0) -> "Snapshot":
        """The next snapshot. Points before seq `indexed_until` come without vectors, since segments hold them."""
        snapshot = replace(self, head=change.head, definition=change.definition or self.definition)
        if change.definition:
            snapshot = snapshot.in_wanted_space(was_lazy=self.definition.fits_lazily)
        table, segment_set = snapshot.table, snapshot.segment_set
        for block in change.blocks:
            skipped = int(block.seqs.searchsorted(indexed_until)) if indexed_until else 0
            if block.raw is not None and skipped < len(block.seqs):
                segment_set = segment_set.appended(table.size + skipped, block.seqs[skipped:], block.raw[skipped:])
            table = table.appended(block)
        if change.edit:
            table = table.edited(change.edit)
        if table.is_wasteful and not indexed_until:
            compact, segments = table.compacted(), [segment.data for segment in segment_set.built]
            table, segment_set = (
                compact,
                segment_set.rearranged(table, compact, segment_set.space, segment_set.manifest, segments),
            )
        snapshot = replace(snapshot, table=table, segment_set=segment_set)
        if change.edit and not indexed_until:
            snapshot = snapshot.in_wanted_space()
        if table.live is self.table.live and not change.definition:
            # A patch moves no point, so a lazy fit still holds.
            snapshot.__dict__.update({name: self.__dict__[name] for name in _FIT_MEMOS if name in self.__dict__})
        return snapshot
