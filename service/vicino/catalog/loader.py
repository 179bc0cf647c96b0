"""Making a dataset's next view from what the store and its cache folder hold."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from vicino.snapshot.rows import Table
from vicino.snapshot.segment import Part, Stored
from vicino.snapshot.segment_set import Layout
from vicino.snapshot.snapshot import View, is_small
from vicino.spec import DatasetSettings
from vicino.store.disk.manifest import BuildWish, Cache, Manifest, signature
from vicino.store.disk.segment_file import DamagedSegmentError
from vicino.store.records import Block, Change, Definition, Head
from vicino.store.sql.reader import Reader

_log = logging.getLogger(__name__)


def _segments_of(cache: Cache, manifest: Manifest, known: list[Part], verify: bool) -> list[Stored] | None:
    """None when one is damaged. The manifest is then removed, which has the segments rebuilt."""
    mapped = {part.stored.segment.file: part.stored for part in known if part.stored.segment}
    try:
        return [
            mapped.get(segment.file) or Stored.mapped(cache.path, segment, manifest.space, verify)
            for segment in manifest.segments
        ]
    except DamagedSegmentError as error:
        current = cache.read(Manifest)
        # A newer build may simply have replaced the file.
        if current and current.segments == manifest.segments:
            _log.warning("%s; exact search answers until it is rebuilt", error)
            cache.remove(Manifest)
        return None


def load(reader: Reader, head: Head, cache: Cache) -> View:
    """The dataset from nothing. Vectors that sound segments hold are mapped instead of read."""
    definition, manifest = reader.definition(head.uid), cache.read(Manifest)
    if manifest and manifest.segments[-1].read_at > reader.stamp.version:
        # Built a moment after this snapshot: it is adopted once the view has caught up.
        manifest = None
    segments = manifest and _segments_of(cache, manifest, [], verify=True)
    space, indexed = (
        (manifest.space, manifest.segments[-1].next_seq) if manifest and segments else (definition.space, 0)
    )
    blocks = reader.blocks(head.uid, definition.settings.raw_dtype, vectors_from=indexed)
    view = View(head, definition, cache, Table(), Layout(space), cache.read(BuildWish) or BuildWish())
    view = view.after(Change(head, None, blocks, reader.edit(head.uid)), indexed)
    if segments:
        view = replace(view, layout=view.layout.rearranged(view.table, view.table, space, manifest, segments))
    return view.in_wanted_space()


class FirstPoints(NamedTuple):
    """Points that were read before the commit that gives them to a dataset, so that no lock is held meanwhile."""

    table: Table
    layout: Layout

    @classmethod
    def of(cls, blocks: Iterable[Block], settings: DatasetSettings) -> "FirstPoints":
        table, layout = Table(), Layout(Definition(settings=settings).space)
        for block in blocks:
            assert block.raw is not None
            table, layout = table.appended(block), layout.appended(table.size, block.seqs, block.raw)
        return cls(table, layout)

    def view_after(self, change: Change, cache: Cache) -> View | None:
        """None when the dataset got other points or settings first."""
        definition = change.definition
        if not definition or change.head.next_seq != self.table.size:
            return None
        if definition.fit is not None or definition.settings != self.layout.space.settings:
            return None
        return View(change.head, definition, cache, self.table, self.layout, BuildWish())


def can_advance(view: View, head: Head) -> bool:
    """Whether the view is of this dataset, and the store still has every edit that it lacks."""
    return view.head.uid == head.uid and head.purged_version <= view.head.version <= head.version


def advance(view: View, reader: Reader, head: Head) -> View:
    """The view with what the store has gained since."""
    definition = reader.definition(head.uid) if head.defined_at > view.head.version else None
    dtype = (definition or view.definition).settings.raw_dtype
    first, last = view.head.next_seq, head.next_seq - 1
    blocks = reader.blocks(head.uid, dtype, first, last) if first <= last else ()
    return view.after(Change(head, definition, blocks, reader.edit(head.uid, view.head.version)))


def with_builds(view: View, manifest: Manifest | None, wish: BuildWish | None) -> View:
    """The view with the segments that a build has published; it must have reached the version they were read at."""
    layout = view.layout
    if manifest is None:
        layout = replace(layout, manifest=None)
    elif layout.manifest is None or manifest.segments != layout.manifest.segments:
        # A build that a change of settings has overtaken must not bring the old space back.
        usable = manifest.space.key in (view.definition.space.key, layout.space.key) or (
            view.definition.fits_lazily and is_small(view.table.count, view.settings)
        )
        if usable and (segments := _segments_of(view.cache, manifest, layout.segments, verify=False)):
            layout = layout.rearranged(view.table, view.table, manifest.space, manifest, segments)
    return replace(view, layout=layout, wish=wish or BuildWish())


def has_altered_segment(view: View) -> bool:
    """Whether a mapped file was cut, written to or removed while its manifest still lists it."""
    listed = view.layout.manifest.segments if view.layout.manifest else []
    altered = [
        segment
        for part in view.layout.parts
        if (segment := part.stored.segment) in listed
        and segment
        and signature(view.cache.path / segment.file) != part.stored.file_signature
    ]
    if not altered:
        return False
    manifest = view.cache.read(Manifest)
    return manifest is None or any(segment in manifest.segments for segment in altered)
