"""The segments that serve a dataset, as its description gives them."""

from vicino.builds import merge_policy
from vicino.indexes.base import SCAN
from vicino.indexes.inverted import INVERTED
from vicino.messages.datasets import IndexInUse, SegmentSummary
from vicino.snapshot.segment import Segment
from vicino.snapshot.sharded_set import ShardedSet
from vicino.snapshot.snapshot import Snapshot


def _summary(snapshot: Snapshot, segment: Segment) -> SegmentSummary:
    index, rows = segment.data.index, len(segment.data.seqs)
    dead_rows = rows - merge_policy.live_rows(snapshot, segment)
    kind = INVERTED if snapshot.settings.only_terms else index.kind
    return SegmentSummary(kind=kind, rows=rows, dead_rows=dead_rows, **index.details())


def index_in_use(snapshot: Snapshot) -> IndexInUse:
    if isinstance(sharded := snapshot.segment_set, ShardedSet):
        parts = [report.in_use for report in sharded.reports[-sharded.serving.count :] if report.in_use]
        segments, exact = [each for part in parts for each in part.segments], all(part.exact for part in parts)
    else:
        segments = [_summary(snapshot, segment) for segment in snapshot.searched().built]
        exact = not snapshot.searched().is_approximate
    indexed = sum(segment.rows - segment.dead_rows for segment in segments)
    return IndexInUse(
        kind=segments[0].kind if segments else INVERTED if snapshot.settings.only_terms else SCAN,
        exact=exact,
        segments=segments,
        unindexed=max(0, snapshot.table.count - indexed),
    )
