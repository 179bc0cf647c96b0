"""Which build a view calls for. Every worker reaches the same verdict from the same view."""

from typing import Literal

from pydantic import BaseModel

from vicino.features.space import Space
from vicino.indexes.registry import AUTO_EXACT_BELOW
from vicino.kernels.bits import count_bits
from vicino.snapshot.segment import Part
from vicino.snapshot.snapshot import View
from vicino.spec import AutoSpec, HnswSpec, IndexSpec, TreeSpec, recipe_of
from vicino.store.disk.manifest import SegmentInfo

_DEAD_SHARE = 0.2
_NEWER_SHARE = 0.1
# Scanning this many coded values takes about as long as a walk.
_TAIL_VALUES = 1_500_000


class Job(BaseModel):
    """Make one segment of the live points from `first_seq` up to `next_seq`, on top of `base`, to follow `kept`."""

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


def live_rows(view: View, part: Part) -> int:
    return count_bits(view.table.live, part.start, part.stop)


def is_current(view: View) -> bool:
    """Whether the segments are of the space and the kind that the settings ask for."""
    manifest = view.layout.manifest
    if manifest is None or manifest.recipe != recipe_of(view.settings.index):
        return False
    return manifest.space.key == view.wanted_space.key


def is_whole(view: View) -> bool:
    """Whether one current segment holds every point and nothing else."""
    if not view.table.count:
        return True
    main = view.layout.parts[0]
    return is_current(view) and live_rows(view, main) == len(main.stored.seqs) == view.table.count


def is_wished(view: View) -> bool:
    """Whether someone waits for a build that has not been published yet."""
    manifest = view.layout.manifest
    if manifest is None:
        return view.wish.version >= 0
    if view.wish.version == view.head.version:
        return not is_whole(view)
    return view.wish.version > manifest.segments[0].planned_at


def attempt_key(view: View) -> str:
    """Names the work that is due. Failures count against it until the settings change or someone asks again."""
    return f"{view.definition.space.key} {recipe_of(view.settings.index)} {view.wish.token}"


def is_superseded(view: View, job: Job) -> bool:
    """Whether the job's result would be of no use, or would list a segment that has been found damaged since."""
    listed = view.layout.manifest.segments if view.layout.manifest else []
    if job.recipe != recipe_of(view.settings.index) or job.kept != listed[: len(job.kept)]:
        return True
    # A lazy fit moves with every write. Such a build may finish, or a wish under steady writes would never be met.
    if view.definition.fits_lazily and view.settings == job.space.settings:
        return False
    return job.space.key != view.wanted_space.key


def _job(view: View, reason: Literal["rebuild", "extend", "fold"], base: Part | None = None) -> Job:
    spec, kept, rows = view.settings.index, list[SegmentInfo](), view.table.count
    if reason == "fold":
        main = view.layout.parts[0]
        kept, rows = [main.stored.segment] if main.stored.segment else [], rows - live_rows(view, main)
        if isinstance(spec, AutoSpec):
            spec = HnswSpec(kind="hnsw") if main.stored.index.kind == "hnsw" else TreeSpec(kind="kd_tree")
    return Job(
        dataset=view.head.uid,
        name=view.head.name,
        reason=reason,
        space=view.wanted_space,
        recipe=recipe_of(view.settings.index),
        spec=spec,
        kept=kept,
        base=base.stored.segment if base else None,
        next_seq=view.head.next_seq,
        rows=rows,
        planned_at=view.head.version,
    )


def _can_extend(view: View, part: Part, newer: int) -> bool:
    size = len(part.stored.seqs)
    return part.stored.index.kind == "hnsw" and newer < size and size - live_rows(view, part) <= _DEAD_SHARE * size


def next_job(view: View) -> Job | None:
    count, wished = view.table.count, is_wished(view)
    if not count:
        return None
    if not is_current(view):
        return _job(view, "rebuild")
    main, *recent = view.layout.segments
    size, indexed = len(main.stored.seqs), live_rows(view, main)
    outgrown = isinstance(view.settings.index, AutoSpec) and (count < AUTO_EXACT_BELOW) != (size < AUTO_EXACT_BELOW)
    if outgrown or size - indexed > (0 if wished else _DEAD_SHARE * size):
        return _job(view, "rebuild")
    newer = count - indexed
    if newer > (0 if wished else _NEWER_SHARE * size):
        return _job(view, "extend", main) if _can_extend(view, main, newer) else _job(view, "rebuild")
    tail = newer - sum(live_rows(view, part) for part in recent)
    if main.stored.index.kind != "brute" and tail * main.stored.index.codes.rows.shape[1] > _TAIL_VALUES:
        return _job(view, "fold", recent[0] if recent and _can_extend(view, recent[0], tail) else None)
    return None
