"""A shard's answer to a question, from the snapshot that suits the version at which it was asked."""

from typing import Any

import numpy as np

from vicino.arrays import Ints, positions_in
from vicino.errors import ShardMovedOnError
from vicino.indexes.runner import Hits
from vicino.kernels.bits import NO_BITS, with_bits
from vicino.search.executor import search_segments
from vicino.snapshot.corpus import Corpus
from vicino.snapshot.extent import extent_of
from vicino.snapshot.selection import Selection
from vicino.snapshot.shard_protocol import (
    CountTerms,
    FetchRaw,
    FetchSparse,
    FindExtent,
    Question,
    Search,
    Selected,
    UnknownSelectionError,
)
from vicino.snapshot.snapshot import Snapshot
from vicino.steps import finish

_KEPT_SELECTIONS = 32
_MOVED_ON = "it has moved on from the version of this request; send the request again"


def _held_rows(snapshot: Snapshot, seqs: Ints) -> Ints:
    """The row of each seq. A point that was deleted after the question's version may be gone, and then none will do."""
    rows = positions_in(snapshot.table.seqs.values, seqs)
    held = sum(
        int((segment.local_rows[rows[(rows >= segment.start) & (rows < segment.stop)] - segment.start] >= 0).sum())
        for segment in snapshot.segment_set.segments
    )
    if held < len(seqs):
        raise ShardMovedOnError(_MOVED_ON)
    return rows


def _searched(snapshot: Snapshot, selection: Selection, task: Search) -> Hits:
    seqs = snapshot.table.seqs.values
    hidden = None if task.hidden is None else positions_in(seqs, task.hidden)
    rows, distances, plan, scanned = finish(search_segments(selection, task.queries, task.k, task.target, hidden))
    return Hits(np.where(rows < 0, -1, seqs.take(rows)), distances, plan._replace(parameters=None), scanned)


class Answerer:
    def __init__(self) -> None:
        # By the server's key: a selection, and the snapshot that it is of.
        self._selections: dict[str, tuple[Snapshot, Selection]] = {}

    def keep_only(self, recent: list[Snapshot]) -> None:
        """A selection must not keep replaced segments alive."""
        for key, (snapshot, _) in self._selections.copy().items():
            if snapshot not in recent:
                self._selections.pop(key, None)

    def _selection(self, snapshot: Snapshot, version: int, selected: Selected) -> Selection:
        if not selected.narrowed and snapshot.head.version == version:
            return snapshot.select(None, None)
        if selected.seqs is None:
            known, selection = self._selections.get(selected.key, (None, None))
            if selection is None or known is not snapshot:
                raise UnknownSelectionError
            return selection
        bits = with_bits(NO_BITS, snapshot.table.size, _held_rows(snapshot, selected.seqs.unpacked()), True)
        if len(self._selections) >= _KEPT_SELECTIONS:
            self._selections.clear()
        selection = Selection(snapshot.segment_set, bits, selected.narrowed)
        self._selections[selected.key] = snapshot, selection
        return selection

    def answer(self, question: Question, recent: list[Snapshot]) -> Any:
        """The newest of `recent` has reached the question's version."""
        task, version, space, selected = question
        able = [each for each in recent if each.head.version >= version and space in (None, each.segment_set.space.key)]
        if not able:
            raise ShardMovedOnError(_MOVED_ON)
        # Of the snapshots at one version, a later one has the better segments. Past it, an earlier one lacks the least.
        snapshot = next((each for each in reversed(able) if each.head.version == version), able[0])
        match task:
            case FetchRaw(seqs, columns):
                return snapshot.segment_set.raw(_held_rows(snapshot, seqs), columns)
            case FetchSparse(seqs, texts):
                return snapshot.segment_set.sparse(_held_rows(snapshot, seqs), texts)
            case FindExtent():
                return finish(extent_of(snapshot))
        assert selected
        selection = self._selection(snapshot, version, selected)
        if len(selected.excluded):
            selection = selection.without(positions_in(snapshot.table.seqs.values, selected.excluded))
        if isinstance(task, CountTerms):
            is_live = selection.bits is snapshot.table.live
            return (snapshot.corpus if is_live else Corpus(selection)).statistics(task.terms)
        return _searched(snapshot, selection, task)
