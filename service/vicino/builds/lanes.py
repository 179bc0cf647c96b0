"""Where jobs run. A job waits only for one of about its own length, so a long build holds up no short one.

The quick lane is the scheduler's own thread. Each further lane takes jobs a few times as long as the lane before it,
one at a time, in a child process. So few processes run at once, and the longest job has most of their memory.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from vicino.builds.job import Job
from vicino.builds.process import BuildProcess, Order, Report
from vicino.catalog.catalog import Catalog
from vicino.indexes.base import BuildCost

QUICK = 0
# Starting a process takes about this long, in CPU seconds.
_QUICK_SECONDS = 1.5
# A job that keeps Python's lock to itself stalls every query, so on a thread it may do so only briefly.
_STALL_SECONDS = 0.03
_LANE_RATIO = 4
_IDLE_PROCESS_SECONDS = 5.0


def lane_of(cost: BuildCost) -> int:
    if cost.seconds <= _QUICK_SECONDS:
        return QUICK if cost.locked_seconds <= _STALL_SECONDS else QUICK + 1
    return math.ceil(math.log(cost.seconds / _QUICK_SECONDS, _LANE_RATIO))


class Builder(Protocol):
    """What carries out long jobs, one at a time: a `BuildProcess`, or in a shard a task of the cluster."""

    @property
    def report(self) -> Report: ...
    @property
    def is_alive(self) -> bool: ...
    def start(self, order: Order) -> None: ...
    def stop(self) -> None: ...


@dataclass(frozen=True)
class Run:
    """A job under way, which writes the file at `path`."""

    job: Job
    path: Path
    process: Builder


class Lanes:
    """The lanes that run in processes. One process is kept for a while after its job, for the next."""

    def __init__(self, catalog: Catalog, new_builder: Callable[[], Builder] | None = None) -> None:
        self._catalog, self._new_builder = catalog, new_builder or partial(BuildProcess, catalog.changed)
        self._runs: dict[int, Run] = {}
        self._idle: Builder | None = None
        self._needed_at = 0.0

    @property
    def runs(self) -> list[Run]:
        return list(self._runs.values())

    def runs_of(self, dataset: str) -> list[Run]:
        return [run for run in self._runs.values() if run.job.dataset == dataset]

    def is_free(self, lane: int) -> bool:
        return lane not in self._runs

    def warm_up(self) -> Builder:
        """Have a process do its imports while its job still waits. One that dies of them shows as a failed job."""
        self._idle, self._needed_at = self._idle or self._new_builder(), time.monotonic()
        return self._idle

    def start(self, job: Job, path: Path) -> None:
        if self._idle and not self._idle.is_alive:
            self._stop_idle()
        process, catalog = self.warm_up(), self._catalog
        self._idle, self._runs[job.lane] = None, Run(job, path, process)
        process.start(Order(data_dir=catalog.folder.root, database_url=catalog.database.url, path=path, job=job))

    def end(self, run: Run) -> None:
        """Free the lane, and cancel the job if it is not done."""
        del self._runs[run.job.lane]
        if run.process.report.done and run.process.is_alive and not self._idle:
            self._idle, self._needed_at = run.process, time.monotonic()
        else:
            run.process.stop()

    def retire_idle(self) -> None:
        if time.monotonic() - self._needed_at > _IDLE_PROCESS_SECONDS:
            self._stop_idle()

    def _stop_idle(self) -> None:
        if self._idle:
            self._idle.stop()
        self._idle = None

    def stop(self) -> None:
        for run in self.runs:
            self.end(run)
        self._stop_idle()
