"""One build job: which points it makes a segment of, and how that segment then joins the manifest."""

from typing import Literal

from pydantic import BaseModel

from vicino.features.space import Space
from vicino.spec import IndexSpec
from vicino.store.disk.manifest import Manifest, SegmentInfo

Reason = Literal["rebuild", "merge", "flush"]


class Job(BaseModel):
    """Make one segment of the `rows` live points from `first_seq` up to `next_seq`.

    `base` is the segment that begins at `first_seq`, if its index is to be extended and not made anew. Then
    `rows` counts the points after it. `seconds` is an estimate of the job's CPU time, which decides its `lane`.
    """

    dataset: str
    name: str
    reason: Reason
    space: Space
    recipe: str
    spec: IndexSpec
    base: SegmentInfo | None
    first_seq: int
    next_seq: int
    rows: int
    planned_at: int
    seconds: float
    lane: int

    def covers(self, first_seq: int, next_seq: int) -> bool:
        return self.first_seq <= first_seq and next_seq <= self.next_seq

    def neighbors_in(self, manifest: Manifest | None) -> tuple[list[SegmentInfo], list[SegmentInfo]] | None:
        """The listed segments that stay, before and after this job's own. None when there is no place for it.

        Other jobs may have changed the list since this one was planned. A segment in another space, or of another
        recipe, never stays, so a refit or a switch of index swaps as one.
        """
        if manifest is None or (manifest.space.key, manifest.recipe) != (self.space.key, self.recipe):
            return None if self.first_seq else ([], [])
        listed = list(zip(manifest.segments, manifest.first_seqs, strict=False))
        before = [segment for segment, first_seq in listed if first_seq < self.first_seq]
        after = [segment for segment in manifest.segments if segment.next_seq > self.next_seq]
        reached = before[-1].next_seq if before else 0
        return (before, after) if self.first_seq <= reached < self.next_seq else None

    def manifest_with(self, segment: SegmentInfo, manifest: Manifest | None) -> Manifest | None:
        if (neighbors := self.neighbors_in(manifest)) is None:
            return None
        return Manifest(space=self.space, recipe=self.recipe, segments=[*neighbors[0], segment, *neighbors[1]])
