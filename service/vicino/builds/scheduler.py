"""Starting each due build, and publishing its result. One process of a data folder does this at a time."""

import logging
import math
import time
from dataclasses import dataclass, field

from vicino.builds import merge_policy, status
from vicino.builds.delays import Failures, Pace
from vicino.builds.job import build_segment
from vicino.builds.merge_policy import Job
from vicino.builds.process import BuildProcess, Order, Report, reason_of
from vicino.catalog import refit
from vicino.catalog.catalog import Catalog
from vicino.errors import VicinoError
from vicino.indexes.registry import AUTO_EXACT_BELOW
from vicino.snapshot.snapshot import View
from vicino.spec import AutoSpec, BruteSpec
from vicino.store.disk.manifest import Manifest

_log = logging.getLogger(__name__)

_IDLE_PROCESS_SECONDS = 5.0
# A smaller job is done before a process could start.
_THREAD_ROWS, _THREAD_VALUES = 5_000, 500_000


@dataclass
class _Watch:
    """What the builder remembers of a dataset between looks. `settled` is the last sight that called for nothing."""

    pace: Pace
    failures: Failures = field(default_factory=Failures)
    settled: tuple[object, ...] = ()


def _fits_a_thread(job: Job) -> bool:
    only_codes = isinstance(job.spec, BruteSpec | AutoSpec) and job.rows < AUTO_EXACT_BELOW
    return job.values <= _THREAD_VALUES and (only_codes or job.rows <= _THREAD_ROWS)


def _remove_unlisted_segments(view: View) -> None:
    manifest = view.cache.read(Manifest)
    view.cache.remove_segments_except(manifest.segments if manifest else [])


class Builder:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._watches: dict[str, _Watch] = {}
        self._process: BuildProcess | None = None
        self._running: Job | None = None
        self._process_needed_at = 0.0

    def step(self) -> None:
        views = list(self._catalog.state.views.values())
        self._watches = {view.head.uid: self._watches.get(view.head.uid) or self._watch(view) for view in views}
        if self._running and self._process:
            self._attend(self._running, self._process)
        # The dataset that has waited longest gets the process first.
        for seen in sorted(views, key=lambda view: self._watches[view.head.uid].pace.due_since or math.inf):
            if view := self._latest(seen.head.name, seen.head.uid):
                self._consider(view, self._watches[view.head.uid])
        if not self._running and time.monotonic() - self._process_needed_at > _IDLE_PROCESS_SECONDS:
            self.stop()

    def stop(self) -> None:
        if self._process:
            self._process.stop()
        self._process = self._running = None

    def _latest(self, name: str, uid: str) -> View | None:
        view = self._catalog.state.views.get(name)
        return view if view and view.head.uid == uid else None

    def _watch(self, view: View) -> _Watch:
        """Clears away what a killed builder left, and takes the room that the report of a failure will need."""
        _remove_unlisted_segments(view)
        status.show(view.cache)
        return _Watch(Pace(view.head.changed_rows, time.monotonic()))

    def _consider(self, view: View, watch: _Watch) -> None:
        now, pace, sight = time.monotonic(), watch.pace, (view.head.version, view.wish, view.layout.manifest)
        pace.observe(view.head.changed_rows, now)
        if watch.settled == sight or (self._running and self._running.dataset == view.head.uid):
            return
        refit_due, wished = refit.is_due(view), merge_policy.is_wished(view)
        if view.definition.fits_lazily and not (refit_due or wished or pace.is_quiet(now)):
            # The next write would move the fit again.
            return
        job = None if refit_due else merge_policy.next_job(view)
        if job is None and not refit_due:
            self._settle(view, watch)
            watch.settled = sight
            return
        if watch.failures.key != (key := merge_policy.attempt_key(view)):
            watch.failures = Failures(key)
        if now < watch.failures.retry_at:
            return
        if job and not _fits_a_thread(job) and (self._process is None or self._process.is_alive):
            # Started while its job still waits, so that its imports overlap the end of the load.
            self._ready_process(view)
        if pace.has_waited_enough(now) or wished:
            if job is None:
                self._refit(view)
            else:
                # The segment to extend may be why the last attempt failed.
                self._start(view, job.without_base() if watch.failures.count else job)

    def _settle(self, view: View, watch: _Watch) -> None:
        if not view.table.count and view.layout.manifest is None:
            view.cache.remove(Manifest)
            view.cache.remove_segments_except([])
        if watch.failures.key:
            status.show(view.cache)
        watch.pace.due_since, watch.failures = None, Failures()

    def _refit(self, view: View) -> None:
        try:
            refit.refit(self._catalog, view)
        except VicinoError as error:
            self._fail(view, "refit", error.detail)

    def _ready_process(self, view: View) -> BuildProcess | None:
        if self._process is None or not (self._running or self._process.is_alive):
            self.stop()
            try:
                self._process = BuildProcess(self._catalog.changed)
            except OSError as error:
                self._fail(view, "build", f"the build process could not start: {error.strerror}")
        self._process_needed_at = time.monotonic()
        return self._process

    def _start(self, view: View, job: Job) -> None:
        catalog = self._catalog
        if _fits_a_thread(job):
            try:
                report = Report(segment=build_segment(catalog.database, view.cache.path, job, lambda _: None))
            except Exception as error:
                report = Report(error=reason_of(error))
            if latest := self._latest(job.name, job.dataset):
                self._finish(latest, job, report)
        elif not self._running and (process := self._ready_process(view)):
            _log.info("%s of %s begins, with %d points", job.reason, job.name, job.rows)
            self._running, url = job, catalog.database.url
            process.start(Order(data_dir=catalog.folder.root, database_url=url, folder=view.cache.path, job=job))

    def _attend(self, job: Job, process: BuildProcess) -> None:
        self._process_needed_at = time.monotonic()
        view, report = self._latest(job.name, job.dataset), process.report
        if view and report.done:
            self._running = None
            self._finish(view, job, report)
        elif view is None or merge_policy.is_superseded(view, job):
            _log.info("%s of %s is cancelled", job.reason, job.name)
            self.stop()
            if view:
                self._finish(view, job, Report())
        else:
            key, failures = merge_policy.attempt_key(view), self._watches[job.dataset].failures
            if not (failures.are_lasting and failures.key == key):
                status.show(view.cache, key, report.progress)

    def _finish(self, view: View, job: Job, report: Report) -> None:
        watch, error = self._watches[job.dataset], report.error
        if merge_policy.is_superseded(view, job):
            error = None
        elif report.segment:
            try:
                view.cache.write(Manifest(space=job.space, recipe=job.recipe, segments=[*job.kept, report.segment]))
            except OSError as failure:
                error = reason_of(failure)
            self._catalog.folder.signals.announce_build()
            self._catalog.catch_up()
        _remove_unlisted_segments(view)
        watch.pace.due_since = None
        if error:
            self._fail(view, job.reason, error)
        else:
            watch.failures = Failures()
            status.show(view.cache)

    def _fail(self, view: View, work: str, error: str) -> None:
        failures = self._watches[view.head.uid].failures
        failures.add(time.monotonic())
        _log.warning("%s of %s failed (attempt %d): %s", work, view.head.name, failures.count, error)
        status.show(view.cache, failures.key, error=error if failures.are_lasting else None)
