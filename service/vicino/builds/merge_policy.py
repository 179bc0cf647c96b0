"""Which builds a snapshot calls for. Every worker reaches the same verdict from the same snapshot.

Segments stand in write order, and shrink from the oldest to the newest. A *flush* indexes the tail. A *merge* joins a
segment with those after it, once they have grown beside it or much of it is dead. A *rebuild* starts from nothing.
"""

from collections.abc import Iterator, Sequence

from vicino.builds.job import Job, Reason
from vicino.builds.lanes import QUICK, lane_of
from vicino.indexes.inverted import INVERTING_SECONDS_A_ROW
from vicino.indexes.registry import build_cost, default_settings, only_scans, settings_to_match
from vicino.kernels.bits import count_bits
from vicino.snapshot.segment import Segment
from vicino.snapshot.sharded_set import ShardedSet
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import BruteSpec, IndexSpec, recipe_of

_DEAD_SHARE = 0.2
# A segment is merged when the points after it come to this share of it. Each further segment costs a query another
# search, and a low share keeps them few. The later ones are merged far more often, so they wait for more.
_FIRST_NEWER_SHARE, _LATER_NEWER_SHARE = 0.1, 0.3
# Scanning this many coded values takes about as long as a walk. Each row adds a cost of its own, counted as values.
_TAIL_VALUES, _VALUES_A_ROW = 1_500_000, 80
# Each chunk of a sparse tail is a search of its own. This keeps them to a few, for short texts.
_VALUES_A_SPARSE_PART = 700
# A merge holds its points in memory twice, and graphs beyond this size gain little over two of half the size.
_LARGEST_MERGE_ROWS = 5_000_000


def live_rows(snapshot: Snapshot, segment: Segment) -> int:
    return count_bits(snapshot.table.live, segment.start, segment.stop)


def is_current(snapshot: Snapshot) -> bool:
    """Whether the segments are in the space, and of the kind, that the settings ask for, and none is outdated."""
    manifest = snapshot.segment_set.manifest
    if manifest is None or manifest.recipe != recipe_of(snapshot.definition.index):
        return False
    outdated = any(segment.data.index.is_outdated for segment in snapshot.segment_set.segments)
    return not outdated and manifest.space.key == snapshot.wanted_space.key


def is_whole(snapshot: Snapshot) -> bool:
    """Whether one current segment holds every point and nothing else."""
    if not snapshot.table.count:
        return True
    if not is_current(snapshot):
        return False
    main = snapshot.segment_set.segments[0]
    return live_rows(snapshot, main) == len(main.data.seqs) == snapshot.table.count


def build_requested(snapshot: Snapshot) -> bool:
    """Whether someone waits for a build that has not been published yet."""
    manifest = snapshot.segment_set.manifest
    if isinstance(snapshot.segment_set, ShardedSet):
        token = snapshot.requested_build.token
        reports = snapshot.segment_set.reports
        return bool(token) and not all(report.is_built and report.build_token == token for report in reports)
    if manifest is None:
        return snapshot.requested_build.version >= 0
    if snapshot.requested_build.version == snapshot.head.version:
        return not is_whole(snapshot)
    return snapshot.requested_build.version > manifest.segments[0].planned_at


def attempt_key(snapshot: Snapshot) -> str:
    """Names the work that is due. Failures count against it until the settings change or someone asks again."""
    return f"{snapshot.definition.space.key} {recipe_of(snapshot.definition.index)} {snapshot.requested_build.token}"


def is_superseded(snapshot: Snapshot, job: Job) -> bool:
    """Whether the job's result would be of no use."""
    if not snapshot.table.count or snapshot.segment_set.is_remote:
        return True
    if job.first_seq:
        return job.neighbors_in(snapshot.segment_set.manifest) is None
    if job.recipe != recipe_of(snapshot.definition.index):
        return True
    # Where every write moves the space, the build may still finish, or under steady writes none ever would.
    if snapshot.fit_policy.writes_move_space and snapshot.settings == job.space.settings:
        return False
    return job.space.key != snapshot.wanted_space.key


class MergePolicy:
    """The jobs for one snapshot. `may_extend` is turned off after a failure, which the old index may have caused."""

    def __init__(self, snapshot: Snapshot, may_extend: bool = True) -> None:
        self._snapshot, self._may_extend = snapshot, may_extend
        self._manifest = snapshot.segment_set.manifest
        self._segments = snapshot.segment_set.built if self._manifest else []
        # These two have an entry for each segment, and then one for the tail.
        self._first_seqs = self._manifest.first_seqs if self._manifest else [0]
        self._rows = [live_rows(snapshot, segment) for segment in self._segments]
        self._rows.append(snapshot.table.count - sum(self._rows))

    def due(self, running: Sequence[Job] = ()) -> Iterator[Job]:
        """The jobs that are due and not under way, the widest first.

        Each one covers those after it, which are stopgaps: they keep queries quick while it waits or runs.
        """
        if not self._snapshot.table.count or self._snapshot.segment_set.is_remote:
            return
        whole = self._whole()
        if whole and all(job.first_seq for job in running):
            yield whole
        for at in range(1 if whole else 0, len(self._segments)):
            is_taken = any(job.covers(*self._first_seqs[at : at + 2]) for job in running)
            if not is_taken and (at == 0 or self._takes_flushes) and (job := self._merge_if_due(at)):
                yield job
        if self._tail_is_full:
            flush = self._job("flush", len(self._segments), len(self._rows))
            if flush.lane == QUICK or all(job.next_seq <= flush.first_seq for job in running):
                yield flush

    def settling(self) -> Job | None:
        """The merge that is worth its while once writes have paused, since it leaves fewer segments to search."""
        runs = ((at, self._end_of_run(at)) for at in range(len(self._segments)))
        return next((self._job("merge", at, end) for at, end in runs if self._joins_segments(at, end)), None)

    @property
    def keeps_up(self) -> bool:
        """Whether flushes keep the tail short. In a bulk load they do not."""
        return self._takes_flushes and self._job("flush", len(self._segments), len(self._rows)).lane == QUICK

    def _joins_segments(self, at: int, end: int) -> bool:
        return min(end, len(self._segments)) - at > 1 and any(self._rows[at:end])

    def _whole(self) -> Job | None:
        """The job that makes one segment of every point, however many there are."""
        snapshot, spec = self._snapshot, self._snapshot.definition.index
        if not is_current(snapshot):
            return self._job("rebuild", 0, len(self._rows))
        size = len(self._segments[0].data.seqs)
        # The way back needs no rule: a dataset that shrinks is built anew once enough of its segment is dead.
        outgrown = only_scans(spec, size) and not only_scans(spec, snapshot.table.count)
        requested = build_requested(snapshot) and not is_whole(snapshot)
        if outgrown or (requested and self._rows[0] < size):
            return self._job("rebuild", 0, len(self._rows))
        return self._job("merge", 0, len(self._rows)) if requested else None

    @property
    def _takes_flushes(self) -> bool:
        """Beside a scan, or in a space that the next write will move, a further segment would gain nothing."""
        has_index = bool(self._segments) and (self._has_postings or not self._segments[0].data.index.only_scans)
        return has_index and not self._snapshot.fit_policy.writes_move_space

    @property
    def _has_postings(self) -> bool:
        return self._snapshot.segment_set.space.settings.searches_terms

    @property
    def _tail_limit(self) -> float:
        row_values = _VALUES_A_ROW + _VALUES_A_SPARSE_PART * self._has_postings
        return _TAIL_VALUES / (self._snapshot.segment_set.space.transform.width + row_values)

    @property
    def _tail_is_full(self) -> bool:
        return self._takes_flushes and self._rows[-1] > self._tail_limit

    def _end_of_run(self, at: int) -> int:
        """How far a merge from this segment on reaches. It takes in the tail too, unless the largest size stops it."""
        end = at + 1
        while end < len(self._rows) and sum(self._rows[at : end + 1]) <= _LARGEST_MERGE_ROWS:
            end += 1
        return end

    def _is_wasteful(self, at: int) -> bool:
        size = len(self._segments[at].data.seqs)
        return size - self._rows[at] > _DEAD_SHARE * size

    def _merge_if_due(self, at: int) -> Job | None:
        end, size = self._end_of_run(at), len(self._segments[at].data.seqs)
        # A later segment waits for the tail to be full, since until then the scan is as quick as its index would be.
        counted = end if at == 0 or self._tail_is_full else min(end, len(self._segments))
        is_outgrown = sum(self._rows[at + 1 : counted]) > (_LATER_NEWER_SHARE if at else _FIRST_NEWER_SHARE) * size
        is_due = (is_outgrown or self._is_wasteful(at)) and any(self._rows[at:end])
        return self._job("merge", at, end) if is_due else None

    def _spec_for(self, at: int, rows: int) -> IndexSpec:
        """A later segment is of the first one's kind, even while that waits to be replaced by another."""
        spec = self._snapshot.definition.index
        if at == 0:
            return spec
        if rows < self._tail_limit / 2:
            return BruteSpec(kind="brute")
        first = self._segments[0].data.index
        # During a switch the settings describe the next index, and those that built the first segment are gone.
        is_switching = self._manifest is not None and self._manifest.recipe != recipe_of(spec)
        return default_settings(first) if is_switching else settings_to_match(spec, first)

    def _job(self, reason: Reason, at: int, end: int) -> Job:
        """Of the segments from `at` up to `end`, of which the last may be the tail."""
        snapshot, rows = self._snapshot, sum(self._rows[at:end])
        serving = self._manifest if at else None
        spec, space = self._spec_for(at, rows), serving.space if serving else snapshot.wanted_space
        cost, base = build_cost(spec, rows, space.transform.width), None
        if reason == "merge" and self._may_extend and not self._is_wasteful(at) and not only_scans(spec, rows):
            data = self._segments[at].data
            extension = data.index.extension_cost(settings_to_match(spec, data.index), rows - self._rows[at])
            if extension and extension.seconds < cost.seconds:
                cost, base, rows = extension, data.info, rows - self._rows[at]
        if space.settings.sparse_field:
            cost = cost._replace(seconds=cost.seconds + sum(self._rows[at:end]) * INVERTING_SECONDS_A_ROW)
        return Job(
            dataset=snapshot.head.uid,
            name=snapshot.head.name,
            reason=reason,
            space=space,
            recipe=serving.recipe if serving else recipe_of(snapshot.definition.index),
            spec=spec,
            base=base,
            first_seq=self._first_seqs[at],
            next_seq=[*self._first_seqs, snapshot.head.next_seq][end],
            rows=rows,
            planned_at=snapshot.head.version,
            seconds=cost.seconds,
            lane=lane_of(cost),
        )
