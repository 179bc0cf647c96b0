"""One shard, as the actor that servers call. It lives for as long as some server keeps asking how it fares."""

import logging
import os
import pickle
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

from vicino.builds.merge_policy import build_requested
from vicino.builds.scheduler import BuildScheduler
from vicino.builds.status import build_status
from vicino.builds.summary import index_in_use
from vicino.catalog.loader import has_altered_segment
from vicino.cluster.answers import Answerer
from vicino.cluster.follower import Assignment, BuildTask, PartCatalog
from vicino.cluster.node import SHARDS_VARIABLE
from vicino.cluster.ray_adapter import Here
from vicino.errors import VicinoError
from vicino.heap import trim_heap
from vicino.messages.shards import ShardInfo
from vicino.snapshot.memory import memory_bytes
from vicino.snapshot.shard_protocol import Question, ShardReport, UnknownSelectionError
from vicino.snapshot.snapshot import Snapshot
from vicino.store.disk.manifest import RequestedBuild
from vicino.writes.datasets import request_build

_log = logging.getLogger(__name__)
# A server that was killed cannot say that it has left.
LEASE_SECONDS = 30.0
# Holds the lease of a new or restarted actor until the first server calls.
_NOBODY = ""
_POLL_SECONDS, _BUILD_TICK_SECONDS, _CATCH_UP_SECONDS, _TRIM_SECONDS = 0.5, 0.05, 1.0, 5.0


class NotReadyError(Exception):
    """The shard has yet to reach the version, and may be asked again."""


class Shard:
    """Questions and answers travel as pickles, so that a question for all the shards is serialised only once."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment, self._here, self._answerer = assignment, Here(), Answerer()
        self._folder = Path(os.environ.get(SHARDS_VARIABLE) or user_cache_path("vicino") / "shards") / assignment.name
        self._catalog: PartCatalog | None = None
        self._problem: str | None = None
        self._wanted, self._advanced = threading.Event(), threading.Condition()
        # By server: when its lease ends, and the token of the last build that it asked for.
        self._leases: dict[str, float] = {_NOBODY: time.monotonic() + LEASE_SECONDS}
        self._tokens: dict[str, str] = {}
        self._trimmed_at = 0.0
        self._repeat(self._follow)

    def _repeat(self, step: Callable[[], None]) -> None:
        def run() -> None:
            while True:
                try:
                    step()
                except Exception as error:
                    self._problem = str(error)
                    _log.warning("%s: %s", self._assignment.name, error, exc_info=not isinstance(error, VicinoError))
                    time.sleep(_POLL_SECONDS)

        threading.Thread(target=run, daemon=True).start()

    @property
    def _snapshot(self) -> Snapshot | None:
        return next(iter(self._catalog.state.snapshots.values()), None) if self._catalog else None

    def _end(self, keep_files: bool) -> None:
        if not keep_files:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._here.end_actor()

    def _is_outdated(self) -> bool:
        """Whether the dataset was dropped, or is now to have another number of shards."""
        snapshot = self._snapshot
        return self._catalog is not None and (not snapshot or snapshot.settings.shards != self._assignment.part.shards)

    def _open(self) -> PartCatalog:
        catalog = PartCatalog(self._assignment, self._folder)
        catalog.open()
        scheduler = BuildScheduler(catalog, partial(BuildTask, self._here, self._assignment), refits=False)

        def build() -> None:
            catalog.changed.clear()
            if not catalog.store_problem:
                scheduler.step()
            # Writes may come by the thousand a second, and need not each be looked at.
            time.sleep(_BUILD_TICK_SECONDS)
            catalog.changed.wait(_POLL_SECONDS / 2)

        self._repeat(build)
        return catalog

    def _follow(self) -> None:
        if max(self._leases.copy().values(), default=0) < time.monotonic():
            self._end(keep_files=not self._is_outdated())
        catalog = self._catalog = self._catalog or self._open()
        if self._wanted.wait(_POLL_SECONDS):
            self._wanted.clear()
            catalog.refresh()
        else:
            catalog.poll()
        with self._advanced:
            self._advanced.notify_all()
        self._problem = None
        if (snapshot := self._snapshot) is None:
            self._end(keep_files=False)
        elif time.monotonic() - self._trimmed_at > _TRIM_SECONDS:
            self._trimmed_at = time.monotonic()
            if has_altered_segment(snapshot):
                catalog.reload(snapshot.head.uid)
            trim_heap()
        catalog.forget_old_snapshots()
        self._answerer.keep_only(catalog.recent)

    def _reaches(self, version: int, seconds: float) -> bool:
        def is_there() -> bool:
            return (snapshot := self._snapshot) is not None and snapshot.head.version >= version

        if is_there():
            return True
        with self._advanced:
            self._wanted.set()
            return self._advanced.wait_for(is_there, seconds)

    def answer(self, pickled: bytes) -> bytes:
        """The answer, or the error that stands in for it."""
        question: Question = pickle.loads(pickled)
        try:
            if not self._reaches(question.version, _CATCH_UP_SECONDS) or not self._catalog:
                raise NotReadyError(self._problem or "it is reading its points from the store")
            return pickle.dumps(self._answerer.answer(question, self._catalog.recent), pickle.HIGHEST_PROTOCOL)
        except (VicinoError, UnknownSelectionError, NotReadyError) as error:
            return pickle.dumps(error)
        except Exception as error:
            # Raised from here, it would look to the server like the actor's death, and be tried again and again.
            _log.exception("%s failed to answer", self._assignment.name)
            return pickle.dumps(VicinoError(f"shard {self._assignment.part.number} failed: {error!r}"))

    def report(self, server: str, version: int, requested: RequestedBuild) -> ShardReport:
        """Renews this server's lease, and takes up the build that it asks for."""
        self._leases = {
            each: ends for each, ends in self._leases.items() if each != _NOBODY and ends > time.monotonic()
        } | {server: time.monotonic() + LEASE_SECONDS}
        _, number, shards = self._assignment.part
        info = ShardInfo(shard=number, of=shards, state="loading", node=self._here.node, problem=self._problem)
        self._reaches(version, 0)
        if not (snapshot := self._snapshot) or not self._catalog:
            return ShardReport(info)
        if requested.version <= snapshot.head.version and requested.token != self._tokens.get(server, ""):
            # Another server may have asked for the same build already.
            if requested.version > snapshot.requested_build.version or build_status(snapshot, refits=False).error:
                request_build(self._catalog, snapshot)
                snapshot = self._snapshot or snapshot
            self._tokens = {each: self._tokens.get(each, "") for each in self._leases} | {server: requested.token}
        status, progress, error = build_status(snapshot, refits=False)
        info = info.model_copy(
            update={
                "state": "serving",
                "points": snapshot.table.count,
                "memory_bytes": memory_bytes(snapshot),
                "problem": error or self._problem,
            }
        )
        built = not build_requested(snapshot) or status != "building"
        return ShardReport(
            info, snapshot.head.version, status, progress, built, self._tokens.get(server, ""), index_in_use(snapshot)
        )

    def leave(self, server: str) -> None:
        """The last server to leave ends the actor. Its files stay, so that a later start need not build them again."""
        self._leases = {each: ends for each, ends in self._leases.items() if each not in (_NOBODY, server)}
        if max(self._leases.values(), default=0) < time.monotonic():
            if self._catalog:
                with suppress(VicinoError):
                    self._catalog.poll()
            self._end(keep_files=not self._is_outdated())
