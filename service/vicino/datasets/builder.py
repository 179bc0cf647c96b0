"""Deciding when each due build starts, and publishing its result. One process of a data folder does this at a time."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass

from vicino.datasets import refitting, schedule
from vicino.datasets.build_process import BuildProcess, Order, Report, reason_of
from vicino.datasets.building import build_segment
from vicino.datasets.catalog import Catalog
from vicino.datasets.schedule import Job
from vicino.datasets.view import View
from vicino.indexes.kinds import AUTO_EXACT_BELOW
from vicino.spec import AutoSpec, BruteSpec
from vicino.store.manifest import BuildState, Manifest

_log = logging.getLogger(__name__)

_QUIET_SECONDS = 0.5
# Under steady writes a build waits this long. Under a bulk load it would be outdated at once, and waits far longer.
_STEADY_WAIT_SECONDS, _BULK_WAIT_SECONDS, _BULK_ROWS_PER_SECOND = 2.0, 120.0, 2_000
_ATTEMPTS, _RETRY_SECONDS, _RETRY_FAILED_SECONDS = 3, 0.5, 30.0
_IDLE_PROCESS_SECONDS = 5.0
# A smaller job is done before a process could start.
_THREAD_ROWS, _THREAD_VALUES = 5_000, 500_000


@dataclass
class _Watch:
    """What the builder remembers of a dataset between looks."""

    changed_rows: int
    changed_at: float
    settled: tuple[object, ...] = ()
    waiting_since: tuple[float, int] | None = None
    failures: int = 0
    failed_key: str = ""
    retry_at: float = 0.0


def attempt_key(view: View, job: Job) -> str:
    return f"{job.key} {view.wish.token}"


def _fits_a_thread(job: Job) -> bool:
    only_codes = isinstance(job.spec, BruteSpec | AutoSpec) and job.rows < AUTO_EXACT_BELOW
    return job.values <= _THREAD_VALUES and (only_codes or job.rows <= _THREAD_ROWS)


class Builder:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._watches: dict[str, _Watch] = {}
        self._process: BuildProcess | None = None
        self._running: Job | None = None
        self._process_needed_at = 0.0
        self._shown_progress = 0.0

    def step(self) -> None:
        views = {view.head.uid: view for view in self._catalog.state.views.values()}
        self._watches = {uid: watch for uid, watch in self._watches.items() if uid in views}
        if self._running and self._process:
            self._attend(self._running, self._process, views.get(self._running.dataset))
        # The dataset that has waited longest gets the process first.
        for uid in sorted(views, key=lambda uid: (uid in self._watches and self._watches[uid].waiting_since) or (0, 0)):
            view = self._catalog.state.views.get(views[uid].head.name)
            if view and view.head.uid == uid:
                self._consider(view)
        if not self._running and time.monotonic() - self._process_needed_at > _IDLE_PROCESS_SECONDS:
            self.stop()

    def stop(self) -> None:
        if self._process:
            self._process.stop()
        self._process = self._running = None

    def _consider(self, view: View) -> None:
        now, head = time.monotonic(), view.head
        watch = self._watches.setdefault(head.uid, _Watch(head.changed_rows, now))
        if watch.changed_rows != head.changed_rows:
            watch.changed_rows, watch.changed_at = head.changed_rows, now
        state = (head.changed_rows, head.defined_at, view.wish.token, id(view.layout.manifest), len(view.layout.parts))
        if watch.settled == state or (self._running and self._running.dataset == head.uid):
            return
        quiet, manifest = now - watch.changed_at >= _QUIET_SECONDS, view.layout.manifest
        if view.definition.fits_lazily and not refitting.is_due(view) and not quiet and not schedule.is_wished(view):
            # The next write would move the fit again.
            return
        job, refit_due = schedule.next_job(view), refitting.is_due(view)
        if job is None and not refit_due:
            if not view.table.count and manifest is None:
                view.cache.remove(Manifest)
                view.cache.remove_segments_except([])
            watch.settled, watch.waiting_since = state, None
            return
        since, rows_then = watch.waiting_since = watch.waiting_since or (now, head.changed_rows)
        in_bulk = head.changed_rows - rows_then > _BULK_ROWS_PER_SECOND * (now - since)
        if job and not _fits_a_thread(job):
            self._ready_process()
        if quiet or (job and job.wished) or now - since > (_BULK_WAIT_SECONDS if in_bulk else _STEADY_WAIT_SECONDS):
            if refit_due and not (job and job.wished):
                refitting.refit(self._catalog, view)
            elif job and (attempt_key(view, job) != watch.failed_key or now >= watch.retry_at):
                self._start(view, job)

    def _ready_process(self) -> BuildProcess:
        """Started while its job still waits, so that its imports overlap the end of the load."""
        if self._process is None or not (self._running or self._process.is_alive):
            self.stop()
            self._process = BuildProcess(self._catalog.changed)
        self._process_needed_at = time.monotonic()
        return self._process

    def _start(self, view: View, job: Job) -> None:
        catalog = self._catalog
        if _fits_a_thread(job):
            try:
                report = Report(segment=build_segment(catalog.database, view.cache.path, job, lambda _: None))
            except Exception as error:
                report = Report(error=reason_of(error))
            self._finish(job, view.head.name, report)
        elif not self._running:
            _log.info("%s of %s begins, with %d points", job.reason, view.head.name, job.rows)
            self._running, self._shown_progress = job, 0.0
            where = {"data_dir": catalog.folder.root, "database_url": catalog.database.url, "folder": view.cache.path}
            self._ready_process().start(Order.model_validate(where | {"job": job}))

    def _attend(self, job: Job, process: BuildProcess, view: View | None) -> None:
        self._process_needed_at = time.monotonic()
        report = process.report
        if view is None or (schedule.job_key(view) != job.key and not _overtaken_by_writes(view, job)):
            self.stop()
        elif report.done:
            self._running = None
            self._finish(job, view.head.name, report)
        elif report.progress >= self._shown_progress + 0.01 and self._watches[job.dataset].failures < _ATTEMPTS:
            self._shown_progress = report.progress
            _show(view, BuildState(job_key=attempt_key(view, job), progress=report.progress))

    def _finish(self, job: Job, name: str, report: Report) -> None:
        view, watch = self._catalog.state.views.get(name), self._watches[job.dataset]
        if view is None or view.head.uid != job.dataset:
            return
        watch.waiting_since, error = None, report.error
        if report.segment:
            try:
                view.cache.write(Manifest(space=job.space, recipe=job.recipe, segments=[*job.kept, report.segment]))
            except OSError as failure:
                error = reason_of(failure)
        if error is None:
            watch.failures, watch.failed_key = 0, ""
            view.cache.remove(BuildState)
        else:
            self._note_failure(view, job, watch, error)
        self._catalog.folder.signals.announce_build()
        self._catalog.catch_up()
        manifest = view.cache.read(Manifest)
        view.cache.remove_segments_except(manifest.segments if manifest else [])

    def _note_failure(self, view: View, job: Job, watch: _Watch, error: str) -> None:
        key = attempt_key(view, job)
        watch.failures, watch.failed_key = watch.failures + 1 if key == watch.failed_key else 1, key
        failed = watch.failures >= _ATTEMPTS
        watch.retry_at = time.monotonic() + (_RETRY_FAILED_SECONDS if failed else _RETRY_SECONDS)
        _log.warning("%s of %s failed (attempt %d): %s", job.reason, view.head.name, watch.failures, error)
        _show(view, BuildState(job_key=key, error=error if failed else None))
        if job.base:
            # The segment to extend may be what is wrong.
            view.cache.remove(Manifest)


def _overtaken_by_writes(view: View, job: Job) -> bool:
    """A lazy fit moves with every write. Such a build may finish, or a wish under steady writes would never be met."""
    return view.definition.fits_lazily and view.head.defined_at <= job.planned_at


def _show(view: View, state: BuildState) -> None:
    with suppress(OSError):
        view.cache.write(state)
