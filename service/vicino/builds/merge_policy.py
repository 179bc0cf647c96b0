"""Which build a snapshot calls for. Every worker reaches the same verdict from the same snapshot."""

from typing import Literal

from pydantic import BaseModel

from vicino.features.space import Space
from vicino.indexes.registry import only_scans, settings_to_match
from vicino.kernels.bits import count_bits
from vicino.snapshot.segment import Segment
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import IndexSpec, recipe_of
from vicino.store.disk.manifest import SegmentInfo

_DEAD_SHARE = 0.2
_NEWER_SHARE = 0.1
# Scanning this many coded values takes about as long as a walk.
_TAIL_VALUES = 1_500_000


class Job(BaseModel):
    """Make one segment of the live points from `first_seq` up to `next_seq`.

    `base` is a segment to extend, which the new one replaces. The `kept` segments hold the earlier points, and stay.
    """

    dataset: str
    name: str
    reason: Literal["rebuild", "extend", "fold"]
    space: Space
    recipe: str
    spec: IndexSpec
    kept: list[SegmentInfo]
    base: SegmentInfo | None
    next_seq: int
    rows: int
    planned_at: int

    @property
    def first_seq(self) -> int:
        before = self.base or (self.kept[-1] if self.kept else None)
        return before.next_seq if before else 0

    @property
    def values(self) -> int:
        return self.rows * (self.space.settings.dim or 0)

    def without_base(self) -> "Job":
        return self.model_copy(update={"base": None, "reason": "fold" if self.kept else "rebuild"})


def live_rows(snapshot: Snapshot, segment: Segment) -> int:
    return count_bits(snapshot.table.live, segment.start, segment.stop)


def is_current(snapshot: Snapshot) -> bool:
    """Whether the segments are in the space, and of the kind, that the settings ask for, and none is outdated."""
    manifest = snapshot.segment_set.manifest
    if manifest is None or manifest.recipe != recipe_of(snapshot.settings.index):
        return False
    outdated = any(segment.data.index.is_outdated for segment in snapshot.segment_set.segments)
    return not outdated and manifest.space.key == snapshot.wanted_space.key


def is_whole(snapshot: Snapshot) -> bool:
    """Whether one current segment holds every point and nothing else."""
    if not snapshot.table.count:
        return True
    main = snapshot.segment_set.segments[0]
    return is_current(snapshot) and live_rows(snapshot, main) == len(main.data.seqs) == snapshot.table.count


def build_requested(snapshot: Snapshot) -> bool:
    """Whether someone waits for a build that has not been published yet."""
    manifest = snapshot.segment_set.manifest
    if manifest is None:
        return snapshot.requested_build.version >= 0
    if snapshot.requested_build.version == snapshot.head.version:
        return not is_whole(snapshot)
    return snapshot.requested_build.version > manifest.segments[0].planned_at


def attempt_key(snapshot: Snapshot) -> str:
    """Names the work that is due. Failures count against it until the settings change or someone asks again."""
    return f"{snapshot.definition.space.key} {recipe_of(snapshot.settings.index)} {snapshot.requested_build.token}"


def is_superseded(snapshot: Snapshot, job: Job) -> bool:
    """Whether the job's result would be of no use, or would list a segment that has been found damaged since."""
    listed = snapshot.segment_set.manifest.segments if snapshot.segment_set.manifest else []
    if job.recipe != recipe_of(snapshot.settings.index) or job.kept != listed[: len(job.kept)]:
        return True
    # Where every write moves the space, the build may still finish, or under steady writes none ever would.
    if snapshot.fit_policy.writes_move_space and snapshot.settings == job.space.settings:
        return False
    return job.space.key != snapshot.wanted_space.key


def _job(snapshot: Snapshot, reason: Literal["rebuild", "extend", "fold"], base: Segment | None = None) -> Job:
    spec, kept, rows = snapshot.settings.index, list[SegmentInfo](), snapshot.table.count
    if reason == "fold":
        main = snapshot.segment_set.segments[0]
        kept, rows = [main.data.info] if main.data.info else [], rows - live_rows(snapshot, main)
        spec = settings_to_match(spec, main.data.index)
    return Job(
        dataset=snapshot.head.uid,
        name=snapshot.head.name,
        reason=reason,
        space=snapshot.wanted_space,
        recipe=recipe_of(snapshot.settings.index),
        spec=spec,
        kept=kept,
        base=base.data.info if base else None,
        next_seq=snapshot.head.next_seq,
        rows=rows,
        planned_at=snapshot.head.version,
    )


def _can_extend(snapshot: Snapshot, segment: Segment, newer: int) -> bool:
    size = len(segment.data.seqs)
    return segment.data.index.can_extend and newer < size and size - live_rows(snapshot, segment) <= _DEAD_SHARE * size


def next_job(snapshot: Snapshot) -> Job | None:
    count, requested = snapshot.table.count, build_requested(snapshot)
    if not count:
        return None
    if not is_current(snapshot):
        return _job(snapshot, "rebuild")
    main, *recent = snapshot.segment_set.built
    size, indexed = len(main.data.seqs), live_rows(snapshot, main)
    # The way back needs no rule: a dataset that shrinks is rebuilt once enough of its segment is dead.
    outgrown = only_scans(snapshot.settings.index, size) and not only_scans(snapshot.settings.index, count)
    if outgrown or size - indexed > (0 if requested else _DEAD_SHARE * size):
        return _job(snapshot, "rebuild")
    newer = count - indexed
    if newer > (0 if requested else _NEWER_SHARE * size):
        return _job(snapshot, "extend", main) if _can_extend(snapshot, main, newer) else _job(snapshot, "rebuild")
    tail = newer - sum(live_rows(snapshot, segment) for segment in recent)
    if not main.data.index.only_scans and tail * main.data.index.codes.rows.shape[1] > _TAIL_VALUES:
        return _job(snapshot, "fold", recent[0] if recent and _can_extend(snapshot, recent[0], tail) else None)
    return None
