"""Making a dataset's next snapshot from what the store and its cache folder hold."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from vicino.features.space import Space
from vicino.snapshot.rows import RowTable
from vicino.snapshot.segment import Segment, SegmentData
from vicino.snapshot.segment_set import SegmentSet
from vicino.snapshot.shard_protocol import Shards
from vicino.snapshot.sharded_set import ShardedSet
from vicino.snapshot.snapshot import Snapshot, spill_folder
from vicino.store.disk.manifest import Cache, Manifest, RequestedBuild, signature
from vicino.store.disk.segment_file import DamagedSegmentError
from vicino.store.records import Block, Change, Definition, Head
from vicino.store.sql.reader import LAST, Reader

_log = logging.getLogger(__name__)
_QUICKLY_READ_ROWS = 10_000


def _segments_of(cache: Cache, manifest: Manifest, known: list[Segment], verify: bool) -> list[SegmentData] | None:
    """None when one is damaged. The manifest is then removed, which has the segments rebuilt."""
    mapped = {segment.data.info.file: segment.data for segment in known if segment.data.info}
    try:
        return [
            mapped.get(info.file) or SegmentData.mapped(cache.path, info, manifest.space, verify)
            for info in manifest.segments
        ]
    except DamagedSegmentError as error:
        current = cache.read(Manifest)
        # A newer build may simply have replaced the file.
        if current and current.segments == manifest.segments:
            _log.warning("%s; exact search answers until it is rebuilt", error)
            cache.remove(Manifest)
        return None


def load(reader: Reader, head: Head, cache: Cache) -> Snapshot:
    """The whole dataset, read anew. Vectors that an undamaged segment holds are mapped instead of read."""
    definition, manifest = reader.definition(head.uid), cache.read(Manifest)
    if manifest and manifest.read_at > reader.stamp.version:
        # The build is newer than this reading of the store, so it is adopted once the catalog has caught up.
        manifest = None
    segments = manifest and _segments_of(cache, manifest, [], verify=True)
    space, indexed = (
        (manifest.space, manifest.segments[-1].next_seq) if manifest and segments else (definition.space, 0)
    )
    blocks = reader.blocks(head.uid, definition.settings.raw_dtype, vectors_from=indexed)
    requested = cache.read(RequestedBuild) or RequestedBuild()
    snapshot = Snapshot.empty(head, definition, cache)
    snapshot = replace(snapshot, segment_set=replace(snapshot.segment_set, space=space), requested_build=requested)
    snapshot = snapshot.after(Change(head, None, blocks, reader.edit(head.uid)), indexed)
    if segments:
        snapshot = replace(
            snapshot,
            segment_set=snapshot.segment_set.rearranged(snapshot.table, snapshot.table, space, manifest, segments),
        )
    return snapshot.in_wanted_space()


def load_sharded(reader: Reader, head: Head, cache: Cache, shards: Shards) -> Snapshot:
    """The dataset without its vectors, which the shards read for themselves."""
    definition = reader.definition(head.uid)
    snapshot = replace(
        Snapshot.empty(head, definition, cache),
        segment_set=ShardedSet(definition.space, shards=shards),
        requested_build=cache.read(RequestedBuild) or RequestedBuild(),
    )
    blocks = reader.blocks(head.uid, definition.settings.raw_dtype, vectors_from=LAST)
    return snapshot.after(Change(head, None, blocks, reader.edit(head.uid)))


class FirstPoints(NamedTuple):
    """Points that were read before the commit that gives them to a dataset, so that no lock is held meanwhile."""

    table: RowTable
    segment_set: SegmentSet

    @classmethod
    def of(cls, blocks: Iterable[Block], definition: Definition, caches: Path) -> "FirstPoints":
        table, segment_set = RowTable(), SegmentSet(definition.space, spill_folder=spill_folder(definition, caches))
        for block in blocks:
            table, segment_set = table.appended(block), segment_set.appended(table.size, block)
        return cls(table, segment_set)

    def snapshot_after(self, change: Change, cache: Cache) -> Snapshot | None:
        """None when the dataset got other points or settings first."""
        definition = change.definition
        if not definition or change.head.next_seq != self.table.size:
            return None
        if definition.fit is not None or definition.settings != self.segment_set.space.settings:
            return None
        segment_set = replace(self.segment_set, spill_folder=spill_folder(definition, cache.path.parent))
        return replace(Snapshot.empty(change.head, definition, cache), table=self.table, segment_set=segment_set)


def can_advance(snapshot: Snapshot, head: Head) -> bool:
    """Whether the snapshot is of this dataset, and the store still has every edit that it lacks."""
    return snapshot.head.uid == head.uid and head.purged_version <= snapshot.head.version <= head.version


def is_far_behind(snapshot: Snapshot | None, head: Head) -> bool:
    """Whether reading what the snapshot lacks would take much longer than a write."""
    known = snapshot.head.next_seq if snapshot and can_advance(snapshot, head) else 0
    return head.next_seq - known > _QUICKLY_READ_ROWS


def advance(snapshot: Snapshot, reader: Reader, head: Head) -> Snapshot:
    """The snapshot with what the store has gained since."""
    definition = reader.definition(head.uid) if head.defined_at > snapshot.head.version else None
    dtype = (definition or snapshot.definition).settings.raw_dtype
    first, last = snapshot.head.next_seq, head.next_seq - 1
    blocks = (
        reader.blocks(head.uid, dtype, first, last, LAST if snapshot.segment_set.is_remote else 0)
        if first <= last
        else ()
    )
    return snapshot.after(Change(head, definition, blocks, reader.edit(head.uid, snapshot.head.version)))


def _may_serve(snapshot: Snapshot, built_in: Space) -> bool:
    """A build that a change of settings has overtaken must not bring its space back."""
    is_serving = built_in.key == snapshot.segment_set.space.key
    return is_serving or snapshot.fit_policy.wants_build(built_in, snapshot.table.count)


def may_want_passed_over_build(before: Snapshot, after: Snapshot) -> bool:
    """Whether a manifest that was of no use to the first snapshot could be of use to its successor."""
    if after.segment_set.manifest is not None or after.definition is before.definition:
        return False
    return after.definition.space.key != before.definition.space.key


def with_builds(snapshot: Snapshot, manifest: Manifest | None, requested_build: RequestedBuild | None) -> Snapshot:
    """The snapshot with the segments that a build has published; it must have reached the version they were read at."""
    segment_set = snapshot.segment_set
    if manifest is None or segment_set.is_remote or not _may_serve(snapshot, manifest.space):
        # The mapped segments go on serving. But the folder no longer lists them, so no flush can follow them.
        segment_set = replace(segment_set, manifest=None)
    elif segment_set.manifest is None or manifest.segments != segment_set.manifest.segments:
        if manifest.space.term_fit and manifest.space.key == segment_set.space.key:
            # Only the first segment's file has the fit's arrays, and it may not be mapped again.
            manifest.space.term_fit.content = segment_set.space.term_fit and segment_set.space.term_fit.content
        segments = _segments_of(snapshot.cache, manifest, segment_set.built, verify=False)
        if segments:
            segment_set = segment_set.rearranged(snapshot.table, snapshot.table, manifest.space, manifest, segments)
    return replace(snapshot, segment_set=segment_set, requested_build=requested_build or RequestedBuild())


def has_altered_segment(snapshot: Snapshot) -> bool:
    """Whether a mapped file was cut, written to or removed while its manifest still lists it."""
    listed = snapshot.segment_set.manifest.segments if snapshot.segment_set.manifest else []
    altered = [
        info
        for segment in snapshot.segment_set.segments
        if (info := segment.data.info) in listed
        and info
        and signature(snapshot.cache.path / info.file) != segment.data.file_signature
    ]
    if not altered:
        return False
    manifest = snapshot.cache.read(Manifest)
    return manifest is None or any(info in manifest.segments for info in altered)
