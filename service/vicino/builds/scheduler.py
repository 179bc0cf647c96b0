"""Starting each due build, and publishing its result. One process of a data folder does this at a time."""

import logging
import math
import time
from dataclasses import dataclass, field

from vicino.builds import merge_policy, status
from vicino.builds.delays import Failures, WritePace
from vicino.builds.job import build_segment
from vicino.builds.merge_policy import Job
from vicino.builds.process import BuildProcess, Order, Report, reason_of
from vicino.catalog import refit
from vicino.catalog.agenda import Agenda
from vicino.catalog.catalog import Catalog
from vicino.errors import VicinoError
from vicino.indexes.registry import only_scans
from vicino.snapshot.snapshot import Snapshot
from vicino.store.disk.manifest import Manifest

_log = logging.getLogger(__name__)

_IDLE_PROCESS_SECONDS = 5.0
# A job up to this size takes less time than starting a process would, so it runs on a thread.
_THREAD_ROWS, _THREAD_VALUES = 5_000, 500_000


@dataclass
class _Tracker:
    """What the scheduler remembers of a dataset from one step to the next."""

    pace: WritePace
    failures: Failures = field(default_factory=Failures)


def _fits_a_thread(job: Job) -> bool:
    return job.values <= _THREAD_VALUES and (only_scans(job.spec, job.rows) or job.rows <= _THREAD_ROWS)


def _remove_unlisted_segments(snapshot: Snapshot) -> None:
    manifest = snapshot.cache.read(Manifest)
    snapshot.cache.remove_segments_except(manifest.segments if manifest else [])


class BuildScheduler:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._agenda = Agenda[_Tracker](catalog)
        self._trackers = self._agenda.notes
        self._process: BuildProcess | None = None
        self._running: Job | None = None
        self._process_needed_at = 0.0

    def step(self) -> None:
        due = self._agenda.due()
        self._trackers |= {seen.head.uid: self._track(seen) for seen in due if seen.head.uid not in self._trackers}
        if self._running and self._process:
            self._attend(self._running, self._process)
        # The dataset that has waited longest gets the process first.
        for seen in sorted(due, key=lambda snapshot: self._trackers[snapshot.head.uid].pace.due_since or math.inf):
            if snapshot := self._latest(seen.head.name, seen.head.uid):
                self._consider(snapshot, self._trackers[snapshot.head.uid])
        if not self._running and time.monotonic() - self._process_needed_at > _IDLE_PROCESS_SECONDS:
            self.stop()

    def stop(self) -> None:
        if self._process:
            self._process.stop()
        self._process = self._running = None

    def _latest(self, name: str, uid: str) -> Snapshot | None:
        snapshot = self._catalog.state.snapshots.get(name)
        return snapshot if snapshot and snapshot.head.uid == uid else None

    def _track(self, snapshot: Snapshot) -> _Tracker:
        """Removes a killed build's files, and writes the status file now, which a full disk could not take later."""
        _remove_unlisted_segments(snapshot)
        status.show(snapshot.cache)
        return _Tracker(WritePace(snapshot.head.changed_rows, time.monotonic()))

    def _consider(self, snapshot: Snapshot, tracker: _Tracker) -> None:
        now, pace = time.monotonic(), tracker.pace
        pace.observe(snapshot.head.changed_rows, now)
        if self._running and self._running.dataset == snapshot.head.uid:
            return
        refit_due, requested = refit.is_due(snapshot), merge_policy.build_requested(snapshot)
        if snapshot.fit_policy.writes_move_space and not (refit_due or requested or pace.is_quiet(now)):
            # The next write would move the fit again.
            return
        job = None if refit_due else merge_policy.next_job(snapshot)
        if job is None and not refit_due:
            self._settle(snapshot, tracker)
            self._agenda.settle(snapshot)
            return
        if tracker.failures.key != (key := merge_policy.attempt_key(snapshot)):
            tracker.failures = Failures(key)
        if now < tracker.failures.retry_at:
            return
        if job and not _fits_a_thread(job) and (self._process is None or self._process.is_alive):
            # Started while its job still waits, so that its imports overlap the end of the load.
            self._ready_process(snapshot)
        if pace.has_waited_enough(now) or requested:
            if job is None:
                self._refit(snapshot)
            else:
                # The segment to extend may be why the last attempt failed.
                self._start(snapshot, job.without_base() if tracker.failures.count else job)

    def _settle(self, snapshot: Snapshot, tracker: _Tracker) -> None:
        if not snapshot.table.count and snapshot.segment_set.manifest is None:
            snapshot.cache.remove(Manifest)
            snapshot.cache.remove_segments_except([])
        if tracker.failures.key:
            status.show(snapshot.cache)
        tracker.pace.due_since, tracker.failures = None, Failures()

    def _refit(self, snapshot: Snapshot) -> None:
        try:
            refit.refit(self._catalog, snapshot)
        except VicinoError as error:
            self._fail(snapshot, "refit", error.detail)

    def _ready_process(self, snapshot: Snapshot) -> BuildProcess | None:
        if self._process is None or not (self._running or self._process.is_alive):
            self.stop()
            try:
                self._process = BuildProcess(self._catalog.changed)
            except OSError as error:
                self._fail(snapshot, "build", f"the build process could not start: {error.strerror}")
        self._process_needed_at = time.monotonic()
        return self._process

    def _start(self, snapshot: Snapshot, job: Job) -> None:
        catalog = self._catalog
        if _fits_a_thread(job):
            try:
                report = Report(segment=build_segment(catalog.database, snapshot.cache.path, job, lambda _: None))
            except Exception as error:
                report = Report(error=reason_of(error))
            if latest := self._latest(job.name, job.dataset):
                self._finish(latest, job, report)
        elif not self._running and (process := self._ready_process(snapshot)):
            _log.info("%s of %s begins, with %d points", job.reason, job.name, job.rows)
            self._running, url = job, catalog.database.url
            process.start(Order(data_dir=catalog.folder.root, database_url=url, folder=snapshot.cache.path, job=job))

    def _attend(self, job: Job, process: BuildProcess) -> None:
        self._process_needed_at = time.monotonic()
        snapshot, report = self._latest(job.name, job.dataset), process.report
        if snapshot and report.done:
            self._running = None
            self._finish(snapshot, job, report)
        elif snapshot is None or merge_policy.is_superseded(snapshot, job):
            _log.info("%s of %s is cancelled", job.reason, job.name)
            self.stop()
            if snapshot:
                self._finish(snapshot, job, Report())
        else:
            key, failures = merge_policy.attempt_key(snapshot), self._trackers[job.dataset].failures
            if not (failures.are_lasting and failures.key == key):
                status.show(snapshot.cache, key, report.progress)

    def _finish(self, snapshot: Snapshot, job: Job, report: Report) -> None:
        tracker, error = self._trackers[job.dataset], report.error
        if merge_policy.is_superseded(snapshot, job):
            error = None
        elif report.segment:
            try:
                snapshot.cache.write(Manifest(space=job.space, recipe=job.recipe, segments=[*job.kept, report.segment]))
            except OSError as failure:
                error = reason_of(failure)
            self._catalog.folder.signals.announce_build()
            self._catalog.catch_up()
        _remove_unlisted_segments(snapshot)
        tracker.pace.due_since = None
        if error:
            self._fail(snapshot, job.reason, error)
        else:
            tracker.failures = Failures()
            status.show(snapshot.cache)

    def _fail(self, snapshot: Snapshot, work: str, error: str) -> None:
        failures = self._trackers[snapshot.head.uid].failures
        failures.add(time.monotonic())
        _log.warning("%s of %s failed (attempt %d): %s", work, snapshot.head.name, failures.count, error)
        status.show(snapshot.cache, failures.key, error=error if failures.are_lasting else None)
