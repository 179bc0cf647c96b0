"""A dataset at one version. A query reads one snapshot from start to end, and never waits for a write."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from vicino.arrays import Bits, row_slices
from vicino.errors import quoted
from vicino.features.places import check_coordinates
from vicino.features.space import Space
from vicino.features.transform import Fit
from vicino.filters.language import ParsedFilter
from vicino.indexes.registry import only_scans
from vicino.kernels.bits import count_bits
from vicino.lazy import lazy
from vicino.messages.shards import ShardInfo
from vicino.metrics import METRICS
from vicino.snapshot.corpus import Corpus
from vicino.snapshot.fit_policy import FitPolicy, fit_of_rows, is_small
from vicino.snapshot.live_queries import LiveQueries, Need
from vicino.snapshot.rows import RowTable
from vicino.snapshot.segment_set import SegmentSet
from vicino.snapshot.selection import Selection
from vicino.snapshot.sharded_set import ShardedSet
from vicino.spec import DatasetSettings, Label
from vicino.store.disk.manifest import Cache, RequestedBuild
from vicino.store.records import Change, Definition, Head

_KEPT_SELECTIONS = 32
_LABEL_NANOSECONDS = 50


def _filter_key(document: dict[str, Any]) -> bytes:
    try:
        key = orjson.dumps(document)
    except orjson.JSONEncodeError:
        key = b"null"
    if b"null" in key:
        # NaN is written as null, and must not pass for a known filter. The parser names whatever is wrong.
        ParsedFilter(document)
    return key


def spill_folder(definition: Definition, caches: Path) -> Path | None:
    """Where the tail goes when it is long. Only vectors that will stay on disk have no room set aside in memory."""
    return caches if definition.index.on_disk else None


@dataclass(frozen=True, eq=False)
class Snapshot:
    head: Head
    definition: Definition
    cache: Cache
    fit_policy: FitPolicy
    table: RowTable
    segment_set: SegmentSet
    requested_build: RequestedBuild = field(default_factory=RequestedBuild)
    live_queries: LiveQueries = field(default_factory=LiveQueries)
    coverage_calibrations: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def empty(cls, head: Head, definition: Definition, cache: Cache) -> "Snapshot":
        segment_set = SegmentSet(definition.space, spill_folder=spill_folder(definition, cache.path.parent))
        return cls(head, definition, cache, FitPolicy.of(definition), RowTable(), segment_set)

    @lazy
    def settings(self) -> DatasetSettings:
        return self.definition.settings

    @lazy
    def only_scans(self) -> bool:
        """Whether its settings call for nothing but a scan of this many points."""
        return only_scans(self.settings.index, self.table.count)

    @property
    def shard_infos(self) -> list[ShardInfo]:
        """Empty unless shards hold the vectors."""
        return [report.info for report in self.segment_set.reports] if isinstance(self.segment_set, ShardedSet) else []

    def fit_now(self, settings: DatasetSettings) -> Fit | None:
        return fit_of_rows(settings, self.segment_set, self.table.rows_in(self.table.live))

    @property
    def wanted_space(self) -> Space:
        """The space that the settings call for. The segments may still be in an older one."""
        return self.fit_policy.wanted_space(self.table, self.segment_set)

    def searched(self) -> SegmentSet:
        """The segments that answer queries."""
        return self.fit_policy.searched(self.table, self.segment_set)

    @lazy
    def _selections(self) -> dict[tuple[Need, bytes | None], Selection]:
        return {}

    def matching_nanoseconds(self, conditions: dict[str, Any] | None) -> float:
        return self.table.log.matching_nanoseconds(_filter_key(conditions), conditions) if conditions else 0

    def matching(self, conditions: dict[str, Any] | None) -> Bits:
        """The live rows that pass the filter."""
        if not conditions:
            return self.table.live
        return self.table.live & self.table.log.matching(_filter_key(conditions), conditions, self.table.ids)

    def select_nanoseconds(self, need: Need, conditions: dict[str, Any] | None) -> float:
        if conditions and (need, _filter_key(conditions)) not in self._selections:
            return self.fit_policy.nanoseconds + self.matching_nanoseconds(conditions)
        return self.fit_policy.nanoseconds

    def select(self, need: Need, conditions: dict[str, Any] | None) -> Selection:
        """The live rows that have what is needed and pass the filter."""
        key = _filter_key(conditions) if conditions else None
        selection = self._selections.get((need, key))
        if selection is None:
            table, bits = self.table, self.matching(conditions)
            if need:
                bits = bits & (table.labelled if need == "label" else table.targeted)
            narrowed = bits is not table.live and not np.array_equal(bits, table.live)
            selection = Selection(self.searched(), bits, narrowed)
            if len(self._selections) >= _KEPT_SELECTIONS:
                self._selections.clear()
            self._selections[need, key] = selection
        return selection

    @lazy
    def corpus(self) -> Corpus:
        return Corpus(self.select(None, None))

    @lazy
    def class_counts(self) -> dict[Label, int]:
        """How many points each label has, in the labels' order."""
        table = self.table
        records = table.log.records_of(table.rows_in(table.live & table.labelled))
        return dict(sorted(Counter(table.log.labels.values[records].tolist()).items()))

    @property
    def class_counts_nanoseconds(self) -> float:
        return 0 if "class_counts" in self.__dict__ else _LABEL_NANOSECONDS * self.table.count

    def rows_with_missing_values(self) -> int:
        rows = self.table.rows_in(self.table.live)
        runs = row_slices(len(rows), self.settings.dim or 1)
        return sum(int(np.isnan(self.segment_set.raw(rows[run])).any(axis=1).sum()) for run in runs)

    def check_stored_coordinates(self, settings: DatasetSettings) -> None:
        """Points that were written under another metric may not be on the Earth."""
        if METRICS[settings.metric].on_sphere and settings.metric != self.settings.metric and self.table.count:
            rows, ids = self.table.rows_in(self.table.live), self.table.ids
            raw = self.segment_set.raw(rows)
            check_coordinates(raw, settings, lambda at: f"the stored point {quoted(ids.of_rows(rows[[at]])[0])}")

    def in_wanted_space(self, old_space_is_stale: bool = False) -> "Snapshot":
        """This snapshot in its settings' space. A large one with built segments waits for their rebuild."""
        definition, segment_set = self.definition, self.segment_set
        if self.fit_policy.needs_no_move(segment_set):
            return self
        # Requests may leave values out as soon as the settings allow it, and the old space has no medians for them.
        old_space_serves = not old_space_is_stale and (segment_set.space.settings.imputes or not self.settings.imputes)
        has_indexed_points = any(
            count_bits(self.table.live, segment.start, segment.stop) for segment in segment_set.built
        )
        if has_indexed_points and old_space_serves and not is_small(self.table.count, self.settings):
            return self
        return replace(self, segment_set=segment_set.rearranged(self.table, self.table, definition.space))

    def after(self, change: Change, indexed_until: int = 0) -> "Snapshot":
        """The next snapshot. Points before seq `indexed_until` come without vectors, since segments hold them."""
        snapshot = self
        if change.definition:
            snapshot = replace(self, definition=change.definition, fit_policy=FitPolicy.of(change.definition))
            if (folder := spill_folder(change.definition, self.cache.path.parent)) != self.segment_set.spill_folder:
                snapshot = replace(snapshot, segment_set=replace(self.segment_set, spill_folder=folder))
            snapshot = snapshot.in_wanted_space(old_space_is_stale=self.fit_policy.writes_move_space)
        table, segment_set = snapshot.table, snapshot.segment_set
        for block in change.blocks:
            skipped = int(block.seqs.searchsorted(indexed_until)) if indexed_until else 0
            if block.raw is not None and skipped < len(block.seqs):
                segment_set = segment_set.appended(table.size + skipped, block[skipped:] if skipped else block)
            table = table.appended(block)
        if change.edit:
            table = table.edited(change.edit)
        if table.is_wasteful and not indexed_until:
            compact, segments = table.compacted(), [segment.data for segment in segment_set.built]
            table, segment_set = (
                compact,
                segment_set.rearranged(table, compact, segment_set.space, segment_set.manifest, segments),
            )
        # A patch moves no point, so a fit that follows the points still holds after one.
        policy = snapshot.fit_policy if table.live is self.table.live else snapshot.fit_policy.after_points_changed()
        segment_set = segment_set.at(change.head.version, table, snapshot.definition.space)
        snapshot = replace(snapshot, head=change.head, table=table, segment_set=segment_set, fit_policy=policy)
        return snapshot.in_wanted_space() if change.edit and not indexed_until else snapshot
