"""Starting each due build, and publishing its result. One process of a data folder does this at a time."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from vicino.builds import merge_policy, status
from vicino.builds.delays import Failures, WritePace
from vicino.builds.job import Job
from vicino.builds.lanes import QUICK, Builder, Lanes
from vicino.builds.merge_policy import MergePolicy
from vicino.builds.process import Report, reason_of
from vicino.builds.segment_builder import build_segment
from vicino.catalog import refit
from vicino.catalog.agenda import Agenda
from vicino.catalog.catalog import Catalog
from vicino.errors import VicinoError
from vicino.indexes.threads import sparing_cores
from vicino.snapshot.snapshot import Snapshot
from vicino.store.disk.manifest import Manifest, SegmentInfo

_log = logging.getLogger(__name__)


@dataclass
class _Tracker:
    """What the scheduler remembers of a dataset from one step to the next.

    `failures` has an entry for each sort of work, so that a good flush does not hide a rebuild that keeps failing.
    They count for as long as the dataset's `attempt_key` stays the same.
    """

    pace: WritePace
    attempt_key: str = ""
    failures: defaultdict[str, Failures] = field(default_factory=lambda: defaultdict(Failures))

    def failures_in(self, snapshot: Snapshot) -> defaultdict[str, Failures]:
        if self.attempt_key != (key := merge_policy.attempt_key(snapshot)):
            self.attempt_key = key
            self.failures.clear()
        return self.failures


def _work_of(job: Job) -> str:
    """What a job's failures count against. A merge of later segments takes the place of a flush."""
    return "flush" if job.first_seq else job.reason


class BuildScheduler:
    def __init__(self, catalog: Catalog, new_builder: Callable[[], Builder] | None = None, refits: bool = True) -> None:
        """A shard has too few of the points to fit on, and leaves that to the servers."""
        self._catalog, self._lanes, self._refits = catalog, Lanes(catalog, new_builder), refits
        self._agenda = Agenda[_Tracker](catalog)
        self._trackers = self._agenda.notes

    def step(self) -> None:
        due = self._agenda.due()
        self._trackers |= {seen.head.uid: self._track(seen) for seen in due if seen.head.uid not in self._trackers}
        self._attend_runs()
        # The dataset that has waited longest gets a free lane first.
        for seen in sorted(due, key=lambda snapshot: self._trackers[snapshot.head.uid].pace.due_since or math.inf):
            if snapshot := self._latest(seen.head.name, seen.head.uid):
                self._consider(snapshot, self._trackers[snapshot.head.uid])
        self._lanes.retire_idle()

    def stop(self) -> None:
        self._lanes.stop()

    def _latest(self, name: str, uid: str) -> Snapshot | None:
        snapshot = self._catalog.state.snapshots.get(name)
        return snapshot if snapshot and snapshot.head.uid == uid else None

    def _track(self, snapshot: Snapshot) -> _Tracker:
        """Removes a killed build's files, and writes the status file now, which a full disk could not take later."""
        snapshot.cache.remove_unlisted_segments()
        status.show(snapshot.cache)
        return _Tracker(WritePace(snapshot.head.changed_rows, time.monotonic()))

    def _consider(self, snapshot: Snapshot, tracker: _Tracker) -> None:
        now, pace = time.monotonic(), tracker.pace
        pace.observe(snapshot.head.changed_rows, now)
        running = [run.job for run in self._lanes.runs_of(snapshot.head.uid)]
        refit_due, requested = self._refits and refit.is_due(snapshot), merge_policy.build_requested(snapshot)
        if snapshot.fit_policy.writes_move_space and not (refit_due or requested or pace.is_quiet(now)):
            # The next write would move the fit again.
            return
        failures = tracker.failures_in(snapshot)
        policy = MergePolicy(snapshot, may_extend=not any(each.count for each in failures.values()))
        if refit_due and not running:
            if now >= failures["refit"].retry_at and (pace.has_waited_enough(now, policy.keeps_up) or requested):
                self._refit(snapshot)
            return
        # A build of the whole is of no use while a new fit is due.
        jobs = [job for job in policy.due(running) if job.first_seq or not refit_due]
        if not jobs and not running:
            self._settle(snapshot, tracker, policy.settling())
            return
        keeps_up = bool(jobs) and policy.keeps_up
        for job in jobs:
            # A quick job that empties a full tail is what keeps queries quick, and so it never waits.
            is_urgent = job.lane == QUICK and jobs[-1].reason == "flush"
            if self._start_if(pace.has_waited_enough(now, keeps_up) or requested or is_urgent, snapshot, job):
                return

    def _settle(self, snapshot: Snapshot, tracker: _Tracker, merge: Job | None) -> None:
        """Nothing is due. What is left is to merge the segments once writes have paused."""
        if merge:
            if tracker.pace.has_paused_for(merge.seconds, time.monotonic()):
                self._start_if(True, snapshot, merge)
            else:
                tracker.pace.due_since = None
            return
        if (not snapshot.table.count or snapshot.segment_set.is_remote) and snapshot.segment_set.manifest is None:
            snapshot.cache.remove(Manifest)
            snapshot.cache.remove_unlisted_segments()
        if any(failures.count for failures in tracker.failures.values()):
            tracker.failures.clear()
            self._show(snapshot)
        tracker.pace.due_since = None
        self._agenda.settle(snapshot)

    def _refit(self, snapshot: Snapshot) -> None:
        try:
            refit.refit(self._catalog, snapshot)
        except VicinoError as error:
            self._fail(snapshot, "refit", error.detail)

    def _start_if(self, is_time: bool, snapshot: Snapshot, job: Job) -> bool:
        """Whether the job was started. It also needs a free lane, and must not have failed just now."""
        if time.monotonic() < self._trackers[job.dataset].failures[_work_of(job)].retry_at:
            return False
        if job.lane == QUICK:
            if is_time:
                self._run_here(snapshot, job)
            return is_time
        if not self._lanes.is_free(job.lane):
            return False
        try:
            if not is_time:
                self._lanes.warm_up()
                return False
            self._lanes.start(job, snapshot.cache.new_segment_path())
        except OSError as error:
            self._fail(snapshot, _work_of(job), f"the build process could not start: {error.strerror}")
            return False
        _log.info("%s of %s begins, with %d points", job.reason, job.name, job.rows)
        self._end_wait(job)
        return True

    def _end_wait(self, job: Job) -> None:
        """A flush leaves the wait as it is, since a merge may be waiting too."""
        if not job.first_seq:
            self._trackers[job.dataset].pace.due_since = None

    def _run_here(self, snapshot: Snapshot, job: Job) -> None:
        try:
            path = snapshot.cache.new_segment_path()
            # Later segments are built over and over while writes last, and a thread has the priority of the queries.
            with sparing_cores(1 if job.first_seq else 0):
                report = Report(segment=build_segment(self._catalog.database, path, job, lambda _: None))
        except Exception as error:
            report = Report(error=reason_of(error))
        if latest := self._latest(job.name, job.dataset):
            self._finish(latest, job, report)
        # Many datasets may have a quick job due, and the long ones must not wait for them all to be published.
        self._attend_runs()

    def _attend_runs(self) -> None:
        for run in self._lanes.runs:
            job, report = run.job, run.process.report
            snapshot = self._latest(job.name, job.dataset)
            if snapshot and not report.done and not merge_policy.is_superseded(snapshot, job):
                self._show(snapshot)
                continue
            self._lanes.end(run)
            if not (snapshot and report.done):
                _log.info("%s of %s is cancelled", job.reason, job.name)
            if snapshot:
                self._finish(snapshot, job, report)

    def _finish(self, snapshot: Snapshot, job: Job, report: Report) -> None:
        error = report.error
        if merge_policy.is_superseded(snapshot, job):
            error = None
        elif report.segment:
            try:
                self._publish(snapshot, job, report.segment)
            except OSError as failure:
                error = reason_of(failure)
        snapshot.cache.remove_unlisted_segments(run.path for run in self._lanes.runs_of(job.dataset))
        self._end_wait(job)
        if error:
            self._fail(snapshot, _work_of(job), error)
        else:
            self._trackers[job.dataset].failures.pop(_work_of(job), None)
            self._show(snapshot)

    def _publish(self, snapshot: Snapshot, job: Job, segment: SegmentInfo) -> None:
        # From the file, since the snapshot lags behind it while the store is down.
        if manifest := job.manifest_with(segment, snapshot.cache.read(Manifest)):
            try:
                snapshot.cache.write(manifest)
            finally:
                self._catalog.folder.signals.announce_build(None if job.first_seq else job.name)
                self._catalog.catch_up()

    def _fail(self, snapshot: Snapshot, work: str, error: str) -> None:
        failures = self._trackers[snapshot.head.uid].failures_in(snapshot)[work]
        failures.add(time.monotonic(), error)
        _log.warning("%s of %s failed (attempt %d): %s", work, snapshot.head.name, failures.count, error)
        self._show(snapshot)

    def _show(self, snapshot: Snapshot) -> None:
        """Tell the workers of a lasting failure, or else how far the longest job has got."""
        tracker = self._trackers[snapshot.head.uid]
        error = next((each.error for each in tracker.failures_in(snapshot).values() if each.are_lasting), None)
        longest = max(self._lanes.runs_of(snapshot.head.uid), key=lambda run: run.job.lane, default=None)
        status.show(snapshot.cache, tracker.attempt_key, longest.process.report.progress if longest else 0.0, error)
